//! Writing to the user's tree: one atomic step for each path, and each step reversible.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{self as sys, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::error::{At, DISK_TROUBLE, Result};
use crate::{BlobId, Change, Kind, RelPath, Version, Workspace, fs};

/// Where a file waits for its rename. It is in the project only when the state folder is on another
/// file system, and then only between two system calls; recovery removes it.
const INCOMING: &[u8] = b".assent-incoming";

#[derive(Clone, Serialize, Deserialize)]
pub struct FileMove {
    steps: Vec<Step>,
    make: BTreeMap<RelPath, Option<Access>>,
    remove: BTreeMap<RelPath, Option<Access>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Step {
    path: RelPath,
    from: Option<(Version, Option<Access>)>,
    to: Option<(Version, Option<Access>)>,
}

/// Where this is missing, the umask and the folder above decide.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Access {
    mode: u32,
    owner: fs::Owner,
}

pub enum Occupant {
    Nothing,
    File(Version, Access),
    Folder(Access),
    /// This path above it is a file or a link.
    Beneath(RelPath),
    Other,
}

impl FileMove {
    /// Notes the permissions to keep and the folders to make.
    pub fn new(root: &OwnedFd, effect: &Change) -> Result<Self> {
        let mut files = Self { steps: Vec::new(), make: BTreeMap::new(), remove: BTreeMap::new() };
        let mut needed: BTreeSet<_> =
            effect.new_folders.iter().flat_map(|path| path.parents().chain([path.clone()])).collect();
        for entry in &effect.entries {
            let access = if let Occupant::File(_, access) = occupant(root, &entry.path)? { Some(access) } else { None };
            let kept = |after: Version| {
                access.zip(entry.before).and_then(|(access, before)| access.after(before.kind, after.kind))
            };
            let (from, to) =
                (entry.before.map(|before| (before, access)), entry.after.map(|after| (after, kept(after))));
            needed.extend(entry.path.parents().filter(|_| to.is_some()));
            files.steps.push(Step { path: entry.path.clone(), from, to });
        }
        files.make.extend(needed.into_iter().filter(|path| fs::descend(root, path).is_err()).map(|path| (path, None)));
        for path in &effect.removed_folders {
            if let Occupant::Folder(access) = occupant(root, path)? {
                files.remove.insert(path.clone(), Some(access));
            }
        }
        Ok(files)
    }

    pub fn reversed(&self) -> Self {
        let steps =
            self.steps.iter().map(|step| Step { path: step.path.clone(), from: step.to, to: step.from }).collect();
        Self { steps, make: self.remove.clone(), remove: self.make.clone() }
    }

    pub fn blobs(&self) -> impl Iterator<Item = BlobId> {
        self.steps.iter().flat_map(|step| step.from.iter().chain(&step.to)).map(|(version, _)| version.blob)
    }

    /// The paths that are not as this move expects to find them.
    pub fn surprises(&self, root: &OwnedFd) -> Result<Vec<String>> {
        let deleted: BTreeSet<_> = self.steps.iter().filter(|step| step.to.is_none()).map(|step| &step.path).collect();
        let mut surprises = Vec::new();
        for step in &self.steps {
            let expected = match occupant(root, &step.path)? {
                Occupant::Folder(_) => step.from.is_none() && self.remove.contains_key(&step.path),
                Occupant::Beneath(file) => step.from.is_none() && deleted.contains(&file),
                other => step.starts_from(&other),
            };
            surprises.extend((!expected).then(|| step.path.to_string()));
        }
        Ok(surprises)
    }

