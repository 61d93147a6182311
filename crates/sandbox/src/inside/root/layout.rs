//! Everything in the sandbox's file system, the plan's part and the implicit base, in mount order.

use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::CWD;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::mounts;
use crate::error::{Context, Result};
use crate::inside::identity::{NOBODY, User};
use crate::{Mount, Plan, sys};

const SYSTEM: &[&str] =
    &["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"];
/// Where runtimes learn how many processors and how much memory they have.
const KERNEL: &[&str] =
    &["/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage", "/sys/fs/cgroup"];
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
/// The host's may send look-ups to mDNS or a resolver daemon, and neither can be reached.
const NSSWITCH: &str = "passwd: files\ngroup: files\nhosts: files dns\nnetworks: files\n\
    protocols: files\nservices: files\n";

pub struct Layout {
    pub entries: Vec<(PathBuf, Kind)>,
    /// Symbolic links, and their targets.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Every source takes a descriptor, so the limit is raised for all but the command.
    pub callers_open_files: Rlimit,
}

pub enum Kind {
    Bind(Source),
    /// `upper` and `work` are relative to `state`, since they must be on one mount.
    Layered {
        lower: Source,
        state: Source,
        upper: PathBuf,
        work: PathBuf,
    },
    File(Vec<u8>),
    Editable(Vec<u8>),
    Hide,
    Temporary,
    Proc,
    Terminals,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    System,
    Kernel,
    Device,
    ReadOnly,
    ReadWrite,
    LayerState,
}

/// A file or folder of the host.
pub struct Source {
    pub path: PathBuf,
    pub role: Role,
    pub owner: (u32, u32),
    /// A detached copy of its mounts, once opened.
    pub tree: Option<OwnedFd>,
}

impl Layout {
    /// Takes the contents of the plan's files.
    pub fn new(plan: &mut Plan) -> Result<Self> {
        let links = LINKS.iter().map(|&(at, to)| (at.into(), to.into())).collect();
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
            .step("raise the limit on open files")?;
        let mut layout = Self { entries: Vec::new(), links, callers_open_files: limit };
        for (paths, role) in [(SYSTEM, Role::System), (KERNEL, Role::Kernel), (DEVICES, Role::Device)] {
            for path in paths.iter().map(PathBuf::from) {
                let Ok(source) = Source::new(&path, role) else { continue };
                if source.path != path && source.path.starts_with("/usr") {
                    layout.links.push((path, source.path));
                } else {
                    layout.entries.push((path, Kind::Bind(source)));
                }
            }
        }
        layout.entries.extend([("/proc".into(), Kind::Proc), ("/dev/pts".into(), Kind::Terminals)]);
        layout.entries.extend(TEMPORARY.iter().map(|at| (at.into(), Kind::Temporary)));
        let covers_home = |m: &Mount| !matches!(m, Mount::Hide { .. }) && plan.home.starts_with(m.at());
        if is_mount_point(&plan.home) && !plan.mounts.iter().any(covers_home) {
            layout.entries.push((plan.home.clone(), Kind::Temporary));
        }
        for mount in &mut plan.mounts {
            layout.entries.push((mount.at().into(), Kind::new(mount)?));
        }
        Ok(layout)
    }

    pub fn sources(&mut self) -> impl Iterator<Item = &mut Source> {
        let of = self.entries.iter_mut().flat_map(|(_, kind)| match kind {
            Kind::Bind(source) => [Some(source), None],
            Kind::Layered { lower, state, .. } => [Some(lower), Some(state)],
            _ => [None, None],
        });
        of.flatten()
    }

    pub fn planned_sources(&mut self) -> impl Iterator<Item = &mut Source> {
        self.sources().filter(|s| matches!(s.role, Role::ReadOnly | Role::ReadWrite | Role::LayerState))
    }

    /// Adds the files that describe the user and host, and sorts parents before what is in them.
    pub fn complete(&mut self, plan: &Plan, user: &User) {
        let files = name_files(plan, user).map(|(at, text)| (at.into(), Kind::File(text.into())));
        self.entries.splice(..0, files);
        self.entries.reverse();
        let is_hide = |kind: &Kind| matches!(kind, Kind::Hide);
        self.entries.sort_by(|a, b| (&a.0, is_hide(&a.1)).cmp(&(&b.0, is_hide(&b.1))));
        self.entries.dedup_by(|a, b| a.0 == b.0 && is_hide(&a.1) == is_hide(&b.1));
        // A hidden path can lead through links into any mount, so it waits for them all unless
        // some of them go on top of it.
        let places: Vec<_> = self.entries.iter().filter(|e| !is_hide(&e.1)).map(|e| e.0.clone()).collect();
        self.entries.sort_by_cached_key(|(at, kind)| {
            let waits = is_hide(kind) && !places.iter().any(|place| place != at && place.starts_with(at));
            // Links such as /bin lead into the system folders.
            let is_system = matches!(kind, Kind::Bind(Source { role: Role::System, .. }));
            (waits, at.components().count(), !is_system)
        });
    }
}

