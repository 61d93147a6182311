//! The fold over the ledger. It is a pure function of the records, and bounded, so a snapshot of it stays small.

mod approvals;
mod brakes;
pub(crate) mod clock;
mod evidence;
mod instructions;
mod keys;
pub(crate) mod loops;
mod outbox;
mod people;
mod permits;
mod runs;
mod senders;
mod sessions;
mod spending;
mod tools;
mod totals;
mod work;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::approvals::Approvals;
pub use self::approvals::{Approval, ApprovalStatus};
use self::brakes::Brakes;
use self::evidence::EvidenceCache;
pub(crate) use self::evidence::Known;
pub use self::instructions::Instruction;
use self::instructions::Instructions;
pub use self::keys::KeyUse;
use self::keys::Keys;
use self::outbox::Outbox;
pub use self::outbox::{Dispatch, Notice, Sink, Topic};
use self::people::People;
use self::permits::Owed;
use self::runs::Runs;
pub use self::runs::{LastReport, Run};
pub use self::senders::Novelty;
use self::senders::Senders;
use self::sessions::Sessions;
pub use self::spending::Account;
use self::spending::Days;
pub use self::tools::Pin;
use self::tools::Tools;
use self::totals::Totals;
use self::work::{Ended, Work};
use crate::{
    Action, ActionId, ChangeStatus, Code, Decided, Digest, Event, GateResult, Halt, InstructionId, InstructionStatus,
    Record, RunId, RunStart, Scope, Spend, Verdict,
};

pub(crate) const COMPUTED_METRICS: [&str; 2] = ["recent_pass_rate", "recent_approval_rate"];
/// How many results a "recent" rate looks back over.
const RECENT: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    size: u64,
    /// The latest time in a record since the clock was last set back.
    latest: Option<Timestamp>,
    /// For each origin, its contract and the position of the record that holds the text.
    trusted: BTreeMap<String, (Digest, u64)>,
    runs: Runs,
    work: BTreeMap<InstructionId, Work>,
    permits: BTreeMap<ActionId, Owed>,
    instructions: Instructions,
    brakes: Brakes,
    days: Days,
    keys: Keys,
    senders: Senders,
    tools: Tools,
    outbox: Outbox,
    totals: Totals,
    sessions: Sessions,
    pub(crate) people: People,
    pub(crate) approvals: Approvals,
    pub(crate) evidence: EvidenceCache,
    pub(crate) accepted: BTreeSet<String>,
    recent_passes: VecDeque<bool>,
    recent_approvals: VecDeque<bool>,
}

impl State {
    /// Raise this whenever the fold or its fields change; older snapshots are then rebuilt from the records.
    pub const VERSION: u32 = 9;

    /// `None` if it is of another version.
    pub fn from_snapshot(bytes: &[u8]) -> Option<Self> {
        let (version, state) = crate::json::stored::<(u32, Self)>(bytes).ok()?;
        (version == Self::VERSION).then_some(state)
    }

    pub fn apply(&mut self, record: &Record) {
        let watched = self.watched(&record.event);
        self.fold(record);
        self.raise_notice(record, watched);
        self.totals.count(record);
    }

