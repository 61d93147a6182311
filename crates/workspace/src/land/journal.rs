//! All or nothing, across crashes.
//!
//! The journal is durable before the first write. Renaming it to `journal-done` is the commit point:
//! before that, recovery takes every step back; after it, recovery finishes the bookkeeping.

use std::fs::File;

use serde::{Deserialize, Serialize};

use super::files::FileMove;
use super::{Landing, Moved};
use crate::error::{At, Error, Result};
use crate::git::GitMove;
use crate::slot::Landings;
use crate::store::Stored;
use crate::{BlobId, Change, Entry, RefUpdate, Workspace, fs, record};

const OPEN: &str = "journal";
const DONE: &str = "journal-done";

/// A landing or undo that was interrupted, and has been settled one way or the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recovered {
    pub label: String,
    /// Whether it was an undo rather than a landing.
    pub undo: bool,
    /// Whether it took effect. If not, the tree is as it was before.
    pub completed: bool,
}

#[derive(Clone, Debug)]
pub struct Undone {
    /// What the landing had done.
    pub entries: Vec<Entry>,
    pub refs: Vec<RefUpdate>,
    /// How many earlier landings of this label can still be undone.
    pub earlier: usize,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    label: String,
    undo: bool,
    change: Move,
    /// The label's stored change and undo records, once the move is made.
    stored: Option<Stored>,
    landed: Vec<Landed>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Move {
    files: FileMove,
    git: Option<GitMove>,
}

#[derive(Serialize, Deserialize)]
struct Landed {
    made: Move,
    effect: Change,
    original: Change,
    remainder: Change,
}

impl Workspace {
    /// Lands whole or not at all, and stores the remainder under `label`. Gives [`Error::Stale`] if
    /// a file or ref that it would write has changed since [`Self::prepare`].
    pub fn land(&self, label: &str, landing: &Landing) -> Result<()> {
        let lock = lock(self)?;
        let (mut landed, stored) = (landings(self, label)?, Stored::new(landing.remainder.clone()));
        if landing.is_empty() {
            Moved { label: label.into(), undo: false, files: 0 }.keep(self)?;
            return self.put_stored(label, stored.as_ref());
        }
        let files = FileMove::new(&fs::open_root(self.project().root())?, &landing.effect)?;
        let git = self.repo().zip(landing.effect.git.as_ref());
        let git = git.map(|(repo, change)| GitMove::new(self, &repo.holding(&lock), change)).transpose()?;
        let change = Move { files, git };
        self.blobs().flush(change.files.blobs().chain(landing.remainder.blobs()))?;
        let (effect, original, remainder) =
            (landing.effect.clone(), landing.original.clone(), landing.remainder.clone());
        landed.push(Landed { made: change.clone(), effect, original, remainder });
        Journal { label: label.into(), undo: false, change, stored, landed }.run(self, &lock, Error::Stale)?;
        // Without this note, the next gate only starts colder.
        Landings::add(self, landing.tree_digest()).ok();
        Ok(())
    }

