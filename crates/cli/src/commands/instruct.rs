//! `instruct` and `instructions`: queueing work, and ending it.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use assent_authority::{Authority, Journal, NewInstruction, block_on};
use assent_core::{Instruction, InstructionId};
use assent_supervisor::{Site, Source};

use super::{ContractChoice, contract, listed_by, people, say_if_none};
use crate::ui::{self, ACCENT, DIM, safe};

/// More than an instruction may hold, so that the authority refuses it instead of getting it cut short.
const READ_LIMIT: u64 = 2 << 20;

const NONE_IS_OPEN: &str = "no instruction is open";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Queue work for an agent, and print its id; you are responsible for it
    Instruct(Instruct),
    /// List open instructions, or finish or revoke one
    #[command(args_conflicts_with_subcommands = true)]
    Instructions {
        #[command(subcommand)]
        end: Option<End>,
        /// Include the latest that have ended
        #[arg(long)]
        all: bool,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
#[command(after_help = "To instruct as a member, put that person's token in ASSENT_TOKEN.")]
pub struct Instruct {
    #[command(flatten)]
    contract: ContractChoice,
    /// The agent that is to do it
    agent: String,
    /// What to do; - reads it from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// Instructions of one task share a workspace and a conversation
    #[arg(long, value_name = "NAME", default_value = "main")]
    task: String,
    /// The message or ticket that this came from
    #[arg(long, value_name = "TEXT")]
    source: Option<String>,
    /// Whose task it is [default: its owner so far, else you]
    #[arg(long, value_name = "PERSON")]
    owner: Option<String>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum End {
    /// End an instruction; its held change can still land
    Finish {
        /// The instruction, such as i12
        id: InstructionId,
    },
    /// Take an instruction back, with its runs, approvals and held change
    Revoke {
        /// The instruction, such as i12
        id: InstructionId,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let journal = match (site.existing_journal()?, &self) {
            (Some(journal), _) => journal,
            (None, Self::Instructions { end: None, json, .. }) => {
                say_if_none(true, *json, NONE_IS_OPEN);
                return Ok(ExitCode::SUCCESS);
            }
            (None, _) => super::project_journal(&site)?,
        };
        let caller = || people::caller(&site, &journal);
        match self {
            Self::Instruct(instruct) => instruct.queue(&site, &journal)?,
            Self::Instructions { end: None, all, json } => list(&journal, all, json)?,
            Self::Instructions { end: Some(End::Finish { id }), .. } => {
                block_on(journal.finish_instruction(&caller()?, id)).map_err(listed_by("instructions"))?;
                ui::say(format_args!("finished {id}"));
            }
            Self::Instructions { end: Some(End::Revoke { id, reason }), .. } => {
                block_on(journal.revoke_instruction(&caller()?, id, reason)).map_err(listed_by("instructions"))?;
                ui::say(format_args!("revoked {id}"));
            }
        }
        journal.close()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Instruct {
    fn queue(self, site: &Site, journal: &Journal) -> Result<()> {
        let Self { contract: choice, agent, text, task, source, owner } = self;
        let caller = people::caller(site, journal)?;
        let text = match text.join(" ") {
            dash if dash == "-" => {
                io::read_to_string(io::stdin().take(READ_LIMIT)).context("cannot read the instruction")?
            }
            typed => typed,
        };
        let found = Source::in_force(site, journal, choice.path.as_deref())?;
        if !found.is_served {
            contract::ask_for_trust(site, journal, &found)?;
            found.require_trust(site, journal)?;
        }
        let authority = Authority::new(journal.clone(), &found.origin, found.contract, Duration::ZERO);
        let new = NewInstruction { agent: agent.clone(), task, text, source, owner };
        writeln!(io::stdout(), "{}", block_on(authority.instruct(&caller, new))?)?;
        ui::say(format_args!("queued; `assent work {} -- COMMAND` serves it", safe(&agent)));
        Ok(())
    }
}

fn list(journal: &Journal, all: bool, json: bool) -> Result<()> {
    let listed: Vec<Instruction> =
        journal.read(|state| state.instructions().filter(|one| all || one.status.is_open()).cloned().collect());
    say_if_none(listed.is_empty(), json, NONE_IS_OPEN);
    let out = &mut anstream::stdout();
    listed.iter().try_for_each(|one| {
        if json {
            return ui::write_json(out, one);
        }
        let Instruction { id, status, agent, responsible, task, summary, .. } = one;
        let who = format!("{agent} for {responsible}, task {task}:");
        let (who, summary) = (safe(&who), summary.replace('\n', " "));
        Ok(writeln!(out, "{ACCENT}{id:>6}{ACCENT:#} {status:<9}{DIM}{who}{DIM:#} {}", safe(&summary))?)
    })
}