    fn fold(&mut self, record: &Record) {
        self.size = record.seq + 1;
        let now = record.time;
        self.follow_clock(now);
        if let Some(name) = record.event.person() {
            self.people.note(name);
        }
        if let Some(via) = &record.via {
            self.senders.hear(via, record.seq, now);
        }
        match &record.event {
            Event::Exhibit { .. } | Event::Alive => {}
            Event::Dispatch(dispatch) => self.outbox.apply(dispatch, now),
            Event::ContractTrusted { origin, contract, .. } => {
                self.trusted.insert(origin.clone(), (*contract, record.seq));
            }
            Event::RunStarted(start) => self.start_run(record, start),
            Event::RunEnded { run, exit } => self.end_run(*run, *exit, now),
            Event::Change { run, status, files, .. } => {
                self.runs.set_change(*run, *status, *files);
                if *status != ChangeStatus::Held {
                    self.approvals.void_where(|approval| approval.lands == Some(*run));
                }
                self.tidy_after(*run);
            }
            Event::Decision(decided) => self.apply_decision(decided, now),
            Event::Outcome { action, outcome } => self.close_permit(*action, outcome, now),
            Event::Evidence { need, evidence, attester, run } => {
                self.evidence.insert(record, need, evidence, attester);
                let succeeded = evidence.result == GateResult::Pass;
                remember(&mut self.recent_passes, succeeded);
                let instruction = run.and_then(|id| self.run(id)).map(|run| run.subject.instruction);
                if let Some(work) = instruction.and_then(|id| self.work.get_mut(&id)) {
                    let content = Some(need.content.clone());
                    work.add_ended(Ended { position: record.seq, time: now, succeeded, content, changes: None });
                }
            }
            Event::Review(review) => {
                self.approvals.note_answer(review.approval, record.seq);
                if let Some(approval) = self.approvals.review(review, &self.people, now) {
                    if !review.approved {
                        self.work.entry(approval.subject.instruction).and_modify(|work| work.reject(&approval, review));
                    }
                    remember(&mut self.recent_approvals, review.approved);
                }
            }
            Event::FindingAccepted { fingerprint, .. } => {
                self.accepted.insert(fingerprint.clone());
            }
            Event::Access(access) => self.sessions.apply(access, record.seq, now),
            Event::Member { member, by } => {
                let before = self.member(&member.name).cloned();
                self.sessions.change_member(before.as_ref(), member, by);
                self.people.set(member);
                self.approvals.recount(&self.people);
                if member.token_hash.is_none() {
                    self.revoke_where(now, |_, one| [&one.agent, &one.responsible].contains(&&member.name));
                }
            }
            Event::Instructed(given) => {
                given.once.inspect(|once| self.keys.insert(once, ActionId(record.seq), now));
                self.instructions.add(record, given);
                self.work.insert(InstructionId(record.seq), Work::new());
            }
            Event::Instruction { instruction, status, .. } => self.move_instruction(*instruction, *status, now),
            Event::Brake(brake) => self.apply_brake(brake, now),
            Event::Halted { run, halt } => {
                if let Some(run) = self.runs.get_mut(*run) {
                    run.stands_still = true;
                    run.ended_by = run.ended_by.take().or_else(|| halt.is_final().then(|| halt.clone()));
                }
            }
            Event::Clock => {}
            Event::ToolSeen { tool, definition } => self.tools.see(tool, *definition),
            Event::ToolAccepted { tool, definition, .. } => self.tools.accept(tool, *definition),
        }
    }

    fn start_run(&mut self, record: &Record, start: &RunStart) {
        let is_instructed = start.instruction.is_some_and(|id| !self.is_command(id));
        self.runs.start(record, start, is_instructed);
        let instruction = start.instruction.unwrap_or(InstructionId(record.seq));
        self.instructions.advance(instruction, InstructionStatus::Accepted, record.time);
        self.work.entry(instruction).or_default().has_runs = true;
        self.hold_clocks(record.time);
    }

    fn end_run(&mut self, id: RunId, exit: Option<i32>, now: Timestamp) {
        let Some(run) = self.runs.get_mut(id) else { return };
        let (subject, wall_time) = (run.subject.clone(), run.running_time(now));
        (run.holder, run.exit) = (None, exit);
        for (_, call) in std::mem::take(&mut run.calls) {
            self.permits.remove(&call);
        }
        self.charge(&subject, Spend { wall_time, ..Spend::default() }, now);
        self.work.entry(subject.instruction).and_modify(|work| work.loops.lift());
        self.brakes.lift(&Scope::Run(id));
        self.hold_clocks(now);
        self.tidy_after(id);
    }

    fn apply_decision(&mut self, decided: &Decided, now: Timestamp) {
        let Decided { request, decision, .. } = decided;
        let subject = &request.subject;
        if let Some(once) = &decided.once {
            self.keys.insert(once, decision.id, now);
        }
        if decision.code.is_some_and(Code::is_about_identity) {
            return;
        }
        if acted(decided) && self.open_permit(decided) && request.counts_as_action() {
            self.charge(subject, Spend { actions: 1, ..Spend::default() }, now);
        }
        self.approvals.apply(decided);
        match subject.run {
            Some(run) => self.runs.note(run, decided),
            None if decision.code == Some(Code::Paused) => {}
            None => self.instructions.advance(subject.instruction, InstructionStatus::Accepted, now),
        }
        if let (Action::Tool { name, .. }, Some(definition)) = (&request.action, request.definition)
            && decision.code != Some(Code::OutsideBoundary)
        {
            self.tools.see(name, definition);
        }
        // A read can be recorded just after its run has ended, and must not bring the instruction back.
        if let Some(work) = self.work.get_mut(&subject.instruction).filter(|_| subject.gate.is_none()) {
            work.apply(decided);
        }
    }

