//! From an action back to the person who asked for it.
//!
//! An id is a record's position, so each step back is one read. Only reviews and outcomes, which come later, are
//! searched for, and the search ends where they can no longer appear.

mod question;
mod records;

use std::ops::{ControlFlow, Range};

use assent_core::{
    Action, ActionId, ApprovalId, Code, Decided, Event, EvidenceId, GateOutcome, GateResult, InstructionId,
    OutcomeStatus, Record, RunId, RunStart, Subject, Verdict,
};
use assent_ledger::Ledger;
use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::Serialize;

pub use self::question::Question;
pub use self::records::Lookup;
use self::records::Records;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {0}")]
    NotFound(String),
    #[error("{0:?} is not the id of an action (a12), a request (q12) or a run (r12)")]
    NotAnId(String),
    #[error("record {0} of the ledger cannot be read: {1}")]
    Unreadable(u64, String),
    #[error(transparent)]
    Ledger(#[from] assent_ledger::Error),
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize)]
pub struct Trace {
    /// The action or the run.
    pub id: String,
    pub time: Timestamp,
    pub action: Action,
    pub verdict: Option<Verdict>,
    pub code: Option<Code>,
    pub reasons: Vec<String>,
    #[serde(flatten)]
    pub chain: Chain,
    pub session: Option<String>,
    /// The name of the responsible person's credential.
    pub credential: Option<String>,
    pub approval: Option<ApprovalId>,
    pub reviews: Vec<Reviewed>,
    pub evidence: Vec<Examined>,
    pub outcome: Option<Concluded>,
    /// The fields that rest on nothing but what the agent said.
    pub agents_word: Vec<&'static str>,
}

