//! `assent pause`, `resume` and `stop`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use assent_authority::{Braked, Journal, block_on};
use assent_core::text::some_of;
use assent_core::{Order, RunId, Scope};
use assent_supervisor::{Site, TOKEN_VARIABLE};

use crate::ui::{self, ACCENT, safe};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Freeze agents, their connections and their gates; no run starts
    Pause(Target),
    /// Lift a pause or a tripped loop breaker
    Resume(Target),
    /// End runs now, and hold their changes
    Stop {
        #[command(flatten)]
        target: Target,
        /// Its machine is gone, so close the run without it; its open permits become indeterminate
        #[arg(long, requires = "run")]
        lost: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// Only this run [default: the whole project]
    run: Option<RunId>,
    /// Only this agent
    #[arg(long, value_name = "NAME", conflicts_with = "run")]
    agent: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let is_lost = matches!(self, Self::Stop { lost: true, .. });
        let (order, Target { run, agent, reason }) = match self {
            Self::Pause(target) => (Order::Pause, target),
            Self::Resume(target) => (Order::Resume, target),
            Self::Stop { target, .. } => (Order::Stop, target),
        };
        let scope = run.map(Scope::Run).or(agent.map(Scope::Agent)).unwrap_or(Scope::Project);
        let site = Site::here()?;
        let is_new = site.server.is_none() && !site.location().is_shared() && !site.location().exists()?;
        let Braked { is_recorded, unacknowledged } = give(&site, order, scope.clone(), reason.as_deref())?;
        if !is_recorded {
            ui::say("the ledger cannot be written now; the order holds, and will be recorded later");
        }
        if let Some(run) = run.filter(|_| is_lost) {
            let journal = site.journal()?;
            block_on(journal.close_lost(&super::people::caller(&site, &journal)?, run))?;
            journal.close()?;
        } else if !unacknowledged.is_empty() {
            let runs: Vec<_> = unacknowledged.iter().map(RunId::to_string).collect();
            bail!(
                "the order is in force, but the supervisor of {} does not respond and may be suspended. It allows nothing more, and obeys as soon as it runs again; if it was suspended other than by Ctrl-Z, the agent's processes are still running, and killing it ends them",
                some_of(&runs, 10)
            );
        }
        let what = match &scope {
            Scope::Project if let Some(server) = &site.server => format!("the project at {}", server.url),
            Scope::Project if site.location().is_shared() => site.location().to_string(),
            Scope::Project => format!("the project {}", site.root().display()),
            scope => scope.to_string(),
        };
        let what = safe(&what);
        match order {
            Order::Pause => ui::say(format_args!("paused {what}; {ACCENT}assent resume{ACCENT:#} lets work go on")),
            Order::Resume => ui::say(format_args!("resumed {what}")),
            Order::Stop => {
                ui::say(format_args!("stopped {what}; {ACCENT}assent status{ACCENT:#} lists the changes that are kept"))
            }
        }
        if is_new {
            ui::say("nothing has ever run in this project; is this the right folder?");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn give(site: &Site, order: Order, scope: Scope, reason: Option<&str>) -> Result<Braked> {
    if site.server.is_some() {
        let journal = site.journal()?;
        return Ok(block_on(journal.brake(&super::people::caller(site, &journal)?, order, scope, reason))?);
    }
    // Given in the wrong folder, an order would seem to work and halt nothing.
    if site.location().is_shared() {
        // A database that cannot be reached is the brake's to deal with.
        let is_unknown = site.location().exists().is_ok_and(|exists| !exists);
        ensure!(!is_unknown, "{} does not exist; see `assent projects`", site.location());
    } else {
        site.check_project()?;
    }
    let giver = (site.user.as_str(), site.environment.get(TOKEN_VARIABLE).map(String::as_str));
    Ok(Journal::brake_at(site.location(), assent_supervisor::redact, giver, (order, scope, reason))?)
}
