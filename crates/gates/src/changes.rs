//! The content that the in-process gates read. It comes from blobs, so no git attribute can hide a file.

use std::sync::{Mutex, MutexGuard, PoisonError};

use assent_workspace::{Blobs, Commit, Entry, Kind, RefUpdate, Version, Workspace};

/// The most that one commit or change may hold in memory.
const CONTENT_LIMIT: u64 = 2 << 30;
/// Larger changes are examined one at a time.
const ORDINARY: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Changes<'a> {
    pub blobs: &'a Blobs,
    /// What would change in the user's tree. Empty for a push.
    pub entries: &'a [Entry],
    pub commits: &'a [Commit],
    pub refs: &'a [RefUpdate],
}

pub(crate) struct File {
    pub path: String,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl<'a> Changes<'a> {
    /// The diff of the files, then each commit with whatever it changes that the diff has not shown.
    pub fn diff(&self, workspace: &Workspace) -> assent_workspace::Result<Vec<u8>> {
        let mut text = workspace.diff(self.entries)?.text;
        for commit in self.commits {
            let message: String = commit.message.lines().map(|line| format!("    {line}\n")).collect();
            text.extend(format!("\ncommit {}\nAuthor: {}\n\n{message}\n", commit.id, commit.author).bytes());
            let is_shown = |entry: &&Entry| {
                self.entries
                    .binary_search_by(|net| net.path.cmp(&entry.path))
                    .is_ok_and(|at| self.entries[at] == **entry)
            };
            let unseen: Vec<Entry> = commit.entries.iter().filter(|entry| !is_shown(entry)).cloned().collect();
            text.extend(workspace.diff(&unseen)?.text);
        }
        Ok(text)
    }

    /// The change as a whole, then each commit, with the words that place a finding in it.
    pub(crate) fn sets(&self) -> impl Iterator<Item = (String, &'a [Entry])> {
        let commits = self.commits.iter().filter(|commit| commit.entries != self.entries);
        let commits = commits.map(|commit| (format!(" (commit {:.10})", commit.id), commit.entries.as_slice()));
        [(String::new(), self.entries)].into_iter().chain(commits)
    }

    /// To be held while the content is in memory. Only a large change has to wait for it.
    pub(crate) fn turn(&self) -> Option<MutexGuard<'static, ()>> {
        static LARGE: Mutex<()> = Mutex::new(());
        let size = |entries: &[Entry]| -> u64 {
            let versions = entries.iter().flat_map(|entry| [entry.before, entry.after]).flatten();
            versions.filter_map(|version| self.blobs.size(&version.blob).ok()).sum()
        };
        let is_large = self.sets().any(|(_, entries)| size(entries) > ORDINARY);
        is_large.then(|| LARGE.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Versions of a kind that `keeps` turns down count as absent.
    pub(crate) fn load(
        &self,
        entries: impl IntoIterator<Item = &'a Entry>,
        keeps: fn(Kind) -> bool,
    ) -> Result<Vec<File>, String> {
        let mut total = 0;
        let mut read = |version: Option<Version>| {
            let Some(version) = version.filter(|version| keeps(version.kind)) else {
                return Ok(None);
            };
            total += self.blobs.size(&version.blob).map_err(|error| error.to_string())?;
            if total > CONTENT_LIMIT {
                return Err("the change holds more than 2 GiB, which is too much to examine".to_owned());
            }
            self.blobs.read(&version.blob).map(Some).map_err(|error| error.to_string())
        };
        let load = |entry: &Entry| {
            let path = entry.path.as_path().to_string_lossy().into_owned();
            Ok(File { path, before: read(entry.before)?, after: read(entry.after)? })
        };
        entries.into_iter().map(load).collect()
    }
}

pub(crate) fn is_regular(kind: Kind) -> bool {
    matches!(kind, Kind::File | Kind::Executable)
}
