//! Pages of the records that match a filter. A page reads a bounded stretch, however long the ledger is.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::{ControlFlow, Range};

use assent_core::{Event, Record, RunId, Scope, Verdict};
use assent_ledger::Ledger;
use jiff::{SignedDuration, Timestamp};
use memchr::memmem::{self, Finder};

use crate::Result;
use crate::history::{decode, get};

const RECORD_LIMIT: u64 = 100_000;
const BYTE_LIMIT: usize = 64 << 20;
const LOOK_UP_LIMIT: usize = 2000;
/// Records are in the order of their times, but for the difference between their writers' clocks.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

/// A record must meet all that is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Words, each of which the stored record holds, in any case.
    pub text: String,
    pub verdict: Option<Verdict>,
    pub agent: Option<String>,
    /// Who is responsible for it, or whose act it is.
    pub person: Option<String>,
    pub run: Option<RunId>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Where a page starts, and which way it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cursor {
    Before(u64),
    From(u64),
}

#[derive(Debug)]
pub struct Found {
    /// In the order of reading.
    pub records: Vec<Record>,
    /// The positions that were read.
    pub searched: Range<u64>,
    /// Absent when nothing further can match.
    pub next: Option<Cursor>,
}

impl Filter {
    pub fn search(&self, ledger: &Ledger, cursor: Cursor, most: usize) -> Result<Found> {
        let Range { start, end } = self.bounds(ledger)?;
        let range = match cursor {
            Cursor::Before(position) => start..position.clamp(start, end),
            Cursor::From(position) => position.clamp(start, end)..end,
        };
        let mut sieve = Sieve::new(self, most);
        let mut failure = Ok(());
        let visit = |position, bytes: &[u8]| {
            failure = sieve.take(position, bytes);
            if failure.is_err() || sieve.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        match cursor {
            Cursor::Before(_) => ledger.scan_back(range.clone(), visit),
            Cursor::From(_) => ledger.scan(range.clone(), visit),
        }?;
        failure?;
        let (searched, next) = match cursor {
            Cursor::Before(_) => (range.end - sieve.read..range.end, Cursor::Before(range.end - sieve.read)),
            Cursor::From(_) => (range.start..range.start + sieve.read, Cursor::From(range.start + sieve.read)),
        };
        let mut records = sieve.finish(ledger, &searched)?;
        if matches!(cursor, Cursor::Before(_)) {
            records.reverse();
        }
        Ok(Found { records, next: (searched != range).then_some(next), searched })
    }

    fn bounds(&self, ledger: &Ledger) -> Result<Range<u64>> {
        let size = ledger.size()?;
        let position = |time: Option<Timestamp>, slack| {
            time.map(|time| first_at(ledger, size, time.checked_add(slack).unwrap_or(time))).transpose()
        };
        let end = position(self.until, CLOCK_SKEW)?.unwrap_or(size);
        let start = position(self.since, -CLOCK_SKEW)?.max(self.run.map(|run| run.0));
        Ok(start.unwrap_or(0).min(end)..end)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        self.agent.clone().into_iter().chain(self.person.clone()).chain(self.run.map(|run| run.to_string()))
    }

    fn covers_time(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }

    /// Whether it is the work of the agent, the person and the run that are asked for.
    fn owns(&self, Record { seq, event, .. }: &Record) -> bool {
        let (agent, run) = match event {
            Event::Decision(decided) => (Some(&decided.request.subject.agent), decided.request.subject.run),
            Event::RunStarted(start) => (Some(&start.agent), Some(RunId(*seq))),
            Event::Instructed(given) => (Some(&given.agent), None),
            Event::RunEnded { run, .. } | Event::Change { run, .. } | Event::Halted { run, .. } => (None, Some(*run)),
            Event::Evidence { run, .. } => (None, *run),
            Event::Brake(brake) => match &brake.scope {
                Scope::Project => (None, None),
                Scope::Agent(agent) => (Some(agent), None),
                Scope::Run(run) => (None, Some(*run)),
            },
            _ => (None, None),
        };
        let person = match event {
            Event::Decision(decided) => Some(decided.request.subject.responsible.as_str()),
            event => event.person(),
        };
        self.agent.as_ref().is_none_or(|wanted| agent == Some(wanted))
            && self.person.as_deref().is_none_or(|wanted| person == Some(wanted))
            && self.run.is_none_or(|wanted| run == Some(wanted))
    }
}

/// The position of the first record that is not older than `time`.
pub(crate) fn first_at(ledger: &Ledger, size: u64, time: Timestamp) -> Result<u64> {
    let mut range = 0..size;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match get(ledger, middle)?.is_some_and(|record| record.time < time) {
            true => range.start = middle + 1,
            false => range.end = middle,
        }
    }
    Ok(range.start)
}

