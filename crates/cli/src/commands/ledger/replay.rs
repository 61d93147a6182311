//! `assent replay`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use assent_audit::{Derived, Replayed, Totals};
use assent_core::State;
use assent_core::text::count;
use assent_supervisor::{Site, Source};
use jiff::Timestamp;
use serde_json::json;

use super::Records;
use crate::ui::{self, BOLD, DIM, safe};

/// Derive past decisions again, or see what another contract would change
#[derive(clap::Args)]
#[command(after_help = "Exit code: 1 if a decision does not follow from its own contract and records.")]
pub struct Replay {
    /// Stop after this record, and show the state there
    #[arg(long, value_name = "N", value_parser = position)]
    at: Option<u64>,
    /// Show the past decisions that this contract would change
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    #[command(flatten)]
    records: Records,
    /// Print JSON Lines: each decision that is not the same, then the totals
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub fn execute(self) -> Result<ExitCode> {
        let proposed = self.contract.map(|path| Source::find(&Site::here()?, Some(&path))).transpose()?;
        let (history, pins) = self.records.open()?;
        let report = history.verify(&pins)?;
        if let Some(damage) = report.damage {
            bail!("damaged records cannot be replayed: {damage}");
        }
        let end = self.at.map_or(report.size, |at| at.saturating_add(1));
        ensure!(end <= report.size, "there are only {}, numbered from 0", count(report.size as usize, "record"));
        let proposed = proposed.as_ref().map(|source| &*source.contract);
        let replay = assent_audit::Replay { end, proposed, redact: assent_supervisor::redact };
        let out = &mut anstream::AutoStream::new(
            Box::new(BufWriter::new(io::stdout())) as Box<dyn Write>,
            anstream::AutoStream::choice(&io::stdout()),
        );
        let (totals, state, time) = replay.run(&history, &mut |row| {
            if self.json {
                ui::write_json(out, &row).ok()
            } else {
                write_row(out, &row).ok()
            };
        })?;
        if self.json {
            let state = self.at.map(|_| &state);
            ui::write_json(out, &json!({"result": "totals", "totals": totals, "state": state})).ok();
        } else {
            writeln!(out, "{}", summary(&totals, proposed.is_some())).ok();
            time.filter(|_| self.at.is_some()).map(|time| write_state(out, &state, time));
        }
        out.flush().ok();
        let fails = proposed.is_none() && totals.differs + totals.needs_evidence + totals.underivable > 0;
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// A record's number, or any id.
fn position(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.strip_prefix(['a', 'q', 'e', 'r', 'i']).unwrap_or(text).parse()
}

pub fn write_row(out: &mut dyn Write, row: &Replayed) -> io::Result<()> {
    let (now, details) = match &row.derived {
        Derived::Same | Derived::Reworded => {
            (row.recorded.to_string(), vec!["Its reasons are now worded differently.".into()])
        }
        Derived::Differs { verdict, reasons } => (verdict.to_string(), reasons.clone()),
        Derived::NeedsEvidence { gates } => {
            ("?".into(), vec![format!("It depends on {}, for which no evidence is recorded.", gates.join(", "))])
        }
        Derived::Masked => ("?".into(), vec!["A secret in it was masked, so it cannot be derived again.".into()]),
        Derived::Underivable { why } => ("?".into(), vec![format!("It cannot be derived again: {why}.")]),
    };
    let change = format!("{} → {now}", row.recorded);
    writeln!(out, "{:>7} {BOLD}{change:<17}{BOLD:#} {}", row.id, safe(&row.action))?;
    details.iter().try_for_each(|line| writeln!(out, "{:26}{DIM}{}{DIM:#}", "", safe(line)))
}

pub fn summary(totals: &Totals, is_proposal: bool) -> String {
    let parts = [
        (totals.differs, if is_proposal { "would change" } else { "different" }),
        (totals.needs_evidence, "left to gates that have not run"),
        (totals.reworded, "the same in other words"),
        (totals.masked, "not checked, because secrets were masked"),
        (totals.underivable, "not derivable"),
    ];
    let others = parts.iter().filter(|part| part.0 > 0).map(|(number, what)| format!(", {number} {what}"));
    format!(
        "{} in {}: {} {}{}",
        count(totals.decisions as usize, "decision"),
        count(totals.records as usize, "record"),
        totals.same,
        if is_proposal { "unchanged" } else { "derived exactly" },
        others.collect::<String>()
    )
}

fn write_state(out: &mut dyn Write, state: &State, time: Timestamp) -> io::Result<()> {
    writeln!(out, "After record {}, at {}:", state.size() - 1, ui::local_time(time))?;
    let runs = state.runs().filter(|run| run.is_open()).map(|run| {
        let doing = if run.holder.is_some() { "is running" } else { "holds a change" };
        format!("{} {doing}, for {}: {}", run.id, run.subject.responsible, run.command)
    });
    let instructions = state.instructions().filter(|one| one.status.is_open());
    let instructions =
        instructions.map(|one| format!("{} is {} for {}: {}", one.id, one.status, one.agent, one.summary));
    let approvals = state.live_approvals(time).map(|one| {
        let standing = one.approved_by.as_ref().map_or("is open".into(), |by| format!("is approved by {by}"));
        format!("{} {standing}: {}", one.id, one.summary)
    });
    let permits = state.permits().map(|(id, _)| format!("{id} awaits its outcome"));
    let pauses = state.pauses().map(ToString::to_string);
    let lines: Vec<_> = pauses.chain(instructions).chain(runs).chain(approvals).chain(permits).collect();
    if lines.is_empty() {
        return writeln!(out, "  nothing is running, held, open or paused");
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {}", safe(line)))
}