    /// Takes every step whose path is as expected just then, and gives the paths of the others.
    pub fn apply(&self, workspace: &Workspace, root: &OwnedFd) -> Result<Vec<String>> {
        let mut skipped = Vec::new();
        let mut take = |deletions: bool| -> Result<()> {
            for step in self.steps.iter().filter(|step| step.to.is_none() == deletions) {
                skipped.extend((!step.take(workspace, root)?).then(|| step.path.to_string()));
            }
            Ok(())
        };
        take(true)?;
        for path in self.remove.keys().rev() {
            let (parent, name) = path.split();
            // A folder stays if the user has put something in it.
            if_possible(fs::descend(root, &parent).and_then(|dir| sys::unlinkat(dir, name, AtFlags::REMOVEDIR)))
                .at(path)?;
        }
        for (path, access) in &self.make {
            make_folder(root, path, *access).at(path)?;
        }
        take(false)?;
        let project = workspace.project().root();
        let touched = self.steps.iter().map(|step| &step.path).chain(self.make.keys()).chain(self.remove.keys());
        fs::flush(project, touched.flat_map(|path| [project.join(path), project.join(path.split().0)]).collect())?;
        Ok(skipped)
    }

    /// Clears up after an interrupted step: a file on its way, or a folder that was put back without its permissions.
    pub fn tidy(&self, root: &OwnedFd) -> Result<()> {
        for parent in self.steps.iter().map(|step| step.path.split().0).collect::<BTreeSet<_>>() {
            let removed = fs::descend(root, &parent).and_then(|dir| sys::unlinkat(dir, INCOMING, AtFlags::empty()));
            if_possible(removed).at(parent)?;
        }
        for (path, access) in &self.remove {
            let owner = access.map(|access| access.owner);
            if_possible(fs::descend(root, path).and_then(|dir| set_access(dir, owner, *access))).at(path)?;
        }
        Ok(())
    }
}

impl Step {
    fn starts_from(&self, occupant: &Occupant) -> bool {
        match (occupant, self.from) {
            (Occupant::Nothing, None) => true,
            (Occupant::File(found, _), Some((expected, _))) => *found == expected,
            _ => false,
        }
    }

    /// Says whether the path was as expected.
    fn take(&self, workspace: &Workspace, root: &OwnedFd) -> Result<bool> {
        let (parent, name) = self.path.split();
        let expected = || Ok(self.starts_from(&occupant(root, &self.path)?));
        let Ok(dir) = fs::descend(root, &parent) else { return Ok(false) };
        if !expected()? {
            return Ok(false);
        }
        let Some((version, access)) = self.to else {
            return sys::unlinkat(&dir, name, AtFlags::empty()).map(|()| true).at(&self.path);
        };
        let staged = Staged::new(workspace, &dir, version, access, &self.path)?;
        // Staging takes time, so look once more.
        if !expected()? {
            return Ok(false);
        }
        staged.install(workspace, &dir, name).map(|()| true).at(&self.path)
    }
}

/// Content that is complete but not yet in its place.
enum Staged {
    /// Made in the target's folder, so it has that folder's default ACL and label.
    Nameless(File),
    /// Under the name `INCOMING`, where the file system has no nameless files.
    Named,
    Link(Vec<u8>, Option<fs::Owner>),
}

impl Staged {
    fn new(
        workspace: &Workspace,
        dir: &OwnedFd,
        version: Version,
        access: Option<Access>,
        path: &RelPath,
    ) -> Result<Self> {
        let owner = access.map(|access| access.owner).or_else(|| inherited_owner(dir));
        if version.kind == Kind::Symlink {
            return Ok(Self::Link(workspace.blobs().read(&version.blob)?, owner));
        }
        let mode = access.map_or(if version.kind == Kind::Executable { 0o777 } else { 0o666 }, |_| 0o600);
        let nameless =
            sys::openat(dir, ".", OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from_raw_mode(mode));
        let is_nameless = nameless.is_ok();
        let file = nameless.map(File::from).or_else(|_| fs::create_file(dir, INCOMING, mode)).at(path)?;
        workspace.blobs().copy_checked(&version.blob, &file)?;
        set_access(&file, owner, access).at(path)?;
        Ok(if is_nameless { Self::Nameless(file) } else { Self::Named })
    }

