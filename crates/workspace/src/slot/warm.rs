//! Dependency and build folders: copied once, and again only when the user's have changed.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fd::OwnedFd;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::error::{At, Result};
use crate::limits::{self, Meter};
use crate::path::as_path;
use crate::stamp::{Stamp, Watch};
use crate::tree::{Class, Dir};
use crate::{RelPath, fs};

#[derive(Clone, Serialize, Deserialize)]
pub struct Seed {
    /// The top of the user's folder, when it was copied.
    watch: Watch,
    pub cold: bool,
}

/// The folders that are about to be seeded.
pub struct Plan {
    due: Vec<(RelPath, Seed)>,
    keeps_output: bool,
    /// Nothing that was written in the slot after this time may stay.
    spoiled: Option<i64>,
    /// Spoiled folders that no copy of the user's will replace.
    discarded: Vec<RelPath>,
}

impl Plan {
    /// Drops from `seeds` those that are out of date.
    pub fn new(
        project: &Path,
        user: &Dir,
        want: &Dir,
        slot: &Dir,
        seeds: &mut BTreeMap<RelPath, Seed>,
        spoiled: Option<i64>,
    ) -> Self {
        let mut present = slot.find(|node| node.class == Class::Warm);
        let mut wanted = user.find(|node| node.class == Class::Warm);
        wanted.retain(|path| has_room(want, path));
        seeds.retain(|path, seed| {
            spoiled.is_none()
                && wanted.contains(path)
                && (seed.cold || present.contains(path))
                && seed.watch.unchanged()
        });
        wanted.retain(|path| !seeds.contains_key(path));
        let seed = |path: RelPath| {
            let folder = project.join(&path);
            let watch = Watch::new(landmarks(&folder));
            let cold = !fs::open_root(&folder).is_ok_and(|fd| fits(&fd, &Meter::new(limits::WARM), 0));
            (path, Seed { watch, cold })
        };
        let due: Vec<_> = wanted.into_iter().map(seed).collect();
        present.retain(|path| !due.iter().any(|(due, seed)| due == path && !seed.cold));
        let keeps_output = spoiled.is_none() && !present.is_empty();
        Self { due, keeps_output, spoiled, discarded: spoiled.map_or(Vec::new(), |_| present) }
    }

    pub fn discard(&self, root: &OwnedFd, slot: &mut Dir) -> Result<()> {
        for path in &self.discarded {
            let (parent, name) = path.split();
            fs::descend(root, &parent).and_then(|folder| fs::remove(folder, name)).at(path)?;
            slot.remove(path);
        }
        Ok(())
    }

    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    /// Whether output of the user's builds is about to arrive.
    pub fn resets_output(&self) -> bool {
        self.due.iter().any(|(_, seed)| !seed.cold)
    }

    /// Whether the slot keeps output that may have been built from other sources than the user's.
    pub fn keeps_output(&self) -> bool {
        self.keeps_output
    }

    pub fn seed(&self, project: &Path, slot: &OwnedFd) -> Result<Vec<(RelPath, Seed)>> {
        let project = fs::open_root(project)?;
        for (path, _) in self.due.iter().filter(|(_, seed)| !seed.cold) {
            let (parent, name) = path.split();
            let (from, to) = (fs::descend(&project, &parent).at(path)?, fs::descend(slot, &parent).at(path)?);
            mirror(&from, &to, name, self.spoiled, 0).at(path)?;
        }
        Ok(self.due.clone())
    }
}

fn has_room(want: &Dir, path: &RelPath) -> bool {
    let is_folder = |parent: RelPath| want.get(&parent).is_some_and(|node| node.is_dir && node.shown());
    path.parents().all(is_folder) && !want.get(path).is_some_and(|node| node.shown())
}

/// The paths near the top that an install or a build touches. In a crowded folder, such as
/// `node_modules`, those are the folder itself and the package manager's dot files.
fn landmarks(folder: &Path) -> Vec<PathBuf> {
    const MOST: usize = 64;
    let (mut found, mut queue) = (Vec::new(), VecDeque::from([(folder.to_owned(), true)]));
    while found.len() < MOST
        && let Some((path, is_dir)) = queue.pop_front()
    {
        let listing = is_dir.then(|| fs::list(fs::open_root(&path).ok()?).ok()).flatten().unwrap_or_default();
        let crowded = listing.len() > 16;
        let telling = listing.into_iter().filter(|(name, _)| !crowded || name.starts_with(b".") || name == b"deps");
        queue.extend(telling.map(|(name, is_dir)| (path.join(as_path(&name)), is_dir)));
        found.push(path);
    }
    found
}

fn fits(fd: &OwnedFd, meter: &Meter, depth: usize) -> bool {
    contents(fd, depth).unwrap_or_default().iter().all(|name| match Stamp::at(fd, name) {
        Ok(stamp) if stamp.file_type() == FileType::Directory => {
            fs::open_dir(fd, name).map_or(true, |inner| fits(&inner, meter, depth + 1))
        }
        stamp => meter.admit(stamp.map_or(0, |stamp| stamp.size)),
    })
}

/// The names worth copying. Cargo's incremental state is often most of `target`, and no
/// dependency needs it.
fn contents(fd: &OwnedFd, depth: usize) -> io::Result<Vec<Vec<u8>>> {
    let listing = if depth < limits::DEPTH { fs::list(fd)? } else { Vec::new() };
    let is_cargo = listing.iter().any(|(name, _)| name == b".cargo-lock");
    Ok(listing.into_iter().map(|(name, _)| name).filter(|name| !(is_cargo && name == b"incremental")).collect())
}

/// Makes `name` in `to` a copy of `name` in `from`, skipping files of equal size and time.
/// Those can be forged, so a file that has changed after `spoiled` is not skipped.
fn mirror(from: &OwnedFd, to: &OwnedFd, name: &[u8], spoiled: Option<i64>, depth: usize) -> io::Result<()> {
    // What the user's tools remove meanwhile, or keep from us, is simply absent from the copy.
    let Ok(source) = Stamp::at(from, name) else { return Ok(fs::remove(to, name)?) };
    let copy = Stamp::at(to, name).ok().filter(|copy| copy.file_type() == source.file_type());
    if source.file_type() == FileType::Directory {
        let Ok(from) = fs::open_dir(from, name) else { return Ok(fs::remove(to, name)?) };
        let to = match copy {
            Some(_) => fs::force_dir(to, name)?,
            None => fs::renew_dir(to, name)?,
        };
        let names = contents(&from, depth)?;
        for (extra, _) in fs::list(&to)?.iter().filter(|(name, _)| names.binary_search(name).is_err()) {
            fs::remove(&to, extra)?;
        }
        return names.par_iter().try_for_each(|name| mirror(&from, &to, name, spoiled, depth + 1));
    }
    let copy = copy.filter(|copy| spoiled.is_none_or(|since| copy.settled(since)));
    if copy.is_some_and(|copy| (copy.size, copy.mtime) == (source.size, source.mtime)) {
        return Ok(());
    }
    fs::remove(to, name)?;
    if let Ok(target) = fs::read_link(from, name) {
        rustix::fs::symlinkat(target, to, name)?;
    } else if source.file_type() == FileType::RegularFile
        && let Ok((mut content, _)) = fs::open_file(from, name)
    {
        let mut file = fs::create_file(to, name, 0o600)?;
        io::copy(&mut content, &mut file)?;
        file.set_permissions(PermissionsExt::from_mode(source.mode & 0o777))?;
    } else {
        return Ok(());
    }

    Ok(fs::set_mtime(to, name, source.mtime)?)
}
