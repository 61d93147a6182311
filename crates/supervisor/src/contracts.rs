//! Finding the contract, and whether a person has accepted it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use assent_authority::{Journal, block_on};
use assent_core::contract::{BUILT_IN, SIZE_LIMIT};
use assent_core::{Contract, Digest};

use crate::Site;

/// The origin of whichever contract the project has, or lacks.
const PROJECT: &str = "project";
const ONLY_THE_SERVERS: &str =
    "under a server only its contract applies; an admin replaces it with `assent trust --publish`";
const FILE_NAMES: [&str; 2] = ["assent.toml", "assent.json"];

/// A contract and where it came from.
#[derive(Clone)]
pub struct Source {
    pub contract: Arc<Contract>,
    /// `None` for the built-in contract, and for a server's.
    pub path: Option<PathBuf>,
    /// Its name in the ledger.
    pub origin: String,
    /// The user named the file, so needs no asking.
    is_given: bool,
    pub is_served: bool,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    Trusted,
    New,
    /// With the text that was trusted before.
    Changed(String),
    /// A server's, with what it opens of this machine that the user has not agreed to.
    Opens(Vec<String>),
}

impl Source {
    /// The file that was given, else the project's contract, else the built-in one.
    pub fn find(site: &Site, given: Option<&Path>) -> Result<Self> {
        let mut own =
            FILE_NAMES.iter().map(|name| site.root().join(name)).filter(|path| path.symlink_metadata().is_ok());
        let path = match (given, own.next(), own.next()) {
            (Some(given), ..) => Some(site.cwd.join(given).components().collect::<PathBuf>()),
            (None, Some(_), Some(_)) => {
                bail!("the project has both assent.toml and assent.json; keep one")
            }
            (None, path, _) => path,
        };
        let contract = match &path {
            Some(path) => read(path)?,
            None => Contract::parse(BUILT_IN)?,
        };
        let origin =
            path.as_ref().filter(|_| given.is_some()).map_or(PROJECT.into(), |path| path.display().to_string());
        Ok(Self { contract: Arc::new(contract), path, origin, is_given: given.is_some(), is_served: false })
    }

    /// The server's contract if there is a server, and else as [`Source::find`].
    pub fn in_force(site: &Site, journal: &Journal, given: Option<&Path>) -> Result<Self> {
        let Some((origin, contract)) = journal.served() else { return Self::find(site, given) };
        ensure!(given.is_none(), "{ONLY_THE_SERVERS}");
        Ok(Self { contract, path: None, origin: origin.into(), is_given: false, is_served: true })
    }

    /// The contract that an earlier run's origin has now.
    pub fn of_origin(site: &Site, journal: &Journal, origin: &str) -> Result<Self> {
        let path = Path::new(origin);
        if origin == PROJECT || site.server.is_some() {
            return Self::in_force(site, journal, None);
        }
        if path.is_file() {
            // A change that landed since could have rewritten a file in the project.
            let is_given = !path.canonicalize()?.starts_with(site.root());
            return Ok(Self { is_given, ..Self::find(site, Some(path))? });
        }
        let text = trusted_text(journal, origin)?.with_context(|| format!("the contract {origin} is gone"))?;
        let contract = Arc::new(Contract::parse(&text)?);
        Ok(Self { contract, path: Some(path.into()), origin: origin.into(), is_given: true, is_served: false })
    }

    /// The project's contract as its ledger has it, else the built-in one. No file is read.
    pub fn in_ledger(site: &Site, journal: &Journal) -> Result<Self> {
        let text = trusted_text(journal, PROJECT)?.filter(|text| text != BUILT_IN);
        let contract = Arc::new(Contract::parse(text.as_deref().unwrap_or(BUILT_IN))?);
        Ok(Self {
            contract,
            path: text.map(|_| site.root().join(FILE_NAMES[0])),
            origin: PROJECT.into(),
            is_given: false,
            is_served: false,
        })
    }

