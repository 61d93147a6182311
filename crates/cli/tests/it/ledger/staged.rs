//! Ledgers written through the authority itself, for histories that are slow or impossible to bring about by hand.

use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Authority, Journal, Permit, Ruling, Witness, block_on};
use assent_core::contract::Gate;
use assent_core::{Action, Contract, Digest, Event, Evidence, GateResult, Push, RefUpdate, Request, RunStart, Subject};
use assent_ledger::Ledger;
use tempfile::TempDir;

use crate::support::Project;

pub const REPO: &str = "git.example.com/acme/shop";
pub const PUSHES: &str = "[autonomy_boundary]\nmay_network = ['docs.example.com']\nmay_call = ['*']\nmay_use = ['git']\n\
    may_push = [{ repo = 'git.example.com/acme/shop', branches = ['agent/**'] }]\n\
    [[mandatory_gates]]\nname = 'tests_pass'\nrun = 'true'\n";

pub struct Staged {
    pub authority: Authority,
    pub subject: Arc<Subject>,
    folder: TempDir,
}

struct AllWell;

impl Witness for AllWell {
    fn examine(&self, _: &Gate, _: &str, _: &Request) -> Evidence {
        Evidence::new(GateResult::Pass, "passed")
    }
}

impl Staged {
    /// With one run going.
    pub fn new(contract: &str) -> Self {
        let (folder, contract) = (TempDir::new().unwrap(), Contract::parse(contract).unwrap());
        let journal = Journal::open(folder.path(), assent_supervisor::redact).unwrap();
        block_on(journal.trust("project", &contract, "a")).unwrap();
        let start = RunStart {
            agent: "agent".into(),
            agent_version: None,
            responsible: "a".into(),
            instruction: None,
            command: "agent".into(),
            origin: "project".into(),
            contract: contract.digest,
            holder: journal.holder(),
        };
        let authority = Authority::new(journal, "project", contract.into(), Duration::ZERO);
        Self { subject: block_on(authority.start_run(start)).unwrap(), authority, folder }
    }

    pub fn request(&self, action: Action) -> Request {
        Request::new(self.subject.clone(), action)
    }

    pub fn permit(&self, request: Request) -> Permit {
        let witness: Arc<dyn Witness> = Arc::new(AllWell);
        match block_on(self.authority.authorize(request, &witness)).unwrap() {
            Ruling::Permit(permit) => permit,
            Ruling::Refusal(decision) => panic!("{decision:?}"),
        }
    }

    pub fn push(&self, branch: &str, tip: &str) -> Permit {
        let update =
            RefUpdate { name: format!("refs/heads/{branch}"), old: None, new: Some(tip.repeat(40)), force: false };
        let push = Push {
            repo: REPO.into(),
            refs: vec![update],
            changes: Vec::new(),
            options: Vec::new(),
            change: Digest::of(tip),
        };
        self.permit(Request { credential: Some("git".into()), ..self.request(Action::Push(push)) })
    }

    pub fn record(&self, event: Event) -> u64 {
        block_on(self.authority.journal().record(event)).unwrap()
    }

    pub fn end_run(&self) {
        self.record(Event::RunEnded { run: self.subject.run.unwrap(), exit: Some(0) });
    }

    /// Returns the folder of a bundle of all that is durable.
    pub fn export(&self, project: &Project, name: &str) -> String {
        block_on(self.authority.journal().transact(|_| Ok(()))).unwrap();
        Ledger::open_existing(&self.folder).unwrap().export(project.outside(name)).unwrap();
        project.outside(name)
    }
}

pub fn get(url: &str) -> Action {
    Action::Http { method: "GET".into(), url: url.into(), body: None, reading: false }
}
