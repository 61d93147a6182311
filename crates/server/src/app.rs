//! One project, as its handlers see it.

use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Authority, Journal, Witness};
use assent_core::{ApprovalId, Decision, RunId, State};
use assent_ledger::Ledger;
use serde::Serialize;

use crate::limits::Rate;
use crate::problem::{Problem, Result};
use crate::{Project, Projects, Settings};

pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// What only the machine with the project's files can do. Each call may block.
pub trait Host: Send + Sync {
    /// The change that a run holds.
    fn diff(&self, run: RunId) -> Result<Option<String>, HostError>;

    /// Lands that change on an approval.
    fn land(&self, run: RunId, approval: ApprovalId) -> Result<Landed, HostError>;

    /// Sends a checkpoint to the places that were named for it, if the ledger has grown.
    fn publish_checkpoint(&self) -> Result<(), HostError>;

    /// Signs the ledger. Nothing is recorded afterwards.
    fn close(&self) -> Result<(), HostError>;
}

/// What came of an attempt to land.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Landed {
    Landed { files: usize },
    Held { decision: Box<Decision> },
    Conflicts { paths: Vec<String> },
    Failed { detail: String },
}

/// Cheap to clone.
#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    pub(crate) authority: Authority,
    pub(crate) witness: Arc<dyn Witness>,
    pub(crate) host: Box<dyn Host>,
    /// Of each member's requests.
    pub(crate) rate: Rate<String>,
    pub(crate) console: crate::console::Memory,
    projects: Projects,
    name: String,
    base: String,
}

impl App {
    pub(crate) fn new(projects: Projects, name: &str, Project { authority, witness, host }: Project) -> Self {
        let rate = Rate::new(projects.settings().limits.requests_per_second, Duration::from_secs(1));
        let (name, base) = (name.to_owned(), projects.base_of(name));
        Self(Arc::new(Parts { authority, witness, host, rate, console: Default::default(), projects, name, base }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The prefix of its links: nothing for the default project, else `/p/NAME`.
    pub(crate) fn base(&self) -> &str {
        &self.base
    }

    pub(crate) fn projects(&self) -> &Projects {
        &self.projects
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.projects.settings()
    }

    pub(crate) fn journal(&self) -> &Journal {
        self.authority.journal()
    }

    /// Runs `work` where it may block.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let app = self.clone();
        tokio::task::spawn_blocking(move || work(&app)).await.map_err(Problem::internal)?
    }

    /// A connection of its own, so that a long read holds up no decision. It blocks.
    pub(crate) fn ledger(&self) -> Result<Ledger> {
        self.journal().ledger().map_err(Problem::unavailable)
    }

    /// A long poll. It also ends when the time is up or the server is closing.
    pub(crate) async fn wait(&self, at_most: Duration, is_met: impl FnMut(&State) -> bool) {
        tokio::select! {
            () = self.journal().until(is_met) => {}
            () = tokio::time::sleep(at_most) => {}
            () = self.closed() => {}
        }
    }

    pub(crate) async fn closed(&self) {
        self.projects.closed().await;
    }
}

impl std::ops::Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
