//! Who is asking, and what people tell agents to do.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, Once};

/// May answer requests for approval, accept findings and tool definitions, and lift anyone's pause.
pub const REVIEWER: &str = "reviewer";
/// May add and remove people and agents, and end anyone's instruction.
pub const ADMIN: &str = "admin";
/// May run agents on their own machine under a server, which takes their word for gates, outcomes and landings.
pub const RUNNER: &str = "runner";
/// A runner who may also carry out other people's instructions.
pub const WORKER: &str = "worker";

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// The user of a command on this machine. Under any name it is one person, who is reviewer and admin.
    Local(String),
    Person(Bearer),
    Agent(Bearer),
}

/// Proof that a token was shown. Only [`State::authenticate`](crate::State::authenticate) makes one, and it is worth
/// nothing once that token has been revoked.
#[derive(Clone, Debug, PartialEq)]
pub struct Bearer {
    pub(crate) name: String,
    pub(crate) token: Digest,
}

impl Bearer {
    pub fn name(&self) -> &str {
        &self.name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberKind {
    Person,
    Agent,
}

/// A person or an agent that uses the API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub kind: MemberKind,
    pub roles: BTreeSet<String>,
    /// `None` once the member has been removed.
    pub token_hash: Option<Digest>,
    pub on_duty: bool,
    /// For the commits that are made on this person's instructions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
}

/// An instruction as it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instructed {
    pub agent: String,
    pub task: String,
    /// Whose task it is. That gives no authority over this instruction.
    pub owner: String,
    pub responsible: String,
    pub text: String,
    /// The message, ticket or chat that it came from.
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once: Option<Once>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstructionStatus {
    Queued,
    Accepted,
    Finished,
    Revoked,
}

impl InstructionStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Accepted)
    }
}

impl fmt::Display for InstructionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Whose approval settles a gate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approvers {
    pub role: String,
    pub quorum: usize,
    /// The responsible person does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub independent: bool,
}

/// Who was asked to approve an action. Each entry of `approvers` must be met.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Panel {
    /// 0 for `[review]` itself, then each of its `tiers`.
    pub tier: usize,
    pub approvers: Vec<Approvers>,
}

impl Default for Panel {
    fn default() -> Self {
        let any_reviewer = Approvers { role: REVIEWER.into(), quorum: 1, independent: false };
        Self { tier: 0, approvers: vec![any_reviewer] }
    }
}

impl fmt::Display for Panel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |Approvers { role, quorum, independent }: &Approvers| {
            let people = if *quorum == 1 { "a person".into() } else { format!("{quorum} people") };
            let other = if *independent { ", other than the responsible person" } else { "" };
            format!("{people} with the role {role}{other}")
        };
        f.write_str(&self.approvers.iter().map(describe).collect::<Vec<_>>().join("; and "))
    }
}
