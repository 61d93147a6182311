//! All the records of one run, or of one instruction.

use std::collections::HashSet;
use std::ops::ControlFlow;

use assent_core::{Action, ChangeStatus, Decided, Event, InstructionId, Record, RunId, Scope};
use assent_ledger::Ledger;
use memchr::memmem::Finder;

use crate::history::{decode, get, scan};
use crate::receipt::awaits_outcome;
use crate::{Error, Result};

/// Follows outcomes, reviews and orders back to the work that they bear on.
#[derive(Default)]
struct Thread {
    /// `None` follows every run of the instruction, and what is done on it over the API.
    only: Option<RunId>,
    instruction: u64,
    agent: String,
    origin: Option<String>,
    runs: HashSet<RunId>,
    /// Runs that are going, and runs that hold a change. Orders and new rules bear only on those.
    going: HashSet<RunId>,
    holding: HashSet<RunId>,
    is_open: bool,
    owed: HashSet<u64>,
    requests: HashSet<u64>,
    /// Contents, fingerprints and tools that its records have named.
    named: HashSet<String>,
}

/// Visits them oldest first, with their stored bytes. `id` is like `r12` or `i12`.
pub fn follow<E: From<Error>>(
    ledger: &Ledger,
    id: &str,
    mut visit: impl FnMut(&Record, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let missing = || Error::Invalid(format!("there is no run or instruction {id}; see `assent log`"));
    let only = id.parse::<RunId>().ok();
    let start = only.map(|run| run.0).or(id.parse().ok().map(|id: InstructionId| id.0));
    let start = start.ok_or_else(missing)?;
    let (instruction, agent, is_open) = match get(ledger, start)?.ok_or_else(missing)?.event {
        Event::RunStarted(run) if only.is_some() || run.instruction.is_none() => {
            (run.instruction.map_or(start, |given| given.0), run.agent, false)
        }
        Event::Instructed(given) if only.is_none() => (start, given.agent, true),
        _ => return Err(missing().into()),
    };
    if let Some(bytes) = ledger.get(instruction).map_err(Error::from)?.filter(|_| instruction != start) {
        visit(&decode(instruction, &bytes)?, &bytes)?;
    }
    let mut thread = Thread { only, instruction, agent, is_open, ..Thread::default() };
    // Decisions and outcomes are most of a ledger, so those of other work are not even decoded.
    let own = format!("\"{}\"", only.map_or(format!("i{start}"), |run| run.to_string()));
    let own = Finder::new(&own);
    let (decision, outcome) = (Finder::new(r#""verdict":"#), Finder::new(r#""event":"outcome""#));
    scan(ledger, start..u64::MAX, |index, bytes| {
        let is_of_others = match decision.find(bytes) {
            Some(_) => own.find(bytes).is_none(),
            None => thread.owed.is_empty() && outcome.find(bytes).is_some(),
        };
        if !is_of_others {
            let record = decode(index, bytes)?;
            if thread.admits(&record) {
                visit(&record, bytes)?;
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}

impl Thread {
    fn admits(&mut self, record: &Record) -> bool {
        let is_live = self.is_open || !self.going.is_empty() || !self.holding.is_empty();
        match &record.event {
            Event::Instructed(_) => record.seq == self.instruction,
            Event::RunStarted(start) => {
                let (id, instruction) = (RunId(record.seq), start.instruction.map(|id| id.0));
                let is_own = self.is_own(Some(id), instruction.unwrap_or(id.0));
                if is_own {
                    self.origin = Some(start.origin.clone());
                    self.runs.insert(id);
                    self.going.insert(id);
                }
                is_own
            }
            Event::RunEnded { run, .. } => self.going.remove(run),
            Event::Change { run, status, .. } => {
                self.holding.remove(run);
                let is_own = self.runs.contains(run);
                self.holding.extend((is_own && *status == ChangeStatus::Held).then_some(*run));
                is_own
            }
            Event::Halted { run, .. } => self.runs.contains(run),
            Event::Decision(decided) => self.admits_decision(decided),
            Event::Outcome { action, .. } => self.owed.remove(&action.0),
            Event::Evidence { run: Some(run), evidence, .. } if self.runs.contains(run) => {
                self.named.extend(evidence.findings.iter().filter_map(|one| one.fingerprint.clone()));
                true
            }
            Event::Evidence { run, need, .. } => run.is_none() && self.named.contains(&need.content),
            Event::Exhibit { approval, .. } => self.requests.contains(&approval.0),
            Event::Review(review) => self.requests.contains(&review.approval.0),
            Event::FindingAccepted { fingerprint: name, .. }
            | Event::ToolSeen { tool: name, .. }
            | Event::ToolAccepted { tool: name, .. } => is_live && self.named.contains(name),
            Event::Instruction { instruction, status, .. } if instruction.0 == self.instruction => {
                self.is_open &= status.is_open();
                true
            }
            Event::Brake(brake) => match &brake.scope {
                Scope::Run(run) => self.runs.contains(run),
                scope => is_live && scope.covers_agent(&self.agent),
            },
            Event::ContractTrusted { origin, .. } => is_live && self.origin.as_ref().is_none_or(|own| own == origin),
            _ => false,
        }
    }

    fn admits_decision(&mut self, decided: &Decided) -> bool {
        let (subject, decision) = (&decided.request.subject, &decided.decision);
        if !self.is_own(subject.run, subject.instruction.0) {
            return false;
        }
        self.owed.extend(awaits_outcome(decided).then_some(decision.id.0));
        self.requests.extend(decision.approval.map(|id| id.0));
        match &decided.request.action {
            Action::Tool { name, .. } => self.named.extend([name.clone()]),
            Action::Push(push) => self.named.extend(push.refs.iter().filter_map(|r| r.new.clone())),
            action => self.named.extend(action.landing().map(|landing| landing.tree.to_string())),
        }
        true
    }

    fn is_own(&self, run: Option<RunId>, instruction: u64) -> bool {
        self.only.map_or(instruction == self.instruction, |only| run == Some(only))
    }
}
