//! A place for one test's ledger.

use std::path::Path;

use assent_ledger::{Database, Location, Secret};
use tempfile::TempDir;

use crate::database_for_this_test;

pub const SECRET: &str = "not secret, and only for these tests";

/// A folder, or in a test's second run the project `p` of a new database.
pub struct Scratch {
    pub location: Location,
    pub url: Option<String>,
    folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        Self::at(database_for_this_test())
    }

    /// With a URL, it stands for a machine of its own.
    pub fn at(url: Option<String>) -> Self {
        let folder = TempDir::new().unwrap();
        Self { location: locate(url.as_deref(), folder.path()), url, folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl From<&Scratch> for Location {
    fn from(scratch: &Scratch) -> Self {
        scratch.location.clone()
    }
}

/// With connections of its own, as another process has.
pub fn locate(url: Option<&str>, folder: &Path) -> Location {
    url.map_or_else(|| folder.into(), |url| Location::in_database(connect(url), "p", folder).unwrap())
}

pub fn connect(url: &str) -> Database {
    Database::new(url, Secret::Variable { name: "SECRET".into(), value: SECRET.into() }, &|_| None).unwrap()
}
