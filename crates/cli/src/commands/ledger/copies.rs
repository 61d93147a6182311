//! `assent move`, `backup` and `restore`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use assent_core::Scope;
use assent_core::text::{count, some_of};
use assent_ledger::{Error, Ledger, Seal};
use assent_supervisor::Site;

use super::published::Published;
use crate::ui::{self, safe};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Move the ledger, with its keys, to the database in --database
    Move {
        /// Move it from the database to this machine instead
        #[arg(long)]
        local: bool,
    },
    /// Copy the ledger and its key to a folder, while work goes on
    Backup {
        /// A new folder, or an earlier backup to bring up to date
        dir: PathBuf,
    },
    /// Bring back a ledger from a backup, under a new key
    Restore {
        /// What `assent backup` wrote; leave it out after restoring a database with PostgreSQL's own tools
        #[arg(required_unless_present = "accept_loss")]
        dir: Option<PathBuf>,
        /// Go on although later records are lost; approvals, budgets and revocations since then are forgotten
        #[arg(long)]
        accept_loss: bool,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        match self {
            Self::Move { local: false } => {
                ensure!(site.location().is_shared(), "say where to: --database URL, or --local");
                let local = site.with_local_ledger();
                local.ledger()?;
                let _lock = lock(&local)?;
                move_ledger(&local, &site)?;
            }
            Self::Move { local: true } => move_home(&site)?,
            Self::Backup { dir } => back_up(&site, &dir)?,
            Self::Restore { dir: Some(dir), accept_loss } => restore(&site, &dir, accept_loss)?,
            Self::Restore { dir: None, .. } => {
                let size = site.ledger()?.accept_loss()?.size();
                ui::say(format_args!("going on from {}, under a new key; restart every replica", records(size)));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// For `serve --database`. Replicas that start together take turns.
pub fn move_if_new(site: &Site) -> Result<()> {
    let local = site.with_local_ledger();
    if !site.location().is_shared() || !local.location().exists()? {
        return Ok(());
    }
    let _lock = lock(&local)?;
    let (exists, seal) = (site.location().exists()?, local.ledger()?.seal()?);
    if (!exists && seal.is_none()) || (exists && site.ledger()?.seal()? == Some(Seal::Arriving)) {
        return move_ledger(&local, site);
    }
    if seal.is_none() {
        ui::say(format_args!("{} has a ledger of its own, so the local one stays here", place(site)));
    }
    Ok(())
}

fn lock(local: &Site) -> Result<File> {
    let lock = File::create(local.state("move.lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn move_ledger(from: &Site, to: &Site) -> Result<()> {
    let ledger = from.ledger()?;
    if ledger.seal()?.is_none() {
        let going = |state: &assent_core::State| state.going(&Scope::Project).map(|run| run.id.to_string()).collect();
        let going: Vec<_> = from.journal()?.read(going);
        ensure!(
            going.is_empty(),
            "the ledger cannot move during {}; wait, or use `assent stop`, with RUN --lost if its machine is gone",
            some_of(&going, 10)
        );
        from.salt()?;
    }
    let size = ledger.move_to(to.location())?;
    ui::say(format_args!("moved the ledger, with {}, to {}; commands here now use it", records(size), place(to)));
    if to.location().is_shared() {
        ui::say("no password was stored: keep it in ASSENT_DATABASE, PGPASSWORD or ~/.pgpass");
        ui::say("its key is encrypted under the database's secret, which every replica needs; keep a copy of that");
    }
    Ok(())
}

fn move_home(site: &Site) -> Result<()> {
    let local = site.with_local_ledger();
    if !site.location().is_shared() {
        ensure!(local.ledger()?.seal()?.is_none(), "a move has not finished; give its --database and --project again");
        ui::say("the ledger is on this machine already");
        return Ok(());
    }
    move_ledger(site, &local)?;
    // Held changes belong to the ledger's runs. This does nothing if they are in place, or if there are none.
    fs::rename(site.state("workspace"), local.state("workspace")).ok();
    Ok(())
}

fn back_up(site: &Site, dir: &Path) -> Result<()> {
    let is_empty = fs::read_dir(dir).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty || Seal::of(dir)?.is_some(), "{} is neither empty nor a backup", dir.display());
    let ledger = super::recovered(site)?;
    // An agent gets a copy of the project, and must not get the key with it.
    let is_exposed = site.project.is_git() && site.path_from_root(dir).is_relative();
    ensure!(!is_exposed, "a backup holds the ledger's key; put it outside the project");
    site.salt()?;
    let size = ledger.back_up(&dir.into())?.size();
    ui::say(format_args!("backed up {} to {}; it holds the key, so keep it private", records(size), dir.display()));
    Ok(())
}

fn restore(site: &Site, dir: &Path, accepts_loss: bool) -> Result<()> {
    let backup = Ledger::open_existing(dir).with_context(|| format!("cannot use {} as a backup", dir.display()))?;
    let (published, origin) = (Published::of(site)?, backup.verifier_key().origin().to_owned());
    let known = published.read_back().into_iter().chain(published.last_sent()?);
    let latest = known.filter(|checkpoint| checkpoint.origin() == origin).max_by_key(|checkpoint| checkpoint.size());
    let is_behind = match latest.as_ref().map(|latest| backup.check_extends(latest)) {
        Some(Err(Error::Damaged(_))) => true,
        checked => checked.transpose().map(|_| false)?,
    };
    if let Some(latest) = latest.filter(|_| is_behind && !accepts_loss) {
        bail!(
            "the backup holds {}, and does not contain the published checkpoint of {}; use a later backup, or add \
             --accept-loss",
            records(backup.size()?),
            records(latest.size())
        );
    }
    let size = backup.restore_to(site.location())?;
    ui::say(format_args!(
        "restored {} to {}, under a new key that the old one vouches for",
        records(size),
        place(site)
    ));
    ui::say("whatever came after the backup is forgotten: check people, tokens, approvals and budgets");
    if is_behind {
        ui::say("the published checkpoints prove the loss, so `verify` fails until you replace their places");
    }
    Ok(())
}

fn place(site: &Site) -> String {
    safe(&site.location().to_string()).to_string()
}

fn records(size: u64) -> String {
    count(size as usize, "record")
}
