//! A refusal is a result. These are the ways in which no decision could be made, so nothing is allowed.

use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Cloned to every caller in a batch that failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Ledger(Arc<assent_ledger::Error>),
    #[error("record {index} of the ledger cannot be read: {problem}")]
    Unreadable { index: u64, problem: String },
    #[error("cannot {doing}: {cause}")]
    Io { doing: &'static str, cause: Arc<std::io::Error> },
    #[error("cannot encode a record: {0}")]
    Encoding(Arc<serde_json::Error>),
    #[error("the ledger has been closed")]
    Closed,
    /// What was asked for does not fit the state, such as approving a request that has expired.
    #[error("{0}")]
    Conflict(String),
    #[error("the token is unknown or has been revoked; ask an admin for a new one")]
    Unauthenticated,
    /// The caller is known, and may not do this.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// What was sent is malformed or over a limit.
    #[error("{0}")]
    Invalid(String),
    #[error("this idempotency key was used for another request; send a new key")]
    KeyConflict,
    #[error("the server cannot be reached ({0}), and nothing is allowed without it; try again in a moment")]
    Away(String),
    #[error("another worker has taken the instruction {0}, or it has ended")]
    Taken(assent_core::InstructionId),
    /// A machine has sent an operation again.
    #[error("this is in the ledger already, as record {0}")]
    Written(u64),
    /// A run cannot start.
    #[error("{0}")]
    Halted(Box<assent_core::Halt>),
}

impl Error {
    /// The ledger could not be read or written, as opposed to the request being at fault.
    pub fn is_storage(&self) -> bool {
        matches!(self, Self::Ledger(_) | Self::Unreadable { .. } | Self::Io { .. })
    }

    pub fn is_away(&self) -> bool {
        matches!(self, Self::Away(_))
    }

    pub(crate) fn io(doing: &'static str) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { doing, cause: Arc::new(cause) }
    }
}

impl From<assent_ledger::Error> for Error {
    fn from(error: assent_ledger::Error) -> Self {
        Self::Ledger(Arc::new(error))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Encoding(Arc::new(error))
    }
}
