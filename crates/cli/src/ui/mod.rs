//! Everything that reaches the terminal. Text from agents goes through [`safe`] or [`safe_lines`] first.

mod diff;
mod pager;
mod records;
mod screen;
mod summary;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use assent_audit::Tone;
use assent_core::text::printable;
use jiff::Timestamp;

pub use self::diff::write_diff;
pub use self::pager::paged;
pub use self::records::{write_record, write_record_in_full};
pub use self::screen::Screen;
pub use self::summary::{report_delivery, report_landed, report_left_out, report_refusals, report_unfinished};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// With secrets masked, and with nothing that could drive a terminal. Shorten the text afterwards, not before.
pub fn safe(text: &str) -> Cow<'_, str> {
    match assent_supervisor::redact(text) {
        Some(masked) => printable(&masked).into_owned().into(),
        None => printable(text),
    }
}

/// A message from Assent itself. It goes to standard error, and a closed terminal does not stop the work.
pub fn say(text: impl Display) {
    detail(format_args!("{BOLD}assent:{BOLD:#} {text}"));
}

pub fn detail(text: impl Display) {
    anstream::stderr().write_all(format!("{text}\n").as_bytes()).ok();
}

/// An indented line under a message, with a label in the margin.
pub fn field(label: &str, text: impl Display) {
    detail(format_args!("  {DIM}{label:<9}{DIM:#}{text}"));
}

pub fn error(error: &anyhow::Error) {
    let text = format!("{error:#}");
    say(format_args!("{BAD}error:{BAD:#} {}", text.lines().map(safe).collect::<Vec<_>>().join("\n")));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The answer in lower case. End of input is "n".
pub fn ask(question: &str) -> Result<String> {
    write!(anstream::stderr(), "{BOLD}assent:{BOLD:#} {question} ")?;
    let answer = io::stdin().lines().next().transpose()?;
    Ok(answer.map_or("n".into(), |answer| answer.trim().to_lowercase()))
}

pub fn confirm(question: &str, by_default: bool) -> Result<bool> {
    let answer = ask(&format!("{question} {}", if by_default { "[Y/n]" } else { "[y/N]" }))?;
    Ok(if answer.is_empty() { by_default } else { answer == "y" || answer == "yes" })
}

pub fn write_json(out: &mut dyn Write, row: &impl serde::Serialize) -> Result<()> {
    out.write_all(&serde_json::to_vec(row)?)?;
    Ok(out.write_all(b"\n")?)
}

/// A program's output, without its colours and with nothing else that could drive a terminal.
pub fn safe_lines(text: &str) -> impl DoubleEndedIterator<Item = String> {
    text.lines().map(|line| safe(&anstream::adapter::strip_str(line).to_string()).into_owned())
}

pub fn style_of(tone: impl Into<Tone>) -> Style {
    match tone.into() {
        Tone::Plain => ACCENT,
        Tone::Good => GOOD,
        Tone::Doubtful => WARN,
        Tone::Bad => BAD,
    }
}

pub fn local_time(time: Timestamp) -> impl Display {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
