//! Assent's rules. Nothing here does I/O, reads a clock or is async.
//!
//! A [`Request`] for an [`Action`] meets a [`Contract`] and the [`State`] folded from past [`Event`]s in
//! [`Case::decide`], which gives a [`Decision`] or asks for [`Evidence`].

mod access;
mod action;
mod brake;
pub mod contract;
mod decide;
pub mod diff;
mod digest;
mod event;
mod evidence;
pub mod expr;
mod facts;
mod id;
pub mod json;
mod people;
mod report;
mod request;
mod routing;
pub mod shell;
mod spend;
mod state;
pub mod text;
mod verdict;

pub use access::{Access, IDENTITY_PROVIDER, ProviderAccount};
pub use action::{Action, Body, ChangeKind, FileMode, Landing, LinkTarget, PathChange, Push, RefUpdate};
pub use brake::{Brake, Halt, Order, Scope};
pub use contract::{Contract, ContractError};
pub use decide::{Case, Step, check_boundary};
pub use digest::Digest;
pub use event::{
    ChangeStatus, Decided, Event, Holder, Once, Outcome, OutcomeStatus, RECORD_VERSION, Record, Review, RunStart, Via,
};
pub use evidence::{Evidence, Finding, Need};
pub use facts::ACTION as ACTION_FACTS;
pub use id::{ActionId, ApprovalId, EvidenceId, InstructionId, RunId};
pub use people::{
    ADMIN, Approvers, Bearer, Caller, Instructed, InstructionStatus, Member, MemberKind, Panel, REVIEWER, RUNNER,
    WORKER,
};
pub use report::{Report, ReportStatus};
pub use request::{Attempt, Reported, Request, Subject};
pub use routing::Route;
pub use spend::{Money, Price, Spend, Usage};
pub use state::{
    Account, Approval, ApprovalStatus, Dispatch, Instruction, KeyUse, LastReport, Notice, Novelty, Pin, Run, Sink,
    State, Topic,
};
pub use verdict::{Code, Decision, GateOutcome, GateResult, Verdict};
