//! One look at a request under the write lock, which either decides it or says what is missing.

use std::sync::Arc;
use std::time::Duration;

use assent_core::{
    Action, ActionId, ApprovalId, Attempt, Caller, Case, Contract, Decided, Decision, Event, Holder, KeyUse, Need,
    Once, Request, Route, State, Step, Verdict, diff,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Error, Pen, Redactor, Result, people};

/// How much of a diff is recorded, in bytes.
const EXHIBIT_LIMIT: usize = 1 << 20;

/// A request, and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Asking {
    pub request: Arc<Request>,
    /// How long ago it was made. That is the same on any clock.
    pub waited: Duration,
    /// From the first round on.
    pub attempt: Option<Attempt>,
    pub exhibit: Exhibit,
    /// Set when it comes from an agent that uses the API.
    #[serde(skip)]
    pub agent: Option<Caller>,
    #[serde(skip)]
    pub once: Option<Once>,
}

/// What reviewers will see, should the request be put to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exhibit {
    NotAskedFor,
    Nothing,
    Diff { text: String, is_cut: bool },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Round {
    Decided(Decision),
    Repeats(ActionId),
    NeedsEvidence(Attempt, Vec<Need>),
    NeedsExhibit(Attempt),
    /// It was asked under a contract that another has replaced.
    Outdated,
}

/// What one look at the state gave.
pub(crate) enum Judged {
    Needs(Vec<Need>),
    Decided(Box<Decided>),
}

impl Asking {
    pub fn new(request: Arc<Request>) -> Self {
        let has_files = matches!(request.action, Action::Land(_) | Action::Push(_));
        let exhibit = if has_files { Exhibit::NotAskedFor } else { Exhibit::Nothing };
        Self { request, waited: Duration::ZERO, attempt: None, exhibit, agent: None, once: None }
    }

    /// `holder` will owe the outcome. With `may_ride`, a plain permit is given before its commit.
    pub fn round(self, pen: &mut Pen, contract: &Contract, holder: Holder, may_ride: bool) -> Result<Round> {
        if let Some(id) = self.repeats(&pen.state())? {
            return Ok(Round::Repeats(id));
        }
        let time = pen.now.checked_sub(self.waited).unwrap_or(pen.now);
        let attempt = self.attempt.unwrap_or(Attempt { time, position: pen.state().size() });
        let mut decided = match judge(contract, &pen.state(), &self.request, attempt, pen.now)? {
            Judged::Needs(needs) => return Ok(Round::NeedsEvidence(attempt, needs)),
            Judged::Decided(decided) => decided,
        };
        let decision = decided.decision.clone();
        let opened = Some(ApprovalId(decision.id.0)).filter(|id| decision.approval == Some(*id));
        if opened.is_some() && matches!(self.exhibit, Exhibit::NotAskedFor) {
            return Ok(Round::NeedsExhibit(attempt));
        }
        decided.once = self.once;
        match &self.agent {
            _ if decision.verdict != Verdict::Act => {}
            _ if matches!(self.request.action, Action::Report(_)) => {}
            Some(_) => decided.due = pen.now.checked_add(contract.outcome_within).ok(),
            None => decided.holder = self.request.owes_outcome().then_some(holder),
        }
        let promise = (may_ride && is_plain(&decision)).then(|| Event::Decision(decided.clone()));
        pen.write(Event::Decision(decided))?;
        pen.promised.extend(promise);
        // In the same commit, so that no reviewer finds the request without it.
        if let (Some(approval), Exhibit::Diff { text, is_cut }) = (opened, self.exhibit) {
            let (diff, is_cut_again) = cut(text);
            pen.write(Event::Exhibit { approval, diff, is_cut: is_cut || is_cut_again })?;
        }
        Ok(Round::Decided(decision))
    }

    /// The earlier decision under the same key, for an agent whose token still holds.
    fn repeats(&self, state: &State) -> Result<Option<ActionId>> {
        if let Some(caller) = &self.agent {
            people::agent(state, caller)?;
        }
        match self.once.map_or(KeyUse::New, |once| state.key_use(&once)) {
            KeyUse::New => Ok(None),
            KeyUse::Repeats(id) => Ok(Some(id)),
            KeyUse::Conflicts => Err(Error::KeyConflict),
        }
    }
}

impl Exhibit {
    /// Masks before it cuts, since half a secret is not recognised.
    pub fn of(diff: Option<String>, redact: Redactor) -> Self {
        let Some(diff) = diff.as_deref().map(diff::without_binary) else { return Self::Nothing };
        let (text, is_cut) = cut(diff::masked(&diff, redact).unwrap_or(diff));
        Self::Diff { text, is_cut }
    }
}

fn cut(mut text: String) -> (String, bool) {
    let is_cut = text.len() > EXHIBIT_LIMIT;
    text.truncate(text.floor_char_boundary(EXHIBIT_LIMIT));
    (text, is_cut)
}

pub(crate) fn judge(
    contract: &Contract,
    state: &State,
    request: &Request,
    attempt: Attempt,
    now: Timestamp,
) -> Result<Judged> {
    let (digest, route) = (request.digest(contract.digest)?, &Route::choose(contract, state, request));
    let case = Case { contract, state, request, digest, attempt, route, now };
    Ok(match case.decide() {
        Step::Needs(needs) => Judged::Needs(needs),
        Step::Decided(decision) => Judged::Decided(Box::new(case.record(decision))),
    })
}

/// Allowed, with no gate and no approval.
pub(crate) fn is_plain(decision: &Decision) -> bool {
    decision.verdict == Verdict::Act && decision.gates.is_empty() && decision.approval.is_none()
}
