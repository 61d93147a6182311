//! Private copies of a project, the changes made in them, and landing those changes.
//!
//! A run goes [`Workspace::checkout`], [`Slot::capture`], [`Workspace::store`],
//! [`Workspace::prepare`], [`Slot::lay_out`] for its gates, then [`Workspace::land`].
//! This crate decides nothing: it says exactly what would happen, and does it when asked.

mod blobs;
mod change;
mod diff;
mod error;
mod fs;
mod git;
mod land;
mod limits;
mod path;
mod project;
mod reclaim;
mod record;
mod rules;
mod slot;
mod snapshot;
mod stamp;
mod store;
mod tree;
mod walk;
mod workspace;

pub use blobs::{BlobId, Blobs};
pub use change::{Change, Commit, Entry, Head, Kind, LeftOut, RefUpdate, Version, Why};
pub use diff::{Diff, FileDiff};
pub use error::{Error, Result};
pub use git::{Mount, Peeled, Quarantine};
pub use land::{Conflict, ConflictKind, Landing, Link, Moved, Prepared, Recovered, Selection, Target, Undone};
pub use path::RelPath;
pub use project::Project;
pub use reclaim::Reclaimed;
pub use rules::is_secret_name;
pub use slot::{Purpose, Rescued, Slot};
pub use workspace::{Options, Reveal, Workspace};
