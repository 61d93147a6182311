//! Tells a live process from a dead one by a file lock, which the kernel releases however the process ends.
//!
//! A lock says nothing about another machine, so a holder's name ends in `@machine` unless the ledger is on its disk.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use assent_core::{ADMIN, Caller, Digest, Event, Holder, Outcome, RunId, State};
use jiff::Timestamp;

use crate::{Error, Journal, Result};

pub(crate) struct Holders {
    folder: PathBuf,
    pub own: Holder,
    _lock: File,
}

impl Holders {
    /// For a ledger on this machine.
    pub fn join(folder: &Path) -> Result<Self> {
        Self::join_as(folder, "")
    }

    /// For a ledger that other machines write too.
    pub fn join_shared(folder: &Path) -> Result<Self> {
        Self::join_as(folder, &format!("@{:.16}", machine(folder).map_err(Error::io("name this machine"))?))
    }

    fn join_as(folder: &Path, suffix: &str) -> Result<Self> {
        let own = Holder(format!("{}-{:x}{suffix}", std::process::id(), Timestamp::now().as_nanosecond()));
        let lock = fs::create_dir_all(folder).and_then(|()| File::create_new(folder.join(&own.0)));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).map_err(Error::io("create a lock file"))?;
        Ok(Self { folder: folder.to_owned(), own, _lock: lock })
    }

    /// The events that close whatever dead processes left open.
    pub fn abandoned(&self, state: &State) -> Vec<Event> {
        loose_ends(state, |holder| {
            *holder != self.own && machine_of(holder) == machine_of(&self.own) && self.is_dead(holder)
        })
    }

    pub fn own_loose_ends(&self, state: &State) -> Vec<Event> {
        loose_ends(state, |holder| *holder == self.own)
    }

    fn is_dead(&self, holder: &Holder) -> bool {
        let path = self.folder.join(&holder.0);
        match File::open(&path).map_err(TryLockError::Error).and_then(|file| file.try_lock()) {
            Ok(()) => {
                fs::remove_file(path).ok();
                true
            }
            Err(TryLockError::Error(error)) => error.kind() == std::io::ErrorKind::NotFound,
            Err(TryLockError::WouldBlock) => false,
        }
    }
}

fn machine_of(holder: &Holder) -> Option<&str> {
    holder.0.split_once('@').map(|(_, machine)| machine)
}

/// Names the processes whose locks are in `folder`. The host's name sets apart copies of one disk image.
fn machine(folder: &Path) -> std::io::Result<Digest> {
    let link = folder.join("machine");
    fs::create_dir_all(folder)?;
    // A link appears whole, and only the first one does.
    std::os::unix::fs::symlink(format!("{:x}", getrandom::u64().map_err(std::io::Error::other)?), &link).ok();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Ok(Digest::of(format!("{} {host}", fs::read_link(link)?.display())))
}

impl Journal {
    /// Takes an admin's word that the machine of a run is gone, and closes what its process left open.
    pub async fn close_lost(&self, caller: &Caller, run: RunId) -> Result<()> {
        self.transact_as(caller, move |pen, caller| {
            pen.person_with(caller, ADMIN, "give a run up")?;
            let holder = pen.state().run(run).and_then(|run| run.holder.clone());
            let events = loose_ends(&pen.state(), |other| Some(other) == holder.as_ref());
            events.into_iter().try_for_each(|event| pen.write(event).map(drop))
        })
        .await
    }
}

pub(crate) fn loose_ends(state: &State, is_gone: impl Fn(&Holder) -> bool) -> Vec<Event> {
    let outcome = || Outcome::indeterminate("Assent stopped before it learned the outcome");
    let permits = state.permits().filter(|(_, holder)| is_gone(holder));
    let runs = state.runs().filter(|run| run.holder.as_ref().is_some_and(&is_gone));
    permits
        .map(|(action, _)| Event::Outcome { action, outcome: outcome() })
        .chain(runs.map(|run| Event::RunEnded { run: run.id, exit: None }))
        .collect()
}

impl Drop for Holders {
    fn drop(&mut self) {
        fs::remove_file(self.folder.join(&self.own.0)).ok();
    }
}
