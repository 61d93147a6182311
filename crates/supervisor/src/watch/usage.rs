//! The disk space that a run has taken: its files that changed since it began, and those that have no name.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Default)]
pub(super) struct Usage {
    pub bytes: u64,
    /// Of the entries directly in the run's folders.
    pub largest: Option<(u64, PathBuf)>,
    /// The run has made a folder that cannot be read, which may hold any amount.
    pub is_partial: bool,
    seen: HashSet<u64>,
}

impl Usage {
    pub fn since(since: SystemTime, folders: &[PathBuf]) -> Self {
        let mut usage = Self::default();
        for entry in folders.iter().flat_map(|folder| tops(folder)) {
            let before = usage.bytes;
            usage.add_tree(entry.clone(), since);
            usage.largest = usage.largest.take().max(Some((usage.bytes - before, entry)));
        }
        let device = folders.iter().find_map(|folder| folder.metadata().ok()).map(|folder| folder.dev());
        let open = own_processes().into_iter().flat_map(|pid| entries(format!("/proc/{pid}/fd")).unwrap_or_default());
        let open = open.filter_map(|link| link.metadata().ok());
        open.filter(|file| file.nlink() == 0 && Some(file.dev()) == device).for_each(|file| usage.add(&file));
        usage
    }

    fn add_tree(&mut self, top: PathBuf, since: SystemTime) {
        let mut pending = vec![top];
        while let Some(path) = pending.pop() {
            let listed = path.symlink_metadata().and_then(|file| {
                let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
                if UNIX_EPOCH + changed >= since {
                    self.add(&file);
                }
                if file.is_dir() { entries(&path) } else { Ok(Vec::new()) }
            });
            match listed {
                Ok(inside) => pending.extend(inside),
                Err(error) => self.is_partial |= error.kind() != ErrorKind::NotFound,
            }
        }
    }

    fn add(&mut self, file: &Metadata) {
        if file.nlink() == 1 || self.seen.insert(file.ino()) {
            self.bytes += file.blocks() * 512;
        }
    }
}

fn tops(folder: &Path) -> Vec<PathBuf> {
    entries(folder).unwrap_or_else(|_| vec![folder.into()])
}

pub(super) fn folder_size(folder: &Path) -> u64 {
    let files = entries(folder).unwrap_or_default().into_iter().filter_map(|path| path.metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}

fn entries(folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// This process, which keeps the agent's large requests on disk, and all beneath it.
fn own_processes() -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    let lineage = |folder: PathBuf| {
        let stat = fs::read(folder.join("stat")).ok()?;
        let parent = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((parent, folder.file_name()?.to_str()?.parse().ok()?))
    };
    for (parent, pid) in entries("/proc").unwrap_or_default().into_iter().filter_map(lineage) {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut pending) = (Vec::new(), vec![std::process::id()]);
    while let Some(pid) = pending.pop() {
        pending.extend(children.remove(&pid).unwrap_or_default());
        found.push(pid);
    }
    found
}
