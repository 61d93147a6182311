//! The HTTP API: callers, bodies, instructions, idempotency and shutting down.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Api, Project, Reply};

assent_testing::also_on_postgres!(
    the_routes_are_the_documented_ones_and_all_but_one_need_a_token,
    a_bad_body_is_refused_with_its_cause,
    people_and_agents_keep_to_their_own_parts,
    the_source_reaches_the_trace_from_either_place,
    an_agent_takes_its_queue_in_order_and_cannot_act_on_what_has_ended,
    a_key_gives_one_decision_and_a_permit_one_outcome_even_across_a_crash,
    changes_from_the_command_line_take_effect_at_once,
    command_review_and_attested_gates_judge_api_actions,
    stopping_the_server_signs_all_that_it_decided,
);

pub const CONTRACT: &str = "[autonomy_boundary]\nmay_write = ['**']\nmay_call = ['mail.*']
[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['tool']\nif = \"action.name == 'mail.send'\"\n";

/// A server, and an instruction from `a` to `bot`.
pub struct Team {
    pub api: Api,
    pub project: Project,
    pub a: String,
    pub reviewer: String,
    pub bot: String,
    pub instruction: String,
}

impl Team {
    pub fn new(contract: &str) -> Self {
        let project = Project::new(&[]).with_contract(contract);
        let api = project.serve(&[]);
        let [a, reviewer, bot] =
            ["person add a", "person add reviewer --role reviewer", "agent add bot"].map(|words| project.add(words));
        Self { instruction: api.instruct(&a, "write to b"), api, project, a, reviewer, bot }
    }

    pub fn body(&self, name: &str, args: Value) -> Value {
        json!({"instruction": self.instruction, "action": {"kind": "tool", "name": name, "args": args}})
    }

    #[track_caller]
    pub fn act(&self, body: &Value) -> Value {
        self.api.post(&self.bot, "/v1/actions", body.clone()).ok()
    }

    #[track_caller]
    fn act_once(&self, token: &str, key: &str, body: &Value) -> Reply {
        let headers = [("authorization", &*format!("Bearer {token}")), ("idempotency-key", key)];
        self.api.send("POST", "/v1/actions", &headers, &body.to_string())
    }

    #[track_caller]
    pub fn trace(&self, decision: &Value) -> Value {
        self.api.get(&self.a, &format!("/v1/actions/{}/trace", decision["id"].as_str().unwrap())).ok()
    }
}

#[test]
fn the_routes_are_the_documented_ones_and_all_but_one_need_a_token() {
    let Team { api, a, project: _project, .. } = Team::new(CONTRACT);
    let bearer = format!("bearer {a}");
    for (path, methods) in Api::documented() {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let reply = api.send(method, &path, &[("authorization", &bearer)], "");
            assert_eq!(reply.status != 405, methods.contains(&method.into()), "{method} {path}");
            assert!(!reply.body["detail"].to_string().contains("no such path"), "{path}");
        }
        for method in methods.iter().filter(|_| path != "/healthz") {
            let reply = api.send(method, &path, &[], "");
            assert!(reply.head.contains("www-authenticate: bearer"), "{path}");
            api.send(method, &path, &[("authorization", &format!("{bearer}0"))], "").fails(401, "unauthenticated");
        }
    }
    api.send("GET", "/healthz", &[], "").ok();
    api.get(&a, "/v1/nothing").fails(404, "not_found");
    for id in ["a0", "a99999", "a18446744073709551615", "q1", "%ff"] {
        api.get(&a, &format!("/v1/actions/{id}/trace")).fails(404, "not_found");
    }
}

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    let team = Team::new(CONTRACT);
    let bearer = format!("Bearer {}", team.bot);
    let send = |body: &str| team.api.send("POST", "/v1/actions", &[("authorization", &bearer)], body);
    let good = team.body("mail.list", json!({"n": 1})).to_string();
    for (body, code, cause) in [
        (good.replace("1}", "1,}"), "invalid_json", "trailing comma"),
        (good.replace("1}", "1,\"n\":2}"), "invalid_json", "appears twice"),
        (good.replace("1}", "123456789012345678901234}"), "invalid_json", "as a string"),
        (good.replace("1}", &"[".repeat(5000)), "invalid_json", "nested"),
        (good.replace("\"tool\"", "\"land\""), "invalid_request", "kind"),
        (good.replace("\"instruction\"", "\"responsible\""), "invalid_request", "responsible"),
        (good.replace(&team.instruction, "7"), "invalid_request", "instruction: "),
        ("[]".into(), "invalid_request", "object"),
    ] {
        let detail = send(&body).fails(400, code);
        assert!(detail.contains(cause), "{detail}");
    }
    send(&" ".repeat((8 << 20) + 1)).fails(413, "body_too_large");
    assert_eq!(send(&format!("\u{feff}{good}\r\n")).ok()["verdict"], "act");
}

