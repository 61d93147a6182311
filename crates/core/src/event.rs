//! Everything that the ledger records. [`State`](crate::State) is the fold of these and nothing else.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Access, ActionId, ApprovalId, Attempt, Brake, Decision, Digest, Dispatch, Evidence, Halt, Instructed,
    InstructionId, InstructionStatus, Member, Need, Price, Request, Route, RunId, Usage, json,
};

pub const RECORD_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "v")]
    pub version: u32,
    /// The record's position in the ledger, from 0.
    pub seq: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
    /// Present when a server wrote this for another machine, whose word it takes for what only a supervisor sees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
}

/// One operation that a member's process sent to a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Via {
    pub member: String,
    pub holder: Holder,
    /// Rises with each batch of that process.
    pub batch: u64,
    /// Its place in the batch.
    pub operation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A person accepted this text as the contract that comes from `origin`.
    ContractTrusted {
        origin: String,
        contract: Digest,
        text: String,
        by: String,
    },
    RunStarted(RunStart),
    /// No exit code means that the agent never started, or that its supervisor died.
    RunEnded {
        run: RunId,
        exit: Option<i32>,
    },
    /// What became of a run's change.
    Change {
        run: RunId,
        status: ChangeStatus,
        files: usize,
        by: Option<String>,
    },
    Decision(Box<Decided>),
    Outcome {
        action: ActionId,
        #[serde(flatten)]
        outcome: Outcome,
    },
    Evidence {
        #[serde(flatten)]
        need: Need,
        #[serde(flatten)]
        evidence: Evidence,
        /// Who vouches for it, when that is not Assent itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attester: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
    /// What the reviewers of a request see. It directly follows the decision that opened the request.
    Exhibit {
        approval: ApprovalId,
        diff: String,
        /// The whole diff is longer.
        is_cut: bool,
    },
    /// A process on another machine still has its runs, although it has had nothing else to record.
    Alive,
    Dispatch(Dispatch),
    Review(Review),
    FindingAccepted {
        fingerprint: String,
        by: String,
        reason: Option<String>,
    },
    /// A person or an agent was added, changed or removed, and is now like this.
    Member {
        #[serde(flatten)]
        member: Member,
        by: String,
    },
    Access(Access),
    Instructed(Instructed),
    /// An instruction moved on. An agent's first action or run accepts it too.
    Instruction {
        instruction: InstructionId,
        status: InstructionStatus,
        by: String,
        reason: Option<String>,
    },
    Brake(Brake),
    /// A run's supervisor has frozen its processes and connections, or ended them.
    Halted {
        run: RunId,
        halt: Halt,
    },
    /// Only the record's time matters: a request has expired, or the clock has been set back.
    Clock,
    /// An MCP server listed a tool for the first time, or with another definition.
    ToolSeen {
        tool: String,
        definition: Digest,
    },
    ToolAccepted {
        tool: String,
        definition: Digest,
        by: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub agent: String,
    pub agent_version: Option<String>,
    pub responsible: String,
    /// Without one, the command is the instruction, and takes this record's position as its id.
    pub instruction: Option<InstructionId>,
    pub command: String,
    /// Where the contract came from, as in [`Event::ContractTrusted`].
    pub origin: String,
    pub contract: Digest,
    pub holder: Holder,
}

/// Names the process that answers for a run or a permit, so that another can tell when it has died.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holder(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    /// Stored, and not in the user's tree.
    Held,
    Landed,
    Discarded,
    Undone,
    /// A later run carries it on.
    Resumed,
}

/// A decision with every input that is not in the state, so that it can be derived again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decided {
    /// With secrets masked. The digest is of the request as it was made.
    #[serde(flatten)]
    pub request: Request,
    pub digest: Digest,
    pub contract: Digest,
    /// For a read that rode a later commit, this is also the state and time that it was decided on.
    pub attempt: Attempt,
    #[serde(default, skip_serializing_if = "Route::is_plain")]
    pub route: Route,
    #[serde(flatten)]
    pub decision: Decision,
    /// Present when a permit was issued that owes an outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The contract has conditions on the history, so the action joins it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remember: bool,
    /// Present instead of `holder` when an agent owes the outcome over the API, by this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once: Option<Once>,
    /// What the tokens of an allowed model call will cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
}

