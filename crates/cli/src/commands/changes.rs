//! What can be done with a run's change: `diff`, `land`, `discard` and `undo`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use assent_authority::Journal;
use assent_core::text::count;
use assent_core::{ChangeStatus, Code, Decision, Run, RunId, Verdict};
use assent_supervisor::{Delivery, Site, Source, Supervisor, Wanted};
use assent_workspace::Workspace;

use super::connect::{await_approval, is_for_others};
use super::{HELD, NOTHING_HAS_RUN, contract, review};
use crate::ui::{self, Screen};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show a held change
    Diff {
        /// The run [default: the latest that holds a change]
        run: Option<RunId>,
    },
    /// Land a held change, or some of its paths, if the gates pass
    #[command(after_help = "Exit code: 75 if the change is still held.")]
    Land {
        /// The run [default: the latest that holds a change], then any paths; naming a left-out path fetches it
        #[arg(value_name = "RUN|PATH")]
        words: Vec<PathBuf>,
        /// Run the gates again even if they have judged this content
        #[arg(long)]
        recheck: bool,
    },
    /// Throw a held change away
    Discard {
        /// The run [default: the latest that changed anything]
        run: Option<RunId>,
    },
    /// Take a landing back; the change is held again
    Undo {
        /// The run [default: the latest that landed]
        run: Option<RunId>,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let journal = site.existing_journal()?.context(NOTHING_HAS_RUN)?;
        let screen = Screen::default();
        let is_held = |run: &Run| run.change == Some(ChangeStatus::Held);
        match self {
            Self::Diff { run } => {
                let workspace = site.workspace(&journal, &screen)?;
                match pick(&journal, &workspace, run, is_held)? {
                    Some(run) if !is_ours(&journal, &workspace, &run) => bail!(assent_supervisor::elsewhere(&run)),
                    Some(run) => show_diff(&workspace, run.id)?,
                    None => ui::say("no run holds a change"),
                }
            }
            Self::Land { words, recheck } => return land(site, journal, &words, recheck),
            Self::Discard { run } => {
                let workspace = site.workspace(&journal, &screen)?;
                // Not simply the latest held one: that could be older work which the user has in no way pointed at.
                let run =
                    pick(&journal, &workspace, run, |run| run.change.is_some())?.context("no run holds a change")?;
                assent_supervisor::discard(&journal, &workspace, &run, &site.user)?;
                ui::say(format_args!("discarded the change of {}", run.id));
            }
            Self::Undo { run } => {
                let workspace = site.workspace(&journal, &screen)?;
                let (run, files) = assent_supervisor::undo(&journal, &workspace, run, &site.user)?;
                ui::say(format_args!(
                    "undid {run}: {} restored. `assent land {run}` lands it again",
                    count(files, "file")
                ));
            }
        }
        journal.close()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn land(site: Site, journal: Journal, words: &[PathBuf], recheck: bool) -> Result<ExitCode> {
    let named = words.first().and_then(|word| word.to_str()?.parse::<RunId>().ok());
    let paths: Vec<PathBuf> = words.iter().skip(named.iter().len()).map(|path| site.path_from_root(path)).collect();
    let workspace = site.workspace(&journal, &Screen::default())?;
    let is_candidate = |run: &Run| match paths.is_empty() {
        true => run.change == Some(ChangeStatus::Held),
        false => workspace.load(&run.id.to_string()).is_ok_and(|change| change.is_some()),
    };
    let run = pick(&journal, &workspace, named, is_candidate)?.context("no run holds a change")?;
    drop(workspace);
    let supervisor = supervisor_of(site, journal, &run)?;
    let code = deliver(&supervisor, run.id, Wanted { paths, recheck, approval: None }, ui::has_terminal());
    supervisor.close_after(code)
}

/// Under the contract that the run's origin has now.
pub fn supervisor_of(site: Site, journal: Journal, run: &Run) -> Result<Supervisor> {
    let source = Source::of_origin(&site, &journal, &run.origin)?;
    contract::ask_for_trust(&site, &journal, &source)?;
    Supervisor::open(site, journal, source, Arc::new(Screen::default()), Duration::ZERO)
}

/// Tries to land, and reports. With `may_ask`, a person at the terminal can settle an escalation there and then.
pub fn deliver(supervisor: &Supervisor, run: RunId, mut wanted: Wanted, may_ask: bool) -> Result<ExitCode> {
    loop {
        match try_to_land(supervisor, run, &mut wanted)? {
            Delivery::Landed(_) => return Ok(ExitCode::SUCCESS),
            Delivery::Held(Decision { verdict: Verdict::Escalate, approval: Some(id), .. })
                if may_ask && is_for_others(supervisor.journal(), id) =>
            {
                if !await_approval(supervisor.journal(), run, id) {
                    return Ok(HELD.into());
                }
                wanted = Wanted { approval: Some(id), recheck: false, ..wanted };
            }
            Delivery::Held(Decision { verdict: Verdict::Escalate, approval: Some(id), .. })
                if may_ask && wants_to_approve(&supervisor.workspace, run)? =>
            {
                let asked = review::answer(&supervisor.site, supervisor.journal(), id, true, None)?;
                if asked.approved_by.is_none() {
                    ui::say(format_args!("counted; {id} needs {}", asked.panel));
                    return Ok(HELD.into());
                }
                wanted = Wanted { approval: Some(id), recheck: false, ..wanted };
            }
            _ => return Ok(HELD.into()),
        }
    }
}

/// Once, and with a report. If the approval has gone stale, that opens a new request.
pub fn try_to_land(supervisor: &Supervisor, run: RunId, wanted: &mut Wanted) -> Result<Delivery> {
    let mut delivery = supervisor.deliver(run, wanted)?;
    if let Delivery::Held(Decision { code: Some(Code::ApprovalStale), reasons, .. }) = &delivery
        && wanted.approval.take().is_some()
    {
        ui::say(ui::safe(reasons.first().map_or("", |reason| reason.trim_end_matches("; ask again without it."))));
        delivery = supervisor.deliver(run, wanted)?;
    }
    ui::report_delivery(supervisor.journal(), run, &delivery)?;
    Ok(delivery)
}

fn wants_to_approve(workspace: &Workspace, run: RunId) -> Result<bool> {
    loop {
        match ui::ask("Approve and land it now? [y/N/d for the diff]")?.as_str() {
            "d" => show_diff(workspace, run)
                .or_else(|error| if ui::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?,
            answer => return Ok(answer == "y" || answer == "yes"),
        }
    }
}

fn show_diff(workspace: &Workspace, run: RunId) -> Result<()> {
    let Some(change) = workspace.load(&run.to_string())?.filter(|change| !change.is_empty()) else {
        ui::say(format_args!("{run} holds no change"));
        return Ok(());
    };
    if !io::stdout().is_terminal() {
        // Byte for byte, so that it can be applied.
        return Ok(io::stdout().write_all(&workspace.diff(change.entries())?.text)?);
    }
    ui::paged(|out| Ok(ui::write_diff(out, &assent_supervisor::whole_diff(workspace, &change)?)?))
}

pub fn find_run(journal: &Journal, id: RunId) -> Result<Run> {
    match journal.read(|state| state.run(id).cloned()) {
        Some(run) => Ok(run),
        None => bail!("there is no recent run {id}; `assent status --all` lists them"),
    }
}

/// A machine's name can change, so a stored change counts too.
fn is_ours(journal: &Journal, workspace: &Workspace, run: &Run) -> bool {
    journal.is_here(run) || workspace.load(&run.id.to_string()).is_ok_and(|change| change.is_some())
}

/// The run that was named, else the latest of this checkout that fits.
fn pick(
    journal: &Journal,
    workspace: &Workspace,
    named: Option<RunId>,
    fits: impl Fn(&Run) -> bool,
) -> Result<Option<Run>> {
    match named {
        Some(id) => find_run(journal, id).map(Some),
        None => {
            Ok(journal
                .read(|state| state.runs().rev().find(|run| fits(run) && is_ours(journal, workspace, run)).cloned()))
        }
    }
}
