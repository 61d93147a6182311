//! The user's edits flow in when a turn starts, and the agent's land when it ends.

use crate::support::{Project, Session, dummy_token, eventually};

const TESTED: &str = "[autonomy_boundary]\nmay_write = ['**']\n[[mandatory_gates]]\nname = 'tests_pass'
run = 'if grep -q bad a; then echo 9 passed, 1 error; exit 1; fi'";

fn project(contract: &str) -> Project {
    Project::new(&[("a", "1\n2\n3\n4\n5\n"), (".gitignore", "*.log\n")]).with_contract(contract)
}

#[test]
fn edits_flow_both_ways_turn_by_turn() {
    for project in [project(TESTED), project(TESTED).unprivileged()] {
        let mut session = Session::open(&project, &[]);
        session.sh("sed -i s/1/one/ a; echo kept > x.log; git commit -qam first").exits(0);
        assert!(session.end_turn().contains("landed 1 file"));
        assert_eq!(project.sh("git log -1 --format=%s; head -1 a; git status -s a"), "first\none\n");

        project.sh("sed -i s/5/five/ a; echo mine > b");
        session.start_turn();
        assert_eq!(session.sh("tail -1 a; cat b x.log").stdout, "five\nmine\nkept\n");
        assert_eq!(session.end_turn(), "", "a turn that changes nothing needs nothing");

        session.start_turn();
        session.sh("sed -i s/one/1/ a; echo c > c; git add c; git commit -qm second").exits(0);
        assert!(session.end_turn().contains("landed 2 files"));
        session.close().exits(0).says("landed 2 files and 2 commits, in 2 turns").says("x.log");
        assert_eq!(project.sh("git log -1 --format=%s; cat a"), "second\n1\n2\n3\n4\nfive\n");
        assert_eq!(project.rows(&["status", "--all"])[0]["status"], "landed");
        project.assent(&["verify"]).exits(0);
    }
}

#[test]
fn a_failure_goes_back_until_the_retries_are_spent_and_a_person_can_land_it_meanwhile() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.sh("echo bad >> a");
    for retry in 1..=3 {
        let answer = session.end_turn();
        assert!(answer.contains("9 passed, 1 error") && answer.contains(&format!("Retry {retry} of 3")), "{answer}");
    }
    assert!(session.end_turn().contains("systemMessage"));
    project.assent(&["diff"]).exits(0).says("+bad");
    session.sh("echo worse >> a");
    project.assent(&["approve", &project.request()]).exits(0);
    eventually("the landing", || project.read("a").filter(|text| text.ends_with("bad\n")));
    session.close().exits(75).says("landed 1 file").says("is held");
    project.assent(&["diff"]).exits(0).says(" bad\n+worse");
}

#[test]
fn a_conflict_is_shown_to_the_agent_in_its_next_turn() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.sh("sed -i s/3/agent/ a");
    project.sh("sed -i s/3/user/ a");
    assert!(session.end_turn().contains("conflicts"));
    assert!(session.start_turn().contains("conflict with yours in a"));
    session.sh("grep '<<<<' a && echo both > a").exits(0);
    assert!(session.end_turn().contains("landed"));
    session.close().exits(0);
    assert_eq!(project.read("a").unwrap(), "both\n");
}

#[test]
fn a_held_change_that_the_agent_takes_back_holds_nothing() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.sh(&format!("echo {} > key", dummy_token()));
    assert!(session.end_turn().contains("secret_scan_clean"));
    session.sh("rm key");
    session.close().exits(0).says("changed nothing");
    assert!(project.rows(&["approvals"]).is_empty());
    project.assent(&["land"]).exits(1);
}

#[test]
fn no_land_keeps_every_turn() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &["--no-land"]);
    session.sh("touch b");
    assert_eq!((session.end_turn(), project.read("b")), (String::new(), None));
    session.close().exits(0).says("kept");
}

