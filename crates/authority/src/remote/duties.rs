//! What a server takes from a runner: only what a supervisor alone can see, and only about that member's own runs.

use assent_core::{
    ADMIN, Action, Caller, ChangeStatus, Decided, Event, RUNNER, Request, Run, RunId, RunStart, State, Via, WORKER,
};
use serde_json::{Value, to_value};

use super::Operation;
use crate::people::check_note;
use crate::round::{Exhibit, Round, is_plain};
use crate::{Error, Pen, Result};

pub(super) fn carry_out(pen: &mut Pen, caller: &Caller, origin: &str, duty: Operation) -> Result<Value> {
    let (member, contract) = (pen.person(caller)?, pen.contract(origin)?);
    let Via { holder, .. } = pen.via.clone().ok_or(Error::Unauthenticated)?;
    Ok(match duty {
        Operation::Start { start, is_from_queue } => {
            check_start(&pen.state(), &member, &start)?;
            let start = RunStart { origin: origin.into(), contract: contract.digest, holder, ..start };
            to_value(pen.start_run(start, is_from_queue)?)
        }
        Operation::Decide { contract: asked_under, .. } if asked_under != contract.digest => to_value(Round::Outdated),
        Operation::Decide { asking, .. } => {
            check_request(&pen.state(), &member, &asking.request)?;
            let has_files = matches!(asking.request.action, Action::Land(_) | Action::Push(_));
            if !has_files && matches!(asking.exhibit, Exhibit::Diff { .. }) {
                return Err(Error::Forbidden("a diff would stand in for this action's arguments".into()));
            }
            if asking.attempt.is_some_and(|attempt| attempt.position > pen.state().size()) {
                return Err(Error::Invalid("the attempt lies beyond the ledger's end".into()));
            }
            to_value(asking.round(pen, &contract, holder, false)?)
        }
        Operation::Record(events) => {
            let admitted = events.into_iter().map(|event| admit(&pen.state(), &member, event));
            let (admitted, first) = (admitted.collect::<Result<Vec<_>>>()?, pen.state().size());
            admitted.into_iter().flatten().try_for_each(|event| pen.write(event).map(drop))?;
            to_value(first)
        }
        Operation::FinishCall { run, call, outcome } => {
            own_run(&pen.state(), &member, run)?;
            to_value(pen.finish_call(run, &call, outcome)?)
        }
        Operation::SeeTools(listed) => {
            check_role(&pen.state(), &member)?;
            listed.iter().try_for_each(|(tool, _)| check_note("a tool's name", Some(tool)))?;
            to_value(pen.see_tools(listed)?)
        }
        _ => Ok(Value::Null),
    }?)
}

fn check_start(state: &State, member: &str, start: &RunStart) -> Result<()> {
    check_role(state, member)?;
    check_note("an agent's name", Some(&start.agent))?;
    check_note("an agent's version", start.agent_version.as_deref())?;
    let Some(id) = start.instruction else { return Ok(()) };
    if state.is_command(id) {
        let mut earlier = state.runs().filter(|run| run.subject.instruction == id);
        return earlier.try_for_each(|run| own_run(state, member, run.id).map(drop));
    }
    match state.instruction(id) {
        Some(given) if !state.may_serve(member, given) => Err(Error::Forbidden(format!(
            "{member} needs the role {WORKER} to carry out an instruction from {}",
            given.responsible
        ))),
        _ => Ok(()),
    }
}

fn check_request(state: &State, member: &str, Request { subject, .. }: &Request) -> Result<()> {
    let id = subject.run.ok_or_else(|| Error::Forbidden("a runner asks only for its runs".into()))?;
    let known = &own_run(state, member, id)?.subject;
    let is_same = (&known.agent, &known.agent_version, known.instruction, &known.responsible)
        == (&subject.agent, &subject.agent_version, subject.instruction, &subject.responsible);
    is_same
        .then_some(())
        .ok_or_else(|| Error::Forbidden(format!("{id} started with another agent, instruction or person")))
}

/// The event to write, or `None` when it is about something that has been closed meanwhile.
fn admit(state: &State, member: &str, event: Event) -> Result<Option<Event>> {
    let own = |run: RunId| own_run(state, member, run);
    let is_due = match &event {
        Event::Change { run, .. } | Event::RunEnded { run, .. } if state.run(*run).is_none() => false,
        // Its machine may be gone for good.
        Event::Change { run, status: ChangeStatus::Discarded, .. }
            if state.has_role(member, ADMIN) && state.run(*run).is_some_and(|run| run.holder.is_none()) =>
        {
            true
        }
        Event::Change { run, .. }
        | Event::Halted { run, .. }
        | Event::Evidence { run: Some(run), attester: None, .. } => own(*run).map(|_| true)?,
        Event::RunEnded { run, exit } => {
            own(*run).map(|run| run.holder.is_some() || (run.is_lost() && exit.is_some()))?
        }
        Event::Outcome { action, .. } => state.owed_by_run(*action).map(own).transpose()?.is_some(),
        Event::Decision(decided) if is_plain_read(state, decided) => {
            check_request(state, member, &decided.request).map(|()| true)?
        }
        Event::Alive => check_role(state, member).map(|()| true)?,
        _ => return Err(Error::Forbidden("a server takes no machine's word for this record".into())),
    };
    Ok(is_due.then(|| match event {
        Event::Change { run, status, files, by } => Event::Change { run, status, files, by: by.map(|_| member.into()) },
        event => event,
    }))
}

/// The one kind of decision that a machine makes itself. It changes nothing outside, and `replay` derives it again.
fn is_plain_read(state: &State, decided: &Decided) -> bool {
    let Decided { request, digest, contract, attempt, decision, holder, remember, due, once, price, route: _ } =
        decided;
    request.action.is_read()
        && is_plain(decision)
        && (request.approval, &request.reported, holder, remember) == (None, &None, &None, &false)
        && (decision.code, due, once, price) == (None, &None, &None, &None)
        && attempt.position <= state.size()
        && request.digest(*contract).is_ok_and(|own| own == *digest)
}

fn own_run<'a>(state: &'a State, member: &str, id: RunId) -> Result<&'a Run> {
    check_role(state, member)?;
    match state.run(id) {
        Some(run) if run.runner() == Some(member) => Ok(run),
        Some(_) => Err(Error::Forbidden(format!("{id} is not a run of {member}'s"))),
        None => Err(Error::NotFound(format!("there is no recent run {id}"))),
    }
}

fn check_role(state: &State, member: &str) -> Result<()> {
    state.is_runner(member).then_some(()).ok_or_else(|| {
        Error::Forbidden(format!(
            "{member} needs the role {RUNNER} to run agents under this server; an admin gives it with `assent person roles`"
        ))
    })
}
