//! Shows which runs are moving, by file locks. They need no disk space, and the kernel frees those of the dead.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use assent_core::{Digest, RunId, Scope, Subject};
use jiff::Timestamp;

use crate::{Error, Journal, Result};

const FOLDER: &str = "moving";

/// Locked while a run's agent, gates or landing may be at work. `pause` and `stop` wait for it.
pub struct Motion {
    journal: Journal,
    file: File,
    path: PathBuf,
}

impl Journal {
    /// At rest until [`Motion::begin`].
    pub fn motion(&self, subject: &Subject) -> Result<Motion> {
        let run = subject.run.map(|run| run.to_string()).unwrap_or_default();
        let (holder, time) = (self.holder().0, Timestamp::now().as_nanosecond());
        let folder = self.folder().join(FOLDER);
        let path = folder.join(format!("{run}.{}.{holder}.{time:x}", code(&subject.agent)));
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        Ok(Motion { journal: self.clone(), file: file.map_err(Error::io("create a lock file"))?, path })
    }
}

impl Motion {
    /// Afterwards the state holds every order that did not wait for this motion.
    pub async fn begin(&self) {
        // The ledger rests on the same kind of lock, and allows nothing if it cannot be reached.
        self.file.lock().ok();
        self.journal.catch_up().await.ok();
    }

    pub fn end(&self) {
        self.file.unlock().ok();
    }
}

impl Drop for Motion {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

/// The runs in a scope that are moving now. A gate for an agent that uses the API has no run.
pub(crate) fn moving(ledger: &Path, scope: &Scope) -> Vec<Option<RunId>> {
    let moves = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let [run, agent, holder, _] = name.split('.').collect::<Vec<_>>()[..] else { return None };
        let run = run.parse().ok();
        let is_covered = match scope {
            Scope::Project => true,
            Scope::Agent(name) => code(name) == agent,
            Scope::Run(id) => Some(*id) == run,
        };
        if let Err(TryLockError::WouldBlock) = File::open(entry.path()).ok()?.try_lock_shared() {
            return is_covered.then_some(run);
        }
        if !ledger.join("holders").join(holder).exists() {
            fs::remove_file(entry.path()).ok();
        }
        None
    };
    let entries = fs::read_dir(ledger.join(FOLDER)).into_iter().flatten().flatten();
    let mut runs: Vec<_> = entries.filter_map(moves).collect();
    runs.sort();
    runs.dedup();
    runs
}

/// An agent's name may hold any character.
fn code(agent: &str) -> String {
    format!("{:.16}", Digest::of(agent))
}
