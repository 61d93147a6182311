//! Builds the sandbox's file system and makes it the root.

mod layout;
mod mounts;
mod points;
mod scratch;
mod seal;

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Mode, chmodat, mkdirat, symlinkat};
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{chdir, fchdir, pivot_root, umask};

pub use self::layout::Layout;
use self::layout::{Kind, Role, Source};
pub use self::mounts::path_of;
use self::scratch::Scratch;
use self::seal::Sealer;
use super::identity::User;
use crate::error::{Context, Result};
use crate::{Identity, Limits, Plan, advice, sys};

pub struct Root {
    /// The places beneath which the command may write.
    pub writable: Vec<OwnedFd>,
    /// To be held while any process can use the layers.
    pub layer_locks: Vec<File>,
}

pub fn enter(plan: &Plan, mut layout: Layout, user: &User) -> Result<Root> {
    let callers_umask = umask(Mode::empty());
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .needs("mounts in a new namespace", advice::namespaces)?;
    layout.complete(plan, user);
    for source in layout.sources() {
        let tree = source.take().step(format_args!("show {} in the sandbox", source.path.display()))?;
        source.tree = Some(tree);
    }
    let mut layer_locks = Vec::new();
    for (_, kind) in &layout.entries {
        if let Kind::Layered { state: Source { tree: Some(tree), path, .. }, work, .. } = kind {
            let lock = lock_layer(&Path::new(&path_of(tree)).join(work));
            layer_locks.push(lock.step(format_args!("use {}", path.join(work).display()))?);
        }
    }
    let host_mounts = mounts::table().step("list the host's mounts")?;
    let scratch = Scratch::mount().needs("mounts in a new namespace", advice::namespaces)?;
    let mut builder = Builder::new(&scratch, user, host_mounts, &plan.limits).step("make the sandbox's root")?;
    for (at, target) in &layout.links {
        builder.link(at, target).step(format_args!("link {}", at.display()))?;
    }
    for (at, kind) in layout.entries {
        builder.add(&at, kind)?;
    }
    umask(callers_umask);
    let writable = builder.pivot().needs("a change of root", advice::namespaces)?;
    Ok(Root { writable, layer_locks })
}

