//! With the official SDK, its reference server and the conformance suite, from `scripts/setup.d/mcp.sh`.

use std::io::Read;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::support::{Ran, dummy_token};

/// A server on loopback, which ends with this value.
struct Listening {
    child: Child,
    url: String,
}

fn tools(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools").join(path);
    path.canonicalize().expect("run the scripts in scripts/setup.d first")
}

fn with_sdk(may_call: &str, more: &str) -> Project {
    let project = project(may_call, more);
    project.write("server.mjs", include_str!("sdk_server.mjs"));
    project.write("client.mjs", include_str!("sdk_client.mjs"));
    std::os::unix::fs::symlink(tools("mcp/node_modules"), project.root.join("node_modules")).unwrap();
    project
}

impl Listening {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = lines.next().unwrap();
        std::thread::spawn(|| lines.for_each(|line| eprintln!("{line}")));
        Self { child, url: first.split_once("listening at ").expect(&first).1.into() }
    }

    fn server(project: &Project) -> Self {
        Self::start(project.program("node").args(["server.mjs", "http"]))
    }

    fn gateway(project: &Project, server: &[&str]) -> Self {
        Self::start(project.command(&["mcp", "--name", "t", "--listen", "0"]).args(server))
    }

    /// Sends a POST, and returns before the answer.
    fn begin(&self, headers: &[&str], body: &Value) -> TcpStream {
        let address = self.url.split('/').nth(2).unwrap();
        let host = if headers.iter().any(|it| it.starts_with("Host")) { "X-Unused" } else { "Host" };
        let (body, headers) = (body.to_string(), headers.iter().map(|it| format!("{it}\r\n")).collect::<String>());
        let mut stream = TcpStream::connect(address).unwrap();
        let fixed = "Connection: close\r\nContent-Type: application/json";
        write!(
            stream,
            "POST /mcp HTTP/1.1\r\n{host}: {address}\r\n{fixed}\r\nContent-Length: {}\r\n{headers}\r\n{body}",
            body.len()
        )
        .unwrap();
        stream
    }

    fn post(&self, headers: &[&str], body: &Value) -> String {
        std::io::read_to_string(self.begin(headers, body)).unwrap()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn sdk_client(project: &Project, mode: &str, calls: &Value, server: &[&str]) -> Value {
    let mut command = project.program("node");
    command.args(["client.mjs", mode, &calls.to_string()]).args(server);
    Ran::from(command.output().unwrap()).exits(0).rows().remove(0)
}

fn modern_call(name: &str, arguments: Value) -> Value {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}, "progressToken": "p"});
    call(1, json!({"name": name, "arguments": arguments, "_meta": meta}))
}

const MODERN: [&str; 2] = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call"];

#[test]
fn the_sdk_works_over_each_pair_of_transports_in_both_eras() {
    let names = ["test_tool_with_progress", "test_elicitation", "test_custom_headers"];
    let project = with_sdk(&names.map(|name| format!("'t.{name}'")).join(","), "");
    let calls = json!([{"name": names[0]}, {"name": names[1]}, {"name": names[2], "arguments": {"region": " Zürich"}}, {"name": "test_simple_text"}]);
    let remote = Listening::server(&project);
    for server in [&["--", "node", "server.mjs"][..], &["--url", &remote.url]] {
        let gateway = Listening::gateway(&project, server);
        let command = [&[project.binary.to_str().unwrap(), "mcp", "--name", "t"], server].concat();
        for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
            for way in [&command[..], &[&gateway.url]] {
                let seen = sdk_client(&project, mode, &calls, way);
                let context = format!("{mode} {way:?} {server:?}: {seen}");
                assert_eq!((&seen["version"], &seen["tools"]), (&json!(version), &json!(names)), "{context}");
                let results = seen["results"].as_array().unwrap();
                assert_eq!(results[..3], ["done", "state-ok", "in  Zürich"], "{context}");
                assert!(results[3].as_str().unwrap().contains("not in may_call"), "{context}");
                assert!(seen["progress"].as_array().unwrap().contains(&json!(50)), "{context}");
            }
        }
    }
    assert_eq!(history(&project).iter().filter(|line| line.starts_with("t.test_elicitation")).count(), 8);
}

