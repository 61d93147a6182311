//! From a change to the user's tree, and back.

mod files;
mod journal;
mod links;
mod merge;
mod prepare;
mod unrecorded;

use std::sync::Arc;

pub use journal::{Recovered, Undone};
pub(crate) use journal::{lock, undo_blobs};
pub use links::{Link, Target};
pub(crate) use merge::merge_text;
pub use merge::{Conflict, ConflictKind};
pub(crate) use prepare::{Resumed, resume};
pub use unrecorded::Moved;

use crate::snapshot::Snapshot;
use crate::tree::{Dir, Node};
use crate::{Change, Commit, Entry, Head, RefUpdate, RelPath};

/// How much of a change to land.
#[derive(Clone, Debug)]
pub enum Selection {
    All,
    /// Files or folders. Naming a left-out path fetches it. Commits and refs stay behind.
    Paths(Vec<RelPath>),
}

pub enum Prepared {
    Ready(Box<Landing>),
    Conflicts(Vec<Conflict>),
}

/// A change merged with the user's tree as it was at one moment.
pub struct Landing {
    pub(crate) base: Arc<Snapshot>,
    pub(crate) result: Dir,
    /// From the user's tree and refs to the result.
    effect: Change,
    links: Vec<Link>,
    change_digest: [u8; 32],
    original: Change,
    remainder: Change,
}

impl Landing {
    /// From the user's current version to the result, sorted by path.
    pub fn entries(&self) -> &[Entry] {
        self.effect.entries()
    }

    /// New folders with nothing in them.
    pub fn new_folders(&self) -> &[RelPath] {
        &self.effect.new_folders
    }

    pub fn commits(&self) -> &[Commit] {
        self.effect.commits()
    }

    /// The commits, without the entries that only record what the user's tree already holds.
    pub fn commits_beyond_tree(&self) -> Vec<Commit> {
        let mut commits = self.commits().to_vec();
        let users = |entry: &Entry| self.base.tree.get(&entry.path).and_then(Node::version);
        for commit in &mut commits {
            commit.entries.retain(|entry| entry.after.is_none() || entry.after != users(entry));
        }
        commits
    }

    pub fn refs(&self) -> &[RefUpdate] {
        self.effect.refs()
    }

    /// Where `HEAD` will point, if that changes.
    pub fn head(&self) -> Option<&Head> {
        self.effect.git.as_ref().filter(|git| git.head != git.base.head).map(|git| &git.head)
    }

    /// The symbolic links that this adds, changes or redirects.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// Whether the path is, or lies in, something of the user's that agents are not shown.
    pub fn hides(&self, path: &RelPath) -> bool {
        path.parents().chain([path.clone()]).any(|path| {
            self.result.get(&path).is_some_and(Node::is_hidden) || self.base.inputs.concealed.contains(&path)
        })
    }

    /// Whether the user's tree already has all of it.
    pub fn is_empty(&self) -> bool {
        self.effect.is_empty()
    }

    /// What stays stored after this lands.
    pub fn remainder(&self) -> &Change {
        &self.remainder
    }

    /// Covers the entries, folders, commits and refs. The user's unrelated edits leave it alone.
    pub fn change_digest(&self) -> [u8; 32] {
        self.change_digest
    }

    /// Covers the path, kind and content of every file in the resulting tree, revealed ones included.
    pub fn tree_digest(&self) -> [u8; 32] {
        self.result.digest()
    }
}
