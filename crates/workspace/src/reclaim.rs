//! Giving back disk space.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use crate::error::{At, Result};
use crate::snapshot::Snapshot;
use crate::{Workspace, fs, land, record};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a slot may lie unused.
const SLOT_LIFE: Duration = DAY.saturating_mul(14);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reclaimed {
    pub slots: usize,
    /// Undo records, and changes that have nothing left to land.
    pub records: usize,
    pub blobs: usize,
}

impl Workspace {
    /// [`Self::reclaim_now`], once a day at most. Otherwise it costs one `stat`.
    pub fn reclaim(&self, keep_labels: &[&str]) -> Result<Reclaimed> {
        if is_older(&self.path("reclaimed"), DAY) { self.reclaim_now(keep_labels) } else { Ok(Reclaimed::default()) }
    }

    /// Removes idle slots, the undo records and left-out files of other labels, and unused blobs.
    /// A held change always stays; a change that was never stored becomes unreadable. Nothing
    /// happens while a slot, a clone of this handle or another process has the workspace open.
    pub fn reclaim_now(&self, keep_labels: &[&str]) -> Result<Reclaimed> {
        Ok(self.if_alone(|| self.sweep(keep_labels))?.unwrap_or_default())
    }

    fn sweep(&self, keep_labels: &[&str]) -> Result<Reclaimed> {
        let _settled = land::lock(self)?;
        if !self.assigned_slots()?.is_empty() {
            return Ok(Reclaimed::default());
        }
        let mut used: HashSet<_> = Snapshot::cached_blobs(self).into_iter().collect();
        let mut records = 0;
        for label in self.labels("changes")? {
            match self.stored(&label)? {
                Some(stored) if stored.held || keep_labels.contains(&&*label) => used.extend(stored.change.blobs()),
                _ => records += usize::from(self.discard(&label)?),
            }
        }
        for label in self.labels("undo")? {
            if keep_labels.contains(&&*label) {
                used.extend(land::undo_blobs(self, &label)?);
            } else {
                records += usize::from(record::remove(&self.labelled("undo", &label)?)?);
            }
        }
        let used: HashSet<_> = used.iter().map(|id| id.to_string().into_bytes()).collect();
        let mut blobs = 0;
        for shelf in std::fs::read_dir(self.blobs().folder()).at(self.blobs().folder())? {
            let shelf = shelf.at(self.blobs().folder())?.path();
            if shelf.is_dir() {
                blobs += clear(&shelf, |name| !used.contains(name))?;
            } else {
                record::remove(&shelf)?;
            }
        }
        let idle = |name: &[u8]| is_older(&self.path("slots").join(crate::path::as_path(name)).join("lock"), SLOT_LIFE);
        let slots = clear(&self.path("slots"), idle)?;
        clear(&self.path("tmp"), |_| true)?;
        std::fs::write(self.path("reclaimed"), b"\n").at(self.path("reclaimed"))?;
        Ok(Reclaimed { slots, records, blobs })
    }
}

fn clear(folder: &Path, unwanted: impl Fn(&[u8]) -> bool) -> Result<usize> {
    let fd = fs::open_root(folder)?;
    let mut names = fs::list(&fd).at(folder)?;
    names.retain(|(name, _)| unwanted(name));
    names.iter().try_for_each(|(name, _)| fs::remove(&fd, name)).at(folder)?;
    Ok(names.len())
}

/// A missing file counts as old, and so does one that a wrong clock dated as far ahead.
fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|meta| meta.modified());
    modified.map_or(true, |time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()) > age)
}
