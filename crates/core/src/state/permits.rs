//! Allowed actions whose outcome has yet to arrive, and what follows when it does.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::loops;
use crate::{
    Action, ActionId, Decided, Digest, GateResult, Holder, Outcome, Price, Request, RunId, Spend, State, Subject,
};

/// Some clients report no end for a call that failed, so the oldest are given up on.
const OPEN_CALL_LIMIT: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owed {
    pub(super) subject: Arc<Subject>,
    debtor: Debtor,
    pub(super) digest: Digest,
    pub(super) is_shell: bool,
    pub(super) waits: bool,
    price: Option<Price>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Debtor {
    Process(Holder),
    /// An agent that uses the API, until this time.
    Agent(Timestamp),
    /// With the tool, and the gates that a person settled for the call.
    Hook(Digest, Vec<(String, GateResult)>),
}

impl Owed {
    pub(super) fn due_mut(&mut self) -> Option<&mut Timestamp> {
        if let Debtor::Agent(due) = &mut self.debtor { Some(due) } else { None }
    }
}

impl State {
    /// Returns false for a further part or spelling of a reported call that is already open.
    pub(super) fn open_permit(&mut self, decided: &Decided) -> bool {
        let Decided { request, decision, .. } = decided;
        let settled = decision.gates.iter().filter(|gate| gate.result != GateResult::Pass);
        let settled = settled.map(|gate| (gate.gate.clone(), gate.result));
        let debtor = match (&decided.holder, decided.due, call_of(request)) {
            (Some(holder), ..) => Debtor::Process(holder.clone()),
            (_, Some(due), _) => Debtor::Agent(due),
            (.., Some((run, call))) => {
                let Some(run) = self.runs.get_mut(run) else { return true };
                if run.calls.iter().any(|(open, _)| *open == call) {
                    return false;
                }
                if run.calls.len() == OPEN_CALL_LIMIT
                    && let Some((_, oldest)) = run.calls.pop_front()
                {
                    self.permits.remove(&oldest);
                }
                run.calls.push_back((call, decision.id));
                Debtor::Hook(tool_of(&request.action), settled.collect())
            }
            _ => return true,
        };
        let owed = Owed {
            subject: request.subject.clone(),
            debtor,
            digest: decided.digest,
            is_shell: matches!(request.action, Action::Shell { .. }),
            waits: loops::waits(&request.action),
            price: decided.price,
        };
        self.permits.insert(decision.id, owed);
        true
    }

    pub(super) fn close_permit(&mut self, id: ActionId, outcome: &Outcome, now: Timestamp) {
        let Some(owed) = self.permits.remove(&id) else { return };
        if let Some(run) = owed.subject.run.and_then(|run| self.runs.get_mut(run)) {
            run.calls.retain(|(_, open)| *open != id);
        }
        if let Some(usage) = &outcome.usage {
            let money = owed.price.map(|price| price.of(usage)).unwrap_or_default();
            let spend = Spend { tokens: usage.total(), money, ..Spend::default() };
            self.charge(&owed.subject, spend, now);
        }
        if let Some(work) = self.work.get_mut(&owed.subject.instruction)
            && owed.subject.gate.is_none()
        {
            work.conclude(id, &owed, outcome, now);
        }
    }

    /// Permits for which a process still owes an outcome.
    pub fn permits(&self) -> impl Iterator<Item = (ActionId, &Holder)> {
        self.permits.iter().filter_map(|(id, owed)| match &owed.debtor {
            Debtor::Process(holder) => Some((*id, holder)),
            _ => None,
        })
    }

    /// The run whose supervisor owes this outcome.
    pub fn owed_by_run(&self, id: ActionId) -> Option<RunId> {
        self.permits.get(&id)?.subject.run
    }

    /// The agent that owes this outcome over the API, and until when.
    pub fn owed_by_agent(&self, id: ActionId) -> Option<(&str, Timestamp)> {
        let owed = self.permits.get(&id)?;
        if let Debtor::Agent(due) = owed.debtor { Some((&owed.subject.agent, due)) } else { None }
    }

    /// Permits whose agent has let the time for an outcome pass.
    pub fn overdue(&self, now: Timestamp) -> impl Iterator<Item = ActionId> {
        let is_late = move |owed: &Owed| matches!(owed.debtor, Debtor::Agent(due) if due <= now);
        self.permits.iter().filter(move |(_, owed)| is_late(owed)).map(|(id, _)| *id)
    }

    /// The allowed action that a client knows by this call id, until its outcome arrives.
    pub fn open_call(&self, run: RunId, call: &str) -> Option<ActionId> {
        let call = Digest::of(call);
        self.run(run)?.calls.iter().find(|(open, _)| *open == call).map(|(_, id)| *id)
    }

    /// The id of the same reported call, if it has been allowed already.
    pub fn asked_before(&self, request: &Request) -> Option<ActionId> {
        self.open_call(request.subject.run?, &request.reported.as_ref()?.call)
    }

    /// A client may ask twice about one call, in two spellings. What a person settled the first time holds.
    pub(crate) fn settled_before(&self, request: &Request) -> &[(String, GateResult)] {
        match self.asked_before(request).and_then(|id| self.permits.get(&id)).map(|o| &o.debtor) {
            Some(Debtor::Hook(tool, settled)) if *tool == tool_of(&request.action) => settled,
            _ => &[],
        }
    }
}

fn call_of(request: &Request) -> Option<(RunId, Digest)> {
    Some((request.subject.run?, Digest::of(&request.reported.as_ref()?.call)))
}

/// Clients respell the arguments of their own tools, but not those of a server's, whose names have a dot.
fn tool_of(action: &Action) -> Digest {
    match action {
        Action::Tool { name, .. } if !name.contains('.') => Digest::of(name),
        other => Digest::of(other.approved_bytes().unwrap_or_default()),
    }
}
