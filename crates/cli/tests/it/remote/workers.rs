use super::{OPEN, Team};
use crate::support::eventually;

#[test]
fn workers_on_two_machines_serve_each_instruction_once() {
    let team = Team::new(OPEN);
    let ([first, second], giver) = (["w", "w"].map(|member| team.machine(member)), team.machine("a"));
    let workers =
        [&first, &second].map(|one| one.start(&["work", "bot", "--", "sh"]).until("waits for an instruction"));
    let ids: Vec<String> = (0..6)
        .map(|task| giver.instruct(team.token("a"), &task.to_string(), "touch $ASSENT_INSTRUCTION-$ASSENT_RESPONSIBLE"))
        .collect();
    team.awaits("instruction", ids.len());
    let mut served: Vec<_> =
        [&first, &second].map(|one| one.sh("ls | grep ^i || true")).concat().lines().map(String::from).collect();
    served.sort_by_key(|name| (name.len(), name.clone()));
    assert_eq!(served, Vec::from_iter(ids.iter().map(|id| format!("{id}-a"))));
    assert_eq!(team.records("run_started").len(), ids.len());
    drop(workers);
    team.is_sound();
}

#[test]
fn a_runner_serves_only_its_own_instructions() {
    let team = Team::new(OPEN);
    let machine = team.machine("a");
    let theirs = team.host.instruct(team.token("b"), "t", "touch b");
    team.host.instruct(team.token("a"), "t", "touch a");
    machine.work().exits(0);
    machine.assent(&["run", "--instruction", &theirs, "--", "true"]).exits(78).says("needs the role worker");
    assert_eq!(machine.sh("ls"), "a\nfile\n");
}

#[test]
fn a_worker_lands_its_held_change_once_it_is_approved() {
    let team = Team::new(&format!("{OPEN}[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['land']\n"));
    let machine = team.machine("w");
    team.host.instruct(team.token("a"), "t", "echo two >> file");
    let _worker = machine.start(&["work", "bot", "--", "sh"]).until("waits for an instruction");
    team.host.assent(&["approve", &team.host.request()]).exits(0).says("w's machine");
    eventually("the landing", || (machine.read("file").unwrap() == "one\ntwo\n").then_some(()));
    team.is_sound();
}
