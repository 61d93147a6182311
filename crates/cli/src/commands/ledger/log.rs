//! `assent log`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::{Context, Result};
use assent_audit::{decode, follow};
use assent_ledger::Ledger;
use assent_supervisor::Site;

use crate::ui;

/// Show what was decided, and why
#[derive(clap::Args)]
#[command(after_help = "At a terminal the newest record comes first; in a pipe, the oldest.")]
pub struct Log {
    /// A run or an instruction, for all its records; any other id or a record's number, for that record in full
    id: Option<String>,
    /// Only the last N records, oldest first
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "id")]
    last: Option<u64>,
    /// Print JSON Lines: the records as they are stored
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        if !site.has_ledger()? {
            ui::say("nothing has been recorded in this project");
            return Ok(ExitCode::SUCCESS);
        }
        let ledger = super::recovered(&site)?;
        let print = |out: &mut dyn Write| {
            match self.id.as_deref() {
                Some(id) if id.starts_with(['r', 'i']) => self.write_thread(&ledger, id, out),
                Some(id) => self.write_one(&ledger, id, out),
                None => self.write_all(&ledger, out),
            }?;
            Ok(out.flush()?)
        };
        if self.json { print(&mut BufWriter::new(io::stdout())) } else { ui::paged(print) }?;
        Ok(ExitCode::SUCCESS)
    }

    fn write_thread(&self, ledger: &Ledger, id: &str, out: &mut dyn Write) -> Result<()> {
        follow(ledger, id, |record, bytes| {
            if self.json { write_line(out, bytes) } else { ui::write_record(out, record) }?;
            // The next one may be millions of records away.
            Ok(out.flush()?)
        })
    }

    fn write_one(&self, ledger: &Ledger, id: &str, out: &mut dyn Write) -> Result<()> {
        let missing = || format!("there is no record {id}; see `assent log`");
        let position = id.strip_prefix(['a', 'q', 'e']).unwrap_or(id).parse().ok().with_context(missing)?;
        let bytes = ledger.get(position)?.with_context(missing)?;
        match self.json {
            true => Ok(write_line(out, &bytes)?),
            false => Ok(ui::write_record_in_full(out, &decode(position, &bytes)?)?),
        }
    }

    fn write_all(&self, ledger: &Ledger, out: &mut dyn Write) -> Result<()> {
        let mut write = |index, bytes: &[u8]| match self.json {
            true => Ok(write_line(out, bytes)?),
            false => Ok(ui::write_record(out, &decode(index, bytes)?)?),
        };
        let mut outcome: Result<()> = Ok(());
        let visit = |index, bytes: &[u8]| {
            outcome = write(index, bytes);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        match self.last {
            Some(last) => ledger.scan(ledger.size()?.saturating_sub(last).., visit),
            None if !self.json && io::stdout().is_terminal() => ledger.scan_back(.., visit),
            None => ledger.scan(.., visit),
        }?;
        outcome
    }
}

fn write_line(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(bytes).and_then(|()| out.write_all(b"\n"))
}
