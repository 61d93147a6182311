use std::assert_matches;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use assent_sandbox::{Error, Exit, Mount, Running, Sandbox};

use crate::support::{PATIENCE, eventually, hosts, new_mark, script, states_of};

const DAEMONS: &str = "setsid sleep 600 & (sleep 600 &); echo up";

/// A running script that has left two processes behind, and the mark that they all carry.
fn with_daemons(then: &str) -> (Running, String) {
    let ((mut plan, mut output), mark) = (script(&format!("{DAEMONS}; {then}")), new_mark());
    plan.env.push(("MARKED".into(), (&mark).into()));
    let running = Sandbox::prepare(plan).unwrap().start().unwrap();
    assert_eq!(output.line(), "up");
    (running, mark)
}

#[test]
fn every_ending_is_reported_and_leaves_no_process() {
    let soon = Some(Duration::from_millis(50));
    for (then, timeout, exit) in [
        ("exit 3", None, Exit::Code(3)),
        ("kill -TERM $$", Some(PATIENCE), Exit::Signal(15)),
        ("trap '' TERM; sleep 600", soon, Exit::TimedOut),
        ("kill -STOP $$", soon, Exit::TimedOut),
    ] {
        let (running, mark) = with_daemons(then);
        assert_eq!(running.wait(timeout), Ok(exit));
        assert_eq!(states_of(&mark), []);
    }
}

#[test]
fn freezing_stops_all_thawing_wakes_all_and_killing_ends_a_frozen_tree() {
    let (running, mark) = with_daemons("exec sleep 600");
    let handle = running.handle();
    eventually("three sleep", || states_of(&mark) == ['S'; 3]);
    handle.freeze().unwrap();
    eventually("all stop", || states_of(&mark) == ['T'; 3]);
    handle.thaw().unwrap();
    eventually("all wake", || states_of(&mark) == ['S'; 3]);
    handle.freeze().unwrap();
    let other = handle.clone();
    thread::spawn(move || other.kill());
    assert_eq!(running.wait(None), Ok(Exit::Signal(9)));
    assert!(handle.freeze().is_err());
}

#[test]
fn the_tree_outlives_the_thread_that_started_it_and_ends_when_dropped() {
    let (running, mark) = thread::spawn(|| with_daemons("exec sleep 600")).join().unwrap();
    running.handle().thaw().unwrap();
    eventually("three sleep", || states_of(&mark) == ['S'; 3]);
    drop(running);
    assert_eq!(states_of(&mark), []);
}

#[test]
fn the_tree_dies_with_a_killed_supervisor() {
    for host in hosts() {
        let (text, mark) = (format!("{DAEMONS}; exec sleep 600"), new_mark());
        let mut command = host.command(&["setsid", "confine", "--", "env", &mark, "sh", "-c", &text]);
        let mut supervisor = command.stdout(Stdio::null()).spawn().unwrap();
        eventually("three sleep", || states_of(&mark) == ['S'; 3]);
        supervisor.kill().unwrap();
        supervisor.wait().unwrap();
        eventually("all die", || states_of(&mark).is_empty());
    }
}

#[test]
fn nothing_runs_before_start() {
    let (plan, output) = script("echo ran");
    drop(Sandbox::prepare(plan).unwrap());
    assert_eq!(output.rest(), "");
}

#[test]
fn a_program_that_cannot_start_is_an_error_of_its_own() {
    let refusal = |program: &str| {
        let (mut plan, _) = script("");
        plan.program = program.into();
        plan.mounts.push(Mount::File { at: "/orphan".into(), content: b"#!/no/such\n".into() });
        Sandbox::prepare(plan).unwrap().start().err().unwrap()
    };
    for program in ["no-such-program", "/no/such", ""] {
        assert_eq!(refusal(program), Error::NotFound { program: program.into() });
    }
    for (program, why) in
        [("/etc/passwd", "not an executable"), ("/usr", "not an executable"), ("/orphan", "interpreter")]
    {
        assert_matches!(refusal(program), Error::NotExecutable { cause, .. } if cause.contains(why));
    }
}
