//! Work that a dead process left in a slot.
//!
//! While an agent works, its slot's folder names the run and keeps the base. Such a slot is not
//! handed out again, nor is anything reclaimed, until its change has been stored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{BASE, Slot, try_lock};
use crate::error::{At, Error, Result};
use crate::git::RepoState;
use crate::land::Resumed;
use crate::snapshot::Snapshot;
use crate::{Change, RelPath, Workspace, record};

const WORK: &str = "work";

/// The label, the change if the copy is being rewritten, and what a capture needs besides the base's files.
type Work = (String, Option<Change>, Option<RepoState>, Vec<RelPath>, Resumed);

pub enum Rescued {
    /// Kept under the label. It may be empty.
    Stored { label: String, change: Box<Change> },
    /// The disk is full or failing, so the work stays in its slot for the next try.
    Postponed(Error),
    /// No change could be worked out, so the whole copy is in `folder`.
    SetAside { folder: PathBuf, cause: Error },
}

impl Slot {
    /// From now until [`Self::release`], [`Workspace::rescue`] stores under `label` what is written
    /// here, should this slot be dropped or its process die.
    pub fn assign(&mut self, label: &str) -> Result<()> {
        self.label = Some(label.into());
        self.note_work(None)
    }

    /// While the copy is being rewritten it says nothing true, so `known` stands for it.
    pub(super) fn note_work(&self, known: Option<&Change>) -> Result<()> {
        let Some(label) = &self.label else { return Ok(()) };
        let work = (label, known, &self.base.repo, &self.base.repositories, &self.resumed);
        record::write_cache(&self.folder.join(WORK), &work)
    }

    /// Says that the change has been stored.
    pub fn release(&mut self) -> Result<()> {
        self.label = None;
        record::remove(&self.folder.join(WORK)).map(drop)
    }
}

impl Workspace {
    /// Stores the work in every abandoned slot. A slot is free again once `report` has succeeded.
    pub fn rescue<E: From<Error>>(&self, mut report: impl FnMut(Rescued) -> Result<(), E>) -> Result<(), E> {
        for folder in self.assigned_slots()? {
            let Some(lock) = try_lock(&folder)?.filter(|_| is_assigned(&folder)) else { continue };
            report(match self.store_work(&folder, lock.try_clone().at(&folder)?) {
                Ok((rescued, _still_locked)) => rescued,
                Err(cause) if cause.is_disk_trouble() => {
                    report(Rescued::Postponed(cause))?;
                    continue;
                }
                Err(cause) => Rescued::SetAside { folder: self.set_aside(&folder)?, cause },
            })?;
            record::remove(&folder.join(WORK))?;
        }
        Ok(())
    }

    pub(crate) fn assigned_slots(&self) -> Result<Vec<PathBuf>> {
        let slots = self.labels("slots")?.into_iter().map(|name| self.path("slots").join(name));
        Ok(slots.filter(|folder| is_assigned(folder)).collect())
    }

    fn store_work(&self, folder: &Path, lock: std::fs::File) -> Result<(Rescued, Slot)> {
        let (label, known, repo, repositories, resumed): Work = record::require(&folder.join(WORK))?;
        let base = Snapshot::read(&folder.join(BASE), repo, repositories)?;
        let mut slot = Slot::new(self, folder.into(), lock, Arc::new(base))?;
        slot.resumed = resumed;
        slot.take_over(record::read_cache(&folder.join("index")).unwrap_or_default());
        let change = known.map_or_else(|| slot.capture(), Ok)?;
        if !change.is_empty() || !change.left_out().is_empty() {
            self.store(&label, &change)?;
        }
        Ok((Rescued::Stored { label, change: change.into() }, slot))
    }

    fn set_aside(&self, folder: &Path) -> Result<PathBuf> {
        let aside = self.path(&format!("rescued-{}", crate::stamp::now()));
        crate::fs::optional(std::fs::rename(folder.join("tree"), &aside)).at(folder)?;
        Ok(aside)
    }
}

pub(super) fn is_assigned(folder: &Path) -> bool {
    folder.join(WORK).exists()
}