    /// The ledger's contract in place of the checkout's, if it came from another machine, which no file here follows.
    pub fn or_shared(self, site: &Site, journal: &Journal) -> Result<Self> {
        let trusted = journal.read(|state| state.trusted(PROJECT));
        let other = trusted.filter(|(digest, _)| self.origin == PROJECT && *digest != self.contract.digest);
        let Some((_, position)) = other else { return Ok(self) };
        let is_shared = site.location().is_shared() || journal.get(position)?.is_some_and(|one| one.via.is_some());
        if is_shared { Self::in_ledger(site, journal) } else { Ok(self) }
    }

    /// The same text as the project's contract, which other machines then follow too.
    pub fn for_project(self) -> Self {
        Self { origin: PROJECT.into(), ..self }
    }

    /// The same origin, after Assent itself has written `contract` to `path`.
    pub fn rewritten(self, path: PathBuf, contract: Contract) -> Self {
        Self { contract: Arc::new(contract), path: Some(path), ..self }
    }

    pub fn standing(&self, journal: &Journal) -> Result<Standing> {
        if journal.served().is_some() {
            ensure!(self.is_served, "{ONLY_THE_SERVERS}");
            let lacking = journal.lacks_consent(&self.contract);
            return Ok(if lacking.is_empty() { Standing::Trusted } else { Standing::Opens(lacking) });
        }
        let trusted = journal.read(|state| state.trusted(&self.origin)).map(|(digest, _)| digest);
        let was_built_in = trusted.is_none_or(|digest| digest == Digest::of(BUILT_IN));
        // Deleting a contract loosens it, so that needs trust too.
        if self.is_given || trusted == Some(self.contract.digest) || (was_built_in && self.path.is_none()) {
            return Ok(Standing::Trusted);
        }
        let before = trusted_text(journal, &self.origin)?.filter(|_| !was_built_in);
        Ok(before.map_or(Standing::New, Standing::Changed))
    }

    /// Puts it in force, unless a person has yet to accept it.
    pub fn require_trust(&self, site: &Site, journal: &Journal) -> Result<()> {
        let standing = self.standing(journal)?;
        if let Standing::Opens(rules) = &standing {
            let rules = assent_core::text::some_of(rules, 5);
            bail!("the server's contract opens more of this machine ({rules}); agree with `assent trust`");
        }
        ensure!(
            standing == Standing::Trusted,
            "{} is not trusted; read it, then run `{}`",
            self.name(site),
            self.trust_command()
        );
        match (self.is_served, self.is_given) {
            (true, _) => Ok(()),
            (_, true) => self.trust(journal, &site.user),
            _ => Ok(block_on(journal.trust_if_none(&self.origin, &self.contract, &site.user))?),
        }
    }

    pub fn trust(&self, journal: &Journal, by: &str) -> Result<()> {
        if self.is_served {
            return Ok(journal.consent(&self.contract)?);
        }
        Ok(block_on(journal.trust(&self.origin, &self.contract, by))?)
    }

    /// What to call it in a message.
    pub fn name(&self, site: &Site) -> String {
        if let Some(server) = site.server.as_ref().filter(|_| self.is_served) {
            return format!("the contract of {}", server.url);
        }
        let shown = |path: &PathBuf| path.strip_prefix(site.root()).unwrap_or(path).display().to_string();
        self.path.as_ref().map_or("the built-in contract".into(), shown)
    }

    /// The command that trusts it.
    pub fn trust_command(&self) -> String {
        match self.origin.as_str() {
            PROJECT => "assent trust".into(),
            path => {
                format!("assent trust --contract {}", shlex::try_quote(path).unwrap_or_default())
            }
        }
    }
}

fn read(path: &Path) -> Result<Contract> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(SIZE_LIMIT as u64 + 1).read_to_string(&mut text));
    read.with_context(|| format!("cannot read the contract {}", path.display()))?;
    Contract::parse(&text).map_err(|error| anyhow!("{}, {error}", path.display()))
}

fn trusted_text(journal: &Journal, origin: &str) -> Result<Option<String>> {
    let trusted = journal.read(|state| state.trusted(origin));
    Ok(trusted.map(|(_, position)| journal.contract_text(position)).transpose()?)
}