#[test]
fn the_reference_server_works() {
    let project = with_sdk("'t.echo', 't.get-sum'", "");
    let calls = json!([{"name": "get-sum", "arguments": {"a": 2, "b": 3}}, {"name": "get-env"}]);
    let command =
        [project.binary.to_str().unwrap(), "mcp", "--name", "t", "--", "node_modules/.bin/mcp-server-everything"];
    let seen = sdk_client(&project, "auto", &calls, &command);
    assert_eq!(seen["tools"], json!(["echo", "get-sum"]));
    assert!(seen["results"][0].as_str().unwrap().contains('5'));
    assert_eq!(history(&project), ["t.get-sum act succeeded", "t.get-env stop"]);
}

#[test]
fn the_conformance_suite_gives_the_same_results_as_direct() {
    let project = with_sdk("'t.*'", "");
    let remote = Listening::server(&project);
    let gateways =
        [&["--url", &remote.url][..], &["--", "node", "server.mjs"]].map(|server| Listening::gateway(&project, server));
    for revision in ["2025-11-25", "2026-07-28"] {
        let results = |url: &str| {
            let mut suite = project.program(project.root.join("node_modules/.bin/conformance"));
            let ran = Ran::from(suite.args(["server", "--url", url, "--requirements", revision]).output().unwrap());
            let lines = ran.stdout.lines().filter(|line| line.contains(" passed, ") && line.contains(": "));
            lines.map(String::from).collect::<Vec<_>>()
        };
        let [direct, by_url, by_command] = std::thread::scope(|scope| {
            let runs = [&remote, &gateways[0], &gateways[1]].map(|it| scope.spawn(|| results(&it.url)));
            runs.map(|run| run.join().unwrap())
        });
        assert!(direct.iter().filter(|line| line.starts_with('✓')).count() >= 25, "{direct:#?}");
        println!("{revision}: {direct:#?}");
        for through in [by_url, by_command] {
            let differences: Vec<_> = direct.iter().zip(&through).filter(|(a, b)| a != b).collect();
            assert!(differences.is_empty() && direct.len() == through.len(), "{revision}: {differences:#?}");
        }
    }
}

#[test]
fn headers_must_name_this_machine_and_agree_with_the_body() {
    let project = with_sdk("'t.*'", "");
    let gateway = Listening::gateway(&project, &["--", "node", "server.mjs"]);
    let body = modern_call("test_custom_headers", json!({"region": "north"}));
    let (name, region) = ("Mcp-Name: test_custom_headers", "Mcp-Param-Region: north");
    for (headers, status, says) in [
        (&[name, region, "Origin: http://example.com"][..], 403, "Host and Origin"),
        (&[name, region, "Origin: null"], 403, "Host and Origin"),
        (&[name, region, "Host: localhost.example.com"], 403, "Host and Origin"),
        (&["Mcp-Name: test_simple_text", region], 400, "-32020"),
        (&[name, "Mcp-Name: test_simple_text", region], 400, "-32020"),
        (&[name, "Mcp-Param-Region: south"], 400, "-32020"),
        (&[region], 400, "mcp-name is missing"),
        (&[name, region, "Origin: http://localhost:3000"], 200, "in north"),
    ] {
        let answer = gateway.post(&[&MODERN, headers].concat(), &body);
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(says), "{headers:?}: {answer}");
    }
    crate::support::eventually("the outcome", || {
        (history(&project) == ["t.test_custom_headers act succeeded"]).then_some(())
    });
}

/// Only root can start a client as someone else, so an ordinary user sees the first half alone.
#[test]
fn a_listening_gateway_serves_only_its_own_user() {
    let project = project("'t.*'", "");
    let gateway = Listening::gateway(&project, &SERVER);
    let post = |project: &Project| {
        let body = modern_call("echo", json!({}));
        project.sh(&format!(
            "curl -s -H '{}' -H '{}' -H 'Mcp-Name: echo' --json '{body}' {}",
            MODERN[0], MODERN[1], gateway.url
        ))
    };
    assert!(post(&project).contains("echo got"));
    let is_stranger = rustix::process::geteuid().is_root();
    assert_eq!(post(&Project::plain(&[]).unprivileged()).contains("only the user who started it"), is_stranger);
    assert_eq!(received(&project).len(), if is_stranger { 1 } else { 2 });
}

