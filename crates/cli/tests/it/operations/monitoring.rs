use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};

use super::receiver::{OK, Receiver, fed, read_as};
use super::{ask, serve, tool};
use crate::api::{CONTRACT, Team};
use crate::support::{Api, eventually};

/// The body, with the status as its last line.
fn get(team: &Team, server: &Api, token: &str, path: &str) -> String {
    team.project.sh(&format!("curl -sw '%{{http_code}}' -H 'Authorization: Bearer {token}' {}{path}", server.url()))
}

#[test]
fn metrics_need_their_own_token_and_promtool_finds_no_fault() {
    let (mut team, down) = (Team::new(CONTRACT), Receiver::start(|_, _| "503 Down"));
    assert!(get(&team, &team.api, "", "/metrics").ends_with("401"));
    team.project.env.extend([("TOKEN".into(), "scraper".into()), ("SLACK".into(), down.url.clone())]);
    let server = serve(&team, "[metrics]\ntoken = { env = 'TOKEN' }\n[notices.chat]\nslack = { env = 'SLACK' }");
    for token in ["", "scrape", &team.reviewer] {
        assert!(get(&team, &server, token, "/metrics").ends_with("401"));
    }
    for tool in ["mail.list", "hush.1", "hush.2"] {
        server.post(&team.bot, "/v1/actions", team.body(tool, json!({}))).ok();
    }
    get(&team, &server, "", "/v1/hush");
    ask(&team, "hush");

    let scrape = || get(&team, &server, "scraper", "/metrics").strip_suffix("200").unwrap().to_owned();
    let has_failed = |text: &String| text.lines().any(|l| l.starts_with("assent_sink_failures") && !l.ends_with(" 0"));
    let text = eventually("a failure", || Some(scrape()).filter(has_failed));
    fed(Command::new(tool("prometheus/usr/bin/promtool")).args(["check", "metrics"]), &text).exits(0);
    for line in [
        r#"assent_decisions_total{project="project",verdict="act"} 1"#,
        r#"assent_decisions_total{project="project",verdict="stop"} 2"#,
        r#"assent_decisions_total{project="project",verdict="escalate"} 1"#,
        r#"assent_open_approvals{project="project"} 1"#,
        r#"assent_notices_waiting{project="project",sink="chat"} 1"#,
        r#"assent_request_duration_seconds_count{part="decide",status="200"} 3"#,
    ] {
        assert!(text.lines().any(|given| given == line), "no {line} in\n{text}");
    }
    assert!(!text.contains("hush"));
}

#[test]
fn a_server_whose_ledger_is_locked_is_alive_but_not_ready() {
    let team = Team::new(CONTRACT);
    let status = |path| get(&team, &team.api, "", path).rsplit('}').next().unwrap().to_owned();
    assert_eq!(["/livez", "/readyz", "/healthz"].map(status), ["200"; 3]);
    let ledger = &mut assent_ledger::Ledger::open(team.project.ledger_folder()).unwrap();
    let lock = ledger.begin().unwrap();
    assert_eq!(["/livez", "/readyz"].map(status), ["200", "503"]);
    drop(lock);
    eventually("readiness", || (status("/readyz") == "200").then_some(()));
}

fn attributes(of: &Value) -> BTreeMap<&str, &str> {
    let pairs = of["attributes"].as_array().unwrap().iter();
    pairs.map(|pair| (pair["key"].as_str().unwrap(), pair["value"]["stringValue"].as_str().unwrap())).collect()
}

#[test]
fn each_decision_is_exported_once_without_its_arguments() {
    let mut team = Team::new(CONTRACT);
    let collector = Receiver::start(|earlier, _| if earlier == 0 { "503 Busy" } else { OK });
    let variables = [
        ("EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("EXPORTER_OTLP_HEADERS", "x-key=a%20b"),
        ("BSP_SCHEDULE_DELAY", "10"),
        ("BSP_MAX_EXPORT_BATCH_SIZE", "2"),
    ];
    team.project.env.extend(variables.map(|(name, value)| (format!("OTEL_{name}"), value.into())));
    team.act(&team.body("mail.earlier", json!({})));
    let _servers = [(); 2].map(|()| serve(&team, ""));
    let names = ["mail.list", "bank.pay", "mail.send", "mail.read", "mail.last"];
    let decisions = names.map(|name| team.act(&team.body(name, json!({"text": "hush"}))));

    let has_last = || collector.taken(1).iter().any(|sent| sent.text().contains("mail.last"));
    eventually("the last span", || has_last().then_some(()));
    let taken = collector.taken(3);
    for sent in &taken {
        let found = [&sent.path, &sent.headers["x-key"], &sent.headers["content-type"]];
        assert_eq!(found, ["/v1/traces", "a b", "application/x-protobuf"]);
        assert!(!sent.text().contains("hush"));
    }
    let batches = read_as("otlp", &taken).exits(0).rows();
    assert_eq!(attributes(&batches[0]["resourceSpans"][0]["resource"])["service.name"], "assent");
    let spans = batches.iter().flat_map(|one| one["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap());
    let spans: Vec<_> = spans.collect();
    assert_eq!(spans.len(), 5);
    for ((span, decision), name) in spans.iter().zip(&decisions).zip(names) {
        let found = ["assent.action.id", "assent.verdict", "assent.tool"].map(|key| attributes(span)[key]);
        assert_eq!(found, [decision["id"].as_str().unwrap(), decision["verdict"].as_str().unwrap(), name]);
        assert!(
            span["startTimeUnixNano"].as_str() <= span["endTimeUnixNano"].as_str() && span["name"] == "decide tool"
        );
    }
    let ids = |key| spans.iter().map(|span| span[key].as_str().unwrap()).collect::<BTreeSet<_>>().len();
    assert_eq!(["traceId", "spanId"].map(ids), [1, 5]);
}

#[test]
fn a_running_server_publishes_checkpoints_with_the_login_in_netrc() {
    let (team, witness) = (Team::new(CONTRACT), Receiver::start(|_, _| OK));
    team.project.sh("echo 'machine 127.0.0.1 login a password b' > ~/.netrc");
    let _server = serve(&team, "[checkpoints]\nevery = '1s'");
    team.project.assent(&["checkpoint", "add", "--url", &witness.url]).exits(0);
    ask(&team, "more");
    let latest = team.project.assent(&["checkpoint"]).exits(0).stdout;
    let sent = eventually("the checkpoint", || witness.seen().into_iter().find(|sent| sent.text() == latest));
    assert_eq!(sent.headers["authorization"], "Basic YTpi");
}
