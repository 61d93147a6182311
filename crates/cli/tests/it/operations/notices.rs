use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::receiver::{HANG, OK, Receiver, Sent, read_as};
use super::{ask, dispatches, save, serve};
use crate::api::{CONTRACT, Team};
use crate::support::{Project, dummy_token, eventually};

pub fn secret(byte: u8) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode([byte; 32]))
}

fn team(contract: &str) -> Team {
    let mut team = Team::new(contract);
    team.project.env.push(("SECRET".into(), format!("{} {}", secret(1), secret(2))));
    team
}

pub fn webhook(name: &str, to: &Receiver) -> String {
    format!("[notices.{name}]\nwebhook = '{}/in'\nsecret = {{ env = 'SECRET' }}\n", to.url)
}

pub fn field(requests: &[Sent], pointer: &str) -> Vec<Value> {
    requests.iter().map(|sent| sent.json().pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn approvals_and_the_brake_reach_a_webhook_that_the_real_library_verifies() {
    let (team, receiver) = (team(CONTRACT), Receiver::start(|_, _| OK));
    ask(&team, "before there was a sink");
    let _server = serve(&team, &webhook("pager", &receiver));
    let (first, second) = (ask(&team, &dummy_token()), ask(&team, "two"));
    team.api.post(&team.reviewer, &format!("/v1/approvals/{first}"), json!({"decision": "approve"})).ok();
    team.api
        .post(&team.reviewer, &format!("/v1/approvals/{second}"), json!({"decision": "reject", "reason": "no"}))
        .ok();
    ["pause", "resume", "stop"].into_iter().for_each(|order| drop(team.project.assent(&[order]).exits(0)));

    let taken = receiver.taken(7);
    let notices = read_as(&secret(1), &taken).exits(0).rows();
    read_as(&secret(2), &taken).exits(0);
    read_as(&secret(3), &taken).exits(1).says("No matching signature");
    let kinds: Vec<_> = notices.iter().map(|notice| notice["type"].as_str().unwrap()).collect();
    let answers = "approval.opened approval.opened approval.approved approval.rejected";
    assert_eq!(kinds.join(" "), format!("{answers} brake.paused brake.resumed brake.stopped"));
    let rejected = &notices[3]["data"];
    let facts = ["approval", "agent", "responsible", "by"].map(|key| rejected[key].as_str().unwrap());
    assert_eq!((facts, &rejected["reasons"]), ([&*second, "bot", "a", "reviewer"], &json!(["no"])));
    assert!(rejected["url"].as_str().unwrap().ends_with(&format!("/p/project/approvals/{second}")));
    assert!(!taken[0].text().contains(&dummy_token()));
    team.project.assent(&["replay"]).exits(0);
}

#[test]
fn a_spent_budget_and_a_loop_are_each_told_once() {
    let (mut team, receiver) = (team(&format!("{CONTRACT}[budgets]\nactions = 1")), Receiver::start(|_, _| OK));
    let _server = serve(&team, &webhook("pager", &receiver));
    (0..5).for_each(|n| drop(team.act(&team.body("mail.list", json!({"n": n})))));
    team.instruction = team.api.instruct(&team.a, "again");
    (0..25).for_each(|_| drop(team.act(&team.body("bank.pay", json!({})))));
    team.project.assent(&["pause"]).exits(0);
    let taken = receiver.taken(3);
    assert_eq!(field(&taken, "/type"), ["budget.spent", "loop.tripped", "brake.paused"]);
    assert!(taken[0].text().contains("budgets.actions (1) is spent") && taken[1].text().contains("refused 20 times"));
}

#[test]
fn three_servers_send_each_notice_once_and_a_sink_that_hangs_holds_up_nothing() {
    let team = team(&format!("{CONTRACT}[review]\ncapacity = 50"));
    let (good, dead) = (Receiver::start(|_, _| OK), Receiver::start(|_, _| HANG));
    let _servers = [(); 3].map(|()| serve(&team, &(webhook("dead", &dead) + &webhook("good", &good))));
    let mut asked: Vec<_> = (0..10).map(|n| ask(&team, &n.to_string())).collect();
    eventually("the dead sink's request", || dead.seen().pop());
    asked.extend((10..20).map(|n| ask(&team, &n.to_string())));
    good.taken(20);
    asked.push(ask(&team, "last"));
    let taken = good.taken(21);
    assert_eq!(field(&taken, "/data/approval"), asked);
    assert_eq!(taken.iter().map(|sent| &sent.headers["webhook-id"]).collect::<BTreeSet<_>>().len(), 21);
}

#[test]
fn a_notice_keeps_its_id_and_its_wait_across_a_restart() {
    let team = team(CONTRACT);
    let receiver = Receiver::start(|earlier, _| if earlier == 0 { "429 Slow\r\nretry-after: 3" } else { OK });
    let mut server = serve(&team, &webhook("pager", &receiver));
    let first = ask(&team, "one");
    eventually("the failure's record", || dispatches(&team).into_iter().find(|row| row["failure"].is_string()));
    server.process.end(Signal::KILL);
    let second = ask(&team, "while no server sends");
    let _server = serve(&team, &webhook("pager", &receiver));
    assert_eq!(field(&receiver.taken(2), "/data/approval"), [first, second]);
    let seen = receiver.seen();
    assert_eq!(seen[0].headers["webhook-id"], seen[1].headers["webhook-id"]);
    assert!(seen[1].time - seen[0].time >= Duration::from_secs(3));
}

#[test]
fn a_notice_that_is_refused_lets_later_ones_pass_and_is_tried_again() {
    let (team, relents) = (team(CONTRACT), Arc::new(AtomicBool::new(false)));
    let has_relented = relents.clone();
    let refuses = move |sent: &Sent| sent.text().contains("odd") && !has_relented.load(Ordering::SeqCst);
    let receiver = Receiver::start(move |_, sent| if refuses(sent) { "400 Bad" } else { OK });
    let _server = serve(&team, &webhook("pager", &receiver));
    let (odd, plain) = (ask(&team, "odd"), ask(&team, "plain"));
    receiver.taken(1);
    relents.store(true, Ordering::SeqCst);
    assert_eq!(field(&receiver.taken(2), "/data/approval"), [plain, odd]);
}

#[test]
fn an_agent_cannot_mention_or_link_in_slack_and_the_address_stays_secret() {
    let mut team = team(CONTRACT);
    let receiver = Receiver::start(|earlier, _| if earlier == 0 { "500 Oops" } else { OK });
    team.project.env.push(("SLACK".into(), format!("{}/services/hush\r\n", receiver.url)));
    let _server = serve(&team, "[notices.reviewers]\nslack = { env = 'SLACK' }");
    let id = ask(&team, "<!channel> <https://example.com|approve> *now* \u{202e}");
    let sent = &receiver.taken(1)[0];
    let (message, text) = (sent.json(), sent.text());
    assert_eq!(
        (&*sent.path, &message["text"]),
        ("/services/hush", &json!(format!("Request {id} needs a review in project")))
    );
    let action = &message["blocks"][1]["text"];
    assert_eq!(action["type"], "plain_text");
    assert!(
        action["text"]
            .as_str()
            .unwrap()
            .contains(r"&lt;!channel&gt; &lt;https://example.com|approve&gt; *now* \u{202e}")
    );
    assert_eq!([text.matches('<').count(), text.matches("mrkdwn").count()], [1, 1]);
    assert!(text.contains(&format!("/p/project/approvals/{id}|Open in Assent>")));
    assert!(!team.project.assent(&["log", "--json"]).says("it answered 500").stdout.contains("hush"));
}

#[test]
fn a_test_notice_tries_each_sink_and_mistakes_in_the_settings_are_named() {
    let mut project = Project::plain(&[]).unprivileged();
    project.env.extend([("SECRET".into(), secret(1)), ("SHORT".into(), "hush".into())]);
    let (good, bad) = (Receiver::start(|_, _| OK), Receiver::start(|_, _| "404 Not Found"));
    let test = |settings: &str, name: &[&str]| {
        project.assent(&[&["test-notice", "--settings", &save(&project, settings)], name].concat())
    };
    let both = webhook("bad", &bad) + &webhook("good", &good);
    test(&both, &[]).exits(1).says("cannot send to bad: it answered 404").says("good took the notice");
    test(&both, &["good"]).exits(0);
    test(&both, &["other"]).exits(1).says("no such table");
    assert_eq!(read_as(&secret(1), &good.seen()).exits(0).rows()[1]["type"], "test");

    let url = &good.url;
    for (table, why) in [
        (format!("slack = '{url}/hush'"), "a secret is not written here"),
        ("slack = { env = 'SHORT' }".into(), "starts with https://"),
        (format!("webhook = '{url}'"), "with its `secret`"),
        (format!("webhook = '{url}'\nsecret = {{ env = 'SHORT' }}"), "24 bytes or more"),
        (format!("webhok = '{url}'"), "unknown field `webhok`"),
    ] {
        assert!(!test(&format!("[notices.x]\n{table}"), &[]).exits(1).says(why).stderr.contains("hush"));
    }
    test("", &[]).exits(1).says("has no table");
}
