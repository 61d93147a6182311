//! Machines under a team's server. Each has a home, a state folder and a checkout of its own.

mod contract;
mod database;
mod outages;
mod replicas;
mod runs;
mod workers;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Going, Project, eventually};

const OPEN: &str = "[autonomy_boundary]\nmay_write = ['**']\n";

/// The members `a` and `b` are runners, `w` is a worker, `r` a reviewer and admin, and `bot` an agent.
struct Team {
    server: Option<Going>,
    host: Project,
    url: String,
    tokens: Vec<(&'static str, String)>,
}

impl Team {
    fn new(contract: &str) -> Self {
        let host = Project::new(&[]).with_contract(contract);
        let members = [("a", "runner"), ("b", "runner"), ("w", "worker"), ("r", "reviewer,admin")];
        let mut tokens =
            members.map(|(name, role)| (name, host.add(&format!("person add {name} --role {role}")))).to_vec();
        tokens.push(("bot", host.add("agent add bot")));
        let mut team = Self { host, server: None, url: "http://127.0.0.1:0".into(), tokens };
        team.start_server();
        team
    }

    /// On the same port as before.
    fn start_server(&mut self) {
        let server = self.host.start(&["serve", "--listen", &self.url["http://".len()..]]).until("listening on");
        self.url = server.output().lines().next().unwrap().into();
        self.server = Some(server);
    }

    fn kill_server(&mut self) {
        let server = self.server.take().unwrap();
        server.signal(Signal::KILL);
        server.ended();
    }

    fn token(&self, name: &str) -> &str {
        &self.tokens.iter().find(|(known, _)| *known == name).unwrap().1
    }

    fn machine(&self, member: &str) -> Project {
        self.connect(Project::new(&[("file", "one\n")]), member)
    }

    fn connect(&self, machine: Project, member: &str) -> Project {
        let token = format!("{}\r\n", self.token(member));
        machine.assent_with_input(&["connect", &self.url], &token).exits(0).says(&format!("as {member}"));
        machine
    }

    fn records(&self, event: &str) -> Vec<Value> {
        self.host.rows(&["log"]).into_iter().filter(|record| record["event"] == event).collect()
    }

    #[track_caller]
    fn awaits(&self, event: &str, count: usize) -> Vec<Value> {
        eventually(event, || Some(self.records(event)).filter(|records| records.len() >= count))
    }

    #[track_caller]
    fn is_sound(&self) {
        self.host.assent(&["verify"]).exits(0);
        self.host.assent(&["replay"]).exits(0);
    }
}