/// The digests of an idempotency key, and of the subject and body that it was sent with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Once {
    pub key: Digest,
    pub body: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: OutcomeStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The tokens of a model call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The digest of what a call returned. Loop breakers see only calls that have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Digest>,
    /// As [`Request::workspace`], after the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeStatus {
    Succeeded,
    Failed,
    /// The effect may or may not have happened.
    Indeterminate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub approval: ApprovalId,
    pub approved: bool,
    pub by: String,
    pub reason: Option<String>,
}

impl Event {
    /// Rewrites each piece of free text for which `redact` has a replacement.
    pub fn redact(&mut self, redact: &dyn Fn(&str) -> Option<String>) {
        let texts: Vec<&mut String> = match self {
            Self::RunStarted(start) => vec![&mut start.command],
            Self::Decision(decided) => {
                decided.request.action.redact(redact);
                let Request { session, obstacle, headers, reported, .. } = &mut decided.request;
                let reasons = decided.decision.reasons.iter_mut().chain(reported.iter_mut().map(|one| &mut one.call));
                reasons.chain(session).chain(obstacle).chain(headers.values_mut()).collect()
            }
            Self::Outcome { outcome, .. } => outcome.detail.iter_mut().collect(),
            Self::Evidence { evidence, .. } => {
                // A finding with a fingerprint comes from the secret scan, which has masked it already.
                let findings = evidence.findings.iter_mut().filter(|finding| finding.fingerprint.is_none());
                findings
                    .map(|finding| &mut finding.message)
                    .chain([&mut evidence.summary, &mut evidence.output])
                    .collect()
            }
            Self::Exhibit { diff, .. } => vec![diff],
            Self::Dispatch(dispatch) => dispatch.failure.iter_mut().collect(),
            Self::Instructed(Instructed { text, source, .. }) => source.iter_mut().chain([text]).collect(),
            Self::Review(Review { reason, .. })
            | Self::Instruction { reason, .. }
            | Self::Brake(Brake { reason, .. })
            | Self::FindingAccepted { reason, .. } => reason.iter_mut().collect(),
            Self::ContractTrusted { .. }
            | Self::Alive
            | Self::RunEnded { .. }
            | Self::Change { .. }
            | Self::Member { .. }
            | Self::Access(_)
            | Self::Halted { .. }
            | Self::Clock
            | Self::ToolSeen { .. }
            | Self::ToolAccepted { .. } => Vec::new(),
        };
        for text in texts {
            if let Some(masked) = redact(text) {
                *text = masked;
            }
        }
    }

    /// The person whose act this is.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::RunStarted(RunStart { responsible: by, .. })
            | Self::Instructed(Instructed { responsible: by, .. })
            | Self::ContractTrusted { by, .. }
            | Self::Review(Review { by, .. })
            | Self::FindingAccepted { by, .. }
            | Self::Member { by, .. }
            | Self::Instruction { by, status: InstructionStatus::Revoked, .. }
            | Self::Brake(Brake { by, .. })
            | Self::ToolAccepted { by, .. } => Some(by),
            Self::Access(access) => Some(access.by()),
            Self::Change { by, .. } => by.as_deref(),
            _ => None,
        }
    }
}

impl Record {
    pub fn new(seq: u64, time: Timestamp, event: Event) -> Self {
        Self { version: RECORD_VERSION, seq, time, event, via: None }
    }

    pub fn encode(&self) -> serde_json::Result<Vec<u8>> {
        json::canonical(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        match json::stored::<Self>(bytes) {
            Ok(record) if record.version == RECORD_VERSION => Ok(record),
            parsed => Err(match (serde_json::from_slice(bytes), parsed) {
                (Ok(Versioned { v: RECORD_VERSION }) | Err(_), Err(error)) => error.to_string(),
                _ => "it was written by a newer Assent; upgrade to read it".into(),
            }),
        }
    }
}

impl Holder {
    /// It names one when the ledger is shared between machines.
    pub fn machine(&self) -> Option<&str> {
        self.0.split_once('@').map(|(_, machine)| machine)
    }
}

impl Outcome {
    pub fn new(status: OutcomeStatus, detail: Option<String>) -> Self {
        Self { status, detail, usage: None, result: None, workspace: None }
    }

    pub fn succeeded(detail: impl ToString) -> Self {
        Self::new(OutcomeStatus::Succeeded, Some(detail.to_string()))
    }

    pub fn failed(detail: impl ToString) -> Self {
        Self::new(OutcomeStatus::Failed, Some(detail.to_string()))
    }

    pub fn indeterminate(detail: impl ToString) -> Self {
        Self::new(OutcomeStatus::Indeterminate, Some(detail.to_string()))
    }
}

impl fmt::Display for OutcomeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for ChangeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
