//! Verdicts, reviews and gate results by the hour. Each record is counted once, a bounded stretch at a time.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use assent_core::{Event, GateResult, Record, Verdict};
use assent_ledger::Ledger;
use jiff::{SignedDuration, Timestamp};

use crate::history::{decode, get, scan};
use crate::search::first_at;
use crate::{Error, Result};

const STEP: u64 = 50_000;
const KEPT: SignedDuration = SignedDuration::from_hours(31 * 24);

#[derive(Default)]
pub struct Activity {
    counted: Option<Range<u64>>,
    hours: BTreeMap<i64, Tally>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub verdicts: BTreeMap<Verdict, u64>,
    /// Requests that were opened.
    pub asked: u64,
    pub approvals: u64,
    pub rejections: u64,
    /// From a request to each answer.
    pub waits: Vec<Duration>,
    pub gates: BTreeMap<String, GateTally>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GateTally {
    pub passed: u64,
    pub failed: u64,
    pub unknown: u64,
    pub millis: u64,
}

impl Activity {
    /// Counts further: first what is new, then back towards `since`. Returns how many records since then are left.
    pub fn advance(&mut self, ledger: &Ledger, since: Timestamp) -> Result<u64> {
        let size = ledger.size()?;
        let first = first_at(ledger, size, since)?;
        // Whatever fails from here on, nothing is left half counted.
        let Self { counted, mut hours } = std::mem::take(self);
        let counted = counted.filter(|counted| (first..=size).contains(&counted.end)).unwrap_or_else(|| {
            hours.clear();
            size..size
        });
        let newer = counted.end..size.min(counted.end + STEP);
        let older = counted.start.saturating_sub(STEP - (newer.end - newer.start)).max(first).min(counted.start);
        let mut answers = Vec::new();
        for range in [older..counted.start, newer.clone()] {
            scan::<Error>(ledger, range, |position, bytes| {
                let record = decode(position, bytes)?;
                hours.entry(hour(record.time)).or_default().count(&record);
                if let Event::Review(review) = record.event {
                    answers.push((review.approval, record.time));
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        for (request, time) in answers {
            let wait = get(ledger, request.0)?.map(|asked| time.duration_since(asked.time).unsigned_abs());
            hours.entry(hour(time)).or_default().waits.extend(wait);
        }
        let oldest = hour(since) - KEPT.as_hours();
        hours.retain(|hour, _| *hour >= oldest);
        *self = Self { counted: Some(older..newer.end), hours };
        Ok(older.saturating_sub(first) + (size - newer.end))
    }

    /// The sum of the hours that start in a span.
    pub fn during(&self, span: Range<Timestamp>) -> Tally {
        let mut sum = Tally::default();
        self.hours.range(hour(span.start)..hour(span.end)).for_each(|(_, tally)| sum.add(tally));
        sum
    }
}

fn hour(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}

impl Tally {
    fn count(&mut self, record: &Record) {
        match &record.event {
            Event::Decision(decided) => {
                let decision = &decided.decision;
                *self.verdicts.entry(decision.verdict).or_default() += 1;
                self.asked += u64::from(decision.approval.is_some_and(|id| id.0 == record.seq));
                // A gate with evidence is counted when it runs. Asking a person is no failure.
                let read = decision.gates.iter().filter(|one| one.evidence.is_none() && one.gate != "human_approval");
                read.for_each(|one| self.count_gate(&one.gate, one.result, 0));
            }
            Event::Evidence { need, evidence, .. } => self.count_gate(&need.gate, evidence.result, evidence.millis),
            Event::Review(review) if review.approved => self.approvals += 1,
            Event::Review(_) => self.rejections += 1,
            _ => {}
        }
    }

    fn count_gate(&mut self, name: &str, result: GateResult, millis: u64) {
        let is = |one| u64::from(result == one);
        let (passed, failed, unknown) = (is(GateResult::Pass), is(GateResult::Fail), is(GateResult::Unknown));
        self.gates.entry(name.into()).or_default().add(&GateTally { passed, failed, unknown, millis });
    }

    fn add(&mut self, more: &Self) {
        more.verdicts.iter().for_each(|(verdict, count)| *self.verdicts.entry(*verdict).or_default() += count);
        more.gates.iter().for_each(|(name, gate)| self.gates.entry(name.clone()).or_default().add(gate));
        self.asked += more.asked;
        self.approvals += more.approvals;
        self.rejections += more.rejections;
        self.waits.extend(&more.waits);
    }

    pub fn median_wait(&self) -> Option<Duration> {
        let mut waits = self.waits.clone();
        waits.sort_unstable();
        waits.get(waits.len() / 2).copied()
    }
}

impl GateTally {
    fn add(&mut self, more: &Self) {
        self.passed += more.passed;
        self.failed += more.failed;
        self.unknown += more.unknown;
        self.millis = self.millis.saturating_add(more.millis);
    }

    pub fn total(&self) -> u64 {
        self.passed + self.failed + self.unknown
    }
}
