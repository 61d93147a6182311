use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Page, Replica, Tab};
use crate::support::{Project, eventually};

fn call(server: &Replica, token: &str, method: &str, path: &str) -> Page {
    Tab::default().send(method, &server.at(path), &[("authorization", &format!("Bearer {token}"))], "")
}

fn open(server: &Replica, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.write_all(start.as_bytes()).ok();
    stream
}

fn rest(mut stream: TcpStream) -> String {
    let mut text = Vec::new();
    stream.read_to_end(&mut text).ok();
    String::from_utf8(text).unwrap()
}

#[test]
fn failures_are_limited_for_their_address_and_lock_nobody_out() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    let proxied = ["--behind-proxy", "--public-url", "https://assent.example"];
    for (args, other_address) in [(&proxied[..], 403), (&[], 429)] {
        let server = Replica::with_settings(&project, "limits.failed_sign_ins_per_minute = 1", args);
        let guess = |from| Tab::default().send("POST", &server.at("/sign-in"), &[("x-forwarded-for", from)], "token=x");
        guess("192.0.2.9, 192.0.2.1").is(403);
        let wait: u32 = guess("192.0.2.8, 192.0.2.1").is(429).header("retry-after").parse().unwrap();
        assert!((1..=60).contains(&wait));
        guess("192.0.2.2").is(other_address);
        call(&server, "assent_x", "GET", "/v1/approvals");
        call(&server, "assent_x", "GET", "/v1/approvals").is(429).says("too_many_requests");
        call(&server, &a, "GET", "/v1/approvals").is(200);
        assert!(Tab::with_token(&server, &a).is_signed_in(&server));
    }
}

#[test]
fn a_token_has_a_rate_of_its_own_which_never_holds_up_the_brake() {
    let project = Project::plain(&[]);
    let [a, b] = ["person add a", "person add b"].map(|words| project.add(words));
    let server = Replica::with_settings(&project, "limits.requests_per_second = 1", &[]);
    let refused =
        eventually("429", || Some(call(&server, &a, "GET", "/v1/approvals")).filter(|page| page.status == 429));
    assert_eq!(refused.header("retry-after"), "1");
    call(&server, &b, "GET", "/v1/approvals").is(200);
    for path in ["/v1/pause", "/v1/resume", "/p/project/v1/pause", "/v1/stop"] {
        call(&server, &a, "POST", path).is(200);
    }
}

#[test]
fn slow_and_oversized_requests_are_ended() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    let server = Replica::with_settings(&project, "limits.client_timeout_seconds = 2", &[]);
    let head = format!("POST /v1/pause HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {a}\r\n");
    let large = format!("{head}a: {}\r\n\r\n", "a".repeat(70_000));
    let starts = ["", &head, &format!("{head}content-length: 9\r\n\r\n{{"), &large];
    let [silent, slow_head, slow_body, large] = starts.map(|start| open(&server, start)).map(rest);
    assert_eq!((&*silent, &*slow_head), ("", ""));
    assert!(slow_body.starts_with("HTTP/1.1 408") && slow_body.contains("body_too_slow"), "{slow_body}");
    assert!(large.starts_with("HTTP/1.1 431"), "{large}");
    // A long poll is not a slow client.
    call(&server, &project.add("agent add bot"), "POST", "/v1/instructions/next?wait=2.5").is(200);
}

#[test]
fn connections_past_the_limit_are_refused_until_one_closes() {
    let server = Replica::with_settings(&Project::plain(&[]), "limits.connections = 2", &[]);
    let held = [open(&server, ""), open(&server, "")];
    assert!(rest(open(&server, "")).starts_with("HTTP/1.1 503"));
    drop(held);
    let ask = || rest(open(&server, "GET /sign-in HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"));
    eventually("a free seat", || ask().starts_with("HTTP/1.1 200").then_some(()));
}

#[test]
fn stopping_finishes_what_is_under_way_and_signs_the_ledger() {
    let project = Project::plain(&[]);
    let [a, _] = ["person add a", "agent add bot"].map(|words| project.add(words));
    let mut server = Replica::start(&project, &[]);
    let body = json!({"agent": "bot", "task": "t", "text": "the last one"}).to_string();
    let head = format!("authorization: Bearer {a}\r\nexpect: 100-continue\r\ncontent-length: {}", body.len());
    let mut under_way = open(&server, &format!("POST /v1/instructions HTTP/1.1\r\nhost: a\r\n{head}\r\n\r\n"));
    under_way.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let idle = open(&server, "");

    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    assert_eq!(rest(idle), "");
    under_way.write_all(body.as_bytes()).unwrap();
    assert!(rest(under_way).starts_with("HTTP/1.1 200"));
    assert!(server.process.0.wait().unwrap().success());
    server.said("the ledger is signed");
    project.assent(&["log"]).says("the last one");
}

