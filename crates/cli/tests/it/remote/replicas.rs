use assent_testing::Postgres;

use super::OPEN;
use crate::support::{Project, dummy_token};

#[test]
fn a_machine_reaches_any_replica_of_a_database_over_tls() {
    let mut host = Project::new(&[("assent.toml", OPEN)]);
    host.env.push(("ASSENT_DATABASE".into(), Postgres::shared().database()));
    host.assent(&["trust"]).exits(0);
    let token = host.add("person add a --role runner,reviewer");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    host.write("../tls.pem", made.cert.pem());
    host.write("../tls.key", made.signing_key.serialize_pem());
    let serve = ["serve", "--listen", "0", "--tls-cert", "../tls.pem", "--tls-key", "../tls.key"];
    let replicas = [(); 2].map(|()| host.start(&serve).until("listening on"));
    let [first, second] = replicas.each_ref().map(|one| format!("{}/p/project", one.output().lines().next().unwrap()));

    let mut machine = Project::new(&[]);
    machine.assent_as(&token, &["--server", &first, "status"]).exits(1).says("certificate");
    machine.env.push(("SSL_CERT_FILE".into(), host.root.join("../tls.pem").display().to_string()));
    let through = |url: &str, args: &[&str]| machine.assent_as(&token, &[&["--server", url], args].concat());
    let script = format!("printf 'token = \"%s%s\"' {} {} > settings", &dummy_token()[..9], &dummy_token()[9..]);
    through(&first, &["run", "--", "sh", "-c", &script]).exits(75);
    let records = through(&second, &["log", "--json"]).exits(0).rows();
    let fingerprint = records.iter().find_map(|record| record["findings"][0]["fingerprint"].as_str()).unwrap();
    through(&first, &["accept", fingerprint]).exits(0);
    through(&second, &["land", "--recheck"]).exits(0);
    assert!(machine.read("settings").is_some());
    through(&first, &["replay"]).exits(0);
    host.assent(&["verify"]).exits(0);
}
