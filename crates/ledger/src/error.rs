//! Why an operation failed, and what to do next.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Damage, FORMAT, MAX_RECORD_BYTES, Seal};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no ledger in {0}: nothing has been recorded yet")]
    NotFound(PathBuf),
    #[error(
        "the ledger's key {0} is missing or damaged; restore it from a backup, \
         or move its folder aside to start a new ledger"
    )]
    MissingKey(PathBuf),
    #[error("{path} has format {found}, and this Assent reads format {FORMAT}; upgrade Assent")]
    NewerFormat { path: PathBuf, found: u32 },
    #[error(
        "the ledger is damaged: {0}; restore a complete copy, \
         or move the ledger's folder aside to keep it as evidence and start a new one"
    )]
    Damaged(Damage),
    #[error(
        "another process is keeping the ledger locked; \
         resume or end any suspended assent command, then try again"
    )]
    Busy,
    #[error("a record of {0} bytes is over the limit of {MAX_RECORD_BYTES}; record a digest of it")]
    RecordTooLarge(usize),
    #[error("a record cannot contain a newline; escape it")]
    RecordHasNewline,
    #[error("{wanted} is past the end of the ledger, which holds {size} records")]
    OutOfRange { wanted: u64, size: u64 },
    #[error("this is not {expected}")]
    Malformed { expected: &'static str },
    #[error("{0} already exists; export to a new or empty folder")]
    BundleExists(PathBuf),
    #[error("the key has been rotated {0} times, which is the limit; start a new ledger")]
    TooManyKeys(usize),
    #[error("cannot use {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("the ledger's database failed: {0}; check the disk's free space and permissions")]
    Storage(String),
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the connection to the database was lost: {0}")]
    ConnectionLost(String),
    #[error("the database failed: {0}")]
    Database(String),
    #[error("there is no project {name} in {address}; `assent projects` lists those that are")]
    NoProject { name: String, address: String },
    #[error(
        "the database's secret, {place}, {problem}; every machine needs the one that the first made: \
         copy the file database-secret from its ASSENT_HOME, or put the text in ASSENT_DATABASE_SECRET"
    )]
    Secret { place: String, problem: &'static str },
    #[error(
        "the database has lost records that this machine signed: {0}; restore a later copy, \
         or go on without them with `assent restore --accept-loss`"
    )]
    Rewound(Damage),
    #[error("this copy of the ledger takes no records: {0}")]
    Sealed(Seal),
    #[error("{0} holds a ledger already; choose another place, or move that one aside")]
    Occupied(String),
    #[error("this ledger is in the database already, as the project {0}")]
    Duplicate(String),
    #[error("the copy that is there has records or keys that this ledger lacks; choose another place")]
    Diverged,
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

/// Adds the file's name to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}

/// Refuses a format that a later version wrote.
pub(crate) fn refuse_newer(path: &Path, found: u32) -> Result<()> {
    if found > FORMAT {
        return Err(Error::NewerFormat { path: path.to_owned(), found });
    }
    Ok(())
}
