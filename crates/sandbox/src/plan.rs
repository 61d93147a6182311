//! What a sandbox holds and runs, as data.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// An address of the sandbox's loopback interface, for a stub resolver to give for every name.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// A command and all that it may see. Besides `mounts` it gets the system folders read-only, and
/// its own `/dev`, `/proc`, `/tmp`, `/var/tmp`, `/etc/passwd`, `/etc/group`, `/etc/hosts` and
/// `/etc/nsswitch.conf`, each of which a mount can replace.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    /// A path inside, or a name to look up in the `PATH` of `env`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    #[serde(with = "path_bytes")]
    pub cwd: PathBuf,
    /// The home folder of the user inside. Temporary, unless a mount covers it.
    #[serde(with = "path_bytes")]
    pub home: PathBuf,
    pub hostname: String,
    /// In any order. A deeper mount lies on top; of two at one path, the later counts.
    pub mounts: Vec<Mount>,
    pub programs: Programs,
    #[serde(skip)]
    pub stdio: Stdio,
    pub limits: Limits,
}

impl Plan {
    /// A plan with no mounts and an empty environment, on the caller's standard streams.
    pub fn new(program: impl Into<OsString>, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: Vec::new(),
            cwd: "/".into(),
            home: "/home/agent".into(),
            hostname: "assent".into(),
            mounts: Vec::new(),
            programs: Programs::Any,
            stdio: Stdio::Inherit,
            limits: Limits::default(),
        }
    }
}

/// Something placed at the absolute path `at` inside. The other paths are the host's.
///
/// A mount point that is missing beneath a writable mount is made there, and stays.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mount {
    /// A file or folder. Sockets and FIFOs in it do not reach the host. A name that was looked up
    /// inside keeps its answer, even if the host then creates or replaces that file.
    ReadOnly {
        #[serde(with = "path_bytes")]
        from: PathBuf,
        #[serde(with = "path_bytes")]
        at: PathBuf,
    },
    /// A file, socket or folder that the command may change in any way.
    ReadWrite {
        #[serde(with = "path_bytes")]
        from: PathBuf,
        #[serde(with = "path_bytes")]
        at: PathBuf,
    },
    /// Reads come from the folder `lower`, and writes go to `upper`. `work` is scratch space on the
    /// same file system. Both are made if missing, and serve one sandbox at a time.
    Layered {
        #[serde(with = "path_bytes")]
        lower: PathBuf,
        #[serde(with = "path_bytes")]
        upper: PathBuf,
        #[serde(with = "path_bytes")]
        work: PathBuf,
        #[serde(with = "path_bytes")]
        at: PathBuf,
    },
    /// A read-only file held in memory. It is executable if it is a script or an ELF program.
    File {
        #[serde(with = "path_bytes")]
        at: PathBuf,
        #[serde(with = "serde_bytes")]
        content: Vec<u8>,
    },
    /// A file that the command may edit or replace, written anew at each start. Where no writable
    /// mount holds `at`, it is a [`Mount::File`].
    Editable {
        #[serde(with = "path_bytes")]
        at: PathBuf,
        #[serde(with = "serde_bytes")]
        content: Vec<u8>,
    },
    /// Shows an empty file or folder in place of what is there, if anything is.
    Hide {
        #[serde(with = "path_bytes")]
        at: PathBuf,
    },
}

impl Mount {
    pub fn at(&self) -> &Path {
        match self {
            Self::ReadOnly { at, .. }
            | Self::ReadWrite { at, .. }
            | Self::Layered { at, .. }
            | Self::File { at, .. }
            | Self::Editable { at, .. }
            | Self::Hide { at } => at,
        }
    }
}

/// What may be executed, the plan's own program included.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Programs {
    Any,
    /// Files, folders, or names to look up in `PATH`, all as seen inside, and the interpreters that
    /// the files need. One that does not exist allows nothing.
    Only(Vec<PathBuf>),
}

#[derive(Debug, Default)]
pub enum Stdio {
    /// The caller's streams, terminal and signals. One sandbox at a time can have them.
    #[default]
    Inherit,
    /// These streams and no terminal; `None` is `/dev/null`. The caller's signals are left alone.
    Given { stdin: Option<OwnedFd>, stdout: Option<OwnedFd>, stderr: Option<OwnedFd> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Processes and threads together.
    pub processes: u64,
    /// Bytes of memory, for all processes together.
    pub memory: u64,
    /// Bytes in any one file, and in all temporary folders together.
    pub disk: u64,
}

impl Default for Limits {
    fn default() -> Self {
        let host = rustix::system::sysinfo();
        let memory = host.totalram * u64::from(host.mem_unit);
        Self { processes: 16_384, memory: memory / 10 * 9, disk: 256 << 30 }
    }
}

/// How the command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
}

/// What is really in force, for the record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforced {
    pub landlock_abi: u32,
    pub identity: Identity,
    pub processes: Bound,
    pub memory: Bound,
    pub file_size: Bound,
    pub temporary_space: Bound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    pub limit: u64,
    pub mechanism: Mechanism,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    /// A kernel resource limit.
    Rlimit,
    /// The size of a file system held in memory.
    Tmpfs,
    /// Measured four times a second; past the limit, the largest process is killed.
    Sampled,
    NotEnforced,
}

/// Who the command is to the host. It has no capabilities in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// The ordinary user who started it.
    Caller,
    /// Started by root: a user who owns nothing but, through ID-mapped mounts, the plan's mounts.
    Stranger,
    /// Started by root where ID-mapped mounts are not to be had: root's user ID, shown only those
    /// system files that everyone may read.
    MaskedRoot,
}

/// Serde refuses a path that is not UTF-8, but takes any `OsString`.
mod path_bytes {
    use super::{Deserialize, OsString, Path, PathBuf, Serialize};

    pub fn serialize<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
