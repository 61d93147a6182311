//! One connection that hears of commits to any project, and wakes this process's watchers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::address::Address;
use super::connection::{Connection, runtime, wait};
use super::sql;
use crate::Result;
use crate::watch::Bell;

/// Meanwhile watchers look at the log when their own time is up.
const RETRY: Duration = Duration::from_millis(500);

/// Names a project and one connection to it, which need not hear of its own commits.
#[derive(Clone, Copy)]
pub struct Sender {
    pub project: i64,
    pub token: u64,
}

type Watchers = Arc<Mutex<HashMap<i64, Vec<(u64, Bell)>>>>;

pub struct Listener {
    watchers: Watchers,
    task: JoinHandle<()>,
}

impl Sender {
    pub fn payload(self) -> String {
        format!("{} {}", self.project, self.token)
    }

    fn parse(payload: &str) -> Option<Self> {
        let (project, token) = payload.split_once(' ')?;
        Some(Self { project: project.parse().ok()?, token: token.parse().ok()? })
    }
}

impl Listener {
    pub fn start(address: Arc<Address>) -> Result<Self> {
        let watchers = Watchers::default();
        let first = wait(listen(&address, &watchers))??;
        let task = runtime()?.spawn(keep_listening(first, address, watchers.clone()));
        Ok(Self { watchers, task })
    }

    pub fn add(&self, watcher: Sender, bell: Bell) {
        self.watchers.lock().entry(watcher.project).or_default().push((watcher.token, bell));
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_listening(mut connection: Connection, address: Arc<Address>, watchers: Watchers) {
    loop {
        (&mut connection.driver).await.ok();
        connection = loop {
            tokio::time::sleep(RETRY).await;
            if let Ok(next) = listen(&address, &watchers).await {
                break next;
            }
        };
    }
}

async fn listen(address: &Address, watchers: &Watchers) -> Result<Connection> {
    let watchers = watchers.clone();
    let notified = move |payload: &str| {
        if let Some(sender) = Sender::parse(payload)
            && let Some(bells) = watchers.lock().get_mut(&sender.project)
        {
            bells.retain(|(token, bell)| *token == sender.token || bell.ring());
        }
    };
    let connection = Connection::open(address, notified).await?;
    connection.client.batch_execute(sql::LISTEN).await?;
    Ok(connection)
}