#[test]
fn people_and_agents_keep_to_their_own_parts() {
    let team = Team::new(CONTRACT);
    let Team { api, a, bot, instruction, .. } = &team;
    let other = team.project.add("agent add other --role reviewer");
    let asked = team.act(&team.body("mail.send", json!({})));
    let [request, action] = [("approvals", "approval"), ("actions", "id")]
        .map(|(kind, field)| format!("/v1/{kind}/{}", asked[field].as_str().unwrap()));
    for token in [a, bot, &other] {
        api.post(token, &request, json!({"decision": "approve"})).fails(403, "forbidden");
    }
    api.post(a, "/v1/actions", team.body("mail.list", json!({}))).fails(403, "forbidden");
    api.post(bot, "/v1/instructions", json!({"agent": "bot", "task": "t", "text": "x"})).fails(403, "forbidden");
    api.get(bot, &format!("{action}/trace")).fails(403, "forbidden");
    api.get(&other, &format!("{request}?wait=100")).fails(404, "not_found");
    api.get(&other, &format!("/v1/instructions/{instruction}")).fails(404, "not_found");
    assert_eq!(api.get(&other, "/v1/approvals").ok()["approvals"], json!([]));
    assert_eq!(api.get(&other, "/v1/instructions").ok()["instructions"], json!([]));

    let borrowed = api.post(&other, "/v1/actions", team.body("mail.list", json!({}))).ok();
    assert_eq!(borrowed["code"], "UNKNOWN_SUBJECT");
    assert_eq!(team.trace(&borrowed)["responsible"], Value::Null);
}

#[test]
fn the_source_reaches_the_trace_from_either_place() {
    let team = Team::new(CONTRACT);
    let give = |context: Value| {
        let body = json!({"agent": "bot", "task": "t", "text": "x", "context": context});
        team.api.post(&team.reviewer, "/v1/instructions", body)
    };
    for (context, source) in [
        (json!({"trigger_chat_id": "c1", "locale": "en"}), json!("c1")),
        (json!({"continuation": {"trigger_chat_id": "c2"}}), json!("c2")),
        (json!({"trigger_chat_id": 3, "continuation": {"trigger_chat_id": "3"}}), json!("3")),
        (json!({"continuation": null}), Value::Null),
    ] {
        let mut body = team.body("mail.list", json!({}));
        body["instruction"] = give(context).id().into();
        let trace = team.trace(&team.act(&body));
        assert_eq!((&trace["source"], &trace["instruction"]), (&source, &body["instruction"]));
        assert_eq!([&trace["agent"], &trace["responsible"], &trace["owner"]], ["bot", "reviewer", "a"]);
    }
    give(json!({"trigger_chat_id": "c1", "continuation": {"trigger_chat_id": "c2"}})).fails(400, "invalid_request");
}

#[test]
fn an_agent_takes_its_queue_in_order_and_cannot_act_on_what_has_ended() {
    let team = Team::new(CONTRACT);
    let Team { api, a, bot, instruction, .. } = &team;
    let next = |wait| api.post(bot, &format!("/v1/instructions/next?wait={wait}"), json!({})).ok();
    let second = api.instruct(a, &"long ".repeat(1000));
    assert_eq!(next(0)["text"], "write to b");
    assert_eq!(api.get(bot, "/v1/instructions?status=queued").ok()["instructions"][0]["id"], second);
    assert_eq!(next(0)["text"].as_str().unwrap().len(), 5000);
    assert_eq!(next(0), Value::Null);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| next(100));
        team.project.assent_as(a, &["instruct", "bot", "from", "a", "shell"]).exits(0);
        assert_eq!(waiting.join().unwrap()["text"], "from a shell");
    });

    api.post(bot, &format!("/v1/instructions/{instruction}/finish"), json!({})).ok();
    assert_eq!(team.act(&team.body("mail.list", json!({})))["code"], "INSTRUCTION_CLOSED");
    let path = format!("/v1/instructions/{second}");
    api.post(&team.reviewer, &format!("{path}/revoke"), json!({})).fails(403, "forbidden");
    api.post(a, &format!("{path}/revoke"), json!({"reason": "not now"})).ok();
    assert_eq!(api.get(bot, &path).ok()["status"], "revoked");
}