#[test]
fn a_process_in_the_background_loses_none_of_its_writes() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.sh("(n=0; until [ -e /tmp/stop ]; do n=$((n+1)); echo $n >> count; sleep 0.01; done; echo $n > /tmp/n) >/dev/null 2>&1 &");
    for turn in 0..5 {
        project.write("mine", turn.to_string());
        session.start_turn();
        session.end_turn();
    }
    let last = session.sh("touch /tmp/stop; until [ -s /tmp/n ]; do sleep 0.01; done; cat /tmp/n").stdout;
    session.close().exits(0);
    assert_eq!(project.read("count").unwrap(), project.sh(&format!("seq {last}")));
}

#[test]
fn complete_stands_only_on_passing_gates_and_fresh_successful_records() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    let latest = |command: &str| {
        let is_it = |row: &serde_json::Value| row["action"]["command"] == command;
        let row = eventually("its record", || project.rows(&["log"]).into_iter().rfind(is_it));
        format!("assent report complete --evidence {}", row["id"].as_str().unwrap())
    };
    for failing in ["curl -sf https://unlisted.example.com", "cat missing", "false", "touch /etc/x"] {
        session.bash(failing);
        session.sh(&latest(failing)).exits(75).says("did not succeed");
    }
    session.bash("terraform");
    session.sh("assent report complete --evidence a999").exits(75).says("no recent action");
    session.bash("grep 1 a");
    session.sh("assent report --records").exits(0).says("grep 1 a");
    session.sh(&latest("grep 1 a")).exits(0).says("stands");

    session.bash("echo bad >> a");
    session.sh("assent report --status complete").exits(75).says("9 passed, 1 error");
    session.bash("sed -i s/bad/good/ a");
    session.sh(&latest("grep 1 a")).exits(75).says("before the workspace last changed");
    assert!(session.end_turn().contains("Report again"));
    assert!(session.end_turn().contains("not complete"));
    session.bash("grep good a");
    session.sh(&latest("grep good a")).exits(0);
    assert!(session.end_turn().contains("landed"));
    session.close().exits(0);
}

#[test]
fn the_report_decides_the_exit_code() {
    let project = project(TESTED);
    let blocked = "echo 6 >> a; assent report blocked --limitation 'no access' --next-action 'grant it'";
    project.run(blocked).exits(75).says("no access").says("grant it");
    project.run("assent report blocked").exits(75).says("is blocked");
    project.run("touch b; assent report complete --evidence e0; true").exits(75).says("unproven");
    assert_eq!((project.read("a").unwrap().len(), project.read("b")), (10, None));
    project.run("touch c; assent report complete").exits(0).says("landed");
    project.assent(&["report", "complete"]).exits(1).says("only inside");
}

#[test]
fn blocked_lasts_until_a_later_turn_does_more_work() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.sh("assent report blocked; touch b").exits(0);
    assert!(session.end_turn().contains("not complete"));
    project.write("mine", "");
    session.start_turn();
    assert_eq!((session.end_turn(), project.read("b")), (String::new(), None));
    session.start_turn();
    session.sh("touch c");
    assert!(session.end_turn().contains("landed 2 files"));
    session.close().exits(0);
}

#[test]
fn a_conversation_on_the_side_ends_no_turn() {
    let project = project(TESTED);
    let mut session = Session::open(&project, &[]);
    session.start_turn();
    session.bash("touch b");
    assert_eq!(session.hook(&serde_json::json!({"hook_event_name": "Stop", "transcript_path": null})), "");
    assert_eq!(session.ask("Bash", serde_json::json!({"command": "claude -p look"})), "");
    assert_eq!(session.hook(&serde_json::json!({"hook_event_name": "Stop", "session_id": "inner"})), "");
    assert!(session.end_turn().contains("landed"));
    session.close().exits(0);
}

#[test]
fn a_request_does_not_outlive_the_change_that_its_reviewer_would_be_shown() {
    let project = project(
        "[autonomy_boundary]\nmay_write = ['**']\n[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['land']",
    );
    let mut session = Session::open(&project, &[]);
    session.sh("echo harmful > b");
    session.end_turn();
    let request = project.request();
    // A blocked turn stores its change and asks for no decision.
    session.sh("echo harmless > b; assent report blocked").exits(0);
    assert!(session.end_turn().contains("not complete"));
    project.assent(&["approve", &request]).exits(1).says("void");
    project.assent(&["diff"]).exits(0).says("+harmless");
}