/// Looks at the stored bytes first, so that most records are never decoded.
struct Sieve<'a> {
    filter: &'a Filter,
    most: usize,
    words: Vec<Finder<'static>>,
    names: Vec<Finder<'static>>,
    verdict: Option<Finder<'static>>,
    read: u64,
    bytes: usize,
    found: Vec<Record>,
    /// Whether the record at a position is the work that is asked for, where that is known.
    own: HashMap<u64, bool>,
    /// Records that name no agent or person, each with the position of the one that says whose work it is.
    sequels: Vec<(u64, Record)>,
}

impl<'a> Sieve<'a> {
    fn new(filter: &'a Filter, most: usize) -> Self {
        let finder = |text: &str| Finder::new(text).into_owned();
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let word = |word: &str| {
            let stored = quoted(&word.to_lowercase());
            finder(&stored[1..stored.len() - 1])
        };
        Self {
            filter,
            most,
            words: filter.text.split_whitespace().map(word).collect(),
            names: filter.names().map(|name| finder(&quoted(&name))).collect(),
            verdict: filter.verdict.map(|verdict| finder(&format!(r#""verdict":"{verdict}""#))),
            read: 0,
            bytes: 0,
            found: Vec::new(),
            own: HashMap::new(),
            sequels: Vec::new(),
        }
    }

    fn is_full(&self) -> bool {
        let has_many_look_ups = !self.words.is_empty() && self.sequels.len() >= LOOK_UP_LIMIT;
        self.found.len() >= self.most || self.read >= RECORD_LIMIT || self.bytes >= BYTE_LIMIT || has_many_look_ups
    }

    fn take(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        (self.read, self.bytes) = (self.read + 1, self.bytes + bytes.len());
        if !self.may_match(bytes) {
            return Ok(());
        }
        let record = decode(position, bytes)?;
        let (verdict, origin) = match &record.event {
            Event::Decision(decided) => (Some(decided.decision.verdict), None),
            Event::Outcome { action, .. } => (None, Some(action.0)),
            Event::Review(review) => (None, Some(review.approval.0)),
            Event::RunEnded { run, .. } | Event::Change { run, .. } | Event::Halted { run, .. } => (None, Some(run.0)),
            Event::Evidence { run, .. } => (None, run.map(|run| run.0)),
            _ => (None, None),
        };
        let fits = self.filter.covers_time(record.time) && self.filter.verdict.is_none_or(|one| verdict == Some(one));
        match (self.filter.owns(&record), origin) {
            (true, _) => {
                self.own.insert(position, true);
                self.found.extend(fits.then_some(record));
            }
            (false, Some(origin)) if fits => self.sequels.push((origin, record)),
            _ => {}
        }
        Ok(())
    }

    fn may_match(&self, bytes: &[u8]) -> bool {
        let is_of_others = || {
            self.names.iter().any(|name| name.find(bytes).is_none()) && memmem::find(bytes, br#""verdict":"#).is_some()
        };
        let has_words = || {
            let lower = String::from_utf8_lossy(bytes).to_lowercase();
            self.words.iter().all(|word| word.find(lower.as_bytes()).is_some())
        };
        self.verdict.as_ref().is_none_or(|verdict| verdict.find(bytes).is_some())
            && !is_of_others()
            && (self.words.is_empty() || has_words())
    }

    /// Adds the sequels of the work that is asked for, and puts all in order.
    fn finish(mut self, ledger: &Ledger, searched: &Range<u64>) -> Result<Vec<Record>> {
        let saw_every_origin = self.words.is_empty();
        for (origin, record) in self.sequels {
            let is_own = match self.own.entry(origin) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if saw_every_origin && searched.contains(&origin) => false,
                Entry::Vacant(slot) => *slot.insert(get(ledger, origin)?.is_some_and(|one| self.filter.owns(&one))),
            };
            self.found.extend(is_own.then_some(record));
        }
        self.found.sort_by_key(|record| record.seq);
        Ok(self.found)
    }
}
