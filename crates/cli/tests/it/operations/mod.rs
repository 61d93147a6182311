//! Notices, metrics, traces and health, each read by the real program or library at the other end.

mod monitoring;
mod notices;
mod receiver;
mod replicas;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::api::Team;
use crate::support::{Api, Project};

fn tool(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools").join(path);
    assert!(path.exists(), "run scripts/setup.d/operations.sh first");
    path
}

/// Another server on the same ledger, with these settings.
fn serve(team: &Team, settings: &str) -> Api {
    team.project.serve(&["--settings", &save(&team.project, settings)])
}

fn save(project: &Project, settings: &str) -> String {
    let path = project.home.join("settings.toml");
    std::fs::write(&path, settings).unwrap();
    path.display().to_string()
}

/// The id of a new request for approval.
fn ask(team: &Team, text: &str) -> String {
    team.act(&team.body("mail.send", json!({"text": text})))["approval"].as_str().unwrap().into()
}

fn dispatches(team: &Team) -> Vec<Value> {
    team.project.rows(&["log"]).into_iter().filter(|row| row["event"] == "dispatch").collect()
}