#[test]
fn a_key_gives_one_decision_and_a_permit_one_outcome_even_across_a_crash() {
    let mut team = Team::new(CONTRACT);
    let body = team.body("mail.list", json!({"id": u64::MAX}));
    let replies: Vec<Reply> = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(|| team.act_once(&team.bot, "k", &body))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    assert_eq!(replies.iter().filter(|reply| !reply.head.contains("idempotent-replayed")).count(), 1);
    let first = &replies[0].body;
    assert!(first["verdict"] == "act" && replies.iter().all(|reply| reply.body == *first));

    team.api.process.end(Signal::KILL);
    team.api = team.project.serve(&[]);
    assert_eq!(team.act_once(&team.bot, "k", &body).ok(), *first);
    let nearly = team.body("mail.list", json!({"id": u64::MAX - 1}));
    team.act_once(&team.bot, "k", &nearly).fails(409, "idempotency_key_conflict");
    let other = team.project.add("agent add other");
    team.act_once(&other, "k", &body).fails(409, "idempotency_key_conflict");

    let path = format!("/v1/actions/{}/outcome", first["id"].as_str().unwrap());
    let report = |token, status| team.api.post(token, &path, json!({"status": status}));
    assert_eq!(team.trace(first)["outcome"], Value::Null);
    report(&other, "failed").fails(403, "forbidden");
    report(&team.bot, "fine").fails(400, "invalid_request");
    report(&team.bot, "succeeded").ok();
    report(&team.bot, "failed").fails(409, "conflict");
    let trace = team.trace(first);
    assert_eq!(trace["outcome"]["status"], "succeeded");
    assert_eq!(trace["action"]["args"]["id"], u64::MAX);
    assert_eq!(trace["agents_word"], json!(["action", "instruction", "outcome"]));
}

#[test]
fn changes_from_the_command_line_take_effect_at_once() {
    let team = Team::new(CONTRACT);
    let Team { api, project, .. } = &team;
    let body = team.body("tracker.search", json!({}));
    project.write("assent.toml", "[autonomy_boundary]\nmay_call = ['tracker.*']");
    assert_eq!(team.act(&body)["verdict"], "stop");
    project.assent(&["trust"]).exits(0);
    assert_eq!(team.act(&body)["verdict"], "act");

    let rotated = project.add("agent rotate bot");
    api.post(&team.bot, "/v1/actions", body.clone()).fails(401, "unauthenticated");
    project.assent(&["agent", "remove", "a"]).exits(1).says("there is no agent");
    project.assent_as(&team.a, &["person", "roles", "a", "admin"]).exits(1).says("needs the role admin");
    project.assent_as("", &["person", "add", "c"]).exits(1).says("ASSENT_TOKEN");
    project.assent(&["person", "remove", "a"]).exits(0);
    api.get(&team.a, "/v1/approvals").fails(401, "unauthenticated");
    assert_eq!(api.post(&rotated, "/v1/actions", body).ok()["code"], "INSTRUCTION_CLOSED");
    assert_eq!(
        project.rows(&["person", "list"]),
        [json!({"name": "reviewer", "roles": ["reviewer"], "on_duty": true, "email": null})]
    );
    let log = project.assent(&["log", "--json"]).stdout;
    assert!([&team.a, &team.bot, &rotated].iter().all(|token| !log.contains(*token)));
}

#[test]
fn command_review_and_attested_gates_judge_api_actions() {
    let team = Team::new(
        "[autonomy_boundary]\nmay_call = ['*']
[[mandatory_gates]]\nname = 'no_junk'\nwhen = ['tool']\nrun = '! grep junk'\non_fail = 'stop'
[[mandatory_gates]]\nname = 'polite'\nwhen = ['tool']\nreview = 'if [ $(grep -c rude) = 0 ]; then echo VERDICT: pass; else echo what; fi'
[[mandatory_gates]]\nname = 'signed_off'\nwhen = ['tool']\nif = \"action.name == 'deploy'\"\nattested_by = 'ci'",
    );
    let say = |text| team.act(&team.body("say", json!({"text": text})));
    assert_eq!(
        [&say("hello")["verdict"], &say("junk")["code"], &say("rude")["code"]],
        ["act", "GATE_FAILED", "GATE_UNKNOWN"]
    );

    let deploy = team.body("deploy", json!({}));
    let reasons = team.act(&deploy)["reasons"].to_string();
    let content = reasons.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 64).unwrap();
    let attest = |token: &str| {
        team.api.post(token, "/v1/attestations", json!({"gate": "signed_off", "content": content, "result": "pass"}))
    };
    attest(&team.reviewer).fails(403, "forbidden");
    attest(&team.bot).fails(403, "forbidden");
    attest(&team.project.add("person add ci")).ok();
    let trace = team.trace(&team.act(&deploy));
    assert!(trace["verdict"] == "act" && trace["evidence"].to_string().contains(r#""attester":"ci""#));
}

#[test]
fn stopping_the_server_signs_all_that_it_decided() {
    let project = Project::plain(&[("rules.toml", CONTRACT)]).unprivileged();
    project.assent(&["serve", "--listen", "0.0.0.0:0"]).exits(78).says("127.0.0.1");
    let (a, _) = (project.add("person add a"), project.add("agent add bot"));
    let mut api = project.serve(&["--contract", "rules.toml"]);
    api.instruct(&a, "anything");
    assert_eq!(api.process.end(Signal::TERM), Some(0));
    let report = project.rows(&["verify"]).remove(0);
    assert_eq!(json!([report["records"], report["unsigned"]]), json!([project.rows(&["log"]).len(), 0]));
}
