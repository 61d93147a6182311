//! An approval covers one action, once.

use serde_json::{Value, json};

use crate::api::{CONTRACT, Team};
use crate::support::{Background, Project, Reply, Server, eventually};

assent_testing::also_on_postgres!(
    another_argument_makes_it_stale_for_good,
    resumed_many_times_at_once_it_runs_once,
    a_tighter_contract_asks_again,
    silence_never_approves_and_a_rejection_is_final,
    a_quorum_gathers_from_the_command_line_and_the_api,
    approving_a_held_change_over_the_api_lands_it,
    a_waiting_request_continues_by_itself_and_an_unanswered_one_is_never_sent,
);

const HOLDS_LANDINGS: &str =
    "[autonomy_boundary]\nmay_write = ['**']\n[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['land']\n";

impl Team {
    /// A call that waits for a person, with its request presented.
    #[track_caller]
    fn asked(&self, to: &str) -> Value {
        let mut body = self.body("mail.send", json!({"to": to}));
        let decision = self.act(&body);
        assert_eq!(decision["verdict"], "escalate");
        body["approval"] = decision["approval"].clone();
        body
    }

    #[track_caller]
    fn answer(&self, asked: &Value, decision: &str) -> Reply {
        self.api.post(&self.reviewer, &path_of(asked), json!({"decision": decision, "reason": "I looked"}))
    }
}

fn path_of(asked: &Value) -> String {
    format!("/v1/approvals/{}", asked["approval"].as_str().unwrap())
}

#[test]
fn another_argument_makes_it_stale_for_good() {
    let team = Team::new(CONTRACT);
    let asked = team.asked("b@example.com");
    team.answer(&asked, "approve").ok();
    let mut other = asked.clone();
    other["action"]["args"]["to"] = "c@example.com".into();
    for body in [other, asked] {
        let decision = team.act(&body);
        assert_eq!([&decision["verdict"], &decision["code"]], ["stop", "APPROVAL_STALE"]);
    }
}

#[test]
fn resumed_many_times_at_once_it_runs_once() {
    let team = Team::new(CONTRACT);
    let mut asked = team.asked("b@example.com");
    assert_eq!(team.asked("b@example.com"), asked, "a live request is not duplicated");
    team.answer(&asked, "approve").ok();
    asked["session"] = "a later one".into();
    let decisions: Vec<Value> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(|| team.act(&asked))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    let (acted, refused): (Vec<_>, Vec<_>) = decisions.iter().partition(|one| one["verdict"] == "act");
    assert!(acted.len() == 1 && refused.iter().all(|one| one["code"] == "APPROVAL_CONSUMED"));

    let id = asked["approval"].as_str().unwrap();
    let trace = team.project.rows(&["trace", id]).remove(0);
    assert_eq!(trace, team.trace(acted[0]));
    assert_eq!([&trace["approval"], &trace["reviews"][0]["by"]], [id, "reviewer"]);
    let shown = team.project.assent(&["trace", id]).exits(0);
    shown.says("approved by reviewer").says("> write to b").says("a later one (the agent's word)");
}

#[test]
fn a_trace_finds_answers_on_both_sides_of_a_snapshot_far_from_the_request() {
    let team = Team::new(CONTRACT);
    let [used, straddling, rejected, open] = ["a", "b", "c", "d"].map(|to| team.asked(to));
    team.answer(&used, "approve").ok();
    team.answer(&straddling, "approve").ok();
    team.answer(&rejected, "reject").ok();
    let first = team.act(&used);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| (0..70).for_each(|_| drop(team.act(&open))));
        }
    });
    // A command saves the snapshot as it ends.
    team.project.assent(&["agent", "add", "another"]).exits(0);
    let second = team.act(&straddling);

    let trace = |asked: &Value| team.project.rows(&["trace", asked["approval"].as_str().unwrap()]).remove(0);
    let summary = |asked| {
        let trace = trace(asked);
        let reviews = trace["reviews"].as_array().unwrap().iter().map(|review| review["approved"].clone());
        json!([trace["verdict"], Vec::from_iter(reviews)])
    };
    let expected = json!([["act", [true]], ["act", [true]], ["escalate", [false]], ["escalate", []]]);
    assert_eq!(json!([&used, &straddling, &rejected, &open].map(summary)), expected);
    assert_eq!([&trace(&used)["id"], &trace(&straddling)["id"]], [&first["id"], &second["id"]]);
}

#[test]
fn a_tighter_contract_asks_again() {
    let team = Team::new(CONTRACT);
    let asked = team.asked("b@example.com");
    team.answer(&asked, "approve").ok();
    team.project.write("assent.toml", CONTRACT.replace("mail.*", "mail.send"));
    team.project.assent(&["trust"]).exits(0);
    assert_eq!(team.act(&asked)["code"], "APPROVAL_STALE");
    assert_ne!(team.asked("b@example.com")["approval"], asked["approval"]);
}

