//! A private copy of the project, kept from run to run.

mod capture;
mod gate;
mod rescue;
mod sync;
mod trust;
mod turns;
mod warm;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fd::OwnedFd;
use serde::{Deserialize, Serialize};

pub use self::rescue::Rescued;
pub(crate) use self::trust::Landings;
use crate::error::{At, Error, Result};
use crate::git::{self, Mount};
use crate::snapshot::Snapshot;
use crate::tree::Dir;
use crate::walk::{Side, walk};
use crate::{Change, RelPath, Workspace, fs, land, record, stamp};

/// The first byte of a slot's lock file says whether anything has run since the index was saved.
const AT_REST: [u8; 1] = *b"r";
const IN_USE: [u8; 1] = *b"u";
/// The file in a slot's folder that describes the user's tree at checkout.
const BASE: &str = "base";

/// Slots of different purposes share nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose<'a> {
    Agent,
    Gate,
    /// The MCP server of this name.
    Server(&'a str),
}

/// Locked until it is dropped.
pub struct Slot {
    workspace: Workspace,
    folder: PathBuf,
    tree: PathBuf,
    private: PathBuf,
    lock: File,
    index: Index,
    at_rest: bool,
    unsaved: bool,
    base: Arc<Snapshot>,
    resumed: land::Resumed,
    label: Option<String>,
    /// The digest of the tree that a gate was given.
    laid_out: [u8; 32],
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    boot: String,

    taken: i64,
    tree: Dir,
    seeds: BTreeMap<RelPath, warm::Seed>,
    /// Changes whenever a dependency folder is reset to the user's.
    generation: u64,
    exposure: trust::Exposure,
    git: git::Built,
}

impl Workspace {
    /// Locks a free slot and makes it a copy of the project, with `resume` merged in.
    pub fn checkout(&self, purpose: Purpose, resume: Option<&Change>) -> Result<Slot> {
        let (folder, lock) = self.free_slot(purpose)?;
        let (base, index) = std::thread::scope(|scope| {
            let index = scope.spawn(|| record::read_cache::<Index>(&folder.join("index")));
            (Snapshot::take(self, Some(&folder.join(BASE))), index.join().ok().flatten())
        });
        let mut slot = Slot::new(self, folder, lock, Arc::new(base?))?;
        slot.adopt(index)?;
        slot.start_from(resume)?;
        Ok(slot)
    }

    fn free_slot(&self, purpose: Purpose) -> Result<(PathBuf, File)> {
        let prefix = match purpose {
            Purpose::Agent => "agent".into(),
            Purpose::Gate => "gate".into(),
            Purpose::Server(name) => format!("server-{name}"),
        };
        let mut number = 0;
        loop {
            let folder = self.path("slots").join(format!("{prefix}-{number}"));
            std::fs::create_dir_all(&folder).at(&folder)?;
            match try_lock(&folder)? {
                Some(lock) if !rescue::is_assigned(&folder) => return Ok((folder, lock)),
                _ => number += 1,
            }
        }
    }
}

fn try_lock(folder: &Path) -> Result<Option<File>> {
    let lock = fs::open_lock(&folder.join("lock"))?;
    match lock.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        locked => locked.at(folder).map(|()| Some(lock)),
    }
}

impl Slot {
    fn new(workspace: &Workspace, folder: PathBuf, lock: File, base: Arc<Snapshot>) -> Result<Self> {
        let mut state = IN_USE;
        lock.read_at(&mut state, 0).at(&folder)?;
        Ok(Self {
            workspace: workspace.clone(),
            tree: folder.join("tree"),
            private: folder.join("private"),
            folder,
            lock,
            index: Index::default(),
            at_rest: state == AT_REST,
            unsaved: false,
            base,
            resumed: land::Resumed::default(),
            label: None,
            laid_out: [0; 32],
        })
    }

    /// The copy, to be mounted at the project's own path.
    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// A folder that lasts as long as the slot, for the caller's caches. Source times can go back,
    /// so it is no place for build output that is judged by them.
    pub fn private_dir(&self) -> &Path {
        &self.private
    }

    /// The read-only mounts that the private `.git` needs.
    pub fn borrowed(&self) -> Vec<Mount> {
        let submodules = self.base.submodules.iter().map(git::Submodule::repo);
        self.workspace.repo().into_iter().chain(submodules).flat_map(|repo| repo.mounts()).collect()
    }

    /// What the project has and the copy lacks. A hidden folder is listed once.
    pub fn hidden(&self) -> Vec<RelPath> {
        self.base.hidden()
    }

    /// Dependency folders that were too large to copy.
    pub fn cold(&self) -> Vec<RelPath> {
        self.index.seeds.iter().filter(|(_, seed)| seed.cold).map(|(path, _)| path.clone()).collect()
    }

    /// Paths where the resumed change conflicts with the user's edits. Text has conflict markers.
    /// A path that the agent leaves as it is still conflicts at landing.
    pub fn conflicts(&self) -> Vec<RelPath> {
        self.resumed.unresolved.iter().map(|(_, entry)| entry.path.clone()).collect()
    }

    /// What differs from the base, once everything in the sandbox has ended.
    pub fn capture(&mut self) -> Result<Change> {
        let change = self.peek()?;
        self.save()?;
        self.set_at_rest(true)?;
        Ok(change)
    }

