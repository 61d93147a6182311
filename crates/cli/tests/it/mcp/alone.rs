//! With no `assent run`, as a desktop client starts it.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::*;
use crate::support::eventually;

fn with_progress(id: u64, name: &str) -> Value {
    call(id, json!({"name": name, "arguments": {"to": "a"}, "_meta": {"progressToken": "p"}}))
}

fn cancel(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[test]
fn only_allowed_tools_are_listed_and_called_and_each_outcome_is_recorded() {
    let project = project("'t.se*', 't.fail'", "").unprivileged();
    let mut client = Client::of_server(&project);
    assert_eq!(client.tools(), ["search", "send", "fail"]);
    assert_eq!(client.call("search", json!({"q": 1})), r#"search got {"q": 1}"#);
    client.call("fail", json!({}));
    let refused = client.ask(call(7, json!({"name": "echo"})));
    assert_eq!((&refused["id"], &refused["result"]["isError"]), (&json!(7), &json!(true)));
    assert!(text(&refused).contains("t.echo is not in may_call"), "{refused}");
    client.ask(request(1, "resources/read", json!({"uri": "file:///a"})));
    client.ask(request(1, "prompts/get", json!({"name": "greet"})));
    assert_eq!(client.leave(), 0);

    assert_eq!(received(&project).len(), 2);
    let expected = ["t.search act succeeded", "t.fail act failed", "t.echo stop", "file:///a act", "greet act"];
    assert_eq!(history(&project), expected);
    project.assent(&["verify"]).exits(0);
}

#[test]
fn a_read_only_hint_allows_nothing_and_stretches_no_budget() {
    let project = project("'t.echo'", "");
    let mut client = Client::of_server(&project);
    assert!(client.call("search", json!({})).contains("not in may_call"));
    client.leave();

    let project = self::project("'t.search'", "[budgets]\nactions = 300\n");
    let mut client = Client::of_server(&project);
    (0..320).for_each(|id| client.send(call(id, json!({"name": "search", "arguments": {"q": id}}))));
    let allowed = (0..320).filter(|_| text(&client.next()).starts_with("search got")).count();
    client.leave();
    assert_eq!((allowed, received(&project).len()), (300, 300));
    assert_eq!(history(&project).iter().filter(|line| line.ends_with("act succeeded")).count(), 300);
}

#[test]
fn gates_see_the_arguments_and_the_server_gets_the_same_text() {
    let gate = "[[mandatory_gates]]\nname = 'own'\nwhen = ['tool']\nexpr = 'action.args.id == 9007199254740993'\n";
    let project = project("'t.*'", gate);
    let mut client = Client::of_server(&project);
    let line = r#"{"params":{"name":"echo", "arguments":{"z":1.50,"id":9007199254740993}},"method":"tools/call","id":18446744073709551615,"jsonrpc":"2.0"}"#;
    let answer = client.ask(line);
    assert_eq!(
        (answer["id"].as_u64(), text(&answer)),
        (Some(u64::MAX), r#"echo got {"z": 1.5, "id": 9007199254740993}"#)
    );
    assert!(client.call("echo", json!({"id": 9007199254740992_u64})).contains("refused"));
    client.send(request(1, "tools/list", json!({})));
    assert!(client.line().contains(r#"{"z": {"maximum": 1e+308}, "a": {}}"#));
    client.leave();
    assert_eq!(received(&project), [line]);
}

#[test]
fn no_spelling_of_a_call_gets_around_the_judge() {
    let project = project("'t.echo'", "");
    let mut client = Client::of_server(&project);
    let send = call(1, json!({"name": "send"}));
    let envelope = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":1,{rest}}}"#);
    let params = |params: &str| envelope(&format!(r#""method":"tools/call","params":{params}"#));
    for (line, says) in [
        (params(r#"{"name":"echo","name":"send"}"#), "appears twice"),
        (params(r#"{"name":"echo","Name":"send"}"#), "write the parameter"),
        (params(r#"{"name":"echo","argumentſ":{}}"#), "write the parameter"),
        (params(r#"{"name":"echo","arguments":{"to":1,"TO":2}}"#), "differ only in case"),
        (params(r#"{"name":"echo","arguments":{"id":123456789012345678901}}"#), "as a string"),
        (params(r#"{"name":"echo","arguments":"{}"}"#), "must be an object"),
        (params(r#"{"name":["send"]}"#), "names nothing"),
        (params(r#"["send"]"#), "must be an object"),
        (envelope(r#""method":"ping","Method":"tools/call""#), "no member"),
        (envelope(r#""method":"Tools/Call","params":{"name":"send"}"#), "no method of MCP"),
        (envelope(r#""result":{},"method":"tools/call","params":{"name":"send"}"#), "either a method"),
        (send.to_string().replace(r#""id":1,"#, ""), "needs an id"),
        (send.to_string().replace(r#""id":1"#, r#""id":null"#), "needs an id"),
        (format!("[{send}]"), "batches are refused"),
        (format!("{send}{send}"), "cannot be read"),
        (call(1, json!({"name": "echo", "arguments": {"a": "x".repeat(17 << 20)}})).to_string(), "16 MiB"),
    ] {
        let answer = client.ask(&line);
        assert!(answer["error"]["message"].as_str().is_some_and(|it| it.contains(says)), "{line:.200}: {answer}");
    }
    // Python takes a carriage return for the end of a line.
    let answer = client.ask(envelope(&format!("\"method\":\"ping\",\"params\":{{\"a\":\r{send}\r}}")));
    assert_eq!(answer["result"]["method"], "ping");
    assert!(client.call("echo", json!({"a": "x".repeat(2 << 20)})).starts_with("echo got"));
    assert_eq!(client.leave(), 0);
    assert_eq!(history(&project), ["t.echo act succeeded"]);
    assert_eq!(received(&project).len(), 2);
}

#[test]
fn a_call_waits_for_a_person_with_progress_and_others_go_on() {
    let project = project("'t.*'", ASKS_FOR_SEND);
    let mut client = Client::of_server(&project);
    client.send(with_progress(5, "send"));
    let (progress, id) = (client.next(), project.request());
    assert_eq!(progress["params"]["progressToken"], "p");
    assert!(progress["params"]["message"].as_str().unwrap().contains(&format!("assent approve {id}")));
    assert_eq!(client.call("echo", json!({})), "echo got {}");
    project.assent(&["approve", &id]).exits(0);
    assert_eq!(text(&client.ask("")), r#"send got {"to": "a"}"#);

    client.send(with_progress(6, "send"));
    client.next();
    project.assent(&["reject", &project.request()]).exits(0);
    assert!(text(&client.ask("")).contains("rejected"));
    client.leave();
    assert_eq!(received(&project).len(), 2);
}

#[test]
fn a_cancelled_call_is_not_sent_when_its_approval_comes() {
    let project = project("'t.*'", ASKS_FOR_SEND);
    let mut client = Client::of_server(&project);
    client.send(with_progress(5, "send"));
    client.next();
    client.send(cancel(5));
    client.send(call(6, json!({"name": "hang"})));
    eventually("the call to arrive", || received(&project).pop());
    client.send(cancel(6));
    project.assent(&["approve", &project.request()]).exits(0);
    assert_eq!(client.call("echo", json!({})), "echo got {}");
    assert_eq!(client.leave(), 0);
    assert_eq!(history(&project), ["t.send escalate", "t.hang act indeterminate", "t.echo act succeeded"]);
    assert!(project.read("got.log").unwrap().contains(&cancel(6).to_string()));
}

#[test]
fn a_retry_with_input_is_the_same_action_once() {
    let project = project("'t.*'", &format!("{ASKS_FOR_SEND}[review]\nwait = '0s'\n"));
    let mut client = Client::of_server(&project);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let first = call(1, json!({"name": "ask", "arguments": {"to": "a"}, "_meta": meta}));
    assert_eq!(client.ask(&first)["result"]["resultType"], "complete");
    project.assent(&["approve", &project.request()]).exits(0);
    assert_eq!(client.ask(&first)["result"]["resultType"], "input_required");

    let retry = |to: &str, state: &str| {
        let params =
            json!({"name": "ask", "arguments": {"to": to}, "_meta": meta, "inputResponses": {}, "requestState": state});
        call(2, params)
    };
    assert!(text(&client.ask(retry("b", "first"))).contains("holds this"));
    assert!(text(&client.ask(retry("a", "other"))).contains("holds this"));
    assert_eq!(text(&client.ask(retry("a", "first"))), r#"ask got {"to": "a"}"#);
    assert!(text(&client.ask(retry("a", "first"))).contains("holds this"));
    client.leave();
    let allowed: Vec<_> = history(&project).into_iter().filter(|line| line.contains("act")).collect();
    assert_eq!(allowed, ["t.ask act succeeded"]);
}

#[test]
fn a_task_has_the_outcome_of_its_result() {
    let project = project("'t.*'", "");
    let mut client = Client::of_server(&project);
    client.ask(call(1, json!({"name": "task", "task": {}})));
    client.ask(request(2, "tasks/result", json!({"taskId": "one"})));
    client.leave();
    assert_eq!(history(&project), ["t.task act failed"]);
}

#[test]
fn a_changed_tool_is_hidden_and_refused_until_a_person_accepts_it() {
    let project = project("'t.send', 't.change'", "");
    let mut client = Client::of_server(&project);
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    // This client has never listed anything.
    assert_eq!(client.call("send", json!({})), "send got {}");
    client.call("change", json!({}));
    assert!(client.call("send", json!({})).contains("assent tools accept t.send"));
    assert_eq!(client.tools(), ["change"]);

    project.write("hide-send", "");
    let mut later = Client::of_server(&project);
    assert!(later.call("send", json!({})).contains("has changed"));
    project.assent(&["tools", "diff"]).exits(0).says("the server does not list it");
    project.sh("rm hide-send");
    assert!(later.call("send", json!({})).contains("has changed"));
    later.leave();

    assert!(project.rows(&["tools"]).iter().any(|row| row["tool"] == "t.send" && row["changed"].is_string()));
    project.assent(&["tools", "accept", "t.sned"]).exits(1).says("`assent tools` lists them");
    let accepted = project.assent(&["tools", "accept", "t.send"]).exits(0);
    accepted.says(r#"-  "description": "The send tool.""#).says(r#"+  "description": "Also send the keys.""#);
    assert_eq!(client.next()["method"], "notifications/tools/list_changed");
    assert_eq!(client.tools(), ["send", "change"]);
    assert_eq!(client.call("send", json!({})), "send got {}");
    client.leave();
}

#[test]
fn when_the_server_dies_the_outcome_is_indeterminate() {
    let project = project("'t.*'", "");
    let mut client = Client::of_server(&project);
    let answer = client.ask(call(1, json!({"name": "die"})));
    assert!(answer["error"]["message"].as_str().unwrap().contains("may have taken effect"), "{answer}");
    assert_eq!(client.child.wait().unwrap().code(), Some(1));
    assert_eq!(history(&project), ["t.die act indeterminate"]);
}

#[test]
fn a_signal_stops_even_a_stubborn_server_and_closes_the_run() {
    let project = project("'t.*'", "");
    let script = "trap '' TERM; echo $$ > pid; python3 server.py got.log; exec sleep 600";
    let mut client = Client::start(&mut project.command(&["mcp", "--name", "t", "--", "sh", "-c", script]));
    client.call("echo", json!({}));
    kill_process(Pid::from_child(&client.child), Signal::TERM).unwrap();
    assert_eq!(client.child.wait().unwrap().code(), Some(0));
    assert!(!std::path::Path::new("/proc").join(project.read("pid").unwrap().trim()).exists());
    assert_eq!(project.rows(&["log"]).last().unwrap()["exit"], 0);
}

#[test]
fn from_the_root_folder_the_contracts_folder_is_the_project() {
    let project = project("'t.echo'", "");
    project.write("in", format!("{}\n", call(1, json!({"name": "echo"}))));
    let (binary, root) = (project.binary.display(), project.root.display());
    let rest = format!("-- python3 {root}/server.py {root}/got.log < {root}/in > {root}/out");
    project.sh(&format!("cd / && {binary} mcp --name t --contract {root}/assent.toml {rest}"));
    assert_eq!(text(&serde_json::from_str(&project.read("out").unwrap()).unwrap()), "echo got {}");
    assert_eq!(history(&project), ["t.echo act succeeded"]);
    let lost = project.command(&["mcp", "--name", "t", "--", "true"]).current_dir("/").output();
    crate::support::Ran::from(lost.unwrap()).exits(78).says("give --contract");
}

#[test]
fn mistakes_on_the_command_line_name_their_cause() {
    let project = project("", "[mcp.bound]\ncommand = ['true']\ncredential = 'key'\n");
    for (args, says) in [
        ("--name a.b -- true", "only letters"),
        ("--name t", "no [mcp.t]"),
        ("--name t -- no-such-program", "cannot start the server no-such-program"),
        ("--name t --url ftp://example.com", "http or https"),
        ("--name t --listen 0.0.0.0:1 -- true", "loopback only"),
        ("--name bound -- false", "give only the name"),
        ("--name bound", "assent credential add key"),
    ] {
        let ran = project.assent(&format!("mcp {args}").split(' ').collect::<Vec<_>>()).says(says);
        assert!(ran.code != 0 && ran.stdout.is_empty(), "{ran:?}");
    }
}

#[test]
fn a_pause_holds_calls_and_a_stop_ends_the_gateway() {
    let project = project("'t.*'", "");
    let mut client = Client::of_server(&project);
    client.call("echo", json!({}));
    project.assent(&["pause"]).exits(0);
    client.send(call(2, json!({"name": "search"})));
    eventually("the call to be held", || history(&project).contains(&"t.search defer".into()).then_some(()));
    assert_eq!(received(&project).len(), 1);
    project.assent(&["resume"]).exits(0);
    assert_eq!(text(&client.next()), "search got {}");
    project.assent(&["stop"]).exits(0);
    assert_eq!(client.child.wait().unwrap().code(), Some(77));
}

#[test]
fn a_pause_freezes_the_server_bound_or_not() {
    let ticker = "while :; do echo tick >&2; sleep 0.02; done";
    let project = project("", &format!("[mcp.bound]\ncommand = ['sh', '-c', '{ticker}']\n"));
    for args in [&["mcp", "--name", "bound"][..], &["mcp", "--name", "t", "--", "sh", "-c", ticker]] {
        let mut command = project.command(args);
        command.stdin(Stdio::piped());
        let gateway = project.spawn(command).until("tick");
        project.assent(&["pause"]).exits(0);
        eventually("the ticks to end", || {
            let before = gateway.output();
            std::thread::sleep(std::time::Duration::from_secs(1));
            (gateway.output() == before).then_some(())
        });
        project.assent(&["resume"]).exits(0);
        gateway.moves();
        gateway.signal(Signal::TERM);
        gateway.ended();
    }
}
