//! What an agent runs from inside its sandbox: `hook` and `report`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use assent_core::ReportStatus;
use assent_supervisor::{BLOCK, Dialect, Verb};

use super::HELD;
use crate::ui;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Answer one event of an agent's hooks; a run installs this by itself
    Hook {
        /// Whose format the event on standard input has
        #[arg(value_parser = ["claude", "codex", "gemini"])]
        agent: String,
    },
    /// Say, inside a run, how the work ended; "complete" is checked
    #[command(after_help = "Exit code: 0 if the report stands, 75 if not.")]
    #[command(group = clap::ArgGroup::new("what").required(true).args(["word", "status", "records"]))]
    Report {
        /// How the work ended
        #[arg(value_name = "STATUS")]
        word: Option<Status>,
        /// The same as STATUS
        #[arg(long)]
        status: Option<Status>,
        /// Records that back the claim, such as a12; they must have succeeded and be fresh
        #[arg(long, value_name = "ID", value_delimiter = ',', num_args = 1..)]
        evidence: Vec<String>,
        /// What is missing or unchecked
        #[arg(long, value_name = "TEXT")]
        limitation: Option<String>,
        /// What a person should do next
        #[arg(long, value_name = "TEXT")]
        next_action: Option<String>,
        /// List the latest calls that succeeded, with their ids
        #[arg(long)]
        records: bool,
        /// With --records: print JSON Lines
        #[arg(long, requires = "records")]
        json: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Status {
    Complete,
    Blocked,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let (verb, is_json) = match self {
            Self::Hook { agent } => {
                return Dialect::named(&agent).map(hook).context("no such agent");
            }
            Self::Report { records: true, json, .. } => (Verb::Records { json }, json),
            Self::Report { word, status, evidence, limitation, next_action, .. } => {
                let status = match word.or(status) {
                    Some(Status::Complete) => ReportStatus::Complete,
                    _ => ReportStatus::Blocked,
                };
                (
                    Verb::Report(Box::new(assent_core::Report {
                        status,
                        evidence,
                        limitation,
                        next_action,
                        landing: None,
                    })),
                    false,
                )
            }
        };
        let (stands, text) = verb.ask(io::empty())?;
        let lines: Vec<String> =
            if is_json { text.lines().map(Into::into).collect() } else { ui::safe_lines(&text).collect() };
        lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
        Ok(if stands { ExitCode::SUCCESS } else { HELD.into() })
    }
}

fn hook(dialect: Dialect) -> ExitCode {
    let answered = Verb::Hook { dialect }.ask(io::stdin().lock());
    match answered.and_then(|(_, text)| Ok(io::stdout().write_all(text.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui::error(&error);
            BLOCK.into()
        }
    }
}
