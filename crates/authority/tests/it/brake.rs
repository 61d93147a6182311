use std::assert_matches;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use assent_authority::{Braked, Error, Journal, Result, Ruling, block_on};
use assent_core::*;

use crate::team::*;
use crate::{ask, read, stored, witness};

assent_testing::also_on_postgres!(
    a_pause_waits_for_the_supervisor_holds_actions_and_outlasts_a_restart,
    anyone_can_brake_and_not_everyone_can_resume,
    a_budget_is_exact_across_writers_for_reported_calls_too,
    a_reported_call_has_an_id_and_takes_one_outcome,
);

fn give(journal: &Journal, caller: &Caller, order: Order, scope: Scope) -> Result<Braked> {
    block_on(journal.brake(caller, order, scope, Some("why")))
}

fn next_halt(team: &Team, subject: &Subject, known: Option<&Halt>) -> Option<Halt> {
    let mut ticks = team.journal().ticks();
    while team.authority.halt(subject, 0).as_ref() == known {
        block_on(ticks.changed()).unwrap();
    }
    team.authority.halt(subject, 0)
}

#[test]
fn a_pause_waits_for_the_supervisor_holds_actions_and_outlasts_a_restart() {
    let mut team = Team::new("");
    let (subject, other) = (team.start(None).unwrap(), team.another());
    let (run, motion) = (subject.run.unwrap(), team.journal().motion(&subject).unwrap());
    block_on(motion.begin());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_matches!(next_halt(&team, &subject, None), Some(Halt::Paused(_)));
            motion.end();
        });
        let braked = block_on(other.journal().brake(&local(), Order::Pause, Scope::Project, None));
        assert_eq!(braked.unwrap(), Braked { is_recorded: true, unacknowledged: Vec::new() });
        assert_matches!(ask(&team.authority, read(&subject, "a.example.com")), Ruling::Refusal(_));
        let size = team.journal().read(State::size);
        let held =
            scope.spawn(|| block_on(team.authority.authorize_waiting(read(&subject, "a.example.com"), &witness())));
        block_on(other.journal().until(|state| state.size() > size));
        give(other.journal(), &local(), Order::Resume, Scope::Project).unwrap();
        assert_matches!(held.join().unwrap(), Ok(Ruling::Permit(_)));
    });
    block_on(motion.begin());
    assert_eq!(give(other.journal(), &local(), Order::Pause, Scope::Project).unwrap().unacknowledged, [run]);
    drop(motion);
    team.restart();
    assert_matches!(team.start(None), Err(Error::Halted(_)));
}

#[test]
fn a_pause_does_not_wait_for_a_process_that_sits_on_the_ledger() {
    let team = Team::new("");
    let subject = team.start(None).unwrap();
    let mut ledger = assent_ledger::Ledger::open(&team.place).unwrap();
    let lock = ledger.begin().unwrap();
    let order = (Order::Pause, Scope::Project, None);
    assert!(!Journal::brake_at(&team.place, |_| None, ("user", None), order).unwrap().is_recorded);
    assert_matches!(next_halt(&team, &subject, None), Some(Halt::Paused(_)));
    drop(lock);
    block_on(team.journal().until(|state| state.pauses().count() == 1));
}

#[test]
fn anyone_can_brake_and_not_everyone_can_resume() {
    let team = Team::new("");
    let (working, queued) = (team.instruct("a").unwrap(), team.instruct("a").unwrap());
    assert_eq!(team.act(working, "x").verdict, Verdict::Act);
    let (by, bot) =
        (|name, order, scope| give(team.journal(), &team.caller(name), order, scope), || Scope::Agent("bot".into()));
    assert_matches!(by("b", Order::Pause, Scope::Agent("typo".into())), Err(Error::NotFound(_)));
    by("b", Order::Pause, bot()).unwrap();
    by("a", Order::Pause, bot()).unwrap();
    assert_eq!(team.act(working, "x").code, Some(Code::Paused));
    assert_eq!(block_on(team.journal().claim_instruction(&local(), "bot")).unwrap(), None);
    for name in ["a", "bot", "other"] {
        assert_matches!(by(name, Order::Resume, bot()), Err(Error::Forbidden(_)));
    }
    by("a", Order::Pause, Scope::Project).unwrap();
    assert_matches!(by("b", Order::Resume, bot()), Err(Error::Conflict(_)));
    by("r", Order::Resume, Scope::Project).unwrap();
    by("b", Order::Stop, bot()).unwrap();
    assert_eq!([team.act(working, "x").verdict, team.act(queued, "x").verdict], [Verdict::Stop, Verdict::Act]);
}

