//! One agent, several people: `instruct` and `work`.

use rustix::process::Signal;

use crate::support::{Agent, Background, KEY, Project, Ran, Server, eventually};

assent_testing::also_on_postgres!(
    a_killed_worker_s_instruction_is_taken_up_again,
    a_pause_holds_the_queue_a_revocation_skips_one_and_a_stop_ends_the_worker,
);

const OPEN: &str = "[autonomy_boundary]\nmay_write = ['**']\n";

impl Project {
    /// Adds the agent `bot`, and returns the tokens of `a` and `b`.
    pub fn two_people(&self) -> [String; 2] {
        self.add("agent add bot");
        ["person add a", "person add b"].map(|words| self.add(words))
    }

    #[track_caller]
    pub fn instruct(&self, token: &str, task: &str, text: &str) -> String {
        self.assent_as(token, &["instruct", "bot", "--task", task, text]).exits(0).stdout.trim().into()
    }

    /// With a shell as the agent, each instruction is a script.
    pub fn work(&self) -> Ran {
        self.assent(&["work", "--until-idle", "bot", "--", "sh"])
    }

    fn statuses(&self) -> Vec<String> {
        let rows = self.rows(&["instructions", "--all"]);
        rows.iter().map(|row| row["status"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn the_queue_is_served_in_order_and_its_text_stays_data() {
    let project = Project::new(&[]).with_contract(OPEN).unprivileged();
    let [a, b] = project.two_people();
    project.assent_as(&b, &["person", "email", "b", "b@example.com"]).exits(0);
    let text = "--help $(touch x) `touch y` 'é\"\n\u{1b}[2J";
    project.assent_with_input(&["instruct", "bot", "-"], text).exits(0);
    project.instruct(&b, "t", "second");
    project.instruct(&a, "t", "third");
    let script = "cat >> said; git add said; git commit -qm $ASSENT_INSTRUCTION";
    let ran = project.assent(&["work", "--once", "bot", "--", "sh", "-c", script]).exits(0);
    assert!(!ran.stderr.contains('\u{1b}'));
    assert_eq!(project.statuses(), ["finished", "queued", "queued"]);
    project.assent(&["work", "--until-idle", "bot", "--", "sh", "-c", script]).exits(0);
    assert_eq!(project.read("said").unwrap(), format!("{text}secondthird"));
    assert_eq!(
        project.sh("git log -3 --format=%ae; ls"),
        "a@assent.invalid\nb@example.com\na@example.com\nassent.toml\nsaid\n"
    );
    project.assent(&["verify"]).exits(0);
}

#[test]
fn a_task_carries_its_held_change_and_notes_forward_and_no_other_task_sees_them() {
    let project = Project::new(&[]).with_contract(OPEN);
    let [a, b] = project.two_people();
    project.instruct(&a, "t", "echo draft > page; echo seen > $ASSENT_TASK_DIR/note; exit 3");
    project.instruct(&a, "u", "ls page $ASSENT_TASK_DIR/* > other 2> /dev/null; true");
    project.instruct(&b, "t", "cat $ASSENT_TASK_DIR/note >> page");
    project.work().exits(3);
    assert_eq!([project.read("page").unwrap(), project.read("other").unwrap()], ["draft\nseen\n", ""]);
}

#[test]
fn a_change_gains_no_rights_by_being_carried() {
    let project = Project::new(&[]).with_contract(&format!("{OPEN}[roles.writer]\nmay_write = ['docs/**']"));
    let [a, b] = project.two_people();
    project.assent(&["person", "roles", "a", "writer"]).exits(0);
    project.instruct(&a, "t", "touch beyond-a");
    let revoked = project.instruct(&b, "t", "touch taken-back; exit 1");
    project.work().says("[roles.writer]");
    project.assent_as(&b, &["instructions", "revoke", &revoked]).exits(0);
    project.instruct(&b, "t", "touch wanted");
    project.work().exits(0);
    assert_eq!(project.sh("ls"), "assent.toml\nwanted\n");
}

#[test]
fn a_change_under_an_ended_instruction_is_resumed_under_a_new_one_that_gives_it_no_rights() {
    let project = Project::new(&[]).with_contract(&format!("{OPEN}[roles.writer]\nmay_write = ['page']"));
    let [a, b] = project.two_people();
    project.assent(&["person", "roles", "a", "writer"]).exits(0);
    project.instruct(&a, "t", "echo draft > page; exit 3");
    project.work().exits(3);
    let run = project.rows(&["status"])[0]["id"].as_str().unwrap().to_owned();
    let advice = format!("assent run --resume {run} --instruction NEW");
    project.assent(&["run", "--resume", &run, "--", "true"]).exits(78).says(&advice);
    let resume = |token| {
        let new = project.instruct(token, "u", "go on");
        project.assent(&["run", "--resume", &run, "--instruction", &new, "--", "true"])
    };
    resume(&b).exits(78).says("an instruction from a");
    resume(&a).exits(0);
    assert_eq!(project.read("page").unwrap(), "draft\n");
}

#[test]
fn a_task_is_not_named_with_a_secret() {
    let (project, secret) = (Project::new(&[]), crate::support::dummy_token());
    project.assent(&["instruct", "sh", "--task", &secret, "true"]).exits(1).says("holds a secret");
    assert!(!project.assent(&["log", "--json"]).stdout.contains(&secret));
}

#[test]
fn a_killed_worker_s_instruction_is_taken_up_again() {
    let server = Server::start();
    let contract = format!("{OPEN}may_network = ['{}']", server.address);
    let project = Project::new(&[]).with_contract(&contract);
    let [a, b] = project.two_people();
    let mut worker = Background::start(&mut project.command(&["work", "bot", "--", "sh"]));
    let script = format!(
        "if [ -e half ]; then echo $ASSENT_RESPONSIBLE > whole; else touch half; curl -s {} > /dev/null; sleep 100; fi",
        server.address
    );
    project.instruct(&a, "t", &script);
    project.instruct(&b, "t", "echo $ASSENT_RESPONSIBLE >> whole");
    eventually("the first half", || server.requests().pop());
    project.work().exits(78).says("another `assent work`");
    worker.end(Signal::KILL);
    project.work().exits(0);
    assert_eq!(project.read("whole").unwrap(), "a\nb\n");
    assert_eq!(project.statuses(), ["finished", "finished"]);
}

#[test]
fn a_pause_holds_the_queue_a_revocation_skips_one_and_a_stop_ends_the_worker() {
    let server = Server::start();
    let contract = format!("{OPEN}may_network = ['{}']", server.address);
    let project = Project::new(&[]).with_contract(&contract);
    let [a, _] = project.two_people();
    let script = format!("curl -s {} > /dev/null; sleep 100", server.address);
    let ids = [(); 3].map(|()| project.instruct(&a, "t", &script));
    let started = |count| eventually("a run", || (server.requests().len() == count).then_some(()));
    project.assent(&["pause"]).exits(0);
    project.work().exits(0).says("nothing to do");
    let mut worker = Background::start(&mut project.command(&["work", "bot", "--", "sh"]));
    project.assent(&["resume"]).exits(0);
    started(1);
    project.assent_as(&a, &["instructions", "revoke", &ids[0]]).exits(0);
    started(2);
    project.assent(&["stop"]).exits(0);
    assert_eq!(worker.0.wait().unwrap().code(), Some(77));
    assert_eq!(project.statuses(), ["revoked", "finished", "queued"]);
}

#[test]
fn only_the_instruction_s_own_fault_takes_it_out_of_the_queue() {
    let project = Project::new(&[]).with_contract(OPEN);
    let [a, b] = project.two_people();
    project.instruct(&b, "t", "touch by-b");
    let by_a = project.instruct(&a, "t", "touch by-a");
    project.assent(&["work", "bot", "--", "no-such-program"]).exits(78).says("stays first in the queue");

    let project = project.with_contract(&format!("{OPEN}[[may_instruct]]\nagent = 'bot'\npeople = ['a']"));
    project.assent_as(&b, &["instruct", "bot", "more"]).exits(1).says("may_instruct");
    project.work().exits(78).says("is revoked");
    assert_eq!(
        (project.sh("ls by-*"), project.statuses()),
        ("by-a\n".into(), vec!["revoked".into(), "finished".into()])
    );
    project.assent(&["run", "--instruction", &by_a, "--", "true"]).exits(78).says("has ended");
}

#[test]
fn one_person_s_credential_is_never_sent_for_another() {
    let server = Server::start();
    let contract =
        format!("{OPEN}may_network = ['* {}']\nmay_use = ['api']\npass_env = ['*_A', 'ASSENT_TOKEN']", server.address);
    let mut project = Project::new(&[]).with_contract(&contract);
    let [a, b] = project.two_people();
    project.env.push(("KEY_A".into(), "dummy-of-a".into()));
    project
        .assent(&["credential", "add", "api", "--host", &server.address, "--from-env", "KEY_A", "--person", "a"])
        .exits(0);
    let script = format!("curl -s -d \"x$KEY_A$ASSENT_TOKEN\" {}", server.address);
    project.instruct(&b, "t", &script);
    project.instruct(&a, "t", &script);
    project.assent_as(&a, &["work", "--until-idle", "bot", "--", "sh"]).exits(0);
    let [sent] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(sent.contains("Bearer dummy-of-a") && sent.ends_with("\r\nx"), "{sent}");
}

fn work_with(project: &Project, agent: Agent, words: &[&str]) -> Ran {
    let mut command = project.isolated(Some(agent), &[]);
    command.arg(&project.binary).args(["work", "--until-idle", "bot", "--"]).args(words);
    command.output().unwrap().into()
}

#[test]
fn each_real_agent_keeps_a_task_s_conversation_to_that_task() {
    for (agent, words) in [
        (Agent::Claude, &["claude", "-p"][..]),
        (Agent::Codex, &["codex", "exec", "-"]),
        (Agent::Gemini, &["gemini", "-m", "gemini-2.5-pro"]),
    ] {
        let project = Project::new(&[]).with_contract(OPEN);
        let [a, b] = project.two_people();
        project.instruct(&a, "t", "remember the word quince");
        project.instruct(&a, "u", "remember the word medlar");
        project.instruct(&b, "t", "which word was it?");
        work_with(&project, agent, words).exits(0);
        let last = project.model_requests().pop().unwrap()["body"].to_string();
        let heard = ["which word", "quince", "medlar"].map(|word| last.contains(word));
        assert_eq!(heard, [true, true, false], "{agent:?}");
    }
}

#[test]
fn the_model_gets_the_responsible_person_s_key_and_never_another_s() {
    let mut project = Project::new(&[("claude", "#!/bin/sh\necho key=$ANTHROPIC_API_KEY")]).with_contract(OPEN);
    let [a, b] = project.two_people();
    let only_key_is = |project: &Project, key: &str| {
        let requests = project.model_requests();
        assert!(!requests.is_empty() && requests.iter().all(|one| one["headers"]["x-api-key"] == key));
    };
    project.instruct(&b, "t", "nobody has a key");
    work_with(&project, Agent::Claude, &["claude", "-p"]).exits(0);
    only_key_is(&project, KEY);

    project.env.push(("KEY_A".into(), "dummy-of-a".into()));
    let hosts = ["--host", "127.0.0.1:8080", "--host", "api.anthropic.com"];
    project
        .assent(&[&["credential", "add", "model", "--from-env", "KEY_A", "--person", "a"], &hosts[..]].concat())
        .exits(0);
    project.instruct(&b, "t", "with whose key?");
    project.instruct(&a, "t", "with mine");
    work_with(&project, Agent::Claude, &["claude", "-p"]).exits(78).says("only other people have `model`");
    only_key_is(&project, "dummy-of-a");
    assert!(!project.told().contains("whose key"));

    // Assent has no key in its environment now, and the agent must not turn to its own login.
    project.sh("chmod +x claude");
    project.instruct(&a, "t", "with mine again");
    project.assent(&["work", "--once", "bot", "--", "./claude"]).says("key=assent-holds-the-key");
}
