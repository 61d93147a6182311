use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use super::{OPEN, Team};
use crate::support::{Project, Session, dummy_token, eventually};

const REVIEWED: &str = "[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['land']\n";
const BUSY: &str = "echo two >> file; while true; do echo going; sleep 0.01; done";

#[test]
fn a_change_lands_on_the_machine_and_is_recorded_on_the_server() {
    let team = Team::new(&format!("{OPEN}[[mandatory_gates]]\nname = 'two'\nrun = 'grep -q two file'"));
    let machine = team.connect(Project::new(&[("file", "one\n")]).unprivileged(), "a");
    machine.run("echo two >> file; git commit -qam two; env; cat $ASSENT_HOME/projects/*/server; true").exits(0);
    assert_eq!(machine.sh("cat file; git log -1 --format=%ae"), "one\ntwo\na@example.com\n");
    assert_eq!(team.host.read("file"), None);

    let run = &machine.rows(&["status"])[0];
    assert_eq!(run["status"], "landed");
    let landing = team.records("decision").pop().unwrap();
    let trace = &machine.rows(&["trace", landing["id"].as_str().unwrap()])[0];
    assert_eq!((&trace["responsible"], &trace["outcome"]["status"]), (&"a".into(), &"succeeded".into()));
    assert!(trace["evidence"].as_array().unwrap().iter().all(|gate| gate["attester"] == "a"), "{trace}");
    assert_eq!(machine.rows(&["log"]), team.host.rows(&["log"]));
    team.is_sound();

    team.host.write("key", team.host.assent(&["key"]).exits(0).stdout);
    assert_eq!(machine.assent(&["key"]).exits(0).stdout, team.host.read("key").unwrap());
    machine.assent(&["verify"]).exits(0);
    machine.assent(&["replay"]).exits(0);
    machine.assent(&["export", "../bundle"]).exits(0);
    let bundle = machine.scratch.path().join("bundle");
    team.host.assent(&["verify", "--bundle", bundle.to_str().unwrap(), "--key", "key"]).exits(0);
    machine.assent(&["key", "rotate"]).exits(1).says("on the server");
    machine.assent(&["undo"]).exits(0);
    assert_eq!(machine.read("file").unwrap(), "one\n");
}

#[test]
fn a_held_change_is_reviewed_elsewhere_and_lands_where_it_is() {
    let team = Team::new(&format!("{OPEN}{REVIEWED}"));
    let [machine, other, reviewer] = ["a", "b", "r"].map(|member| team.machine(member));
    machine.run("echo two >> file").exits(75);
    let request = &reviewer.rows(&["approvals"])[0];
    assert!(request["diff"].as_str().unwrap().contains("\n+two\n"), "{request}");
    let id = request["id"].as_str().unwrap();
    machine.assent(&["approve", id]).exits(1).says("a cannot answer");
    other.run("echo three >> file").exits(75);
    reviewer.assent(&["approve", id]).exits(0).says("a's machine");
    assert_eq!([&machine, &reviewer].map(|one| one.read("file").unwrap()), ["one\n", "one\n"]);

    // The latest held change is the other machine's.
    machine.assent(&["land"]).exits(0);
    assert_eq!(machine.read("file").unwrap(), "one\ntwo\n");
    let theirs = other.rows(&["status"])[0]["id"].as_str().unwrap().to_owned();
    machine.assent(&["land", &theirs]).exits(1).says("b's machine");
    machine.assent(&["discard", &theirs]).exits(1).says("not a run of a's");
    reviewer.assent(&["discard", &theirs]).exits(0);
    team.is_sound();
}

