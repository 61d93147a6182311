//! What servers still owe to the sinks of notices and traces. Since it is folded from the ledger, a restart loses
//! nothing, and replicas take turns under the ledger's lock.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::between;
use crate::{ApprovalStatus, Code, Event, Halt, InstructionId, Record, RunId, State, Subject};

const OWED_LIMIT: usize = 10_000;
/// Work that keeps asking after its budget is spent is reported once in this time.
const SPENT_AGAIN: Duration = Duration::from_hours(1);

/// A server's step in sending to a sink. The first one for a sink subscribes it to what follows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub sink: String,
    /// The server begins to send. Otherwise it has finished.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub claim: bool,
    /// No other attempt begins before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The positions of the records whose notices the sink took.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<u64>,
    /// Those that it found fault with. They are tried again later, and hold up no others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<u64>,
    /// For a sink of traces, which gets no notices: it is done with the records before this position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exported: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topic {
    Opened,
    /// With the status that the answer left the request in.
    Answered(ApprovalStatus),
    Brake,
    BudgetSpent,
    LoopTripped(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Of the record that it is about.
    pub position: u64,
    pub topic: Topic,
    time: Timestamp,
    refusals: u32,
    refused_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    owed: VecDeque<Notice>,
    until: Option<Timestamp>,
    pub exported: Option<u64>,
    /// Attempts that have failed in a row.
    pub failures: u32,
    /// Notices that it never took, and that are no longer owed.
    pub dropped: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outbox {
    sinks: BTreeMap<String, Sink>,
    spent: VecDeque<(Timestamp, InstructionId, Option<RunId>)>,
}

/// Whose work a record is about, and whether its loop breaker had tripped before.
pub(super) struct Watched(Arc<Subject>, bool);

impl Sink {
    /// How long anything stays owed.
    pub const PATIENCE: Duration = Duration::from_hours(72);
    pub const LONGEST_WAIT: Duration = Duration::from_hours(1);

    /// A longer wait than any server asks for means that a clock was wrong.
    pub fn is_free(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| until <= now || between(now, until) > 2 * Self::LONGEST_WAIT)
    }

    /// Oldest first.
    pub fn owed(&self, now: Timestamp) -> impl Iterator<Item = &Notice> {
        self.owed.iter().filter(move |notice| between(notice.time, now) < Self::PATIENCE)
    }

    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = &Notice> {
        let wait = |refusals: u32| Duration::from_secs(4u64.saturating_pow(refusals)).min(Self::LONGEST_WAIT);
        self.owed(now).filter(move |one| one.refused_at.is_none_or(|at| between(at, now) >= wait(one.refusals)))
    }

    fn add(&mut self, notice: Notice) {
        let is_stale = |oldest: &Notice| between(oldest.time, notice.time) >= Self::PATIENCE;
        while self.owed.len() >= OWED_LIMIT || self.owed.front().is_some_and(is_stale) {
            self.owed.pop_front();
            self.dropped += 1;
        }
        self.owed.push_back(notice);
    }
}

impl Outbox {
    pub fn apply(&mut self, dispatch: &Dispatch, now: Timestamp) {
        let sink = self.sinks.entry(dispatch.sink.clone()).or_default();
        sink.until = dispatch.until;
        sink.exported = sink.exported.max(dispatch.exported);
        if dispatch.claim {
            return;
        }
        sink.failures = if dispatch.failure.is_some() { sink.failures.saturating_add(1) } else { 0 };
        sink.owed.retain(|notice| !dispatch.sent.contains(&notice.position));
        for notice in sink.owed.iter_mut().filter(|notice| dispatch.refused.contains(&notice.position)) {
            (notice.refusals, notice.refused_at) = (notice.refusals.saturating_add(1), Some(now));
        }
    }

    fn is_heard(&self) -> bool {
        self.sinks.values().any(|sink| sink.exported.is_none())
    }

    fn is_newly_spent(&mut self, subject: &Subject, now: Timestamp) -> bool {
        while self.spent.front().is_some_and(|(time, ..)| between(*time, now) >= SPENT_AGAIN) {
            self.spent.pop_front();
        }
        let is_new = !self.spent.iter().any(|(_, id, run)| (*id, *run) == (subject.instruction, subject.run));
        // A daily budget stops every instruction, and the first hundred notices say enough.
        let is_told = is_new && self.spent.len() < 100;
        self.spent.extend(is_told.then_some((now, subject.instruction, subject.run)));
        is_told
    }
}

impl State {
    pub fn sink(&self, name: &str) -> Option<&Sink> {
        self.outbox.sinks.get(name)
    }

    /// Asked before the record is folded.
    pub(super) fn watched(&self, event: &Event) -> Option<Watched> {
        let subject = match event {
            _ if !self.outbox.is_heard() => return None,
            Event::Decision(decided) => &decided.request.subject,
            Event::Outcome { action, .. } => &self.permits.get(action)?.subject,
            Event::Halted { run, .. } => &self.run(*run)?.subject,
            _ => return None,
        };
        Some(Watched(subject.clone(), self.work(subject.instruction).loops.tripped.is_some()))
    }

    /// Asked after it.
    pub(super) fn raise_notice(&mut self, record: &Record, watched: Option<Watched>) {
        let Some(topic) = self.topic(record, watched) else { return };
        let notice = Notice { position: record.seq, topic, time: record.time, refusals: 0, refused_at: None };
        let sinks = self.outbox.sinks.values_mut().filter(|sink| sink.exported.is_none());
        sinks.for_each(|sink| sink.add(notice.clone()));
    }

    fn topic(&mut self, record: &Record, watched: Option<Watched>) -> Option<Topic> {
        let is_spent = match &record.event {
            Event::Brake(_) => return Some(Topic::Brake),
            Event::Review(review) => return self.approval_status(review.approval, record.time).map(Topic::Answered),
            Event::Decision(one) if one.decision.approval.is_some_and(|id| id.0 == record.seq) => {
                return Some(Topic::Opened);
            }
            Event::Decision(decided) => decided.decision.code == Some(Code::BudgetSpent),
            Event::Halted { halt, .. } => matches!(halt, Halt::Spent(_)),
            _ => false,
        };
        let Watched(subject, had_tripped) = watched?;
        match &self.work(subject.instruction).loops.tripped {
            // An unattended run that trips is ended as if it had spent a budget, which is no news.
            Some(why) => (!had_tripped).then(|| Topic::LoopTripped(why.clone())),
            None => (is_spent && self.outbox.is_newly_spent(&subject, record.time)).then_some(Topic::BudgetSpent),
        }
    }
}