    fn move_instruction(&mut self, id: InstructionId, status: InstructionStatus, now: Timestamp) {
        self.instructions.advance(id, status, now);
        let Some(status) = self.instruction(id).map(|one| one.status).filter(|s| !s.is_open()) else {
            return;
        };
        self.approvals.void_where(|approval| {
            approval.subject.instruction == id && (status == InstructionStatus::Revoked || approval.lands.is_none())
        });
        let revoked = |run: &&mut Run| status == InstructionStatus::Revoked && run.subject.instruction == id;
        for run in self.runs.going_mut().filter(revoked) {
            run.ended_by.get_or_insert(Halt::Revoked(id));
        }
        self.forget_work(id);
        self.instructions.forget_oldest(|id| self.work.contains_key(&id));
    }

    fn revoke_where(&mut self, now: Timestamp, selects: impl Fn(&Self, &Instruction) -> bool) {
        let selected = self.instructions().filter(|one| selects(self, one));
        for id in selected.map(|one| one.id).collect::<Vec<_>>() {
            self.move_instruction(id, InstructionStatus::Revoked, now);
        }
    }

    /// Forgets what nothing can act on any more.
    fn tidy_after(&mut self, run: RunId) {
        if self.run(run).is_some_and(|run| run.holder.is_none()) {
            self.approvals.void_where(|approval| approval.subject.run == Some(run) && approval.lands.is_none());
        }
        if self.run(run).is_some_and(|run| !run.is_open()) {
            self.brakes.lift(&Scope::Run(run));
        }
        if let Some(instruction) = self.run(run).map(|run| run.subject.instruction) {
            self.forget_work(instruction);
        }
        self.runs.forget_oldest();
    }

    fn forget_work(&mut self, id: InstructionId) {
        if !self.has_open_run(id) && !self.instruction(id).is_some_and(|one| one.status.is_open()) {
            self.work.remove(&id);
        }
    }

    fn has_open_run(&self, instruction: InstructionId) -> bool {
        self.runs().rev().any(|run| run.subject.instruction == instruction && run.is_open())
    }

    /// Whether the instruction is the command of a local run, which a later run may carry on.
    pub fn is_command(&self, instruction: InstructionId) -> bool {
        self.runs().any(|run| run.subject.instruction == instruction && !run.is_instructed)
    }

    /// How many records have been folded.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The contract last trusted from an origin, and the position of the record with its text.
    pub fn trusted(&self, origin: &str) -> Option<(Digest, u64)> {
        self.trusted.get(origin).copied()
    }

    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.runs.get(id)
    }

    /// Every run that is going or holds a change, and the latest of the others, oldest first.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter()
    }

    pub(crate) fn work(&self, instruction: InstructionId) -> &Work {
        static FRESH: Work = Work::new();
        self.work.get(&instruction).unwrap_or(&FRESH)
    }

    /// What was done on an instruction, oldest first, if all of it was kept.
    pub(crate) fn history(&self, instruction: InstructionId) -> Option<&[serde_json::Value]> {
        self.work(instruction).history()
    }

    /// The soft metrics for which the ledger has any data.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let known = COMPUTED_METRICS.into_iter().zip([&self.recent_passes, &self.recent_approvals]);
        known
            .filter(|(_, results)| !results.is_empty())
            .map(|(name, results)| (name, results.iter().filter(|good| **good).count() as f64 / results.len() as f64))
    }
}

fn remember(results: &mut VecDeque<bool>, result: bool) {
    if results.len() == RECENT {
        results.pop_front();
    }
    results.push_back(result);
}

/// Zero if the clock was set back.
pub(crate) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

fn acted(decided: &Decided) -> bool {
    decided.decision.verdict == Verdict::Act
}