    /// The same, between the turns of an agent that will go on working in this slot.
    pub fn peek(&mut self) -> Result<Change> {
        let root = self.look(&self.base.clone().tree, true)?;
        let mut change = capture::compare(&self.base, &self.index.tree);
        // The sandbox makes a mount point for a home folder that lies in the project.
        let is_mount_point = |path: &RelPath| {
            self.base.inputs.concealed.contains(path)
                && fs::descend(&root, path).and_then(fs::list).is_ok_and(|names| names.is_empty())
        };
        change.left_out.retain(|left| !is_mount_point(&left.path));
        self.resumed.restore_unresolved(&self.index.tree, &mut change);
        if let Some(state) = &self.base.repo
            && !self.index.git.is_intact()
        {
            match git::capture(&self.workspace, state, self.resumed.git.as_ref(), &root) {
                Ok(git) => change.git = git,
                Err(problem @ (Error::Git { .. } | Error::TooLarge(_))) if !problem.is_disk_trouble() => {
                    change.git_problem = Some(problem.to_string())
                }
                Err(other) => return Err(other),
            }
        }
        Ok(change)
    }

    /// Starts again from the project as it is now, with `keep` merged in. Whatever else was
    /// written in the slot is lost, so pass what [`Self::peek`] gave or, if that has landed, the
    /// landing's remainder, which has the ignored files.
    pub fn refresh(&mut self, keep: Option<&Change>) -> Result<()> {
        self.note_work(Some(keep.unwrap_or(&Change::default())))?;
        let taken = Snapshot::take(&self.workspace, Some(&self.folder.join(BASE)));
        let rewritten = taken.and_then(|base| {
            self.base = Arc::new(base);
            self.start_from(keep)
        });
        // After a failure the copy is worth nothing, and the note of `keep` stands for it until the slot is released.
        rewritten.and_then(|()| self.note_work(None))
    }

    /// Takes over what an earlier run left, or starts afresh.
    fn adopt(&mut self, index: Option<Index>) -> Result<()> {
        if let Some(index) = index.filter(|_| self.tree.exists()) {
            self.take_over(index);
            return Ok(());
        }
        let folder = fs::open_root(&self.folder)?;
        for name in [&b"tree"[..], b"private"] {
            fs::renew_dir(&folder, name).at(&self.folder)?;
        }
        self.index.boot = record::BOOT.clone();
        self.index.generation = stamp::now() as u64;
        Ok(())
    }

    /// After a restart, every file is read again.
    fn take_over(&mut self, index: Index) {
        self.index = index;
        if self.index.boot != *record::BOOT {
            (self.at_rest, self.unsaved) = (false, true);
            (self.index.boot, self.index.taken) = (record::BOOT.clone(), 0);
            self.index.git = git::Built::default();
        }
    }

    fn start_from(&mut self, resume: Option<&Change>) -> Result<()> {
        let base = self.base.clone();
        let Some(change) = resume else {
            self.resumed = land::Resumed::default();
            return self.update(&base.tree, None);
        };
        let (tree, resumed) = land::resume(&self.workspace, &base, change)?;
        self.resumed = resumed;
        self.update(&tree, None)
    }

    /// With `spoiled`, dependency folders lose whatever was written to them after that time.
    fn update(&mut self, want: &Dir, spoiled: Option<i64>) -> Result<()> {
        let root = if self.at_rest { self.open_tree()? } else { self.look(want, false)? };
        self.set_at_rest(false)?;
        let (workspace, base) = (self.workspace.clone(), self.base.clone());
        let plan = warm::Plan::new(
            workspace.project().root(),
            &base.tree,
            want,
            &self.index.tree,
            &mut self.index.seeds,
            spoiled,
        );
        plan.discard(&root, &mut self.index.tree)?;
        if plan.has_work() {
            // A copy that is cut short must not pass for a seeded folder.
            self.unsaved = true;
            self.save()?;
        }
        let writer = sync::Writer { blobs: workspace.blobs(), plan: &plan };
        self.unsaved |= workspace.parallel(|| writer.sync(&root, &mut self.index.tree, want, &base.tree))?;
        if plan.has_work() {
            self.index.generation += u64::from(plan.resets_output());
            let seeds = workspace.parallel(|| plan.seed(workspace.project().root(), &root))?;
            self.index.seeds.extend(seeds);
            self.unsaved = true;
        }
        self.unsaved |= self.index.git.update(&workspace, base.repo.as_ref(), self.resumed.git.as_ref(), &self.tree)?;
        for submodule in base.submodules.iter().filter(|it| want.get(&it.path).is_some_and(|node| node.is_dir)) {
            git::build_submodule(&workspace, submodule, &self.tree)?;
        }
        // Nothing else writes here until the sandbox starts, so every stamp is right as of now.
        self.index.taken = stamp::now();
        self.save()
    }

    /// Brings the index up to date with the disk.
    fn look(&mut self, base: &Dir, keep: bool) -> Result<OwnedFd> {
        let (root, started) = (self.open_tree()?, stamp::now());
        let (side, index) = (Side::Slot { base, keep }, &mut self.index);
        let blobs = &self.workspace.blobs().thrifty();
        if self.workspace.parallel(|| walk(&root, &mut index.tree, index.taken, side, &self.base.inputs, blobs))? {
            (index.taken, self.unsaved) = (started, true);
        }
        Ok(root)
    }

    fn open_tree(&self) -> Result<OwnedFd> {
        fs::force_dir(fs::open_root(&self.folder)?, b"tree").at(&self.tree)
    }

    fn save(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unsaved) {
            record::write_cache(&self.folder.join("index"), &self.index)?;
        }
        Ok(())
    }

    fn set_at_rest(&mut self, at_rest: bool) -> Result<()> {
        self.at_rest = at_rest;
        self.lock.write_all_at(if at_rest { &AT_REST } else { &IN_USE }, 0).at(&self.folder)
    }
}

impl Drop for Slot {
    /// Closing is not enough: a child that another thread is starting shares the lock until it execs.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