/// A second mount of a layer would corrupt the first. A sandbox that is ending gets a moment.
fn lock_layer(work: &Path) -> io::Result<File> {
    let (folder, deadline) = (File::open(work)?, Instant::now() + Duration::from_secs(1));
    while let Err(error) = folder.try_lock() {
        match error {
            TryLockError::Error(error) => return Err(error),
            TryLockError::WouldBlock if Instant::now() > deadline => {
                return Err(io::Error::other("another sandbox has this layer. Wait for it to end"));
            }
            TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    Ok(folder)
}

/// It would keep the layer from being mounted again. The layer is a cache, so it is used again after a crash.
fn clear_volatile_mark(work: &OwnedFd) -> io::Result<()> {
    match std::fs::remove_dir_all(Path::new(&path_of(work)).join("work/incompat")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Temporary files are held in memory, so they get at most half of it.
pub fn temporary_space(limits: &Limits) -> u64 {
    // To tmpfs, a size of zero means no limit.
    limits.disk.min(limits.memory / 2).max(1)
}

struct Builder<'a> {
    scratch: &'a Scratch,
    sealer: Sealer<'a>,
    identity: Identity,
    root: OwnedFd,
    temporary: OwnedFd,
    writable: Vec<OwnedFd>,
}

impl<'a> Builder<'a> {
    fn new(scratch: &'a Scratch, user: &'a User, host_mounts: Vec<PathBuf>, limits: &Limits) -> io::Result<Self> {
        let root = scratch.stage(scratch.folder(0o755)?)?;
        let size = temporary_space(limits).to_string();
        Ok(Self {
            scratch,
            sealer: Sealer::new(scratch, user, host_mounts)?,
            identity: user.identity,
            temporary: scratch.stage(mounts::create("tmpfs", &[("size", &size)])?)?,
            writable: vec![points::make(scratch, &root, Path::new("/dev"), true)?],
            root,
        })
    }

    fn link(&self, at: &Path, target: &Path) -> io::Result<()> {
        Ok(symlinkat(target, &self.root, at.strip_prefix("/").unwrap_or(at))?)
    }

    fn add(&mut self, at: &Path, kind: Kind) -> Result<()> {
        let added = match kind {
            Kind::Bind(source) => self.bind(at, source),
            Kind::Layered { lower, state, upper, work } => {
                let feature = format!("a writable layer over {}", lower.path.display());
                let tree = self.layer(lower, state, &upper, &work).needs(&feature, advice::layers)?;
                self.place_writable(at, tree)
            }
            Kind::File(content) => self.file(at, &content),
            Kind::Editable(content) => self.editable(at, &content),
            Kind::Hide => points::find(self.scratch, &self.root, at)
                .and_then(|found| found.map_or(Ok(()), |point| self.scratch.mask(&point, true))),
            Kind::Temporary => self.temporary_folder(at),
            Kind::Proc => {
                let tree = mounts::create("proc", &[]).needs("a new /proc", advice::namespaces)?;
                self.proc(at, tree)
            }
            Kind::Terminals => {
                mounts::create("devpts", &[("ptmxmode", "666"), ("mode", "620")]).and_then(|tree| self.place(at, &tree))
            }
        };
        added.step(format_args!("mount {} in the sandbox", at.display()))
    }

    fn bind(&mut self, at: &Path, mut source: Source) -> io::Result<()> {
        let tree = source.take()?;
        if source.role == Role::ReadWrite {
            return self.place_writable(at, tree);
        }
        self.place(at, &tree)?;
        self.sealer.seal(&tree, &source.path, source.role)
    }

    fn file(&self, at: &Path, content: &[u8]) -> io::Result<()> {
        let mode = if content.starts_with(b"#!") || content.starts_with(b"\x7fELF") { 0o555 } else { 0o444 };
        self.place(at, &self.scratch.file(content, mode)?)
    }

    fn editable(&self, at: &Path, content: &[u8]) -> io::Result<()> {
        let point = points::make(self.scratch, &self.root, at, false)?;
        if points::is_writable(self.scratch, &point)? {
            std::fs::write(path_of(&point), content)
        } else {
            self.file(at, content)
        }
    }

    fn layer(&self, mut lower: Source, mut state: Source, upper: &Path, work: &Path) -> io::Result<OwnedFd> {
        let (lower, state) = (self.scratch.stage(lower.take()?)?, self.scratch.stage(state.take()?)?);
        let (upper, work) = (mounts::open(&state, upper)?, mounts::open(&state, work)?);
        clear_volatile_mark(&work)?;
        let tree = mounts::create(
            "overlay",
            &[
                ("lowerdir", &path_of(&lower)),
                ("upperdir", &path_of(&upper)),
                ("workdir", &path_of(&work)),
                ("userxattr", ""),
                // With an index, the kernel refuses the layer until the last mount of it is gone.
                ("index", "off"),
                // Otherwise unmounting flushes the host's whole file system, with all that a build has just written.
                ("volatile", ""),
            ],
        )?;
        // Overlayfs makes this folder with no permissions, which would foil the caller's clean-up.
        chmodat(&work, "work", Mode::RWXU, AtFlags::empty())?;
        clear_volatile_mark(&work)?;
        Ok(tree)
    }

    fn temporary_folder(&mut self, at: &Path) -> io::Result<()> {
        let name = self.writable.len().to_string();
        let mode = if at.ends_with("tmp") || at.ends_with("shm") { 0o1777 } else { 0o700 };
        mkdirat(&self.temporary, &name, Mode::from(mode))?;
        self.place_writable(at, mounts::copy(&self.temporary, name, false)?)
    }

    fn proc(&mut self, at: &Path, tree: OwnedFd) -> io::Result<()> {
        if self.identity != Identity::MaskedRoot {
            return self.place_writable(at, tree);
        }
        // Root's user ID alone is enough to change kernel settings there.
        sys::restrict_tree(tree.as_fd(), libc::MOUNT_ATTR_RDONLY, None)?;
        self.place(at, &tree)?;
        self.sealer.seal(&tree, at, Role::Kernel)
    }

    fn place_writable(&mut self, at: &Path, tree: OwnedFd) -> io::Result<()> {
        self.place(at, &tree)?;
        self.writable.push(tree);
        Ok(())
    }

    fn place(&self, at: &Path, tree: &OwnedFd) -> io::Result<()> {
        let is_folder = mounts::file_type(tree)?.is_dir();
        mounts::attach(tree, &points::make(self.scratch, &self.root, at, is_folder)?)
    }

    fn pivot(self) -> io::Result<Vec<OwnedFd>> {
        self.scratch.make_read_only()?;
        fchdir(&self.root)?;
        // This leaves the old root on top of the new, where it can be detached.
        pivot_root(".", ".")?;
        unmount(".", UnmountFlags::DETACH)?;
        chdir("/")?;
        Ok(self.writable)
    }
}