#[test]
fn silence_never_approves_and_a_rejection_is_final() {
    let team = Team::new(&format!("{CONTRACT}[review]\nexpires = '1s'"));
    let asked = team.asked("b@example.com");
    assert_eq!(team.api.get(&team.bot, &format!("{}?wait=100", path_of(&asked))).ok()["status"], "expired");
    team.answer(&asked, "approve").fails(409, "conflict");
    assert_eq!(team.act(&asked)["code"], "APPROVAL_EXPIRED");

    let team = Team::new(&format!("{CONTRACT}[review]\ncapacity = 1"));
    let asked = team.asked("b@example.com");
    let deferred = team.act(&team.body("mail.send", json!({"to": "c@example.com"})));
    assert_eq!((&deferred["verdict"], &deferred["approval"]), (&json!("defer"), &Value::Null));
    assert_eq!(team.answer(&asked, "reject").ok()["status"], "rejected");
    let again = team.act(&team.body("mail.send", json!({"to": "b@example.com"})));
    assert!(again["code"] == "APPROVAL_REJECTED" && again["reasons"].to_string().contains("I looked"));
}

#[test]
fn a_quorum_gathers_from_the_command_line_and_the_api() {
    let team = Team::new(&format!("{CONTRACT}quorum = 2"));
    let asked = team.asked("\u{1b}[2Jb@example.com");
    let (id, second) = (team.project.request(), team.project.add("person add c --role reviewer"));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| team.api.get(&team.bot, &format!("{}?wait=100", path_of(&asked))));
        team.project.assent_as(&team.a, &["approve", &id]).exits(1).says("a cannot answer");
        team.project.assent_as(&second, &["approve", &id]).exits(0).says("needs 2 people");
        let shown = team.project.assent(&["approvals"]).says("human_approval: fail").says("responsible a");
        assert!(!shown.says("> write to b").says("approved by c").stdout.contains('\u{1b}'));
        assert_eq!(team.api.get(&team.a, "/v1/approvals").ok()["approvals"], json!(team.project.rows(&["approvals"])));
        assert_eq!(team.answer(&asked, "approve").ok()["votes"], json!(["c", "reviewer"]));
        assert_eq!(waiting.join().unwrap().ok()["status"], "approved");
    });
    assert_eq!(team.act(&asked)["verdict"], "act");
}

#[test]
fn approving_a_held_change_over_the_api_lands_it() {
    let team = Team::new(HOLDS_LANDINGS);
    let Team { project, api, reviewer, .. } = &team;
    project
        .assent(&["run", "--instruction", &team.instruction, "--", "sh", "-c", "cp $ASSENT_INSTRUCTION_FILE note"])
        .exits(75);
    let path = format!("/v1/approvals/{}", project.request());
    assert!(api.get(reviewer, &path).ok()["diff"].as_str().unwrap().contains("+write to b"));
    project.assent(&["approvals"]).says("+write to b").says("responsible a");

    project.write("assent.toml", format!("{HOLDS_LANDINGS}[review]\ncapacity = 3"));
    project.assent(&["trust"]).exits(0);
    let approve = |path: &str| api.post(reviewer, path, json!({"decision": "approve"})).ok();
    assert_eq!(approve(&path)["landing"]["status"], "held");
    assert_eq!(project.read("note"), None);

    let id = project.request();
    assert_eq!(approve(&format!("/v1/approvals/{id}"))["landing"], json!({"status": "landed", "files": 1}));
    assert_eq!(project.read("note").unwrap(), "write to b");
    let trace = eventually("the outcome", || {
        project.rows(&["trace", &id]).pop().filter(|trace| trace["outcome"]["status"] == "succeeded")
    });
    assert_eq!((&trace["responsible"], &trace["agents_word"]), (&json!("a"), &json!([])));
    let run = project.rows(&["trace", trace["run"].as_str().unwrap()]).remove(0);
    assert_eq!([&run["instruction_text"], &run["outcome"]["detail"]], ["write to b", "exited with 0"]);
}

#[test]
fn a_waiting_request_continues_by_itself_and_an_unanswered_one_is_never_sent() {
    let server = Server::start();
    let contract = |wait| {
        format!(
            "[autonomy_boundary]\nmay_network = ['* {}']\n[review]\nwait = '{wait}'
[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['http']",
            server.address
        )
    };
    let script = format!("curl -sf -o /dev/null -d order=1 http://{}/orders", server.address);
    let project = Project::new(&[]).with_contract(&contract("1s"));
    project.run(&script).exits(22);
    assert!(server.requests().is_empty());

    let project = project.with_contract(&contract("2m"));
    let mut run = Background::start(&mut project.command(&["run", "--", "sh", "-c", &script]));
    let asked = eventually("a request", || project.rows(&["approvals"]).pop());
    assert!(asked["action"]["body"]["text"] == "order=1" && server.requests().is_empty());
    project.assent(&["approve", asked["id"].as_str().unwrap()]).exits(0);
    assert!(run.0.wait().unwrap().success());
    assert_eq!(server.requests().len(), 1);
    assert!(!project.assent(&["status"]).stdout.contains("refused"));
}
