//! `assent run`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use assent_authority::Journal;
use assent_core::text::count;
use assent_core::{InstructionId, RunId};
use assent_supervisor::{Ended, Order, Site, Source, Started, Supervisor, Wanted};

use super::{COULD_NOT_START, ContractChoice, HELD, changes, contract, init};
use crate::ui::{self, ACCENT, Screen, WARN};

/// How long a request or a push waits for a person, unless `review.wait` says.
pub const PATIENCE_AT_A_TERMINAL: Duration = Duration::from_mins(15);
pub const PATIENCE_UNATTENDED: Duration = Duration::from_secs(20);

/// Run an agent in a sandbox, and land its change if the gates pass
#[derive(clap::Args)]
#[command(
    after_help = "Exit code: the command's own if it is not 0; else 0, or 75 if the change is held or the work is \
                        not complete, 77 if the brake or a budget ended it, or 78 if nothing could start."
)]
pub struct Run {
    #[command(flatten)]
    contract: ContractChoice,
    /// Keep the change for `assent land` instead of landing it
    #[arg(long)]
    no_land: bool,
    /// Carry on with the change that an earlier run holds
    #[arg(long, value_name = "RUN")]
    resume: Option<RunId>,
    /// Work on this instruction, for the person who gave it; its text is in $ASSENT_INSTRUCTION_FILE
    #[arg(long, value_name = "ID")]
    instruction: Option<InstructionId>,
    /// The agent, or any other command
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let (supervisor, started) = match self.start() {
            Ok(started) => started,
            Err(error) => return Ok(super::fail(&error, COULD_NOT_START.into())),
        };
        see_through(supervisor, started, self.no_land, ui::has_terminal())
    }

    fn start(&self) -> Result<(Supervisor, Started)> {
        let head_start = Supervisor::head_start()?;
        let site = Site::here()?;
        site.check_project()?;
        let journal = site.journal()?;
        let source = self.find_contract(&site, &journal)?;
        contract::ask_for_trust(&site, &journal, &source)?;
        let patience = if ui::has_terminal() { PATIENCE_AT_A_TERMINAL } else { PATIENCE_UNATTENDED };
        let supervisor = Supervisor::open(site, journal, source, Arc::new(Screen::default()), patience)?;
        let order = Order {
            command: self.command.clone(),
            resume: self.resume,
            instruction: self.instruction,
            from_queue: false,
            no_land: self.no_land,
        };
        match supervisor.run(order, head_start) {
            Ok(started) => Ok((supervisor, started)),
            Err(error) => supervisor.close_after(Err(error)),
        }
    }

    fn find_contract(&self, site: &Site, journal: &Journal) -> Result<Source> {
        if let Some(run) = self.resume.filter(|_| self.contract.path.is_none()) {
            return Source::of_origin(site, journal, &changes::find_run(journal, run)?.origin);
        }
        let source = Source::in_force(site, journal, self.contract.path.as_deref())?;
        let is_first_run = source.path.is_none() && journal.read(|state| state.size() == 0);
        let offer = "This project has no contract. Write one that runs its tests and opens its package hosts?";
        if is_first_run && ui::has_terminal() && ui::confirm(offer, true)? {
            return init::write_contract(site, journal);
        }
        Ok(source)
    }
}

/// Waits for the agent, lands its change if it may, and signs the ledger.
pub fn see_through(supervisor: Supervisor, started: Started, no_land: bool, may_ask: bool) -> Result<ExitCode> {
    let code = started.wait().and_then(|ended| conclude(&supervisor, &ended, no_land, may_ask));
    supervisor.close_after(code)
}

fn conclude(
    supervisor: &Supervisor,
    Ended { run, exit, change, landed, unfinished, halt, .. }: &Ended,
    no_land: bool,
    may_ask: bool,
) -> Result<ExitCode> {
    let mut code = ExitCode::from(*exit as u8);
    if let Some(halt) = halt {
        ui::say(format_args!("{run} was {WARN}ended:{WARN:#} {}", ui::safe(&halt.to_string())));
    }
    if landed.turns > 0 {
        ui::report_landed(*run, landed, 0);
    }
    if let Some(unfinished) = unfinished {
        ui::report_unfinished(*run, unfinished, change);
        code = if *exit == 0 { HELD.into() } else { code };
    } else if change.is_empty() {
        if landed.turns == 0 {
            ui::say(format_args!("{run} changed nothing"));
        }
    } else if *exit == 0 && !no_land {
        code = changes::deliver(supervisor, *run, Wanted::default(), may_ask)?;
    } else {
        let why = if *exit == 0 || halt.is_some() {
            String::new()
        } else {
            format!(", because the command exited with {exit}")
        };
        ui::say(format_args!(
            "{run} is {WARN}kept{WARN:#} with {} unlanded{why}",
            count(change.entries().len(), "file")
        ));
        ui::field(
            "next",
            format_args!("{ACCENT}assent diff {run}{ACCENT:#}, then {ACCENT}assent land {run}{ACCENT:#}"),
        );
    }
    ui::report_left_out(*run, change);
    ui::report_refusals(supervisor.journal(), *run);
    Ok(code)
}
