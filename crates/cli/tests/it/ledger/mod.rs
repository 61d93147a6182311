//! Proofs, and questions to the ledger.

mod audit;
mod database;
mod drill;
mod proofs;
mod questions;
mod replay;
mod replicas;
mod staged;
mod stored;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::Project;

const TESTED: &str = "[autonomy_boundary]\nmay_write = ['**']\n\n\
    [[mandatory_gates]]\nname = 'tests_pass'\nrun = 'test ! -e broken'\n";

impl Project {
    pub fn ledger_folder(&self) -> PathBuf {
        let mut projects = std::fs::read_dir(self.state.join("projects")).unwrap();
        projects.next().unwrap().unwrap().path().join("ledger")
    }

    /// A path beside the project.
    fn outside(&self, name: &str) -> String {
        self.home.join(name).to_str().unwrap().into()
    }

    fn last_landing(&self) -> String {
        let is_landing = |row: &&Value| row["action"]["kind"] == "land";
        self.rows(&["log"]).iter().rfind(is_landing).unwrap()["id"].as_str().unwrap().into()
    }
}

/// A request through the proxy that `curl` makes whatever the answer.
fn fetch(url: &str) -> String {
    format!("curl -s -o /dev/null '{url}'; ")
}