#[test]
fn a_finding_that_is_accepted_once_holds_on_every_machine_and_its_secret_stays_there() {
    let team = Team::new(OPEN);
    let [machine, other, reviewer] = ["a", "b", "r"].map(|member| team.machine(member));
    let (start, rest) = (&dummy_token()[..9], &dummy_token()[9..]);
    let script = format!("printf 'token = \"%s%s\"\\n' {start} {rest} > settings");
    machine.run(&script).exits(75);
    assert!(!team.host.assent(&["log", "--json"]).stdout.contains(&dummy_token()));
    let evidence = team.records("evidence");
    let fingerprint = evidence.iter().find_map(|one| one["findings"][0]["fingerprint"].as_str()).unwrap();
    reviewer.assent(&["accept", fingerprint]).exits(0);
    other.run(&script).exits(0);
}

#[test]
fn the_teams_brake_freezes_and_ends_a_run_on_another_machine() {
    let team = Team::new(OPEN);
    let [machine, reviewer] = ["a", "r"].map(|member| team.machine(member));
    let run = machine.start(&["run", "--", "sh", "-c", BUSY]).until("going");
    for braking in [&team.host, &reviewer] {
        braking.assent(&["pause"]).exits(0);
        assert!(run.is_frozen());
        machine.run("true").exits(77);
        machine.assent(&["resume"]).exits(1).says("reviewer");
        reviewer.assent(&["resume"]).exits(0);
        run.moves();
    }
    reviewer.assent(&["stop"]).exits(0);
    run.ended().exits(77);
    assert_eq!(machine.read("file").unwrap(), "one\n");
    machine.assent(&["land"]).exits(0);
    assert_eq!(machine.read("file").unwrap(), "one\ntwo\n");
    team.is_sound();
}

#[test]
fn a_run_whose_supervisor_died_is_closed_by_its_own_machine_only() {
    let team = Team::new(OPEN);
    let [machine, other] = ["a", "a"].map(|member| team.machine(member));
    let run = machine.start(&["run", "--", "sh", "-c", BUSY]).until("going");
    run.signal(Signal::KILL);
    run.ended();
    assert_eq!([&other, &team.host].map(|one| one.rows(&["status"])[0]["status"].clone()), ["running", "running"]);
    eventually("the rescue", || (machine.rows(&["status"])[0]["status"] == "held").then_some(()));
    machine.assent(&["land"]).exits(0);
    assert_eq!(machine.read("file").unwrap(), "one\ntwo\n");
}

#[test]
fn only_a_runners_token_runs_and_nothing_falls_back_to_the_local_ledger() {
    let mut team = Team::new(OPEN);
    let machine = Project::new(&[]);
    machine.assent(&["run", "--no-land", "--", "touch", "local"]).exits(0);
    let with =
        |token: &str, url: &str| machine.assent_as(token, &["--server", url, "run", "--", "touch", "x"]).exits(78);
    with(team.token("r"), &team.url).says("needs the role runner");
    with(team.token("bot"), &team.url).says("is an agent");
    with("assent_unknown", &team.url).says("unknown or has been revoked");
    with("", &team.url).says("ASSENT_TOKEN");
    with(team.token("a"), "http://team.invalid").says("use https");
    with(team.token("a"), &format!("{}/p/none", team.url)).says("no such project");

    let machine = team.connect(machine, "a");
    let stored = machine.sh("ls $ASSENT_HOME/projects/*/server");
    assert_eq!(std::fs::metadata(stored.trim()).unwrap().permissions().mode() & 0o777, 0o600);
    machine.assent(&["person", "add", "c"]).exits(1).says("needs the role admin");
    machine.assent(&["allow", "may_network", "docs.example.com"]).exits(1).says("--publish");
    let token = team.machine("r").add("person add c --role runner");
    machine.assent_as(&token, &["run", "--", "touch", "x"]).exits(0);
    assert_eq!(team.records("run_started").pop().unwrap()["responsible"], "c");

    team.kill_server();
    machine.run("touch y").exits(78).says("cannot be reached");
    machine.assent(&["pause"]).exits(1).says("cannot be reached");
    machine.assent(&["disconnect"]).exits(0);
    machine.assent(&["land"]).exits(0);
    assert_eq!(machine.sh("ls"), "local\nx\n");
}