    fn install(&self, workspace: &Workspace, dir: &OwnedFd, name: &[u8]) -> io::Result<()> {
        let by_way_of = |waiting: &OwnedFd| {
            match self {
                Self::Named => {}
                Self::Nameless(file) => {
                    sys::linkat(sys::CWD, fs::by_descriptor(file), waiting, INCOMING, AtFlags::SYMLINK_FOLLOW)?
                }
                Self::Link(target, owner) => {
                    sys::symlinkat(&target[..], waiting, INCOMING)?;
                    let _ = fs::give(waiting, INCOMING, *owner);
                }
            }
            sys::renameat(waiting, INCOMING, dir, name)
        };
        let state = fs::open_root(&workspace.path("tmp")).map_err(io::Error::other)?;
        fs::remove(&state, INCOMING)?;
        match if matches!(self, Self::Named) { Err(Errno::XDEV) } else { by_way_of(&state) } {
            Err(Errno::XDEV) => Ok(by_way_of(dir)?),
            done => Ok(done?),
        }
    }
}

impl Access {
    /// The user's bits, with execution following the new kind. Set-id bits do not pass to new content.
    fn after(self, before: Kind, after: Kind) -> Option<Self> {
        let bits = self.mode & 0o777;
        let mode = match (before, after) {
            _ if before == after => bits,
            (Kind::File, Kind::Executable) => bits | 0o100 | (bits & 0o044) >> 2,
            (Kind::Executable, Kind::File) => bits & !0o111,
            _ => return None,
        };
        Some(Self { mode, ..self })
    }
}

pub fn occupant(root: &OwnedFd, path: &RelPath) -> Result<Occupant> {
    let mut dir = fs::open_dir(root, b".").at(path)?;
    for parent in path.parents() {
        dir = match fs::open_dir(&dir, parent.split().1) {
            Err(Errno::NOENT) => return Ok(Occupant::Nothing),
            Err(Errno::NOTDIR | Errno::LOOP) => return Ok(Occupant::Beneath(parent)),
            inner => inner.at(parent)?,
        };
    }
    let (_, name) = path.split();
    let stat = match sys::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(Occupant::Nothing),
        stat => stat.at(path)?,
    };
    let access = Access { mode: stat.st_mode & 0o7777, owner: (stat.st_uid, stat.st_gid) };
    let (blob, kind) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => return Ok(Occupant::Folder(access)),
        FileType::Symlink => (BlobId::of(&fs::read_link(&dir, name).at(path)?), Kind::Symlink),
        FileType::RegularFile => {
            (BlobId::of_stream(fs::open_file(&dir, name).at(path)?.0).at(path)?, Kind::of_file(stat.st_mode))
        }
        _ => return Ok(Occupant::Other),
    };
    Ok(Occupant::File(Version { blob, kind }, access))
}

/// For a step that the user's own files may rule out. A failing disk is still an error.
fn if_possible(outcome: rustix::io::Result<()>) -> rustix::io::Result<()> {
    outcome.or_else(|error| if DISK_TROUBLE.contains(&error) { Err(error) } else { Ok(()) })
}

/// If something is in the way, the steps beneath it report that.
fn make_folder(root: &OwnedFd, path: &RelPath, access: Option<Access>) -> rustix::io::Result<()> {
    let (parent, name) = path.split();
    let Ok(dir) = fs::descend(root, &parent) else { return Ok(()) };
    match fs::create_dir(&dir, name) {
        Err(Errno::EXIST) => Ok(()),
        made => set_access(made?, access.map(|access| access.owner).or_else(|| inherited_owner(&dir)), access),
    }
}

/// Root makes files for whoever owns the folder.
fn inherited_owner(dir: &OwnedFd) -> Option<fs::Owner> {
    let stat = rustix::process::geteuid().is_root().then(|| sys::fstat(dir).ok()).flatten()?;
    Some((stat.st_uid, stat.st_gid))
}

fn set_access(file: impl AsFd, owner: Option<fs::Owner>, access: Option<Access>) -> rustix::io::Result<()> {
    if let Some((user, group)) = owner {
        // Only root can give a file away, and others only to their own groups.
        let _ = sys::fchown(
            &file,
            rustix::process::geteuid().is_root().then(|| Uid::from_raw(user)),
            Some(Gid::from_raw(group)),
        );
    }
    access.map_or(Ok(()), |access| sys::fchmod(&file, Mode::from_raw_mode(access.mode)))
}