    /// Takes back the label's latest landing, and stores its change again. Gives
    /// [`Error::EditedSince`] if that would lose later work.
    pub fn undo(&self, label: &str) -> Result<Undone> {
        let lock = lock(self)?;
        let mut landed = landings(self, label)?;
        let last = landed.pop().ok_or_else(|| Error::NothingToUndo(label.into()))?;
        let stored = match self.stored(label)? {
            Some(later) if later.change != last.remainder => Some(later),
            rest => Some(Stored { change: last.original, held: rest.is_some_and(|rest| rest.held) }),
        };
        let undone = Undone { refs: last.effect.refs().to_vec(), entries: last.effect.entries, earlier: landed.len() };
        let journal = Journal { label: label.into(), undo: true, change: last.made.reversed(), stored, landed };
        Landings::revoke(self)?;
        journal.run(self, &lock, Error::EditedSince).map(|()| undone)
    }
}

/// Waits until nobody is landing, settles what a dead process left, and keeps others out.
pub fn lock(workspace: &Workspace) -> Result<File> {
    let lock = fs::open_lock(&workspace.path("landing"))?;
    lock.lock().at(workspace.path("landing"))?;
    for (name, completed) in [(OPEN, false), (DONE, true)] {
        if let Some(journal) = record::read::<Journal>(&workspace.path(name))? {
            let settled = if completed { journal.finish(workspace) } else { journal.roll_back(workspace, &lock) };
            settled.map_err(Error::unsettled)?;
            workspace.note(Recovered { label: journal.label, undo: journal.undo, completed });
        }
    }
    Ok(lock)
}

pub fn undo_blobs(workspace: &Workspace, label: &str) -> Result<Vec<BlobId>> {
    Ok(landings(workspace, label)?
        .iter()
        .flat_map(|landed| landed.effect.blobs().chain(landed.original.blobs()))
        .collect())
}

fn landings(workspace: &Workspace, label: &str) -> Result<Vec<Landed>> {
    Ok(record::read(&workspace.labelled("undo", label)?)?.unwrap_or_default())
}

impl Journal {
    fn run(&self, workspace: &Workspace, lock: &File, refusal: fn(Vec<String>) -> Error) -> Result<()> {
        let surprises = self.change.surprises(workspace)?;
        if !surprises.is_empty() {
            return Err(refusal(surprises));
        }
        let (open, done) = (workspace.path(OPEN), workspace.path(DONE));
        record::write_durably(&open, self)?;
        let outcome = self.change.apply(workspace, lock);
        let outcome = outcome.and_then(|skipped| if skipped.is_empty() { Ok(()) } else { Err(refusal(skipped)) });
        if let Err(error) = outcome.and_then(|()| std::fs::rename(&open, &done).at(&done)) {
            self.roll_back(workspace, lock).map_err(Error::unsettled)?;
            return Err(error);
        }
        record::sync_folder(&done).and_then(|()| self.finish(workspace)).map_err(Error::unsettled)
    }

    /// A path that is neither old nor new holds the user's later work, and is left alone.
    fn roll_back(&self, workspace: &Workspace, lock: &File) -> Result<()> {
        self.change.files.tidy(&fs::open_root(workspace.project().root())?)?;
        self.change.reversed().apply(workspace, lock)?;
        record::remove(&workspace.path(OPEN))?;
        record::sync_folder(&workspace.path(OPEN))
    }

    fn finish(&self, workspace: &Workspace) -> Result<()> {
        record::write_durably(&workspace.labelled("undo", &self.label)?, &self.landed)?;
        workspace.put_stored(&self.label, self.stored.as_ref())?;
        let files = self.landed.last().filter(|_| !self.undo).map_or(0, |last| last.effect.entries.len());
        Moved { label: self.label.clone(), undo: self.undo, files }.keep(workspace)?;
        record::remove(&workspace.path(DONE))?;
        record::sync_folder(&workspace.path(DONE))
    }
}

impl Move {
    fn reversed(&self) -> Self {
        Self { files: self.files.reversed(), git: self.git.as_ref().map(GitMove::reversed) }
    }

    fn surprises(&self, workspace: &Workspace) -> Result<Vec<String>> {
        let mut surprises = self.files.surprises(&fs::open_root(workspace.project().root())?)?;
        if let Some((git, repo)) = self.git.as_ref().zip(workspace.repo()) {
            surprises.extend(git.surprises(&repo)?);
        }
        Ok(surprises)
    }

    fn apply(&self, workspace: &Workspace, lock: &File) -> Result<Vec<String>> {
        let mut skipped = self.files.apply(workspace, &fs::open_root(workspace.project().root())?)?;
        if let Some((git, repo)) = self.git.as_ref().zip(workspace.repo()) {
            skipped.extend(git.apply(&repo.holding(lock))?);
        }
        Ok(skipped)
    }
}
