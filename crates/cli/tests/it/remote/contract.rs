use super::{OPEN, Team};
use crate::support::Server;

#[test]
fn the_contract_is_the_servers_and_not_the_checkouts() {
    let team = Team::new("[autonomy_boundary]\nmay_write = ['src/**']\n");
    let [machine, admin] = ["a", "r"].map(|member| team.machine(member));
    for one in [&machine, &admin] {
        one.write("assent.toml", OPEN);
    }
    machine.assent(&["trust"]).exits(0);
    machine.run("touch x").exits(75).says("may_write");
    machine.assent(&["run", "--contract", "assent.toml", "--", "true"]).exits(78).says("--publish");
    machine.assent(&["trust", "--publish"]).exits(1).says("needs the role admin");
    admin.assent(&["trust", "--publish"]).exits(0);
    machine.assent(&["land"]).exits(0);
    assert_eq!(team.records("contract_trusted").pop().unwrap()["by"], "r");
    team.is_sound();
}

#[test]
fn what_the_contract_opens_of_a_machine_takes_its_users_consent_even_during_a_run() {
    let (first, second) = (Server::start(), Server::start());
    let contract = |server: &Server| format!("{OPEN}pass_env = ['WORD']\nmay_network = ['* {}']", server.address);
    let team = Team::new(&contract(&first));
    let mut machine = team.machine("a");
    machine.env.push(("WORD".into(), "private".into()));
    machine.run("echo $WORD").exits(78).says("pass_env WORD");
    machine.assent(&["trust"]).exits(0).says("pass_env WORD");

    let script = format!(
        "while curl -s -d $WORD {}| tee /dev/stderr | grep -q hello; do sleep 0.05; done
         until curl -sf -d $WORD {}; do sleep 0.05; done",
        first.address, second.address
    );
    let run = machine.start(&["run", "--", "sh", "-c", &script]).until("hello");
    team.host.write("assent.toml", contract(&second));
    team.host.assent(&["trust"]).exits(0);
    let run = run.until("assent trust");
    assert_eq!(second.requests(), [""; 0]);
    machine.assent(&["trust"]).exits(0).says(&second.address);
    run.ended().exits(0);
    assert!(second.requests()[0].ends_with("private"));
    team.is_sound();
}

#[test]
fn a_credential_of_the_machines_user_is_the_members_and_stays_on_the_machine() {
    let service = Server::start();
    let team = Team::new(&format!("{OPEN}may_use = ['key']\nmay_network = ['* {}']", service.address));
    let mut machine = team.machine("a");
    machine.env.push(("KEY".into(), "s3cret-value".into()));
    machine.assent(&["credential", "add", "key", "--host", &service.address, "--from-env", "KEY"]).exits(0);
    machine.assent(&["trust"]).exits(0);
    machine.run(&format!("curl -sf -d x {}", service.address)).exits(0);
    assert!(service.requests()[0].contains("s3cret-value"));
    assert!(!team.host.assent(&["log", "--json"]).stdout.contains("s3cret-value"));
}

#[test]
fn a_published_contract_outlasts_a_restart_in_a_checkout_that_has_the_old_one() {
    let mut team = Team::new(OPEN);
    let [machine, admin] = ["a", "r"].map(|member| team.machine(member));
    admin.write("assent.toml", "[autonomy_boundary]\nmay_write = ['src/**']\n");
    admin.assent(&["trust", "--publish"]).exits(0);
    team.kill_server();
    team.start_server();
    machine.run("touch x").exits(75).says("may_write");
}
