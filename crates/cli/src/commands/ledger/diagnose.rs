//! `assent diagnose`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use assent_audit::Failure;
use assent_supervisor::Site;

use super::{cite, recovered};
use crate::ui::{self, ACCENT, BOLD, DIM, GOOD, safe};

/// Sort a run's failures by cause, with a next step for each
#[derive(clap::Args)]
pub struct Diagnose {
    /// A run or an instruction [default: the latest]
    id: Option<String>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

impl Diagnose {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let id = self.id.map_or_else(|| latest(&site), Ok)?;
        let (failures, out) = (assent_audit::diagnose(&recovered(&site)?, &id)?, &mut anstream::stdout());
        match self.json {
            true => failures.iter().try_for_each(|failure| ui::write_json(out, failure))?,
            false if failures.is_empty() => writeln!(out, "The ledger shows no failure in {id}.")?,
            false => write_layers(out, &id, &failures)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn latest(site: &Site) -> Result<String> {
    let latest = site.existing_journal()?.and_then(|journal| {
        journal.read(|state| {
            let run = state.runs().next_back().map(|run| run.id.to_string());
            run.or_else(|| state.instructions().next_back().map(|one| one.id.to_string()))
        })
    });
    latest.context(crate::commands::NOTHING_HAS_RUN)
}

fn write_layers(out: &mut dyn Write, id: &str, failures: &[Failure]) -> io::Result<()> {
    writeln!(out, "Failures in {id}. `assent log N` shows a record in full.")?;
    for layer in failures.chunk_by(|a, b| a.layer == b.layer) {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", layer[0].layer)?;
        for failure in layer {
            let times = if failure.times > 1 { format!("{} times; ", failure.times) } else { String::new() };
            writeln!(out, "  {}\n    {DIM}{times}{}{DIM:#}", safe(&failure.what), cite(&failure.records))?;
            match failure.resolved {
                true => writeln!(out, "    {GOOD}resolved{GOOD:#}: it passed later, or a person settled it")?,
                false => writeln!(out, "    {ACCENT}next{ACCENT:#}: {}", safe(&failure.next))?,
            }
        }
    }
    Ok(())
}
