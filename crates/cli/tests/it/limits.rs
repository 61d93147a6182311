//! Input at each limit works, and input past it is refused in words, all within a cap on memory and processor time.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Authority, Journal, Witness, block_on};
use assent_core::contract::Gate;
use assent_core::{Action, Contract, Event, Evidence, Record, Request, RunStart};
use serde_json::json;

use crate::support::{Project, Ran, Server};

mod disk;
mod gates;

const MIB: usize = 1 << 20;

fn capped(project: &Project, args: &[&str]) -> Command {
    let mut command = project.program("prlimit");
    command.args(["--data=1073741824", "--cpu=60", "--"]).arg(&project.binary).args(args);
    command
}

fn assent(project: &Project, args: &[&str], input: &str) -> Ran {
    let path = project.scratch.path().join("input");
    std::fs::write(&path, input).unwrap();
    capped(project, args).stdin(File::open(path).unwrap()).output().unwrap().into()
}

fn run(project: &Project, script: &str, input: &str) -> Ran {
    assent(project, &["run", "--", "sh", "-c", script], input)
}

fn padded(text: &str, length: usize) -> String {
    text.to_owned() + &" ".repeat(length - text.len())
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn list(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

/// Each would take gigabytes, or make a record that cannot be read back.
fn too_much_json() -> [(String, &'static str); 3] {
    [
        (nested(124), "over 100 levels deep"),
        (list("0", 2_000_000), "over 2000000 values"),
        (list(r#"{"":0}"#, 2_000_000), "over 250000 objects"),
    ]
}

#[test]
fn a_contract_past_a_limit_is_an_error() {
    let project = Project::plain(&[]);
    let check = |text: &str| assent(&project, &["check", "--contract", "/dev/stdin"], text);
    let pattern = |length| format!("[autonomy_boundary]\nmay_call = ['{}']", "a".repeat(length));
    let condition = |text: String| format!("[[mandatory_gates]]\nname = 'a'\nexpr = '{text}'");
    let brackets = |depth| condition(format!("{}true{}", "(".repeat(depth), ")".repeat(depth)));
    for (within, past, says) in [
        (padded("#", 4 * MIB), padded("#", 4 * MIB + 1), "at most 4 MiB"),
        (pattern(1024), pattern(1025), "1024 characters"),
        (condition(padded("true", 8192)), condition(padded("true", 8193)), "8192"),
        (brackets(14), brackets(1000), "nests more than 16"),
    ] {
        check(&within).exits(0);
        check(&past).exits(1).says(says);
    }
    check(&format!("disable_gates = {}", nested(MIB))).exits(1).says("line 1");
    assent(&project, &["check", "--contract", "/dev/zero"], "").exits(1).says("at most 4 MiB");
}

#[test]
fn an_action_past_a_limit_is_stopped() {
    let project = Project::plain(&[("assent.toml", "[autonomy_boundary]\nmay_call = ['a']\nnever_run = ['rm']")]);
    let decide = |line: &str| assent(&project, &["decide"], line);
    let tool = |args: &str| format!(r#"{{"kind":"tool","name":"a","args":{args}}}"#);
    let shell = |command: String| json!({"kind": "shell", "command": command}).to_string();
    let inner = |depth| shell(format!("{}ls{}", "echo $(".repeat(depth), ")".repeat(depth)));
    for within in [
        padded(&tool("1"), 16 * MIB - 1),
        tool(&nested(99)),
        tool(&list("0", 1_999_996)),
        tool(&list("{}", 249_999)),
        shell(padded("ls", MIB)),
        inner(32),
    ] {
        decide(&within).exits(0).says(r#""verdict":"act""#);
    }
    decide(&padded(&tool("1"), 16 * MIB)).exits(1).says("over 16 MiB");
    decide(&tool(&nested(100))).exits(1).says("over 100 levels deep");
    decide(&shell(padded("ls", MIB + 1))).says("bytes long; split it");
    decide(&inner(33)).says("nested too deeply");
    decide(&inner(50_000)).says("nested too deeply");
}

#[test]
fn a_hook_s_event_cannot_exhaust_the_supervisor_or_spoil_the_ledger() {
    let project = Project::new(&[]).unprivileged();
    let event = |input: &str| format!(r#"{{"hook_event_name":"PreToolUse","tool_name":"A","tool_input":{input}}}"#);
    let hook = |event: &str| run(&project, "assent hook claude", event);
    for (input, says) in too_much_json() {
        hook(&event(&input)).exits(2).says(says);
    }
    hook(&event(&nested(126))).exits(2).says("over 100 levels deep");
    hook(&event(&nested(99))).exits(0);
    hook(&padded(&event("1"), 64 * MIB + 1)).exits(2).says("over 64 MiB");
    hook(&padded(&event("1"), 64 * MIB)).exits(0);
    project.assent(&["replay"]).exits(0);
    assert_eq!(project.assent(&["log"]).exits(0).stdout.matches("call A").count(), 2);
}

#[test]
fn an_mcp_message_past_a_limit_is_refused() {
    let project = Project::new(&[("server.py", include_str!("mcp/plain_server.py"))]);
    let project = project.with_contract("[autonomy_boundary]\nmay_call = ['t.echo']");
    let call = |id, value: &str| {
        format!(r#"{{"id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"a":{value}}}}}}}"#)
    };
    let mut lines = vec![padded(&call(1, "1"), 16 * MIB + 1), format!(r#"{{"id":{}}}"#, list(r#"{"":0}"#, 2_000_000))];
    lines.extend(too_much_json().map(|(value, _)| call(1, &value)));
    lines.extend([padded(&call(2, "2"), 16 * MIB), call(3, &nested(97))]);
    let ran = assent(&project, &["mcp", "--name", "t", "--", "python3", "server.py", "/dev/null"], &lines.join("\n"));
    let ran = too_much_json().into_iter().fold(ran.exits(0).says("16 MiB at most"), |ran, (_, says)| ran.says(says));
    assert_eq!(ran.stdout.matches("echo got").count(), 2);
    project.assent(&["replay"]).exits(0);
}

#[test]
fn an_endless_file_from_a_stranger_is_refused() {
    let project = Project::new(&[]);
    project.run("true").exits(0);
    for flag in ["--receipt", "--key", "--checkpoint"] {
        assent(&project, &["verify", flag, "/dev/zero"], "").exits(1).says("over 256 MiB");
    }
    project.assent(&["export", "../bundle"]).exits(0);
    for file in ["records.jsonl", "groups", "checkpoint", "verifier.key"] {
        project.sh(&format!("rm -rf ../copy; cp -r ../bundle ../copy; ln -sf /dev/zero ../copy/{file}"));
        assent(&project, &["verify", "--bundle", "../copy"], "")
            .exits(1)
            .says(&format!("`{file}` is missing or malformed"));
    }
}

#[test]
fn a_long_instruction_or_report_is_refused() {
    let project = Project::new(&[]);
    let instruct = |length| assent(&project, &["instruct", "bot", "-"], &format!("{}a", padded("a", length - 1)));
    instruct(MIB).exits(0);
    instruct(MIB + 1).exits(1).says("at most 1 MiB");
    let report = |length| run(&project, "assent report blocked --limitation \"$(cat)\"", &"a".repeat(length));
    report(63 << 10).exits(75);
    report(64 << 10).exits(1).says("over 64 KiB");
}

#[test]
fn a_request_or_credential_past_a_limit_is_not_sent() {
    let server = Server::start();
    let host = &server.address;
    let project =
        Project::new(&[]).with_contract(&format!("[autonomy_boundary]\nmay_use = ['a']\nmay_network = ['* {host}']"));
    let send = |flags: &str| run(&project, &format!("curl -s -w ' %{{http_code}}' {flags} http://{host}/"), "");
    let fields = |count: usize| format!("$(seq -f '-H x-%g:a' {count})");
    send(&fields(90)).says("hello 200");
    send(&fields(100)).says("431");
    send("-d a -H 'Content-Length: 8589934593'").says("over the limit of 8192 MiB").says("413");
    project.assent(&["credential", "add", "a", "--host", host, "--from-command", "yes"]).exits(0);
    send("").says("longer than 64 KiB");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_file_past_a_limit_does_not_land() {
    let change = |script: &str| run(&Project::new(&[]), script, "");
    change("truncate -s 1025M large; echo a > small").exits(0).says("large (too large)");
    let deep = |depth| change(&format!("p=$(printf 'd/%.0s' $(seq {depth})); mkdir -p $p; echo a > $p/a"));
    deep(127).exits(0).says("landed");
    deep(129).says("nested too deeply");
    let packed = |depth| change(&format!("echo a > a; for n in $(seq {depth}); do gzip a; mv a.gz a; done"));
    packed(16).exits(0);
    packed(17).exits(75).says("more than 16 levels deep");
}

#[test]
fn a_ledger_with_a_record_deeper_than_any_input_opens_whole() {
    let project = Project::new(&[]).with_contract("[autonomy_boundary]\nmay_call = ['*']\nmay_write = ['a']");
    project.run("true").exits(0);
    let journal = Journal::open(project.ledger_folder(), assent_supervisor::redact).unwrap();
    let first = journal.ledger().unwrap().get(0).unwrap().unwrap();
    let Event::ContractTrusted { origin, text, .. } = Record::decode(&first).unwrap().event else { panic!() };
    let contract = Contract::parse(&text).unwrap();
    let start = RunStart {
        agent: "a".into(),
        agent_version: None,
        responsible: "a".into(),
        instruction: None,
        command: "a".into(),
        origin: origin.clone(),
        contract: contract.digest,
        holder: journal.holder(),
    };
    let authority = Authority::new(journal, &origin, contract.into(), Duration::ZERO);
    let args = serde_json::from_str(&nested(127)).unwrap();
    let subject = block_on(authority.start_run(start)).unwrap();
    let request = Request::new(subject, Action::Tool { name: "deep.call".into(), args, version: None });
    let witness: Arc<dyn Witness> = Arc::new(NoGates);
    drop(block_on(authority.authorize(request, &witness)).unwrap());
    drop(authority);

    let stored = project.assent(&["log", "--json"]).exits(0).stdout;
    let position = stored.lines().position(|line| line.contains(&nested(127))).unwrap();
    assert!(serde_json::from_str::<serde_json::Value>(stored.lines().nth(position).unwrap()).is_err());
    let id = format!("a{position}");
    project.sh("rm -f $ASSENT_HOME/projects/*/ledger/snapshot*");
    project.run("echo a > a").exits(0).says("landed");
    for args in [&["log"][..], &["log", &id], &["trace", &id], &["receipt", &id]] {
        project.assent(args).exits(0).says("deep.call");
    }
    for args in [&["replay"][..], &["verify"], &["export", "../bundle"], &["replay", "--bundle", "../bundle"]] {
        project.assent(args).exits(0);
    }
}

struct NoGates;

impl Witness for NoGates {
    fn examine(&self, _: &Gate, _: &str, _: &Request) -> Evidence {
        Evidence::unknown("no gate applies")
    }
}

#[test]
fn many_large_messages_at_once_wait_for_memory() {
    let project = Project::new(&[]).with_contract("[autonomy_boundary]\nmay_call = ['t.*']");
    // A server that reads nothing, behind which 40 requests would take 3 GiB once parsed.
    let objects = list(r#"{"":0}"#, 120_000);
    let message = |id| format!(r#"{{"id":{id},"method":"ping","params":{{"a":{objects}}}}}"#) + "\n";
    let script = "timeout 10 assent mcp --name t -- sleep 60; echo waited=$?";
    let ran = run(&project, script, &(0..40).map(message).collect::<String>());
    assert_eq!(ran.exits(0).stdout, "waited=124\n");
}

#[test]
fn a_long_name_reason_or_list_is_refused() {
    let project = Project::new(&[]);
    let long = |length| "a".repeat(length);
    let roles = |count| (0..count).map(|n| format!("--role=r{n} ")).collect::<String>();
    let assent = |words: String| project.assent(&words.split_whitespace().collect::<Vec<_>>());
    for (command, within, past, says) in [
        ("person add", long(100), long(101), "1 to 100"),
        ("person add", roles(100) + "b", roles(101) + "c", "at most 100 roles"),
        ("instruct bot a --task", long(500), long(501), "at most 500 bytes"),
        ("instruct bot a --source", long(4000), long(4001), "at most 4000 bytes"),
    ] {
        assent(format!("{command} {within}")).exits(0);
        assent(format!("{command} {past}")).exits(1).says(says);
    }
    project.run("assent report complete --evidence $(seq -s, -f a%g 101)").exits(75).says("at most 100 records");
}

#[test]
fn a_server_past_a_limit_is_not_followed() {
    let project = Project::new(&[]).with_contract("[autonomy_boundary]\nmay_call = ['t.*']");
    let call = r#"{"id":1,"method":"tools/call","params":{"name":"a"}}"#;
    let serve = |script: &str| assent(&project, &["mcp", "--name", "t", "--", "sh", "-c", script], call);
    serve("head -c 257M /dev/zero; echo; cat > /dev/null").exits(1).says("over 256 MiB");
    // Each page is noted before it is sent, since the server is killed on the last one.
    let pages = r#"sed -u 's/.*"id":\("[^"]*"\).*/{"id":\1,"result":{"tools":[],"nextCursor":\1}}/; w pages'"#;
    serve(pages).says("has no end");
    assert_eq!(project.read("pages").unwrap().lines().count(), 1000);
}

#[test]
fn an_agent_s_huge_settings_are_an_error() {
    let project = Project::new(&[]);
    project.sh("mkdir ~/.claude ~/bin; truncate -s 257M ~/.claude/settings.json; cp /bin/true ~/bin/claude");
    assent(&project, &["run", "--", project.home.join("bin/claude").to_str().unwrap()], "").exits(78).says("256 MiB");
}