#[test]
fn an_instruction_that_is_sent_again_with_its_key_is_queued_once() {
    let project = Project::plain(&[]);
    let [a, b, _] = ["person add a", "person add b", "agent add bot"].map(|words| project.add(words));
    let give = |token: &str, text: &str| {
        let headers = [("authorization", &*format!("Bearer {token}")), ("idempotency-key", "k")];
        let body = json!({"agent": "bot", "task": "t", "text": text}).to_string();
        project.serve(&[]).send("POST", "/v1/instructions", &headers, &body)
    };
    let (first, again) = (give(&a, "go"), give(&a, "go"));
    assert!(!first.head.contains("idempotent-replayed") && again.head.contains("idempotent-replayed: true"));
    assert_eq!(first.id(), again.id());
    give(&a, "other").fails(409, "idempotency_key_conflict");
    give(&b, "go").fails(409, "idempotency_key_conflict");
    assert_eq!(project.rows(&["log"]).iter().filter(|row| row["event"] == "instructed").count(), 1);
}

#[test]
fn a_secret_that_is_written_into_the_settings_is_refused_and_not_shown() {
    let project = Project::plain(&[("s.toml", "[oidc]\nclient_secret = \"open-sesame\"\n")]);
    let refused = project.assent(&["serve", "--listen", "0", "--settings", "s.toml"]).exits(78);
    assert!(!refused.says("line 2: a secret is not written here").stderr.contains("sesame"));
}

#[test]
fn an_event_stream_ends_with_its_session_and_with_the_server() {
    let project = Project::plain(&[]);
    let mut server = Replica::start(&project, &[]);
    let [of_a, of_b] = ["person add a", "person add b"].map(|words| {
        let (name, value) = Tab::with_token(&server, &project.add(words)).0.pop_first().unwrap();
        let head = format!("host: localhost\r\nconnection: close\r\ncookie: {name}={value}");
        let (mut stream, mut status) = (open(&server, &format!("GET /events HTTP/1.1\r\n{head}\r\n\r\n")), [0; 12]);
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    });
    let last_chunk = "\r\n0\r\n\r\n";
    project.add("person rotate a");
    assert!(rest(of_a).ends_with(last_chunk));
    assert_eq!(server.process.end(Signal::TERM), Some(0));
    assert!(rest(of_b).ends_with(last_chunk));
}

#[test]
fn a_machines_messages_count_towards_the_rate_but_for_those_that_the_brake_needs() {
    let project = Project::plain(&[]);
    let bearer = format!("Bearer {}", project.add("person add a"));
    let server = Replica::with_settings(&project, "limits.requests_per_second = 1", &[]);
    let url = server.at(&format!("/v1/remote/{}", assent_authority::protocol_version()));
    let send = |message: &Value| Tab::default().send("POST", &url, &[("authorization", &bearer)], &message.to_string());
    let tip = json!({"size": 0, "last": null});
    let batch =
        |number, one: Value| json!({"batch": {"tip": tip, "holder": "1@a", "number": number, "operations": [one]}});
    for message in [json!({"get": 0}), batch(0, json!("nothing"))] {
        eventually("429", || (send(&message).status == 429).then_some(()));
    }
    for number in 1..4 {
        let order = json!({"brake": {"order": "pause", "scope": assent_core::Scope::Project}});
        send(&batch(number, order)).is(200).says("is_recorded");
        send(&json!("join")).is(200);
        send(&json!({"follow": {"tip": tip, "waits": false}})).is(200);
    }
}

#[test]
fn a_client_that_stops_reading_loses_its_connection() {
    let settings = "[limits]\nconnections = 1\nclient_timeout_seconds = 1";
    let server = Replica::with_settings(&Project::plain(&[]), settings, &[]);
    let (mut deaf, request) = (open(&server, ""), "GET /sign-in HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(100));
    // The server stops taking requests once it cannot get rid of its answers, so only its time-out ends this.
    deaf.set_write_timeout(Some(std::time::Duration::from_mins(2))).unwrap();
    let error = std::iter::repeat_with(|| deaf.write_all(request.as_bytes())).find_map(Result::err).unwrap();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");
    let ask = || rest(open(&server, "GET /livez HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n"));
    eventually("its seat", || ask().starts_with("HTTP/1.1 200").then_some(()));
}

#[test]
fn a_stopping_server_is_not_ready_and_still_serves_until_it_has_drained() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    let mut server = Replica::with_settings(&project, "limits.drain_seconds = 600", &[]);
    call(&server, "", "GET", "/readyz").is(200);
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    eventually("503", || (call(&server, "", "GET", "/readyz").status == 503).then_some(()));
    call(&server, &a, "POST", "/v1/pause").is(200);
    assert_eq!(server.process.end(Signal::TERM), Some(0));
}