impl Kind {
    fn new(mount: &mut Mount) -> Result<Self> {
        if !is_mount_point(mount.at()) {
            let cause = io::Error::other("it must be an absolute path below /, without `..` and outside /proc");
            return Err(cause).step(format_args!("mount anything at {}", mount.at().display()));
        }
        let source =
            |path: &Path, role| Source::new(path, role).step(format_args!("show {} in the sandbox", path.display()));
        Ok(match mount {
            Mount::ReadOnly { from, .. } => Self::Bind(source(from, Role::ReadOnly)?),
            Mount::ReadWrite { from, .. } => Self::Bind(source(from, Role::ReadWrite)?),
            Mount::File { content, .. } => Self::File(std::mem::take(content)),
            Mount::Editable { content, .. } => Self::Editable(std::mem::take(content)),
            Mount::Hide { .. } => Self::Hide,
            Mount::Layered { lower, upper, work, .. } => {
                let made = |path: &Path| {
                    fs::create_dir_all(path).step(format_args!("create {}", path.display()))?;
                    source(path, Role::LayerState)
                };
                let (upper, work) = (made(upper)?, made(work)?.path);
                let shared = upper.path.components().zip(work.components());
                let shared = shared.take_while(|(a, b)| a == b).count();
                let rest = |path: &Path| path.components().skip(shared).collect();
                Self::Layered {
                    lower: source(lower, Role::ReadOnly)?,
                    upper: rest(&upper.path),
                    work: rest(&work),
                    state: Source { path: work.components().take(shared).collect(), ..upper },
                }
            }
        })
    }
}

impl Source {
    fn new(path: &Path, role: Role) -> io::Result<Self> {
        let (path, metadata) = (fs::canonicalize(path)?, fs::metadata(path)?);
        Ok(Self { path, role, owner: (metadata.uid(), metadata.gid()), tree: None })
    }

    pub fn open(&self, id_map: Option<BorrowedFd>) -> io::Result<OwnedFd> {
        // A user namespace may copy a folder only with the mounts beneath it. Root need not, and
        // a layer's state has no use for them.
        let whole = id_map.is_none() || self.role != Role::LayerState;
        let tree = mounts::copy(CWD, &self.path, whole)?;
        let flags = match self.role {
            Role::Device => MOUNT_ATTR_RDONLY,
            Role::ReadWrite | Role::LayerState => MOUNT_ATTR_NODEV,
            Role::System | Role::Kernel | Role::ReadOnly => MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV,
        };
        sys::restrict_tree(tree.as_fd(), flags | MOUNT_ATTR_NOSUID, id_map)?;
        Ok(tree)
    }

    pub fn take(&mut self) -> io::Result<OwnedFd> {
        self.tree.take().map_or_else(|| self.open(None), Ok)
    }
}

fn is_mount_point(at: &Path) -> bool {
    at.is_absolute()
        && at.parent().is_some()
        && !at.starts_with("/proc")
        && at.components().all(|c| c != Component::ParentDir)
}

fn name_files(plan: &Plan, user: &User) -> [(&'static str, String); 4] {
    let fits = |text: &&str| !text.is_empty() && !text.contains([':', '\n']);
    let variable = |name: &str| plan.env.iter().rfind(|(key, _)| key == name)?.1.to_str().filter(fits);
    let name = variable("USER").filter(|name| *name != "root").unwrap_or("agent");
    let shell = variable("SHELL").unwrap_or("/bin/sh");
    let home = plan.home.to_str().filter(fits).unwrap_or("/tmp");
    let (User { uid, gid, .. }, host) = (user, &plan.hostname);
    let passwd = format!(
        "{name}:x:{uid}:{gid}::{home}:{shell}\nroot:x:0:0::/root:/bin/sh\n\
         nobody:x:{NOBODY}:{NOBODY}::/nonexistent:/bin/false\n"
    );
    [
        ("/etc/passwd", passwd),
        ("/etc/group", format!("{name}:x:{gid}:\nroot:x:0:\nnogroup:x:{NOBODY}:\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {host}\n")),
        ("/etc/nsswitch.conf", NSSWITCH.into()),
    ]
}
