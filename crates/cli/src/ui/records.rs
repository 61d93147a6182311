//! Ledger records, for people. Their secrets were masked when they were written.

use std::io::{self, Write};

use assent_audit::{Line, describe};
use assent_core::text::printable;
use assent_core::{Event, Record};

use super::{DIM, local_time, safe_lines, style_of};

/// A line for the record, and one for each reason or finding.
pub fn write_record(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    let Line { id, tone, word, text, details } = describe(record);
    let (time, style) = (local_time(record.time), style_of(tone));
    writeln!(out, "{DIM}{time}{DIM:#} {id:>6} {style}{word:<9}{style:#} {}", printable(text.trim_end()))?;
    details.iter().try_for_each(|line| writeln!(out, "{:37}{DIM}{}{DIM:#}", "", printable(line)))
}

/// With a gate's whole output, or an action's every argument.
pub fn write_record_in_full(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    write_record(out, record)?;
    match &record.event {
        Event::Evidence { evidence, .. } => {
            let findings = evidence.findings.iter().skip(10).map(|finding| printable(&finding.message).into_owned());
            findings.chain(safe_lines(&evidence.output)).try_for_each(|line| writeln!(out, "{line}"))
        }
        event => serde_json::to_string_pretty(event)?.lines().try_for_each(|line| writeln!(out, "{}", printable(line))),
    }
}
