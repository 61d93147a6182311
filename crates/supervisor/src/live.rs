//! The private copy while an agent works in it. Its processes are frozen whenever a change is read or written.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use assent_core::Digest;
use assent_sandbox::Handle;
use assent_workspace::{Change, RelPath, Slot};

/// Rewriting the copy builds its repository anew, which would lose these.
const GIT_AT_WORK: [&str; 5] = ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "BISECT_LOG"];

pub(crate) struct LiveCopy {
    sandbox: Handle,
    held: Mutex<Held>,
}

struct Held {
    /// Gone once the run has ended.
    slot: Option<Slot>,
    /// The agent's work from before a rewrite that failed. The slot is then only kept to be released.
    saved: Option<Change>,
    rewrites: u64,
}

impl LiveCopy {
    pub fn new(slot: Slot, sandbox: Handle) -> Self {
        Self { sandbox, held: Mutex::new(Held { slot: Some(slot), saved: None, rewrites: 0 }) }
    }

    pub fn peek(&self) -> Result<Change> {
        self.frozen(|held| Ok(held.slot()?.peek()?))
    }

    /// Merges the user's edits in, if there are any, and gives the digests of the agent's change before and after.
    pub fn catch_up(&self) -> Result<Option<(Digest, Digest)>> {
        if self.is_amid_git() || !self.held().slot()?.is_behind()? {
            return Ok(None);
        }
        self.frozen(|held| {
            let change = held.slot()?.peek()?;
            let before = digest_of(&change);
            self.rewrite(held, change)?;
            Ok(Some((before, digest_of(&held.slot()?.peek()?))))
        })
    }

    /// Starts again from the user's tree, where `landed` now is, with whatever has been written since.
    pub fn go_on_from(&self, landed: &Change) -> Result<()> {
        self.frozen(|held| {
            let rest = held.slot()?.peek()?.since(landed);
            self.rewrite(held, rest)
        })
    }

    /// For when the sandbox has ended.
    pub fn capture(&self) -> Result<Change> {
        let mut held = self.held();
        match held.saved.clone() {
            Some(change) => Ok(change),
            None => Ok(held.slot()?.capture()?),
        }
    }

    /// For when the captured change is stored and recorded.
    pub fn release(&self) -> Result<()> {
        Ok(self.held().slot.take().map(|mut slot| slot.release()).transpose().map(drop)?)
    }

    /// Changes when the files do. Nothing lands by it, so it is not worth a freeze after every call.
    pub fn marker(&self) -> Option<Digest> {
        let mut held = self.held();
        let files = serde_json::to_vec(held.slot().ok()?.glance().ok()?.entries()).ok()?;
        Some(Digest::of_parts([&held.rewrites.to_be_bytes()[..], &files]))
    }

    pub fn leaves_out(&self, path: &Path) -> bool {
        let (held, path) = (self.held(), RelPath::new(path));
        held.slot.as_ref().zip(path).is_some_and(|(slot, path)| slot.leaves_out(&path).unwrap_or(false))
    }

    pub fn conflicts(&self) -> Vec<String> {
        self.held().slot.iter().flat_map(Slot::conflicts).map(|path| path.to_string()).collect()
    }

    pub fn is_amid_git(&self) -> bool {
        let has = |slot: &Slot, name| slot.tree().join(".git").join(name).symlink_metadata().is_ok();
        self.held().slot.iter().any(|slot| GIT_AT_WORK.iter().any(|name| has(slot, name)))
    }

    /// A copy that is half rewritten would look as if the agent had undone the user's edits, so the run ends there.
    fn rewrite(&self, held: &mut Held, keep: Change) -> Result<()> {
        held.rewrites += 1;
        let rewritten = held.slot()?.refresh(Some(&keep));
        if rewritten.is_err() {
            self.sandbox.kill();
            held.saved = Some(keep);
        }
        rewritten.context("the private copy could not be brought up to date, so the run was ended")
    }

    fn frozen<T>(&self, work: impl FnOnce(&mut Held) -> Result<T>) -> Result<T> {
        let mut held = self.held();
        // Each fails only if the sandbox has ended, and then nothing moves anyway.
        self.sandbox.hold_still(true).ok();
        let result = work(&mut held);
        self.sandbox.hold_still(false).ok();
        result
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    fn slot(&mut self) -> Result<&mut Slot> {
        self.slot.as_mut().filter(|_| self.saved.is_none()).context("the run has ended")
    }
}

/// Covers the files and refs that would land.
pub(crate) fn digest_of(change: &Change) -> Digest {
    Digest::of(serde_json::to_vec(&(change.entries(), change.refs())).unwrap_or_default())
}
