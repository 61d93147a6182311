//! What a machine and its server say to each other, as JSON.

use assent_core::{
    ApprovalId, Digest, Event, Evidence, Halt, Holder, InstructionId, MemberKind, Order, Outcome, RunId, RunStart,
    Scope, State,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::round::Asking;
use crate::{Error, NewInstruction, Result};

/// Raise this whenever a type in this file changes.
const VERSION: u32 = 1;
pub(super) const BATCH_OPERATIONS: usize = 256;
/// A batch or a tail takes nothing more once it is this large.
pub(super) const MESSAGE_BYTES: usize = 4 << 20;

/// Both sides fold the same records, so the fold's version is part of it.
pub fn protocol_version() -> String {
    format!("{VERSION}.{}", State::VERSION)
}

/// What a machine sent.
pub struct Message(pub(super) Ask);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Ask {
    /// Gives a [`Welcome`].
    Join,
    /// Gives the [`Tail`].
    Follow { tip: Tip, waits: bool },
    /// Gives the record at a position, or null.
    Get(u64),
    /// Gives the ledger's keys and a fresh checkpoint, each as text.
    Signature,
    /// Gives [`Replies`]. Sent again under the same number, it writes nothing twice.
    Batch { tip: Tip, holder: Holder, number: u64, operations: Vec<Box<RawValue>> },
}

/// How far a machine has read, and the digest of the last record that it saw.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tip {
    pub size: u64,
    pub last: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Welcome {
    pub member: String,
    /// The digest of the first record, which outlasts a new address, key or store.
    pub ledger: Digest,
    pub origin: String,
    pub contract: String,
    /// Only for runners.
    pub salt: Option<Vec<u8>>,
    pub state: State,
    pub tip: Tip,
}

/// Committed records, byte for byte.
#[derive(Serialize, Deserialize)]
pub(super) struct Tail {
    pub records: Vec<Box<RawValue>>,
    pub has_more: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Replies {
    pub replies: Vec<Result<Value, Refusal>>,
    pub tail: Tail,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Operation {
    /// Writes nothing. It also takes the place of an operation that was given up on, and then gives the position of
    /// the record that it had written, if any.
    Nothing,

    // A runner's.
    Start {
        start: RunStart,
        is_from_queue: bool,
    },
    Decide {
        asking: Asking,
        contract: Digest,
    },
    Record(Vec<Event>),
    FinishCall {
        run: RunId,
        call: String,
        outcome: Outcome,
    },
    SeeTools(Vec<(String, Digest)>),

    // A person's.
    Answer {
        id: ApprovalId,
        approved: bool,
        reason: Option<String>,
    },
    AcceptFinding {
        fingerprint: String,
        reason: Option<String>,
    },
    AcceptTool {
        tool: String,
        definition: Digest,
    },
    Attest {
        gate: String,
        content: String,
        evidence: Evidence,
    },
    Brake {
        order: Order,
        scope: Scope,
        reason: Option<String>,
    },
    Instruct(NewInstruction),
    FinishInstruction(InstructionId),
    RevokeInstruction(InstructionId, Option<String>),
    Publish(String),
    AddMember {
        kind: MemberKind,
        name: String,
        roles: Vec<String>,
    },
    RotateToken(String),
    RemoveMember(String),
    SetRoles(String, Vec<String>),
    SetDuty(String, bool),
    SetEmail(String, String),
}

/// An [`Error`] that is the operation's own fault, so that sending it again would not help.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Refusal {
    Conflict(String),
    Unauthenticated,
    Forbidden(String),
    NotFound(String),
    Invalid(String),
    Halted(Box<Halt>),
    Taken(InstructionId),
}

impl Message {
    pub fn parse(version: &str, body: &[u8]) -> Result<Self> {
        let own = protocol_version();
        if version != own {
            return Err(Error::Conflict(format!(
                "the server speaks protocol {own} and this machine {version:.20}; install Assent {} on both",
                env!("CARGO_PKG_VERSION")
            )));
        }
        parse(body).map(Self)
    }

    /// Whether an order needs it, to be given or to reach a run.
    pub fn serves_the_brake(&self) -> bool {
        let is_order = |text: &RawValue| matches!(parse(text.get().as_bytes()), Ok(Operation::Brake { .. }));
        match &self.0 {
            Ask::Join | Ask::Follow { .. } => true,
            Ask::Batch { operations, .. } => matches!(&operations[..], [only] if is_order(only)),
            _ => false,
        }
    }

    /// The answer can wait until the ledger is larger than this.
    pub fn waits_beyond(&self) -> Option<u64> {
        if let Ask::Follow { tip, waits: true } = &self.0 { Some(tip.size) } else { None }
    }
}

/// The error leaves out the text, which may hold a secret.
pub(super) fn parse<T: serde::de::DeserializeOwned>(text: &[u8]) -> Result<T> {
    let unknown =
        |error: serde_json::Error| format!("the message is not in Assent's protocol, at byte {}", error.column());
    serde_json::from_slice(text).map_err(|error| Error::Invalid(unknown(error)))
}

impl Tip {
    pub fn advance(&mut self, record: &[u8]) {
        *self = Self { size: self.size + 1, last: Some(Digest::of(record)) };
    }
}

impl TryFrom<Error> for Refusal {
    type Error = Error;

    fn try_from(error: Error) -> Result<Self> {
        Ok(match error {
            Error::Conflict(text) => Self::Conflict(text),
            Error::Unauthenticated => Self::Unauthenticated,
            Error::Forbidden(text) => Self::Forbidden(text),
            Error::NotFound(text) => Self::NotFound(text),
            Error::Invalid(text) => Self::Invalid(text),
            Error::Halted(halt) => Self::Halted(halt),
            Error::Taken(id) => Self::Taken(id),
            Error::Encoding(_) => Self::Invalid(error.to_string()),
            _ => return Err(error),
        })
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Conflict(text) => Self::Conflict(text),
            Refusal::Unauthenticated => Self::Unauthenticated,
            Refusal::Forbidden(text) => Self::Forbidden(text),
            Refusal::NotFound(text) => Self::NotFound(text),
            Refusal::Invalid(text) => Self::Invalid(text),
            Refusal::Halted(halt) => Self::Halted(halt),
            Refusal::Taken(id) => Self::Taken(id),
        }
    }
}
