//! `assent projects`: the projects of a database.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_authority::block_on;
use assent_supervisor::{Site, Source};
use serde_json::json;

use crate::ui::{self, DIM, safe};

/// List the projects of a database, or set one up
#[derive(clap::Args)]
pub struct Projects {
    #[command(subcommand)]
    change: Option<Change>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Change {
    /// Create a project, which every replica then serves at /p/NAME
    Add {
        /// Up to 64 letters, digits, dots, hyphens and underscores
        name: String,
        /// Its contract [default: the built-in one]
        #[arg(long, value_name = "FILE")]
        contract: Option<std::path::PathBuf>,
        /// Add this person as admin and reviewer, and print their token
        #[arg(long, value_name = "PERSON")]
        admin: Option<String>,
    },
    /// Put a contract in force for a project, on every replica
    Trust {
        /// The project
        name: String,
        /// The contract to put in force
        #[arg(long, value_name = "FILE")]
        contract: std::path::PathBuf,
    },
}

impl Projects {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let database = site.storage.database.as_ref().context("name a database with --database or ASSENT_DATABASE")?;
        let (name, contract, admin, is_new) = match self.change {
            None => return list(&site, database.projects()?, self.json),
            Some(Change::Add { name, contract, admin }) => (name, contract, admin, true),
            Some(Change::Trust { name, contract }) => (name, Some(contract), None, false),
        };
        let source = contract.map(|path| Source::find(&site, Some(&path))).transpose()?;
        let site = site.without_files(&name)?;
        let (place, exists) = (site.location(), site.location().exists()?);
        ensure!(exists || is_new, "{place} does not exist; `assent projects add` creates it");
        let journal = site.journal()?;
        let source = source.map_or_else(|| Source::in_ledger(&site, &journal), |given| Ok(given.for_project()))?;
        if is_new {
            let founded = block_on(journal.found(&source.origin, &source.contract, &site.user, admin.as_deref()));
            if let Some((token, admin)) = founded.with_context(|| format!("cannot add {place}"))?.zip(admin) {
                writeln!(io::stdout(), "{token}")?;
                ui::say(format_args!("added {}; keep the token, which cannot be shown again", safe(&admin)));
            }
        } else {
            source.trust(&journal, &site.user)?;
        }
        journal.close()?;
        ui::say(format_args!("{} is under {}", safe(&place.to_string()), safe(&source.name(&site))));
        Ok(ExitCode::SUCCESS)
    }
}

fn list(site: &Site, names: Vec<String>, json: bool) -> Result<ExitCode> {
    let (out, width) = (&mut anstream::stdout(), names.iter().map(String::len).max().unwrap_or_default());
    for name in &names {
        let ledger = site.without_files(name)?.ledger()?;
        let (records, key) = (ledger.size()?, ledger.verifier_key());
        if json {
            ui::write_json(out, &json!({ "name": name, "records": records, "origin": key.origin() }))?;
        } else {
            writeln!(out, "{name:width$}  {DIM}{}{DIM:#}", assent_core::text::count(records as usize, "record"))?;
        }
    }
    super::say_if_none(names.is_empty(), json, "there is no project yet; see `assent projects add` and `assent move`");
    Ok(ExitCode::SUCCESS)
}
