//! A person's part: `approvals`, `approve`, `reject`, `accept` and `attest`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use assent_audit::trace::{self, Question};
use assent_authority::{Authority, Journal, block_on};
use assent_core::contract::GateKind;
use assent_core::{Approval, ApprovalId, ApprovalStatus, Caller, Event, Evidence, GateResult, Need, RunId};
use assent_supervisor::{Site, Source, Wanted};
use assent_workspace::Workspace;
use jiff::Timestamp;

use super::trace::{write_chain, write_gates, write_hop};
use super::{ContractChoice, NOTHING_HAS_RUN, changes, listed_by, people, say_if_none};
use crate::ui::{self, ACCENT, BOLD, Screen, safe};

const NOTHING_WAITS: &str = "nothing waits for a person";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show what waits for a person: the exact diff or arguments, and why
    Approvals {
        /// Show only this request
        id: Option<ApprovalId>,
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Approve one action, once; a held change then lands
    Approve(Answer),
    /// Turn an action down; it cannot ask again
    Reject(Answer),
    /// Accept a finding of the secret scan for good, by its fingerprint
    Accept {
        /// As the refusal shows it
        fingerprint: String,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Record an outside system's result for a gate that has attested_by
    Attest {
        #[command(flatten)]
        contract: ContractChoice,
        /// The gate's name in the contract
        gate: String,
        /// The tree digest or commit id that the refusal names
        content: String,
        /// What the outside system found
        #[arg(value_parser = ["pass", "fail"])]
        result: String,
        /// Where the result can be seen
        #[arg(long, value_name = "TEXT", default_value = "attested")]
        note: String,
    },
}

#[derive(clap::Args)]
#[command(after_help = "To answer as a member, put that person's token in ASSENT_TOKEN.\n\n\
                        Exit code: 75 if an approved change is still held.")]
pub struct Answer {
    /// The request, such as q12, from `assent approvals`
    id: ApprovalId,
    /// Why, for the record; the agent is told it with a rejection
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let journal = match (site.existing_journal()?, &self) {
            (Some(journal), _) => journal,
            (None, Self::Approvals { id: None, json }) => {
                say_if_none(true, *json, NOTHING_WAITS);
                return Ok(ExitCode::SUCCESS);
            }
            (None, Self::Attest { .. }) => super::project_journal(&site)?,
            (None, _) => bail!(NOTHING_HAS_RUN),
        };
        match self {
            Self::Approvals { id, json } => list(&site, &journal, id, json)?,
            Self::Approve(Answer { id, reason }) => {
                let approval = answer(&site, &journal, id, true, reason)?;
                if approval.approved_by.is_none() {
                    ui::say(format_args!("counted; {id} needs {}", approval.panel));
                    return Ok(journal.close().map(|()| ExitCode::SUCCESS)?);
                }
                ui::say(format_args!("approved {id}: {}", safe(&approval.summary)));
                let run = approval.lands.map(|run| changes::find_run(&journal, run)).transpose()?;
                // A run that is still going lands its own change.
                if let Some(run) = run.as_ref().filter(|run| !journal.is_here(run)) {
                    ui::say(safe(&assent_supervisor::elsewhere(run)));
                } else if let Some(run) = run.filter(|run| run.holder.is_none()) {
                    let supervisor = changes::supervisor_of(site, journal, &run)?;
                    let code = changes::deliver(
                        &supervisor,
                        run.id,
                        Wanted { approval: Some(id), ..Wanted::default() },
                        false,
                    );
                    return supervisor.close_after(code);
                }
            }
            Self::Reject(Answer { id, reason }) => {
                let approval = answer(&site, &journal, id, false, reason)?;
                ui::say(format_args!("rejected {id}: {}", safe(&approval.summary)));
                approval.lands.into_iter().for_each(|run| ui::field("next", format_args!("assent discard {run}")));
            }
            Self::Accept { fingerprint, reason } => {
                if fingerprint.len() != 16 || !fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                    bail!("a fingerprint is the 16 hex digits that the finding names");
                }
                let caller = people::caller(&site, &journal)?;
                block_on(journal.accept_finding(&caller, &fingerprint.to_lowercase(), reason))?;
                ui::say(format_args!("accepted {fingerprint}; `assent land` tries the held change again"));
            }
            Self::Attest { contract, gate, content, result, note } => {
                let Source { contract, origin, is_served, .. } =
                    Source::in_force(&site, &journal, contract.path.as_deref())?;
                let Some(GateKind::Attested { by, .. }) = contract.gate(&gate).map(|gate| &gate.kind) else {
                    bail!("the contract has no gate `{gate}` with attested_by");
                };
                let caller = people::caller(&site, &journal)?;
                if matches!(&caller, Caller::Person(one) | Caller::Agent(one) if one.name() != by) {
                    bail!("only {by} can attest {gate}");
                }
                let evidence = Evidence::new(if result == "pass" { GateResult::Pass } else { GateResult::Fail }, note);
                let position = if is_served {
                    let authority = Authority::new(journal.clone(), &origin, contract, Default::default());
                    block_on(authority.attest(&caller, &gate, &content, evidence))?.0
                } else {
                    let (need, attester) = (Need { gate, content, contract: contract.digest }, Some(by.clone()));
                    block_on(journal.record(Event::Evidence { need, evidence, attester, run: None }))?
                };
                ui::say(format_args!("recorded e{position}"));
            }
        }
        journal.close()?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn answer(
    site: &Site,
    journal: &Journal,
    id: ApprovalId,
    approved: bool,
    reason: Option<String>,
) -> Result<Approval> {
    block_on(journal.answer(&people::caller(site, journal)?, id, approved, reason)).map_err(listed_by("approvals"))
}

/// The change that a run holds, as a reviewer sees it.
pub fn held_diff(workspace: &Workspace, run: RunId) -> Result<Option<Vec<u8>>> {
    let change = workspace.load(&run.to_string())?;
    change.map(|change| assent_supervisor::whole_diff(workspace, &change)).transpose()
}

fn list(site: &Site, journal: &Journal, only: Option<ApprovalId>, json: bool) -> Result<()> {
    let is_wanted = |approval: &&Approval| only.map_or(approval.approved_by.is_none(), |id| id == approval.id);
    let live: Vec<Approval> =
        journal.read(|state| state.live_approvals(Timestamp::now()).filter(is_wanted).cloned().collect());
    match only {
        Some(id) if live.is_empty() => {
            bail!("there is no live request {id}; see `assent trace {id}`")
        }
        None if live.is_empty() && !json => ui::say(NOTHING_WAITS),
        _ => {}
    }
    let get = |position| journal.get(position).map_err(|error| trace::Error::Unreadable(position, error.to_string()));
    let is_here = |run| journal.read(|state| state.run(run).is_some_and(|run| journal.is_here(run)));
    let lands = live.iter().filter_map(|approval| approval.lands).any(is_here);
    let workspace = lands.then(|| site.workspace(journal, &Screen::default())).transpose()?;
    let write_all = |out: &mut dyn Write| {
        live.iter().try_for_each(|approval| {
            let is_open = approval.approved_by.is_none();
            let status = if is_open { ApprovalStatus::Open } else { ApprovalStatus::Approved };
            let question = Question::look_up(get, approval.id, status, Some(approval))?;
            let held = workspace.as_ref().zip(approval.lands);
            let diff = held.map(|(workspace, run)| held_diff(workspace, run)).transpose()?.flatten();
            let diff = diff.or_else(|| site.diff_of_push(&question.action));
            let diff = diff.map(|diff| String::from_utf8_lossy(&diff).into());
            let question = question.with_diff(diff, assent_supervisor::redact);
            if json { ui::write_json(out, &question) } else { write(out, &question) }
        })
    };
    if json { write_all(&mut std::io::stdout()) } else { ui::paged(write_all) }
}

fn write(out: &mut dyn Write, question: &Question) -> Result<()> {
    let Question { id, action, panel, votes, .. } = question;
    writeln!(out, "{ACCENT}{id}{ACCENT:#} {BOLD}{}{BOLD:#}", safe(&action.to_string()))?;
    write_chain(out, &question.chain, "")?;
    question.credential.iter().try_for_each(|name| write_hop(out, "credential", name))?;
    write_gates(out, &question.gates)?;
    let reasons: Vec<_> = question.reasons.iter().map(|reason| safe(reason)).collect();
    write_hop(out, "why", &reasons.join("\n"))?;
    if !votes.is_empty() {
        write_hop(out, "approved by", &format!("{}; it needs {panel}", votes.join(", ")))?;
    }
    if let Some(expires) = question.expires {
        write_hop(out, "expires", &ui::local_time(expires).to_string())?;
    }
    for (name, value) in &question.headers {
        write_hop(out, "header", &safe(&format!("{name}: {value}")))?;
    }
    match &question.diff {
        Some(diff) => ui::write_diff(out, diff.as_bytes())?,
        None => write_hop(out, "action", &serde_json::to_string_pretty(action)?)?,
    }
    if question.is_cut {
        write_hop(
            out,
            "cut off",
            "the diff was too long to record; `assent diff` on the run's machine shows all of it",
        )?;
    }
    Ok(writeln!(out)?)
}
