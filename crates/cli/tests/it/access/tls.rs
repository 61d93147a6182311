use super::{Replica, Tab};
use crate::support::{Project, Ran};

/// Writes `../NAME.pem` and `../NAME.key`.
fn certify(project: &Project, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    project.write(&format!("../{name}.pem"), format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")));
    project.write(&format!("../{name}.root"), made.cert.pem());
    project.write(&format!("../{name}.key"), made.signing_key.serialize_pem());
}

fn curl(project: &Project, root: &str, args: &[&str]) -> Ran {
    project.program("curl").args(["-si", "--cacert", &format!("../{root}.root")]).args(args).output().unwrap().into()
}

#[test]
fn it_speaks_tls_and_takes_a_renewed_certificate_once_both_files_fit() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    ["old", "new"].iter().for_each(|name| certify(&project, name));
    let serve = |key| project.assent(&["serve", "--listen", "0", "--tls-cert", "../old.pem", "--tls-key", key]);
    serve("../new.key").exits(78).says("does not fit the certificate");
    serve("../old.pem").exits(78).says("no unencrypted PEM key");

    let server = Replica::start(&project, &["--tls-cert", "../old.pem", "--tls-key", "../old.key"]);
    let entered = curl(&project, "old", &[&server.at("/sign-in"), "-d", &format!("token={a}")]).exits(0);
    entered.says("set-cookie: __Host-assent-").says("; Secure");
    assert!(!server.said("the console is at").contains("code="));

    let is_from = |root| curl(&project, root, &[&server.at("/healthz")]).code == 0;
    project.sh("cp ../new.pem ../old.pem");
    assert!(is_from("old"));
    server.said("keeping the earlier certificate");
    project.sh("cp ../new.key ../old.key");
    assert!(is_from("new") && !is_from("old"));
}

#[test]
fn behind_a_proxy_it_is_known_by_its_public_url() {
    let project = Project::plain(&[]);
    let server = Replica::start(&project, &["--behind-proxy", "--public-url", "https://assent.example/"]);
    let link = project.assent(&["console"]).exits(0).stdout;
    let form = link.trim().strip_prefix("https://assent.example/sign-in?").unwrap();
    let mut tab = Tab::default();
    let mut post =
        |origin| tab.send("POST", &server.at("/sign-in"), &[("host", "assent.example"), ("origin", origin)], form);
    post("http://assent.example").is(403);
    let entered = post("https://assent.example").is(303);
    assert!(entered.header("set-cookie").starts_with("__Host-") && entered.header("set-cookie").ends_with("; Secure"));
    let page = tab.send("GET", &server.at("/"), &[("host", "assent.example")], "").is(200);
    assert_eq!(page.header("strict-transport-security"), "max-age=31536000");
    tab.send("GET", &server.at("/"), &[("host", "other.example")], "").is(421);
}
