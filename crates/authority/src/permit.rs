//! Proof that an action was allowed and recorded. Only the authority can make one.

use std::sync::Arc;

use assent_core::{Action, Decision, Event, Outcome, Request};

use crate::journal::Shared;

/// Reporting the outcome consumes it. One that is dropped instead is recorded as `indeterminate`.
#[must_use]
pub struct Permit {
    request: Arc<Request>,
    /// `None` for a read whose record rides the next commit.
    decision: Option<Decision>,
    /// Present while an outcome is owed, which it never is for a read, a report or a call that a hook reported.
    owes: Option<Arc<Shared>>,
}

impl Permit {
    pub(crate) fn for_read(request: Arc<Request>) -> Self {
        Self { request, decision: None, owes: None }
    }

    pub(crate) fn durable(request: Arc<Request>, decision: Decision, shared: &Arc<Shared>) -> Self {
        let owes = request.owes_outcome().then(|| shared.clone());
        Self { request, decision: Some(decision), owes }
    }

    /// Exactly what was allowed.
    pub fn action(&self) -> &Action {
        &self.request.action
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    pub fn finish(mut self, outcome: Outcome) {
        self.report(|| outcome);
    }

    fn report(&mut self, outcome: impl FnOnce() -> Outcome) {
        if let (Some(shared), Some(decision)) = (self.owes.take(), &self.decision) {
            // Closing the journal has already recorded every open permit as indeterminate.
            shared.outlet.ride(Event::Outcome { action: decision.id, outcome: outcome() }).ok();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.report(|| Outcome::indeterminate("interrupted before the outcome was known"));
    }
}

impl std::fmt::Debug for Permit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Permit({})", self.action())
    }
}