#[test]
fn clients_with_no_session_share_ids_safely_and_cancel_by_hanging_up() {
    let project = project("'t.*'", ASKS_FOR_SEND);
    let gateway = Listening::gateway(&project, &SERVER);
    let begin = |name: &str| {
        gateway.begin(&[MODERN[0], MODERN[1], &format!("Mcp-Name: {name}")], &modern_call(name, json!({})))
    };
    let (hanging, mut held) = (begin("hang"), begin("send"));
    held.read_exact(&mut [0]).unwrap();
    crate::support::eventually("the call to arrive", || received(&project).pop());
    let answer = std::io::read_to_string(begin("echo")).unwrap();
    assert!(answer.contains(r#""id": 1,"#) && answer.contains("echo got"), "{answer}");
    drop((held, hanging));
    crate::support::eventually("the cancellation", || {
        project.read("got.log").filter(|log| log.contains("notifications/cancelled"))
    });
    project.assent(&["approve", &project.request()]).exits(0);
    std::io::read_to_string(begin("echo")).unwrap();
    assert_eq!(received(&project).len(), 3);
}

#[test]
fn a_bound_url_gets_the_credential_and_its_session_is_ended() {
    let mut project = with_sdk("", "");
    let remote = Listening::server(&project);
    project.env.push(("SECRET".into(), dummy_token()));
    let contract =
        format!("[autonomy_boundary]\nmay_call = ['t.*']\n[mcp.t]\nurl = '{}'\ncredential = 'key'\n", remote.url);
    let project = project.with_contract(&contract);
    let add = |host| project.assent(&["credential", "add", "key", "--host", host, "--from-env", "SECRET"]).exits(0);
    add("example.com");
    project.assent(&["mcp", "--name", "t"]).exits(1).says("is not for 127.0.0.1");
    add(remote.url.split('/').nth(2).unwrap());

    let calls = json!([{"name": "test_custom_headers", "arguments": {"region": dummy_token()}}]);
    let seen = sdk_client(&project, "legacy", &calls, &[project.binary.to_str().unwrap(), "mcp", "--name", "t"]);
    let echoed = seen["results"][0].as_str().unwrap();
    assert!(echoed.starts_with("in ") && !echoed.contains(&dummy_token()), "{echoed}");
    let log = project.read("headers.log").unwrap();
    assert!(log.lines().all(|line| line.contains(&dummy_token())) && log.contains("DELETE"), "{log}");
}

#[test]
fn a_stream_that_the_server_hangs_up_is_resumed() {
    let mut project = with_sdk("'t.*'", "");
    project.env.push(("RESUMABLE".into(), "1".into()));
    let remote = Listening::server(&project);
    let command = [project.binary.to_str().unwrap(), "mcp", "--name", "t", "--url", &remote.url];
    let seen = sdk_client(&project, "legacy", &json!([{"name": "hang_up"}]), &command);
    assert_eq!(seen["results"], json!(["resumed"]));
    assert_eq!(history(&project), ["t.hang_up act succeeded"]);
    assert!(project.read("headers.log").unwrap().contains("last-event-id"));
}

#[test]
fn a_url_that_is_no_mcp_server_gives_an_error_and_no_call() {
    let (project, server) = (project("'t.*'", ""), crate::support::Server::start());
    let url = format!("http://{}/", server.address);
    let mut client = Client::start(&mut project.command(&["mcp", "--name", "t", "--url", &url]));
    assert!(client.ask(request(1, "initialize", json!({}))).to_string().contains("HTTP 200 OK: hello"));
    assert!(client.ask(call(2, json!({"name": "send"}))).to_string().contains("the call was not sent"));
    assert_eq!(client.leave(), 0);
    assert!(!server.requests().concat().contains("tools/call"));
}
