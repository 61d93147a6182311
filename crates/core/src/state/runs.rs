//! Runs, and what became of their changes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::between;
use crate::text::shorten;
use crate::{
    Action, ActionId, ChangeStatus, Code, Decided, Digest, Halt, Holder, InstructionId, Record, ReportStatus, RunId,
    RunStart, Spend, Subject, Via,
};

/// How many finished runs stay at hand. Older ones are only in the records.
const FINISHED_LIMIT: usize = 50;
const LOST_LIMIT: usize = 200;
const REFUSAL_LIMIT: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub subject: Arc<Subject>,
    pub command: String,
    pub origin: String,
    pub started: Timestamp,
    /// The supervisor, while the run is going.
    pub holder: Option<Holder>,
    /// Who started it, if that was through a server. Its files are on that machine.
    pub via: Option<Via>,
    /// Its supervisor has confirmed the pause or the halt that is in force.
    pub stands_still: bool,
    pub exit: Option<i32>,
    pub change: Option<ChangeStatus>,
    pub files: usize,
    /// The latest decision on landing its change.
    pub landing: Option<ActionId>,
    /// How many other actions were refused.
    pub refused: u64,
    /// The first few different ones, each with its main reason.
    pub refusals: Vec<(String, String)>,
    /// It works on a queued instruction, not on the local user's command.
    pub is_instructed: bool,
    /// The `stop` or the budget that ends it.
    pub ended_by: Option<Halt>,
    pub report: Option<LastReport>,
    pub(super) spend: Spend,
    /// When it started, by the clock as it is now set.
    counted_from: Timestamp,
    pub(super) paused_since: Option<Timestamp>,
    paused_for: Duration,
    /// Reported calls that have no outcome yet, by the digest of the client's id.
    pub(super) calls: VecDeque<(Digest, ActionId)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastReport {
    /// The decision on it, which holds the whole report.
    pub id: ActionId,
    pub status: ReportStatus,
    pub stands: bool,
    /// The tree that it was about. It says nothing of any other.
    pub tree: Option<Digest>,
    pub limitation: Option<String>,
    pub next_action: Option<String>,
}

impl Run {
    /// Whether anything can still be done in its name.
    pub fn is_open(&self) -> bool {
        self.holder.is_some() || self.change == Some(ChangeStatus::Held)
    }

    /// The member on whose machine it ran, if that was through a server.
    pub fn runner(&self) -> Option<&str> {
        self.via.as_ref().map(|via| via.member.as_str())
    }

    /// It ended unseen on another machine, which may yet report a change.
    pub fn is_lost(&self) -> bool {
        self.via.is_some() && self.holder.is_none() && self.exit.is_none()
    }

    /// Zero once it has ended, when its time has been charged.
    pub(super) fn running_time(&self, now: Timestamp) -> Duration {
        let time = between(self.counted_from, self.paused_since.unwrap_or(now));
        if self.holder.is_some() { time.saturating_sub(self.paused_for) } else { Duration::ZERO }
    }

    pub(super) fn times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.paused_since.iter_mut().chain([&mut self.counted_from])
    }

    pub(super) fn hold_clock(&mut self, is_paused: bool, now: Timestamp) {
        if is_paused {
            self.paused_since.get_or_insert(now);
        } else if let Some(since) = self.paused_since.take() {
            self.paused_for += between(since, now);
            self.stands_still = false;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Runs(BTreeMap<RunId, Run>);

impl Runs {
    pub fn start(&mut self, record: &Record, start: &RunStart, is_instructed: bool) {
        let id = RunId(record.seq);
        let subject = Subject {
            agent: start.agent.clone(),
            agent_version: start.agent_version.clone(),
            instruction: start.instruction.unwrap_or(InstructionId(record.seq)),
            responsible: start.responsible.clone(),
            run: Some(id),
            gate: None,
            server: None,
            stands_by: false,
        };
        let run = Run {
            id,
            subject: Arc::new(subject),
            command: shorten(&start.command, 100).into(),
            origin: start.origin.clone(),
            started: record.time,
            holder: Some(start.holder.clone()),
            via: record.via.clone(),
            stands_still: false,
            exit: None,
            change: None,
            files: 0,
            landing: None,
            refused: 0,
            refusals: Vec::new(),
            is_instructed,
            ended_by: None,
            report: None,
            spend: Spend::default(),
            counted_from: record.time,
            paused_since: None,
            paused_for: Duration::ZERO,
            calls: VecDeque::new(),
        };
        self.0.insert(id, run);
    }

    pub fn set_change(&mut self, id: RunId, status: ChangeStatus, files: usize) {
        if let Some(run) = self.0.get_mut(&id) {
            (run.change, run.files) = (Some(status), files);
        }
    }

    pub fn note(&mut self, id: RunId, decided: &Decided) {
        let Some(run) = self.0.get_mut(&id) else { return };
        if decided.decision.code == Some(Code::BudgetSpent) && run.ended_by.is_none() {
            run.ended_by = decided.decision.reasons.first().cloned().map(Halt::Spent);
        }
        if let Action::Report(report) = &decided.request.action
            && decided.request.subject.gate.is_none()
        {
            let brief = |text: &Option<String>| text.as_ref().map(|text| shorten(text, 1000).into());
            run.report = Some(LastReport {
                id: decided.decision.id,
                status: report.status,
                stands: super::acted(decided),
                tree: report.landing.as_ref().map(|landing| landing.tree),
                limitation: brief(&report.limitation),
                next_action: brief(&report.next_action),
            });
        } else if matches!(decided.request.action, Action::Land(_)) {
            run.landing = Some(decided.decision.id);
        } else if super::acted(decided) && decided.decision.approval.is_some() {
            // It was counted when it was held for a person.
            let action = decided.request.action.to_string();
            run.refused = run.refused.saturating_sub(1);
            run.refusals.retain(|(refused, _)| *refused != action);
        } else if let Some(reason) =
            decided.decision.reasons.first().filter(|_| decided.decision.code != Some(Code::Paused))
        {
            run.refused += 1;
            let reason = shorten(reason, 400);
            if run.refusals.len() < REFUSAL_LIMIT && !run.refusals.iter().any(|(_, known)| *known == reason) {
                run.refusals.push((decided.request.action.to_string(), reason.into()));
            }
        }
    }

    pub fn forget_oldest(&mut self) {
        // A change that landed can be undone, so runs that changed nothing go first.
        let limit = |run: &Run| match run.change {
            Some(_) => FINISHED_LIMIT,
            None if run.is_lost() => LOST_LIMIT,
            None => FINISHED_LIMIT / 5,
        };
        for group in [FINISHED_LIMIT, LOST_LIMIT, FINISHED_LIMIT / 5] {
            let finished = self.iter().rev().filter(|run| !run.is_open() && limit(run) == group);
            for id in finished.skip(group).map(|run| run.id).collect::<Vec<_>>() {
                self.0.remove(&id);
            }
        }
    }

    pub fn get(&self, id: RunId) -> Option<&Run> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: RunId) -> Option<&mut Run> {
        self.0.get_mut(&id)
    }

    pub fn going_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.0.values_mut().filter(|run| run.holder.is_some())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.0.values()
    }
}
