//! Reading, awaiting and answering requests for approval.

use assent_audit::trace::Question;
use assent_core::{Approval, ApprovalId, ApprovalStatus, Caller, RunId};
use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::auth::{Reader, Who};
use crate::input::{Body, Id, Wait};
use crate::problem::{Problem, Result};
use crate::{App, Landed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    decision: Choice,
    reason: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    Reject,
}

#[derive(Serialize)]
pub struct Answered {
    id: ApprovalId,
    status: ApprovalStatus,
    votes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<Landed>,
}

pub async fn list(State(app): State<App>, reader: Reader) -> Result<Json<Value>> {
    let waits = |one: &Approval| one.approved_by.is_none() && reader.sees(&one.subject.agent);
    let live = reader.look(&app, |state| Vec::from_iter(state.live_approvals(Timestamp::now()).cloned()));
    let open: Vec<Approval> = live.await?.into_iter().filter(waits).collect();
    app.blocking(move |app| {
        let ledger = app.ledger()?;
        let brief = |question| Question { diff: None, is_cut: false, ..question };
        let read = |one: &Approval| Question::read(&ledger, one.id, ApprovalStatus::Open, Some(one)).map(brief);
        Ok(Json(json!({ "approvals": open.iter().map(read).collect::<Result<Vec<_>, _>>()? })))
    })
    .await
}

/// With `wait`, the answer comes as soon as the request is no longer open.
pub async fn read(
    State(app): State<App>,
    reader: Reader,
    Id(id): Id<ApprovalId>,
    Wait(wait): Wait,
) -> Result<Json<Question>> {
    if !wait.is_zero() {
        app.wait(wait, |state| {
            let live = state.live_approval(id, Timestamp::now());
            live.is_none_or(|one| one.approved_by.is_some() || !reader.sees(&one.subject.agent))
        })
        .await;
    }
    let now = Timestamp::now();
    let (status, live) =
        reader.look(&app, move |state| (state.approval_status(id, now), state.live_approval(id, now).cloned())).await?;
    app.blocking(move |app| {
        let missing = || Problem::not_found(format!("there is no live or recent request {id}"));
        let status = status.ok_or_else(missing)?;
        let question = Question::read(&app.ledger()?, id, status, live.as_ref())?;
        if !reader.sees(&question.chain.agent) {
            return Err(missing());
        }
        Ok(Json(question.with_diff(held_diff(app, live.as_ref())?, app.journal().redactor())))
    })
    .await
}

pub async fn answer(
    State(app): State<App>,
    Who(caller): Who,
    Id(id): Id<ApprovalId>,
    Body(Answer { decision, reason }): Body<Answer>,
) -> Result<Json<Answered>> {
    // In one piece, so that a caller who hangs up cannot leave a change approved and not landed.
    app.blocking(move |app| settle(app, &caller, id, decision == Choice::Approve, reason).map(Json)).await
}

/// Records an answer, and lands the change if that was all that it waited for. It blocks.
pub fn settle(app: &App, caller: &Caller, id: ApprovalId, approves: bool, reason: Option<String>) -> Result<Answered> {
    let answered = app.journal().answer(caller, id, approves, reason);
    let Approval { approved_by, votes, lands, .. } = assent_authority::block_on(answered)?;
    let status = match approved_by {
        Some(_) => ApprovalStatus::Approved,
        None if approves => ApprovalStatus::Open,
        None => ApprovalStatus::Rejected,
    };
    let landing = lands.filter(|_| approved_by.is_some()).and_then(|run| land(app, run, id));
    Ok(Answered { id, status, votes, landing })
}

/// The whole diff of the change that a live request would land, if this machine has it. It blocks.
pub fn held_diff(app: &App, live: Option<&Approval>) -> Result<Option<String>> {
    let is_here = |run: &RunId| app.journal().read(|state| state.run(*run).is_some_and(|run| run.via.is_none()));
    let diff = live.and_then(|live| live.lands).filter(is_here).map(|run| app.host.diff(run));
    Ok(diff.transpose().map_err(Problem::internal)?.flatten())
}

/// A run that is still going lands its own change, and so does another machine.
fn land(app: &App, run: RunId, approval: ApprovalId) -> Option<Landed> {
    let has_ended = app.journal().read(|state| state.run(run).is_some_and(|r| r.holder.is_none() && r.via.is_none()));
    let failed = |error: crate::HostError| Landed::Failed { detail: format!("{error:#}") };
    has_ended.then(|| app.host.land(run, approval).unwrap_or_else(failed))
}
