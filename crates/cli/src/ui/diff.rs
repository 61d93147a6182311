//! A unified diff, for a person or for `git apply`.

use std::io::{self, IsTerminal, Write};

use anstyle::Style;
use assent_core::text::printable;

use super::{ACCENT, BAD, BOLD, GOOD};

/// At a terminal, coloured and with control characters made visible.
pub fn write_diff(out: &mut dyn Write, diff: &[u8]) -> io::Result<()> {
    let mut in_hunk = false;
    for line in String::from_utf8_lossy(diff).split_terminator('\n') {
        in_hunk = (in_hunk || line.starts_with("@@")) && !line.starts_with("diff ");
        let style = match line.as_bytes().first() {
            _ if !in_hunk => BOLD,
            Some(b'@') => ACCENT,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => Style::new(),
        };
        let line = if io::stdout().is_terminal() { line.strip_suffix('\r').unwrap_or(line) } else { line };
        writeln!(out, "{style}{}{style:#}", printable(line))?;
    }
    Ok(())
}