#[test]
fn a_run_that_is_going_records_its_hooks_and_lands_its_turn_once_that_is_approved() {
    let team = Team::new(&format!("{OPEN}never_run = ['terraform']\n{REVIEWED}"));
    let [machine, reviewer] = ["a", "r"].map(|member| team.machine(member));
    let mut session = Session::open(&machine, &[]);
    assert_eq!(session.bash("echo two >> file"), "");
    assert!(session.bash("terraform destroy").contains("never_run"));
    assert!(session.end_turn().contains("holds the change"));
    reviewer.assent(&["approve", &reviewer.request()]).exits(0);
    eventually("the landing", || (machine.read("file").unwrap() == "one\ntwo\n").then_some(()));
    session.close().exits(0);
    assert_eq!(team.records("outcome").len(), 3);
    team.is_sound();
}

#[test]
fn a_gateway_on_its_own_calls_what_the_server_allows() {
    let team = Team::new(&format!("{OPEN}may_call = ['t.search']"));
    let machine = team.connect(Project::new(&[("server.py", include_str!("../mcp/plain_server.py"))]), "a");
    let (input, mut typed) = std::io::pipe().unwrap();
    let mut command = machine.command(&["mcp", "--name", "t", "--", "python3", "server.py", "got.log"]);
    command.stdin(input);
    let gateway = machine.spawn(command);
    for (id, name) in ["search", "send"].into_iter().enumerate() {
        let params = json!({"name": name, "arguments": {}});
        writeln!(typed, "{}", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})).unwrap();
    }
    let gateway = gateway.until("search got").until("not in may_call");
    drop(typed);
    gateway.ended().exits(0);
    assert_eq!(["tool_seen", "outcome", "run_ended"].map(|event| team.records(event).len()), [1, 1, 1]);
}

#[test]
fn a_recorded_diff_holds_no_key_as_text_or_binary_and_keeps_its_lines() {
    let (team, key) = (Team::new(OPEN), rcgen::KeyPair::generate().unwrap());
    let (machine, pem) = (Project::new(&[("old", &format!("{}\n", dummy_token()))]), key.serialize_pem());
    machine.write("key.der", key.serialize_der());
    machine.write("key.txt", &pem);
    machine.sh("git add -A; git commit -qm keys");
    team.connect(machine, "a").run("rm old; (cat key.der; echo) > binary; (cat key.txt; echo last) > text").exits(75);
    let exhibit = team.records("exhibit").pop().unwrap();
    let diff = exhibit["diff"].as_str().unwrap();
    assert!(diff.contains("GIT binary patch\ndiff --git") && diff.contains("\n-[redacted]\n"), "{diff}");
    let added = diff.rsplit_once("@@\n").unwrap().1;
    assert_eq!(added.matches("+[redacted]").count(), pem.lines().count() - 2, "{diff}");
    assert!(added.ends_with("KEY-----\n+last\n"), "{diff}");
}

#[test]
fn only_the_named_attester_can_vouch_from_a_machine() {
    let team = Team::new(&format!("{OPEN}[[mandatory_gates]]\nname = 'signed_off'\nattested_by = 'b'"));
    let [machine, attester] = ["a", "b"].map(|member| team.machine(member));
    let held = machine.run("echo two >> file").exits(75).stderr;
    let mut words = held.split(|character: char| !character.is_ascii_hexdigit());
    let content = words.find(|word| word.len() == 64).expect(&held);
    machine.assent(&["attest", "signed_off", content, "pass"]).exits(1);
    machine.assent(&["land"]).exits(75);
    attester.assent(&["attest", "signed_off", content, "pass"]).exits(0);
    machine.assent(&["land"]).exits(0);
    assert_eq!(machine.read("file").unwrap(), "one\ntwo\n");
    team.is_sound();
}
