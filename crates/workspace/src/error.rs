//! What can go wrong, in words that name the next step.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::RelPath;

/// These say nothing about the files that were being handled.
pub(crate) const DISK_TROUBLE: [Errno; 4] = [Errno::NOSPC, Errno::DQUOT, Errno::IO, Errno::ROFS];

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("git {command} failed: {message}")]
    Git { command: String, message: String },
    /// The journal is still there, so the tree may be old, new or in between.
    #[error("{0}; once that is put right, `assent status` completes the landing or undo, or takes it back")]
    Unsettled(Box<Error>),
    /// Nothing was touched. Prepare the landing again.
    #[error("{} changed after the landing was prepared; nothing landed, so land again", list(.0))]
    Stale(Vec<String>),
    /// Nothing was touched.
    #[error("{} changed after the landing; undoing would lose that, so revert it first", list(.0))]
    EditedSince(Vec<String>),
    #[error("{0} has no landing to undo")]
    NothingToUndo(String),
    #[error("{0:?} is not part of this change; name a path that it changed or left out")]
    NotInChange(PathBuf),
    #[error("{0} was not kept, so it cannot be fetched")]
    NotKept(RelPath),
    #[error("{0:?} is not a label; use letters, digits, '-' and '_'")]
    BadLabel(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0:?} was written by a newer Assent; upgrade to read it")]
    NewerFormat(PathBuf),
    #[error("{0:?} is damaged; delete it and try again")]
    Damaged(PathBuf),
    #[error("the copy in {0:?} is not the tree that was asked for; delete that folder and try again")]
    LayoutMismatch(PathBuf),
}

impl Error {
    /// Whether the same work can succeed once the disk has room, or is well again.
    pub(crate) fn is_disk_trouble(&self) -> bool {
        // Git has one exit code for every failure, so its words are all there is to go by.
        let text = match self {
            Self::Io { cause, .. } => &cause.to_string(),
            Self::Git { message, .. } => message,
            _ => return false,
        };
        let words = DISK_TROUBLE.map(|number| io::Error::from(number).to_string());
        let words = words.iter().filter_map(|words| words.split(" (").next());
        words.chain(["Out of diskspace"]).any(|words| text.contains(words))
    }

    pub(crate) fn unsettled(self) -> Self {
        Self::Unsettled(self.into())
    }
}

fn list(names: &[String]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.as_ref().into(), cause: cause.into() })
    }
}
