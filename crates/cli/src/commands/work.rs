//! `assent work`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use assent_authority::{Error, Journal};
use assent_core::{ChangeStatus, InstructionId, InstructionStatus};
use assent_supervisor::{Job, Order, Site, Source, Supervisor, Unservable, Wanted, Worker};

use super::run::{self, PATIENCE_AT_A_TERMINAL, PATIENCE_UNATTENDED};
use super::{COULD_NOT_START, ContractChoice, HALTED, changes, contract};
use crate::ui::{self, ACCENT, Screen, safe};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Serve an agent's queue in order, with one sandbox for each instruction
#[derive(clap::Args)]
#[command(
    after_help = "The command reads the instruction on standard input, as in: assent work claude -- claude -p\n\n\
                  Exit code: that of the last run which did not give 0, as for `assent run`."
)]
pub struct Work {
    #[command(flatten)]
    contract: ContractChoice,
    /// Serve at most one instruction, and do not wait for one
    #[arg(long, conflicts_with = "until_idle")]
    once: bool,
    /// Exit when nothing more can be served
    #[arg(long)]
    until_idle: bool,
    /// Keep each change for `assent land` instead of landing it
    #[arg(long)]
    no_land: bool,
    /// Whose queue to serve
    agent: String,
    /// What to run for each instruction
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Work {
    pub fn execute(self) -> Result<ExitCode> {
        self.serve().or_else(|error| {
            ui::error(&error);
            Ok(COULD_NOT_START.into())
        })
    }

    fn serve(&self) -> Result<ExitCode> {
        let site = Site::here()?;
        site.check_project()?;
        let journal = self.journal(&site)?;
        let worker = Worker::start(&site, journal.clone(), &self.agent)?;
        let source = Source::in_force(&site, &journal, self.contract.path.as_deref())?;
        contract::ask_for_trust(&site, &journal, &source)?;
        source.require_trust(&site, &journal)?;
        let mut last_failure = ExitCode::SUCCESS;
        while let Some(job) = self.next(&worker, &journal)? {
            let (id, is_landing) = (job.instruction(), matches!(job, Job::Land(..)));
            let (code, unservable) = match self.carry_out(&site, &journal, &source.origin, job) {
                landed if is_landing => {
                    landed.inspect_err(ui::error).ok();
                    continue;
                }
                Ok(code) => (code, None),
                Err(error) if matches!(error.downcast_ref(), Some(Error::Taken(_))) => {
                    ui::say(&error);
                    worker.let_go()?;
                    continue;
                }
                Err(error) if is_away(&error) => {
                    std::thread::sleep(RETRY_AFTER);
                    continue;
                }
                Err(error) if is_paused(&error) => continue,
                Err(error) if error.is::<Unservable>() => {
                    ui::say(format_args!("{id} is revoked: {}", safe(&error.to_string())));
                    (COULD_NOT_START.into(), Some(error.to_string()))
                }
                Err(error) => return Err(error.context(format!("{id} stays first in the queue"))),
            };
            let was_revoked = worker.end(id, unservable)? == InstructionStatus::Revoked;
            if code != ExitCode::SUCCESS {
                last_failure = code;
            }
            // What ended one run, a `stop` or a budget, is meant for the next ones too.
            if self.once || (code == HALTED.into() && !was_revoked) {
                break;
            }
        }
        journal.close()?;
        Ok(last_failure)
    }

    /// A worker that stays may well start before its server does.
    fn journal(&self, site: &Site) -> Result<Journal> {
        let mut has_said = false;
        loop {
            match site.journal() {
                Err(error) if self.stays() && is_away(&error) => {
                    if !std::mem::replace(&mut has_said, true) {
                        ui::say(format_args!("waiting: {}", safe(&format!("{error:#}"))));
                    }
                    std::thread::sleep(RETRY_AFTER);
                }
                journal => return journal,
            }
        }
    }

    fn stays(&self) -> bool {
        !self.once && !self.until_idle
    }

    /// During a job, its supervisor tells of outages.
    fn next(&self, worker: &Worker, journal: &Journal) -> Result<Option<Job>> {
        journal.tell_of_outages(Some(Box::new(|news| ui::say(safe(news)))));
        let job = self.await_job(worker);
        journal.tell_of_outages(None);
        job
    }

    fn await_job(&self, worker: &Worker) -> Result<Option<Job>> {
        if let Some(job) = worker.take(false)? {
            return Ok(Some(job));
        }
        let state = if self.stays() { "waits for an instruction" } else { "has nothing to do now" };
        ui::say(format_args!("{} {state}", safe(&self.agent)));
        if self.stays() { worker.take(true) } else { Ok(None) }
    }

    fn carry_out(&self, site: &Site, journal: &Journal, origin: &str, job: Job) -> Result<ExitCode> {
        match job {
            Job::Run(instruction) => {
                announce(journal, instruction);
                // Read anew each time. If a landed change has rewritten it, it needs trust.
                let source = Source::of_origin(site, journal, origin)?;
                let patience = if self.stays() { PATIENCE_AT_A_TERMINAL } else { PATIENCE_UNATTENDED };
                let screen = Arc::new(Screen::default());
                // With a journal of its own, whose closing signs the ledger.
                let supervisor = Supervisor::open(site.clone(), site.journal()?, source, screen, patience)?;
                let order = Order {
                    command: self.command.clone(),
                    instruction: Some(instruction),
                    from_queue: true,
                    no_land: self.no_land,
                    ..Order::default()
                };
                let started = supervisor.run(order, Supervisor::head_start()?)?;
                run::see_through(supervisor, started, self.no_land, false)
            }
            Job::Land(run, approval) => {
                let supervisor = changes::supervisor_of(site.clone(), journal.clone(), &run)?;
                changes::deliver(&supervisor, run.id, Wanted { approval: Some(approval), ..Wanted::default() }, false)
            }
            Job::Conclude(run) => {
                ui::say(format_args!("{} had ended when its worker died", run.id));
                let is_due = run.exit == Some(0) && run.change == Some(ChangeStatus::Held);
                let is_unfinished = run
                    .report
                    .as_ref()
                    .is_some_and(|report| !report.stands || report.status == assent_core::ReportStatus::Blocked);
                if !is_due || is_unfinished || self.no_land {
                    return Ok(ExitCode::SUCCESS);
                }
                let supervisor = changes::supervisor_of(site.clone(), journal.clone(), &run)?;
                changes::deliver(&supervisor, run.id, Wanted::default(), false)
            }
        }
    }
}

fn announce(journal: &Journal, id: InstructionId) {
    if let Some(one) = journal.read(|state| state.instruction(id).cloned()) {
        let text = format!("from {}: {}", one.responsible, one.summary.replace('\n', " "));
        ui::say(format_args!("{ACCENT}{id}{ACCENT:#} {}", safe(&text)));
    }
}

fn is_away(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(Error::is_away)
}

/// A pause is waited out. A `stop` or a spent budget would meet the next try too.
fn is_paused(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Halted(halt)) if !halt.is_final())
}