#[test]
fn a_budget_is_exact_across_writers_for_reported_calls_too() {
    let team = Team::new("[budgets.day]\nactions = 50");
    let (subject, instruction) = (team.start(None).unwrap(), team.instruct("a").unwrap());
    let work = |worker: usize| {
        let authority = team.another();
        let is_allowed = |n: &usize| match worker {
            0 => team.act(instruction, "x").verdict == Verdict::Act,
            _ => {
                let reported = (worker > 2).then(|| Reported { call: format!("{worker} {n}"), local: true });
                matches!(
                    ask(&authority, Request { reported, ..Request::new(subject.clone(), tool("x")) }),
                    Ruling::Permit(_)
                )
            }
        };
        (0..30).filter(is_allowed).count()
    };
    let allowed = std::thread::scope(|scope| {
        [0, 1, 2, 3, 4].map(|n| scope.spawn(move || work(n))).map(|one| one.join().unwrap())
    });
    assert_eq!(allowed.iter().sum::<usize>(), 50);
    assert_eq!(team.another().journal().read(|state| state.spent(Account::Day, jiff::Timestamp::now()).actions), 50);
}

#[test]
fn a_reported_call_has_an_id_and_takes_one_outcome() {
    let team = Team::new("");
    let subject = team.start(None).unwrap();
    let reported = Some(Reported { call: "call-1".into(), local: true });
    let Ruling::Permit(permit) =
        ask(&team.authority, Request { reported, ..Request::new(subject.clone(), tool("Read")) })
    else {
        panic!()
    };
    let id = permit.decision().unwrap().id;
    drop(permit);
    let finish =
        || block_on(team.journal().finish_call(subject.run.unwrap(), "call-1", Outcome::succeeded(""))).unwrap();
    assert_eq!([finish(), finish()], [Some(id), None]);
    assert!(stored(&team.place)[id.0 as usize].contains(r#""reported":{"call":"call-1""#));
}

/// Runs itself again in a mount namespace of its own, on a small tmpfs.
#[test]
fn the_brake_works_on_a_full_disk() {
    let Some(disk) = std::env::var_os("SMALL_DISK") else {
        let disk = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs -o size=8m tmpfs "$SMALL_DISK" && exec "$0" --exact brake::the_brake_works_on_a_full_disk"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(std::env::current_exe().unwrap());
        let output = command.env("SMALL_DISK", disk.path()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("ok. 1 passed"), "{said}{}", String::from_utf8_lossy(&output.stderr));
    };
    let (folder, filler) = (Path::new(&disk).join("ledger"), Path::new(&disk).join("filler"));
    let fill = || {
        let mut file = std::fs::File::options().create(true).append(true).open(&filler).unwrap();
        while file.write_all(&[0; 4096]).is_ok() {}
    };
    let order = |order| Journal::brake_at(&folder, |_| None, ("user", None), (order, Scope::Project, None));
    let team = Team::at(&(&folder).into(), "");
    let subject = team.start(None).unwrap();
    fill();
    assert!(order(Order::Pause).unwrap().is_recorded);
    let paused = next_halt(&team, &subject, None);
    assert_matches!(paused, Some(Halt::Paused(_)));
    order(Order::Resume).unwrap();
    assert_eq!(next_halt(&team, &subject, paused.as_ref()), None);

    // The reserve is gone now.
    fill();
    assert!(!order(Order::Stop).unwrap().is_recorded);
    assert_matches!(next_halt(&team, &subject, None), Some(Halt::Stopped(_)));
    assert!(!matches!(
        block_on(team.authority.authorize(read(&subject, "a.example.com"), &witness())),
        Ok(Ruling::Permit(_))
    ));
    team.journal().close().ok();
    let contract = team.authority.contract();
    drop(team);
    fill();
    assert!(!order(Order::Pause).unwrap().is_recorded);

    std::fs::remove_file(&filler).unwrap();
    let journal = Journal::open(&folder, |_| None).unwrap();
    block_on(journal.trust("project", &contract, "user")).unwrap();
    assert_eq!(journal.read(|state| state.pauses().count()), 1);
    assert_eq!(stored(&folder.as_path().into()).iter().filter(|record| record.contains("posted")).count(), 2);
    order(Order::Resume).unwrap();
    assert_eq!(Journal::open(&folder, |_| None).unwrap().read(|state| state.pauses().count()), 0);
}
