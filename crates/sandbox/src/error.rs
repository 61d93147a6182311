use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why nothing ran.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The host lacks or forbids something that the sandbox needs.
    #[error("cannot build the sandbox: {cause}. {fix}")]
    Unsupported { cause: String, fix: String },
    /// A step failed, most often over a path in the plan.
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: String },
    #[error("`{program}` was not found in the sandbox; check the name, install it, or add its folder to `may_read`")]
    NotFound { program: String },
    #[error("`{program}` cannot be executed: {cause}")]
    NotExecutable { program: String, cause: String },
}

/// Says what a failed system call was for.
pub(crate) trait Context<T> {
    /// `step` completes "cannot ...".
    fn step(self, step: impl Display) -> Result<T>;

    /// For a kernel feature: `fix` tells how to get it.
    fn needs(self, feature: &str, fix: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn step(self, step: impl Display) -> Result<T> {
        self.map_err(|e| Error::Failed { step: step.to_string(), cause: e.into().to_string() })
    }

    fn needs(self, feature: &str, fix: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|e| Error::Unsupported { cause: format!("this host refuses {feature}: {}", e.into()), fix: fix() })
    }
}
