//! Deciding an action, and its evidence, outcome and trace.

use assent_audit::trace::Trace;
use assent_authority::Call;
use assent_core::{Action, ActionId, ApprovalId, Digest, Evidence, GateResult, InstructionId, Outcome, OutcomeStatus};
use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::auth::{Reader, Who};
use crate::input::{Body, Id, IdempotencyKey, REPLAYED};
use crate::problem::{Problem, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    instruction: InstructionId,
    action: Value,
    session: Option<String>,
    approval: Option<ApprovalId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    status: Status,
    detail: Option<String>,
    /// The digest of what the call returned, by which loops are recognised.
    result: Option<Digest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[serde(alias = "success", alias = "ok", alias = "completed")]
    Succeeded,
    #[serde(alias = "failure", alias = "error")]
    Failed,
    #[serde(alias = "unknown")]
    Indeterminate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attested {
    gate: String,
    content: String,
    result: GateResult,
    summary: Option<String>,
}

pub async fn decide(
    State(app): State<App>,
    Who(caller): Who,
    IdempotencyKey(idempotency_key): IdempotencyKey,
    Body(Asked { instruction, action, session, approval }): Body<Asked>,
) -> Result<Response> {
    let action = Action::stated(action).map_err(|why| Problem::invalid(format!("action: {why}")))?;
    let call = Call { instruction, action, session, approval, idempotency_key };
    let answer = app.authority.act(&caller, call, &app.witness).await?;
    Ok((answer.is_repeat.then_some(REPLAYED), Json(answer.decision)).into_response())
}

pub async fn conclude(
    State(app): State<App>,
    Who(caller): Who,
    Id(id): Id<ActionId>,
    Body(Reported { status, detail, result }): Body<Reported>,
) -> Result<Json<Value>> {
    let status = match status {
        Status::Succeeded => OutcomeStatus::Succeeded,
        Status::Failed => OutcomeStatus::Failed,
        Status::Indeterminate => OutcomeStatus::Indeterminate,
    };
    let outcome = Outcome { result, ..Outcome::new(status, detail) };
    app.journal().report_outcome(&caller, id, outcome).await?;
    Ok(Json(json!({ "id": id, "status": status })))
}

pub async fn trace(State(app): State<App>, reader: Reader, Id(id): Id<ActionId>) -> Result<Json<Trace>> {
    reader.must_be_person()?;
    app.blocking(move |app| Ok(Json(Trace::of_action(&app.ledger()?, id)?))).await
}

pub async fn attest(
    State(app): State<App>,
    Who(caller): Who,
    Body(Attested { gate, content, result, summary }): Body<Attested>,
) -> Result<Json<Value>> {
    let summary = assent_core::text::shorten(summary.as_deref().unwrap_or("attested"), 1000);
    let evidence = Evidence::new(result, summary);
    Ok(Json(json!({ "id": app.authority.attest(&caller, &gate, &content, evidence).await? })))
}
