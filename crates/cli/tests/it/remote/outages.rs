use std::io::Write;
use std::process::Stdio;

use super::{OPEN, Team};
use crate::support::{Project, Server};

#[test]
fn nothing_leaves_while_the_server_is_away_and_the_run_goes_on_when_it_returns() {
    let service = Server::start();
    let mut team = Team::new(&format!("{OPEN}may_network = ['* {}']", service.address));
    let machine = team.connect(Project::new(&[]).unprivileged(), "a");
    machine.assent(&["trust"]).exits(0);
    let (input, mut typed) = std::io::pipe().unwrap();
    let mut command = machine.command(&["run", "--", "sh"]);
    command.stdin(Stdio::from(input));
    let (run, at) = (machine.spawn(command), &service.address);
    writeln!(typed, "curl -s -d x {at}/before; curl -s {at}/before; echo 1st").unwrap();
    let run = run.until("1st");
    team.awaits("decision", 3);

    team.kill_server();
    let run = run.until("lost the server");
    writeln!(
        typed,
        "curl -s -w '%{{http_code}}' -d x {at}/away & curl -s -w '%{{http_code}}' {at}/away; wait; echo 2nd"
    )
    .unwrap();
    let run = run.until("2nd");
    assert_eq!(run.output().matches("503").count(), 2, "{}", run.output());
    assert!(run.output().contains("try again"));
    team.start_server();
    writeln!(typed, "curl -s -d x {at}/after; echo 3rd").unwrap();
    let run = run.until("3rd");
    let paths: Vec<_> = service.requests().iter().map(|one| one.split(' ').nth(1).unwrap().to_owned()).collect();
    assert_eq!(paths, ["/before", "/before", "/after"]);

    team.kill_server();
    writeln!(typed, "touch done; echo 4th; exit 0").unwrap();
    let run = run.until("4th");
    assert_eq!(machine.read("done"), None);
    team.start_server();
    run.ended().exits(0);
    assert!(machine.read("done").is_some());
    let outcomes = team.records("outcome");
    assert!(outcomes.len() == 4 && outcomes.iter().all(|one| one["status"] == "succeeded"), "{outcomes:?}");
    team.is_sound();
}

#[test]
fn a_worker_waits_for_the_server_and_ends_when_its_token_does() {
    let mut team = Team::new(OPEN);
    let machine = team.machine("w");
    team.kill_server();
    let worker = machine.start(&["work", "bot", "--", "sh"]).until("cannot be reached");
    team.start_server();
    let worker = worker.until("waits for an instruction");
    team.kill_server();
    team.host.instruct(team.token("a"), "t", "touch served");
    team.start_server();
    team.awaits("instruction", 1);
    assert!(machine.read("served").is_some());
    team.host.assent(&["person", "remove", "w"]).exits(0);
    worker.ended().exits(78).says("revoked");
}
