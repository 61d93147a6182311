//! Landings and undos that have taken effect, kept until the caller has recorded them too.

use serde::{Deserialize, Serialize};

use super::journal::lock;
use crate::{Error, Result, Workspace, record};

const FILE: &str = "unrecorded";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moved {
    pub label: String,
    /// Whether it was an undo rather than a landing.
    pub undo: bool,
    /// How many files a landing changed.
    pub files: usize,
}

impl Moved {
    /// The caller holds the landing lock. To repeat this adds nothing.
    pub(super) fn keep(self, workspace: &Workspace) -> Result<()> {
        let mut moves: Vec<Self> = record::read(&workspace.path(FILE))?.unwrap_or_default();
        moves.push(self);
        moves.dedup();
        record::write_durably(&workspace.path(FILE), &moves)
    }
}

impl Workspace {
    /// Gives `record` each move, oldest first, and forgets them once it has succeeded. After a crash it may see one again.
    pub fn record_moves<E: From<Error>>(&self, record: impl FnMut(Moved) -> Result<(), E>) -> Result<(), E> {
        let path = self.path(FILE);
        if !path.exists() {
            return Ok(());
        }
        let _alone = lock(self)?;
        record::read::<Vec<Moved>>(&path)?.into_iter().flatten().try_for_each(record)?;
        record::remove(&path)?;
        Ok(record::sync_folder(&path)?)
    }
}
