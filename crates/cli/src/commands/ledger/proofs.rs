//! `verify`, `export`, `receipt` and `key`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use assent_audit::{History, Receipt, awaits_outcome};
use assent_core::text::count;
use assent_core::{ActionId, Event, Record};
use assent_ledger::{Damage, Ledger, Pins, Report};
use assent_supervisor::Site;
use serde_json::{Value, json};

use super::{Published, Records, parse_file, recovered};
use crate::ui::{self, safe};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Check that no record was changed, removed or added
    #[command(after_help = "Exit code: 0 if the records are intact, 1 if not.")]
    Verify {
        #[command(flatten)]
        records: Records,
        /// Check a receipt instead of the project's ledger
        #[arg(long, value_name = "FILE", conflicts_with_all = ["bundle", "checkpoint"])]
        receipt: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the ledger to a folder that a stranger can verify
    Export {
        /// Where to write it; an earlier export is never overwritten
        dir: PathBuf,
    },
    /// Print one action with its evidence and proofs, for `verify --receipt`
    Receipt {
        /// The action, such as a12, from `assent log`
        id: ActionId,
    },
    /// Print the ledger's public keys, for `verify --key`, or rotate them
    Key {
        #[command(subcommand)]
        action: Option<KeyAction>,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum KeyAction {
    /// Sign with a new key; the old one vouches for it and is erased
    Rotate,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let (out, ledger) = (&mut io::stdout(), || recovered(&Site::here()?));
        match self {
            Self::Verify { records, receipt, json } => {
                let is_intact = match receipt {
                    Some(path) => verify_receipt(&path, &records.pins()?, json)?,
                    None => verify(&records, json)?,
                };
                return Ok(if is_intact { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            Self::Export { dir } => {
                let size = super::export(&Site::here()?, &dir)?.size();
                ui::say(format_args!("exported {} to {}", count(size as usize, "record"), dir.display()));
            }
            Self::Receipt { id } => {
                writeln!(out, "{}", serde_json::to_string_pretty(&Receipt::of(&ledger()?, id)?)?)?;
            }
            Self::Key { action: None } if Site::here()?.server.is_some() => {
                write!(out, "{}", Site::here()?.journal()?.signature()?.0)?;
            }
            Self::Key { action: None } => write!(out, "{}", ledger()?.durable_checkpoint()?.0)?,
            Self::Key { action: Some(KeyAction::Rotate) } => {
                write!(out, "{}", ledger()?.rotate_key()?)?;
                ui::say(
                    "the key is rotated; earlier pins still work, but if the old key leaked, replace them with this",
                );
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The exit code is the answer, so a closed pipe must not change it.
fn verify(records: &Records, json: bool) -> Result<bool> {
    let (history, pins) = records.open()?;
    let mut report = history.verify(&pins)?;
    if let History::Ledger(ledger) = &history
        && report.is_intact()
    {
        report.damage = damage_since_publishing(ledger)?;
    }
    let text = if json { integrity(&report).to_string() } else { report.to_string() };
    writeln!(io::stdout(), "{text}").ok();
    Ok(report.is_intact())
}

fn damage_since_publishing(ledger: &Ledger) -> Result<Option<Damage>> {
    match Published::of(&Site::here()?)?.last_sent()?.map(|last| ledger.check_extends(&last)) {
        Some(Err(assent_ledger::Error::Damaged(damage))) => Ok(Some(damage)),
        checked => Ok(checked.transpose().map(|_| None)?),
    }
}

pub fn integrity(report: &Report) -> Value {
    json!({
        "intact": report.is_intact(),
        "records": report.size,
        "unsigned": report.unsigned,
        "key_pinned": report.key_pinned,
        "pinned_size": report.pinned_size,
        "damage": report.damage.as_ref().map(|damage| json!({
            "kind": format!("{:?}", damage.kind).to_lowercase(),
            "first": damage.range.as_ref().map(|range| range.start),
            "last": damage.range.as_ref().map(|range| range.end.saturating_sub(1)),
            "detail": damage.detail,
        })),
    })
}

fn verify_receipt(path: &Path, pins: &Pins, json: bool) -> Result<bool> {
    let (action, checked) = parse_file(path, |text| {
        let receipt = Receipt::parse(text)?;
        Ok((receipt.action, receipt.check(pins)?))
    })?;
    let (damage, records) = checked.map_or_else(|damage| (Some(damage), Vec::new()), |all| (None, all));
    let report = Report { damage, size: records.len() as u64, key_pinned: pins.key.is_some(), ..Report::default() };
    let out = &mut anstream::stdout();
    if json {
        let mut row = integrity(&report);
        (row["action"], row["proven"]) = (json!(action), json!(records));
        ui::write_json(out, &row).ok();
    } else {
        write_receipt(out, action, &report, &records).ok();
    }
    Ok(report.is_intact())
}

fn write_receipt(out: &mut dyn Write, id: ActionId, report: &Report, records: &[Record]) -> io::Result<()> {
    if let Some(damage) = &report.damage {
        return writeln!(out, "damaged: {}", safe(&damage.to_string()));
    }
    writeln!(out, "intact: a signed ledger holds {id} and {}", count(records.len() - 1, "other record"))?;
    records.iter().try_for_each(|record| ui::write_record(out, record))?;
    let has = |is_it: &dyn Fn(&Event) -> bool| records.iter().any(|record| is_it(&record.event));
    if has(&|event| matches!(event, Event::Decision(one) if one.decision.id == id && awaits_outcome(one)))
        && !has(&|event| matches!(event, Event::Outcome { action, .. } if *action == id))
    {
        writeln!(out, "It holds no outcome, so it proves that {id} was allowed, not how it went.")?;
    }
    if !report.key_pinned {
        writeln!(
            out,
            "The key is not pinned, so anyone could have made this receipt. Give --key a copy kept elsewhere."
        )?;
    }
    Ok(())
}
