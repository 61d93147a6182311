//! Actions that Assent does not carry out itself: those of agents that use the API, and those that hooks report.

use std::sync::Arc;

use assent_core::{
    Action, ActionId, ApprovalId, Caller, Decision, Digest, Event, InstructionId, Once, Outcome, Request, RunId,
    Subject, json,
};
use jiff::Timestamp;

use crate::people::{self, check_note};
use crate::remote::Operation;
use crate::round::Asking;
use crate::{Authority, Error, Journal, Pen, Result, Witness};

/// What an agent sends to the API.
#[derive(Clone, Debug)]
pub struct Call {
    pub instruction: InstructionId,
    pub action: Action,
    pub session: Option<String>,
    pub approval: Option<ApprovalId>,
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub decision: Decision,
    /// The key was known, so this is the earlier decision, and no further permit.
    pub is_repeat: bool,
}

impl Call {
    pub fn new(instruction: InstructionId, action: Action) -> Self {
        Self { instruction, action, session: None, approval: None, idempotency_key: None }
    }
}

impl Authority {
    /// Decides for an agent that uses the API. On `act` the agent holds the permit, whatever becomes of this process,
    /// and owes [`Journal::report_outcome`]. An instruction that is not open to it gives a recorded `stop`.
    pub async fn act(&self, caller: &Caller, call: Call, witness: &Arc<dyn Witness>) -> Result<Answer> {
        let Call { instruction, action, session, approval, idempotency_key } = call;
        check_note("a session id", session.as_deref())?;
        let is_own_to_state = match &action {
            Action::Tool { .. } | Action::Http { reading: false, .. } | Action::Shell { .. } | Action::Write { .. } => {
                true
            }
            // An agent that named a tree could borrow the evidence on it.
            Action::Report(report) => report.landing.is_none(),
            _ => false,
        };
        if !is_own_to_state {
            return Err(Error::Invalid(format!("only Assent itself can ask to {action}")));
        }
        let journal = self.journal();
        if journal.read(|state| state.size() <= instruction.0 || state.name_of(caller).is_none()) {
            // Another process may have given it a moment ago.
            journal.transact(|_| Ok(())).await?;
        }
        let subject = journal.read(|state| {
            let agent = people::agent(state, caller)?;
            let own = state.instruction(instruction).filter(|one| one.agent == agent);
            let responsible = own.map(|one| one.responsible.clone()).unwrap_or_default();
            Ok::<_, Error>(Subject {
                agent,
                agent_version: None,
                instruction,
                responsible,
                run: None,
                gate: None,
                server: None,
                stands_by: false,
            })
        })?;
        let body = || json::canonical(&(&subject.agent, instruction, &action, &session, approval));
        let once = idempotency_key.map(|key| body().map(|body| Once { key: Digest::of(key), body: Digest::of(body) }));
        let once = once.transpose()?;
        let request = Arc::new(Request { session, approval, ..Request::new(Arc::new(subject), action) });
        let asking = Asking { agent: Some(caller.clone()), once, ..Asking::new(request) };
        self.decide(asking, Timestamp::now(), witness).await
    }
}

impl Journal {
    pub(crate) fn decision(&self, id: ActionId) -> Result<Decision> {
        match self.get(id.0)?.map(|record| record.event) {
            Some(Event::Decision(decided)) => Ok(decided.decision),
            _ => Err(Error::Unreadable { index: id.0, problem: "it is not a decision".into() }),
        }
    }

    /// Takes the outcome of a permit from [`Authority::act`]: once, from its own agent, within
    /// `transitions.outcome_within`.
    pub async fn report_outcome(&self, caller: &Caller, action: ActionId, outcome: Outcome) -> Result<()> {
        check_note("an outcome's detail", outcome.detail.as_deref())?;
        let recorded = self.transact_as(caller, move |pen, caller| {
            let agent = people::agent(&pen.state(), caller)?;
            let is_owed = pen.state().owed_by_agent(action).is_some_and(|(by, due)| by == agent && pen.now < due);
            match is_owed {
                true => pen.write(Event::Outcome { action, outcome }).map(|_| None),
                false => Ok(Some(agent)),
            }
        });
        let Some(agent) = recorded.await? else { return Ok(()) };
        Err(match self.get(action.0)?.map(|record| record.event) {
            Some(Event::Decision(decided)) if decided.request.subject.agent != agent => {
                Error::Forbidden(format!("the action {action} is another agent's"))
            }
            Some(Event::Decision(decided)) if decided.due.is_none() => {
                Error::Conflict(format!("the action {action} gave {agent} no permit, so it takes no outcome"))
            }
            Some(Event::Decision(_)) => Error::Conflict(format!(
                "the action {action} has its outcome already, or transitions.outcome_within has passed"
            )),
            _ => Error::NotFound(format!("there is no action {action}")),
        })
    }

    /// Takes the outcome of a call that a hook reported, and returns the action's id, which a report can cite. Gives
    /// `None` when no such call is open: it was refused, or has its outcome already.
    pub async fn finish_call(&self, run: RunId, call: &str, outcome: Outcome) -> Result<Option<ActionId>> {
        let call = call.to_owned();
        if let Some(link) = self.link() {
            return link.call(Operation::FinishCall { run, call, outcome }).await;
        }
        self.transact(move |pen| pen.finish_call(run, &call, outcome)).await
    }
}

impl Pen<'_, '_> {
    pub(crate) fn finish_call(&mut self, run: RunId, call: &str, outcome: Outcome) -> Result<Option<ActionId>> {
        let Some(action) = self.state().open_call(run, call) else { return Ok(None) };
        self.write(Event::Outcome { action, outcome }).map(|_| Some(action))
    }
}
