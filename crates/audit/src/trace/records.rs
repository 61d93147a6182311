//! Reads records by position, and finds the later ones that mention an id.

use std::ops::{ControlFlow, Range};

use assent_core::{ApprovalId, Decided, Event, OutcomeStatus, Record, Review, RunId, State, Verdict};
use assent_ledger::Ledger;
use jiff::Timestamp;
use memchr::memmem::Finder;

use super::{Concluded, Error, Result, Reviewed};

/// A search looks at one in this many records whatever it holds, to learn the time.
const CLOCK_EVERY: u64 = 1024;
/// Searching this many records costs about as much as reading the snapshot.
const NEAR: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Records<'a>(pub &'a Ledger);

type Dated = (Timestamp, Box<Decided>);

#[derive(Default)]
pub struct Answers {
    pub reviews: Vec<Reviewed>,
    pub used_by: Option<Dated>,
}

/// Single records, which is all that a request for approval is read from.
pub trait Lookup {
    fn get(&self, position: u64) -> Result<Option<Record>>;

    fn decision(&self, position: u64) -> Result<Option<Dated>> {
        Ok(match self.get(position)? {
            Some(Record { time, event: Event::Decision(decided), .. }) => Some((time, decided)),
            _ => None,
        })
    }

    /// The decision that opened a request.
    fn request(&self, id: ApprovalId) -> Result<Dated> {
        let opened = self.decision(id.0)?.filter(|(_, asked)| asked.decision.approval == Some(id));
        opened.ok_or_else(|| Error::NotFound(format!("request {id}")))
    }
}

impl<F: Fn(u64) -> Result<Option<Record>>> Lookup for F {
    fn get(&self, position: u64) -> Result<Option<Record>> {
        self(position)
    }
}

impl Lookup for Records<'_> {
    fn get(&self, position: u64) -> Result<Option<Record>> {
        if position >= self.0.size()? {
            return Ok(None);
        }
        self.0.get(position)?.map(|bytes| decode(position, &bytes)).transpose()
    }
}

impl Records<'_> {
    /// What became of a request before the position `until`.
    pub fn answers(self, id: ApprovalId, until: u64) -> Result<Answers> {
        let mut answers = Answers::default();
        let mut expires = match self.request(id) {
            Err(Error::NotFound(_)) => return Ok(answers),
            asked => asked?.1.decision.expires,
        };
        let until = until.min(self.0.size()?).max(id.0);
        let (known, rest) = (until - id.0 > NEAR).then(|| self.known_answers(id)).flatten().unwrap_or((vec![], id.0));
        // A pause among the records that are skipped may have moved the expiry.
        expires = expires.filter(|_| rest == id.0);
        let needles = [quoted(id), r#""event":"brake""#.into()];
        let mut is_last = |Record { time, event, .. }| {
            match event {
                Event::Review(Review { approval, approved, by, reason }) if approval == id => {
                    answers.reviews.push(Reviewed { by, approved, reason, time });
                    return !approved;
                }
                Event::Decision(used)
                    if (used.decision.verdict, used.decision.approval) == (Verdict::Act, Some(id)) =>
                {
                    answers.used_by = Some((time, used));
                    return true;
                }
                // A pause moves the expiry.
                Event::Brake(_) => expires = None,
                _ => {}
            }
            expires.is_some_and(|expires| expires < time)
        };
        for position in known.into_iter().filter(|position| *position < until) {
            if self.get(position)?.is_some_and(&mut is_last) {
                return Ok(answers);
            }
        }
        self.search(rest.min(until)..until, &needles, is_last)?;
        Ok(answers)
    }

    /// The positions that the snapshot has for a request, and the first one that it does not cover.
    fn known_answers(self, id: ApprovalId) -> Option<(Vec<u64>, u64)> {
        let state = State::from_snapshot(&self.0.snapshot().ok()??.1)?;
        Some((state.answers_to(id)?.into(), state.size()))
    }

    pub fn outcome(self, decided: &Decided) -> Result<Option<Concluded>> {
        let Decided { request, decision, holder, due, .. } = decided;
        // A call that a hook reported may get no outcome, and can get none after its run.
        let hooked_run = request.subject.run.filter(|_| request.reported.is_some());
        let is_owed = holder.is_some() || due.is_some() || hooked_run.is_some();
        let mut found = None;
        if is_owed && decision.verdict == Verdict::Act {
            let needles = [quoted(decision.id), RUN_ENDED.into()];
            self.search(decision.id.0..u64::MAX, &needles, |record| match record.event {
                Event::Outcome { action, outcome } if action == decision.id => {
                    let (status, detail) = (outcome.status, outcome.detail);
                    found = Some(Concluded { status, detail, time: record.time });
                    true
                }
                Event::RunEnded { run, .. } => Some(run) == hooked_run,
                _ => false,
            })?;
        }
        Ok(found)
    }

    pub fn end_of(self, id: RunId) -> Result<Option<Concluded>> {
        let mut found = None;
        self.search(id.0..u64::MAX, &[RUN_ENDED.into()], |record| match record.event {
            Event::RunEnded { run, exit } if run == id => {
                let status = match exit {
                    Some(0) => OutcomeStatus::Succeeded,
                    Some(_) => OutcomeStatus::Failed,
                    None => OutcomeStatus::Indeterminate,
                };
                let detail = exit.map(|code| format!("exited with {code}"));
                found = Some(Concluded { status, detail, time: record.time });
                true
            }
            _ => false,
        })?;
        Ok(found)
    }

    /// Shows `is_last` every record that holds one of the needles, and a few others. The rest are never parsed.
    fn search(self, range: Range<u64>, needles: &[String], mut is_last: impl FnMut(Record) -> bool) -> Result<()> {
        let finders: Vec<Finder> = needles.iter().map(Finder::new).collect();
        let mut ended = Ok(false);
        self.0.scan(range, |position, bytes| {
            if position % CLOCK_EVERY == 0 || finders.iter().any(|one| one.find(bytes).is_some()) {
                ended = decode(position, bytes).map(&mut is_last);
            }
            match ended {
                Ok(false) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        })?;
        ended.map(drop)
    }
}

const RUN_ENDED: &str = r#""event":"run_ended""#;

fn quoted(id: impl std::fmt::Display) -> String {
    format!("\"{id}\"")
}

fn decode(position: u64, bytes: &[u8]) -> Result<Record> {
    Record::decode(bytes).map_err(|problem| Error::Unreadable(position, problem))
}
