//! The threat model's page, and those of its promises that no other test holds.

mod layers;

use std::path::Path;

use crate::support::{Project, Session, dummy_token};

fn sources(folder: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => std::fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    folder.read_dir().unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn each_promise_names_tests_that_exist() {
    let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let lines: Vec<&str> = sources.lines().map(str::trim).collect();
    let is_mark = |line: &str| line == "#[test]" || line.starts_with("#[tokio::test");
    let tests = lines.windows(2).filter(|pair| is_mark(pair[0])).filter_map(|pair| pair[1].split_once("fn "));
    let tests: Vec<&str> = tests.filter_map(|(_, rest)| rest.split('(').next()).collect();

    let rows = include_str!("../../../../docs/threat-model.md").lines().filter_map(|line| line.strip_suffix(" |"));
    let cells: Vec<&str> = rows.filter_map(|row| row.rsplit(" | ").next()).filter(|cell| *cell != "Held by").collect();
    let missing: Vec<&str> = cells
        .iter()
        .flat_map(|cell| cell.split(", "))
        .filter(|name| !tests.contains(&name.trim_matches('`')))
        .collect();
    assert!(!cells.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn an_agent_cannot_do_what_only_a_person_may() {
    let contract = "[autonomy_boundary]\nmay_call = ['mail.send']\n[review]\nwait = '0s'\n\
                    [[mandatory_gates]]\nname = 'human_approval'\nwhen = ['tool']";
    let project = Project::new(&[]).with_contract(contract);
    let mut session = Session::open(&project, &[]);
    let send = |session: &mut Session| session.ask("mcp__mail__send", serde_json::json!({}));
    assert!(send(&mut session).contains("assent approve"));
    let (request, before) = (project.request(), project.rows(&["log"]));

    for home in ["", &format!("ASSENT_HOME={}", project.state.display())] {
        for command in [&format!("approve {request}"), "allow may_call '*'", "trust", "resume", "person add b"] {
            session.sh(&format!("{home} assent {command}"));
        }
    }
    for verb in ["approve", "trust", "resume"] {
        let script = format!(
            "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/assent/socket'); \
             s.send(b'{{\\\"verb\\\":\\\"{verb}\\\"}}\\\\n'); print(s.recv(999))"
        );
        session.sh(&format!("python3 -c \"{script}\"")).exits(0).says("unknown variant");
    }
    assert_eq!(project.rows(&["log"]), before);
    assert!(send(&mut session).contains("assent approve"));
    session.close();
}

#[test]
fn a_secret_is_masked_in_names_as_well_as_values() {
    let (project, server, token) = (Project::new(&[]), crate::support::Server::start(), dummy_token());
    let mut session = Session::open(&project, &[]);
    session.ask("Lookup", serde_json::json!({"by_key": {&token: 1, format!("{token} "): 2}}));
    session.ask(&format!("mcp__a__{token}"), serde_json::json!({}));
    session.sh(&format!("curl -s -X {token} http://{}/", server.address));
    session.close();
    let log = project.assent(&["log", "--json"]).says(r#"{"[redacted]  2":2,"[redacted] 1":1}"#).stdout;
    assert!(!log.to_lowercase().contains(&token.to_lowercase()), "{log}");
}
