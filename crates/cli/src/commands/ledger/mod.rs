//! Questions to the ledger, proofs of its answers, and drills of the contract.

mod audit;
mod checkpoint;
mod copies;
mod diagnose;
mod drill;
mod log;
mod proofs;
mod published;
mod replay;
mod suggest;

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_audit::History;
use assent_ledger::{Checkpoint, Ledger, Pins};
use assent_supervisor::Site;
use tempfile::TempDir;

pub use self::copies::move_if_new;
use self::published::Published;
pub use self::published::{publish_if_grown, publish_in_background};

/// For a receipt, a key, a list of checkpoints or a claim.
const FILE_LIMIT: u64 = 256 << 20;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Log(log::Log),
    #[command(flatten)]
    Proofs(proofs::Command),
    Checkpoint(checkpoint::Checkpoint),
    #[command(flatten)]
    Copies(copies::Command),
    Replay(replay::Replay),
    Audit(audit::Audit),
    Diagnose(diagnose::Diagnose),
    Drill(drill::Drill),
    Suggest(suggest::Suggest),
}

// Which records to read, and what is known of them from elsewhere. A doc comment would replace the command's own.
#[derive(clap::Args)]
pub struct Records {
    /// Read an exported folder instead of the project's ledger
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// The ledger's key, from somewhere you trust
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// One or more earlier checkpoints, which the history must extend
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// A server's records under its signature, for as long as the command runs.
    #[arg(skip)]
    fetched: OnceCell<TempDir>,
}

impl Command {
    /// Whether a copy of the records will not do.
    pub fn needs_store(&self) -> bool {
        use proofs::Command::{Key, Receipt};
        matches!(self, Self::Checkpoint(_) | Self::Copies(_) | Self::Proofs(Receipt { .. } | Key { action: Some(_) }))
    }

    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Log(command) => command.execute(),
            Self::Proofs(command) => command.execute(),
            Self::Checkpoint(command) => command.execute(),
            Self::Copies(command) => command.execute(),
            Self::Replay(command) => command.execute(),
            Self::Audit(command) => command.execute(),
            Self::Diagnose(command) => command.execute(),
            Self::Drill(command) => command.execute(),
            Self::Suggest(command) => command.execute(),
        }
    }
}

impl Records {
    fn pins(&self) -> Result<Pins> {
        let key = self.key.as_ref().map(|path| parse_file(path, |text| Ok(text.parse()?)));
        let checkpoints = self.checkpoint.as_ref();
        let checkpoints = checkpoints.map(|path| parse_file(path, |text| Ok(Checkpoint::parse_all(text)?)));
        Ok(Pins { key: key.transpose()?, checkpoints: checkpoints.transpose()?.unwrap_or_default() })
    }

    /// The project's own ledger is also held to whatever was published of it.
    fn open(&self) -> Result<(History, Pins)> {
        let mut pins = self.pins()?;
        if let Some(dir) = &self.bundle {
            return Ok((History::Bundle(dir.clone()), pins));
        }
        let site = Site::here()?;
        if site.server.is_some() {
            let folder = tempfile::tempdir_in(site.create_state_home()?)?;
            export(&site, folder.path())?;
            return Ok((History::Bundle(self.fetched.get_or_init(|| folder).path().into()), pins));
        }
        pins.checkpoints.extend(Published::of(&site)?.read_back());
        Ok((History::Ledger(site.ledger()?.into()), pins))
    }
}

fn export(site: &Site, folder: &Path) -> Result<Checkpoint> {
    if site.server.is_none() {
        return Ok(recovered(site)?.export(folder)?);
    }
    let journal = site.journal()?;
    let signature = journal.signature()?;
    Ok(journal.ledger()?.export_signed(folder, signature)?)
}

/// First closes what a crash left open. A ledger that cannot be written can still be read.
fn recovered(site: &Site) -> Result<Ledger> {
    site.server.is_none().then(|| site.existing_journal());
    site.ledger()
}

fn parse_file<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let parsed = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= FILE_LIMIT, "it is over {} MiB", FILE_LIMIT >> 20);
        parse(str::from_utf8(&bytes).ok().context("it is not UTF-8 text; save it as UTF-8")?)
    };
    parsed().with_context(|| format!("cannot use {}", path.display()))
}

/// Positions, as `assent log` takes them.
fn cite(records: &[u64]) -> String {
    let positions: Vec<_> = records.iter().map(u64::to_string).collect();
    format!("record{} {}", if records.len() == 1 { "" } else { "s" }, positions.join(", "))
}
