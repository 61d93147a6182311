//! Which ledger a site uses: the project's own folder, or a project in a database.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use assent_core::Digest;
use assent_enforce::Environment;
use assent_ledger::{Database, Location, Seal, Secret};

pub const DATABASE_VARIABLE: &str = "ASSENT_DATABASE";
pub const PROJECT_VARIABLE: &str = "ASSENT_PROJECT";
const SECRET_VARIABLE: &str = "ASSENT_DATABASE_SECRET";
const SECRET_FILE: &str = "database-secret";
const LEDGER: &str = "ledger";

static CHOSEN: OnceLock<Choice> = OnceLock::new();

/// What the command line, or else the environment, says.
#[derive(Clone, Default)]
pub struct Choice {
    /// It may hold a password.
    pub database: Option<String>,
    pub project: Option<String>,
    pub server: Option<String>,
}

impl Choice {
    /// Applies to every site of this process.
    pub fn make(self) {
        CHOSEN.set(self).ok();
    }

    pub fn made() -> Self {
        CHOSEN.get().cloned().unwrap_or_default()
    }

    /// Hands the choice on to another `assent` process.
    pub fn variables(self) -> impl Iterator<Item = (&'static str, String)> {
        let values = [
            (DATABASE_VARIABLE, self.database),
            (PROJECT_VARIABLE, self.project),
            (crate::SERVER_VARIABLE, self.server),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

#[derive(Clone)]
pub struct Storage {
    /// The project's name on a server and in a database.
    pub name: String,
    pub database: Option<Database>,
    pub location: Location,
    /// Runs are numbered by their ledger, so each ledger that a checkout uses has a state folder of its own.
    pub(crate) folder: PathBuf,
}

impl Storage {
    /// A ledger that has moved to a database is followed there.
    pub(crate) fn find(root: &Path, state_home: &Path, environment: &Environment, choice: &Choice) -> Result<Self> {
        let connect = |url: &str| {
            let variable = |name: &str| environment.get(name).filter(|value| !value.is_empty()).cloned();
            let secret = match variable(SECRET_VARIABLE) {
                Some(value) => Secret::Variable { name: SECRET_VARIABLE.into(), value },
                None => Secret::File(state_home.join(SECRET_FILE)),
            };
            Database::new(url, secret, &variable)
        };
        let local = Self::local(root, state_home);
        let moved = match Seal::of(local.location.folder())? {
            Some(Seal::MovedToDatabase { address, project }) => Some((connect(&address)?, project)),
            _ => None,
        };
        let chosen =
            choice.database.as_deref().map(connect).transpose().context("cannot use --database or ASSENT_DATABASE")?;
        let name =
            choice.project.clone().or(moved.as_ref().map(|(_, name)| name.clone())).unwrap_or(local.name.clone());
        Location::check_name(&name).context("cannot use --project or ASSENT_PROJECT")?;
        let Some(database) = chosen.or(moved.as_ref().map(|(database, _)| database.clone())) else {
            return Ok(Self { name, ..local });
        };
        let is_own = moved.is_some_and(|(there, own)| own == name && there.identity() == database.identity());
        if is_own { Self::in_folder(database, name, local.folder) } else { local.beside(database, name) }
    }

    /// The checkout's own, whether or not it has moved.
    pub(crate) fn local(root: &Path, state_home: &Path) -> Self {
        let title = root.file_name().unwrap_or_default().to_string_lossy();
        let short: String = title.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let folder =
            state_home.join("projects").join(format!("{short}-{:.16}", Digest::of(root.as_os_str().as_bytes())));
        Self { name: name_from(&title), database: None, location: folder.join(LEDGER).into(), folder }
    }

    /// The same checkout with a ledger that did not come from it.
    pub(crate) fn beside(&self, database: Database, name: String) -> Result<Self> {
        let folder = self.folder.join("databases").join(format!("{name}-{:.16}", Digest::of(database.identity())));
        Self::in_folder(database, name, folder)
    }

    fn in_folder(database: Database, name: String, folder: PathBuf) -> Result<Self> {
        let location = Location::in_database(database.clone(), &name, folder.join(LEDGER))?;
        Ok(Self { name, database: Some(database), location, folder })
    }
}

/// A folder's name with hyphens for what a project's name cannot hold.
fn name_from(title: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let name: String = title.chars().map(|one| if is_plain(one) { one } else { '-' }).take(54).collect();
    let name = name.trim_start_matches(['.', '-']);
    // Names in other scripts would all come out alike.
    if title.is_ascii() && !name.is_empty() { name.into() } else { format!("{name}{:.8}", Digest::of(title)) }
}
