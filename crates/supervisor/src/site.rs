//! Where things are: the project, the user, and Assent's state for both.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use assent_authority::Journal;
use assent_enforce::Environment;
use assent_enforce::credentials::Store;
use assent_ledger::{Ledger, Location};
use assent_workspace::Project;

use crate::{Choice, Server, Storage};

/// Holds the token of the member on whose behalf a command runs. No sandbox gets it.
pub const TOKEN_VARIABLE: &str = "ASSENT_TOKEN";

#[derive(Clone)]
pub struct Site {
    pub project: Project,
    pub cwd: PathBuf,
    /// The person at this machine.
    pub user: String,
    pub user_home: PathBuf,
    pub environment: Environment,
    /// `ASSENT_HOME`, which no sandbox sees.
    pub state_home: PathBuf,
    pub storage: Storage,
    /// With one, the ledger and the contract are the server's, whatever `storage` holds.
    pub server: Option<Server>,
}

impl Site {
    /// From the process's folder and variables. Creates nothing.
    pub fn here() -> Result<Self> {
        let cwd = std::env::current_dir().context("cannot read the current folder")?;
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let environment: Environment = variables.collect();
        let user_home = std::env::home_dir().filter(|home| home.is_absolute());
        let user_home = lexical(&user_home.context("set HOME to your home folder")?);
        let folder = |name: &str| environment.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let xdg =
            || folder("XDG_STATE_HOME").filter(|path| path.is_absolute()).unwrap_or(user_home.join(".local/state"));
        let project = Project::discover(&cwd)?;
        let state_home = cwd.join(folder("ASSENT_HOME").unwrap_or_else(|| xdg().join("assent")));
        Ok(Self {
            storage: Storage::find(project.root(), &state_home, &environment, &Choice::made())?,
            server: Server::find(&Storage::local(project.root(), &state_home), &environment, &Choice::made())?,
            project,
            state_home,
            // An account that the system cannot name, as in many containers, is still one person.
            user: whoami::username().unwrap_or_else(|_| "user".into()),
            cwd,
            user_home,
            environment,
        })
    }

    /// The same place with the checkout's own ledger, even if that has moved.
    pub fn with_local_ledger(&self) -> Self {
        Self { storage: Storage::local(self.root(), &self.state_home), server: None, ..self.clone() }
    }

    /// A project of the same database, of which this machine has no checkout. An empty folder stands in for it.
    pub fn without_files(&self, name: &str) -> Result<Self> {
        let database = self.storage.database.clone().context("no database was named")?;
        let project = Project::plain(&private_folder(self.state_home.join("empty"))?)?;
        let storage = Storage::local(project.root(), &self.state_home).beside(database, name.into())?;
        Ok(Self { cwd: project.root().into(), project, storage, ..self.clone() })
    }

    pub fn root(&self) -> &Path {
        self.project.root()
    }

    /// A path in this project's own state folder.
    pub fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.storage.folder.join(name)
    }

    /// A path as typed, as a path from the project's root. One that lies outside stays absolute.
    pub fn path_from_root(&self, path: &Path) -> PathBuf {
        let path = lexical(&self.cwd.join(path));
        // The way to the project may lead through a symlink; what is below its root is taken as written.
        let root = path.ancestors().find(|folder| *folder == self.root());
        let root = root.or_else(|| {
            path.ancestors().filter(|folder| folder.canonicalize().is_ok_and(|real| real == self.root())).last()
        });
        root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(&path).into()
    }

    pub fn create_state_home(&self) -> Result<PathBuf> {
        private_folder(self.state_home.clone())
    }

    pub fn location(&self) -> &Location {
        &self.storage.location
    }

    /// Only to read. It fails if nothing has been recorded.
    pub fn ledger(&self) -> Result<Ledger> {
        if self.server.is_some() {
            return Ok(self.journal()?.ledger()?);
        }
        match Ledger::open_existing(self.location()) {
            Err(assent_ledger::Error::NotFound(_)) if !self.location().is_shared() => bail!(
                "nothing has been recorded in {}; change to the project's folder, or start with `assent run`",
                self.root().display()
            ),
            opened => Ok(opened?),
        }
    }

    pub fn has_ledger(&self) -> Result<bool> {
        Ok(self.server.is_some() || self.location().exists()?)
    }

    pub fn journal(&self) -> Result<Journal> {
        if let Some(server) = &self.server {
            return server.journal(self);
        }
        Ok(Journal::open(self.location(), assent_gates::redact)?)
    }

    /// For commands that only look, and so should leave no trace in a folder that Assent has never seen.
    pub fn existing_journal(&self) -> Result<Option<Journal>> {
        self.has_ledger()?.then(|| self.journal()).transpose()
    }

    /// A path for what goes by a ledger's ids, such as stored changes.
    pub(crate) fn state_under(&self, journal: &Journal, name: &str) -> PathBuf {
        if self.server.is_some() { journal.location().folder().join(name) } else { self.state(name) }
    }

    pub fn credentials(&self) -> Store {
        Store::new(&self.state_home)
    }

    pub fn toolchain_env(&self) -> assent_toolchains::Env {
        self.environment.iter().collect()
    }

    /// The agent gets a copy of the whole project, so that must not be everything the user has.
    pub fn check_project(&self) -> Result<()> {
        let is_home = self.user_home.canonicalize().is_ok_and(|home| home == self.root());
        let is_system =
            ["/", "/home", "/tmp", "/usr", "/etc", "/var"].iter().any(|path| self.root() == Path::new(path));
        ensure!(
            !is_home && !is_system,
            "the project would be all of {}; change to a project's folder, and run `git init` there if it has no repository",
            self.root().display()
        );
        Ok(())
    }

    /// Refuses to begin a ledger for a folder that no run could use, unless a database's project was named.
    pub fn project_journal(&self) -> Result<Journal> {
        let is_named = self.location().is_shared() && Choice::made().project.is_some();
        if self.server.is_none() && !is_named {
            self.check_project()?;
        }
        self.journal()
    }

    /// Keys the fingerprints of secrets. It is in no record.
    pub fn salt(&self) -> Result<Vec<u8>> {
        // A project's state may have it beside the ledger's folder, where a move or a backup would leave it behind.
        fs::rename(self.state("salt"), self.location().folder().join("salt")).ok();
        Ok(Ledger::open_existing(self.location())?.salt()?)
    }
}

/// With `..` worked out from the text alone.
pub(crate) fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
        path
    })
}

pub(crate) fn private_folder(path: PathBuf) -> Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
    made.with_context(|| format!("cannot create {}", path.display())).map(|()| path)
}