/// Who acted, on which instruction, for whom.
#[derive(Debug, Serialize)]
pub struct Chain {
    pub agent: String,
    pub run: Option<RunId>,
    pub instruction: InstructionId,
    /// For a local run, its command. Absent when the agent named an instruction that it was not given.
    pub instruction_text: Option<String>,
    pub task: Option<String>,
    pub owner: Option<String>,
    pub source: Option<String>,
    pub responsible: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Reviewed {
    pub by: String,
    pub approved: bool,
    pub reason: Option<String>,
    pub time: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct Examined {
    pub gate: String,
    pub result: GateResult,
    /// `act` with a result other than `pass` means that a person settled the gate.
    pub verdict: Verdict,
    /// Absent for a gate that needs only the action itself.
    pub id: Option<EvidenceId>,
    pub summary: Option<String>,
    pub attester: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Concluded {
    pub status: OutcomeStatus,
    pub detail: Option<String>,
    pub time: Timestamp,
}

impl Trace {
    /// From the id of an action, a request for approval or a run.
    pub fn of(ledger: &Ledger, id: &str) -> Result<Self> {
        let id = id.trim();
        match (id.parse(), id.parse(), id.parse()) {
            (Ok(action), ..) => Self::of_action(ledger, action),
            (_, Ok(approval), _) => Self::of_approval(Records(ledger), approval),
            (.., Ok(run)) => Self::of_run(Records(ledger), run),
            _ => Err(Error::NotAnId(id.into())),
        }
    }

    pub fn of_action(ledger: &Ledger, id: ActionId) -> Result<Self> {
        let records = Records(ledger);
        let found = records.decision(id.0)?;
        let (time, decided) = found.ok_or_else(|| Error::NotFound(format!("action {id}")))?;
        let reviews = match decided.decision.approval.or(decided.request.approval) {
            // Answers to a request that this action opened or repeated come after it.
            Some(approval) if decided.decision.verdict == Verdict::Escalate => {
                records.answers(approval, u64::MAX)?.reviews
            }
            Some(approval) => records.answers(approval, id.0)?.reviews,
            None => Vec::new(),
        };
        Self::of_decision(records, time, *decided, reviews)
    }

    /// Whether the records at these positions could add to it. That costs less than making it again.
    pub fn may_change_in(&self, ledger: &Ledger, positions: Range<u64>) -> Result<bool> {
        let end = self.outcome.is_none().then(|| if self.verdict.is_some() { &self.id } else { "run_ended" });
        let names = self.approval.map(|id| id.to_string()).into_iter().chain(end.map(String::from));
        let finders = Vec::from_iter(names.map(|name| Finder::new(&format!("\"{name}\"")).into_owned()));
        let mut is_found = false;
        ledger.scan(positions, |_, bytes| {
            is_found = finders.iter().any(|one| one.find(bytes).is_some());
            if is_found || finders.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(is_found)
    }

    /// The action that used it, if one has; else the action that asked.
    fn of_approval(records: Records, id: ApprovalId) -> Result<Self> {
        let asked = records.request(id)?;
        let answers = records.answers(id, u64::MAX)?;
        let (time, decided) = answers.used_by.unwrap_or(asked);
        Self::of_decision(records, time, *decided, answers.reviews)
    }

    fn of_decision(records: Records, time: Timestamp, decided: Decided, reviews: Vec<Reviewed>) -> Result<Self> {
        let outcome = records.outcome(&decided)?;
        let Decided { request, decision, due, .. } = decided;
        // Outside a sandbox, the agent also picks which of its instructions to cite.
        let is_outside = request.subject.run.is_none();
        let is_stated = is_outside || request.reported.is_some();
        let is_claim = matches!(request.action, Action::Report(_));
        let is_in_time = |outcome: &Concluded| due.is_none_or(|due| outcome.time < due);
        let hops = [
            ("action", is_stated || is_claim),
            ("instruction", is_outside),
            ("session", request.session.is_some()),
            ("outcome", is_stated && outcome.as_ref().is_some_and(is_in_time)),
        ];
        Ok(Self {
            id: decision.id.to_string(),
            time,
            chain: Chain::read(records, &request.subject)?,
            evidence: examined(records, decision.gates)?,
            action: request.action,
            verdict: Some(decision.verdict),
            code: decision.code,
            reasons: decision.reasons,
            session: request.session,
            credential: request.credential,
            approval: decision.approval.or(request.approval),
            reviews,
            outcome,
            agents_word: hops.into_iter().filter(|hop| hop.1).map(|hop| hop.0).collect(),
        })
    }

    fn of_run(records: Records, id: RunId) -> Result<Self> {
        let Some(Record { time, event: Event::RunStarted(start), .. }) = records.get(id.0)? else {
            return Err(Error::NotFound(format!("run {id}")));
        };
        let RunStart { agent, agent_version, responsible, instruction, command, .. } = start;
        let instruction = instruction.unwrap_or(InstructionId(id.0));
        let subject = Subject {
            agent,
            agent_version,
            instruction,
            responsible,
            run: Some(id),
            gate: None,
            server: None,
            stands_by: false,
        };
        Ok(Self {
            id: id.to_string(),
            time,
            action: Action::Start { program: command },
            verdict: None,
            code: None,
            reasons: Vec::new(),
            chain: Chain::read(records, &subject)?,
            session: None,
            credential: None,
            approval: None,
            reviews: Vec::new(),
            evidence: Vec::new(),
            outcome: records.end_of(id)?,
            agents_word: Vec::new(),
        })
    }
}

impl Chain {
    fn read(records: impl Lookup, subject: &Subject) -> Result<Self> {
        let mut chain = Self {
            agent: subject.agent.clone(),
            run: subject.run,
            instruction: subject.instruction,
            instruction_text: None,
            task: None,
            owner: None,
            source: None,
            responsible: Some(subject.responsible.clone()).filter(|name| !name.is_empty()),
        };
        match records.get(subject.instruction.0)?.map(|record| record.event) {
            // The decision found nobody responsible, so this is not the agent's instruction.
            _ if chain.responsible.is_none() => {}
            Some(Event::Instructed(given)) => {
                (chain.task, chain.owner) = (Some(given.task), Some(given.owner));
                (chain.instruction_text, chain.source) = (Some(given.text), given.source);
            }
            Some(Event::RunStarted(start)) => chain.instruction_text = Some(start.command),
            _ => {}
        }
        Ok(chain)
    }
}

fn examined(records: impl Lookup, gates: Vec<GateOutcome>) -> Result<Vec<Examined>> {
    let examine = |GateOutcome { gate, result, verdict, evidence: id }| {
        let record = id.map(|id| records.get(id.0)).transpose()?.flatten();
        let (summary, attester) = match record.map(|record| (record.event, record.via)) {
            Some((Event::Evidence { evidence, attester, .. }, via)) => {
                (Some(evidence.summary), attester.or(via.map(|via| via.member)))
            }
            _ => (None, None),
        };
        Ok(Examined { gate, result, verdict, id, summary, attester })
    };
    gates.into_iter().map(examine).collect()
}
