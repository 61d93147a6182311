//! Where a ledger is.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::folder::Folder;
use crate::key::Key;
use crate::postgres::Project;
use crate::store::{Seed, Store};
use crate::{Database, Error, Result, Seal, files};

const NAME_LIMIT: usize = 64;

/// A folder, or a project in a database. Any path converts to one.
#[derive(Clone, Debug)]
pub struct Location {
    folder: PathBuf,
    project: Option<(Database, String)>,
}

impl Location {
    /// `folder` is for the little that this machine keeps about the project.
    pub fn in_database(database: Database, project: &str, folder: impl Into<PathBuf>) -> Result<Self> {
        Self::check_name(project)?;
        Ok(Self { folder: folder.into(), project: Some((database, project.into())) })
    }

    /// A project's name is safe in a URL and as a file's name.
    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let is_valid = is_plain && (1..=NAME_LIMIT).contains(&name.len()) && !name.starts_with(['.', '-']);
        let expected = "a project's name: up to 64 letters, digits, dots, hyphens and underscores, \
                        with no dot or hyphen first";
        is_valid.then_some(()).ok_or(Error::Malformed { expected })
    }

    /// The ledger's folder, or else this machine's folder for the project.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether other machines can write the ledger too.
    pub fn is_shared(&self) -> bool {
        self.project.is_some()
    }

    pub fn exists(&self) -> Result<bool> {
        match &self.project {
            None => Ok(self.folder.exists()),
            Some((database, name)) => database.has(name),
        }
    }

    pub(crate) fn open(&self) -> Result<(Box<dyn Store>, Key)> {
        match &self.project {
            None => Folder::open(&self.folder).map(|(store, key)| (Box::new(store) as _, key)),
            Some((database, name)) => {
                Project::open(database, name, &self.folder).map(|(store, key)| (Box::new(store) as _, key))
            }
        }
    }

    /// Does nothing if there is a ledger already. Any number of processes may race.
    pub(crate) fn create(&self, seed: impl FnOnce() -> Result<Seed>) -> Result<()> {
        let Some((database, name)) = &self.project else { return Folder::create(&self.folder, seed) };
        files::create_dir(&self.folder)?;
        if database.has(name)? {
            return Ok(());
        }
        let seed = seed()?;
        // A ledger that moved there and is gone must not give way to an empty one.
        if seed.seal.is_none() && matches!(Seal::of(&self.folder)?, Some(Seal::MovedToDatabase { .. })) {
            return Err(Error::NoProject { name: name.clone(), address: database.to_string() });
        }
        Project::create(database, name, &seed)
    }

    /// The seal of a ledger that has moved here.
    pub(crate) fn as_destination(&self) -> Seal {
        match &self.project {
            None => Seal::MovedToFolder(self.folder.display().to_string()),
            Some((database, name)) => Seal::MovedToDatabase { address: database.to_string(), project: name.clone() },
        }
    }
}

impl<P: AsRef<Path>> From<P> for Location {
    fn from(folder: P) -> Self {
        Self { folder: folder.as_ref().into(), project: None }
    }
}

impl From<&Location> for Location {
    fn from(location: &Location) -> Self {
        location.clone()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.project {
            None => self.folder.display().fmt(f),
            Some((database, name)) => write!(f, "the project {name} in {database}"),
        }
    }
}
