//! Giving, taking and ending instructions.

use std::time::Instant;

use assent_authority::{Error, NewInstruction};
use assent_core::{Caller, Instruction, InstructionId, InstructionStatus};
use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::App;
use crate::auth::{Reader, Who};
use crate::input::{Body, Id, IdempotencyKey, Query, REPLAYED, Wait};
use crate::problem::{Problem, Result};

/// The responsible person is the caller, so a field that names one is refused as unknown.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Given {
    agent: String,
    task: String,
    text: String,
    owner: Option<String>,
    context: Option<serde_json::Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    agent: Option<String>,
    task: Option<String>,
    status: Option<InstructionStatus>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    reason: Option<String>,
}

#[derive(Serialize)]
pub struct Whole {
    #[serde(flatten)]
    instruction: Instruction,
    text: String,
}

pub async fn give(
    State(app): State<App>,
    Who(caller): Who,
    IdempotencyKey(key): IdempotencyKey,
    Body(Given { agent, task, text, owner, context }): Body<Given>,
) -> Result<impl IntoResponse> {
    let source = source_of(&context.unwrap_or_default().into())?;
    let new = NewInstruction { agent, task, text, source, owner };
    let (id, is_repeat) = app.authority.instruct_once(&caller, new, key).await?;
    Ok((is_repeat.then_some(REPLAYED), Json(json!({ "id": id }))))
}

/// A first message names its chat at the top, and a follow-up in `continuation`.
fn source_of(context: &Value) -> Result<Option<String>> {
    let read = |value: &Value| match value {
        Value::Null => Ok(None),
        Value::String(id) => Ok(Some(id.clone()).filter(|id| !id.is_empty())),
        Value::Number(id) if !id.is_f64() => Ok(Some(id.to_string())),
        _ => Err(Problem::invalid("a trigger_chat_id is a string or a whole number")),
    };
    if !context["continuation"].is_null() && !context["continuation"].is_object() {
        return Err(Problem::invalid("context.continuation must be an object"));
    }
    match (read(&context["trigger_chat_id"])?, read(&context["continuation"]["trigger_chat_id"])?) {
        (Some(first), Some(second)) if first != second => Err(Problem::invalid(
            "context.trigger_chat_id and context.continuation.trigger_chat_id disagree; send one source",
        )),
        (first, second) => Ok(first.or(second)),
    }
}

pub async fn list(
    State(app): State<App>,
    reader: Reader,
    Query(Filter { agent, task, status }): Query<Filter>,
) -> Json<Value> {
    let fits = |one: &&Instruction| {
        reader.sees(&one.agent)
            && agent.as_ref().is_none_or(|agent| *agent == one.agent)
            && task.as_ref().is_none_or(|task| *task == one.task)
            && status.is_none_or(|status| status == one.status)
    };
    let found: Vec<Instruction> = app.journal().read(|state| state.instructions().filter(fits).cloned().collect());
    Json(json!({ "instructions": found }))
}

pub async fn read(State(app): State<App>, reader: Reader, Id(id): Id<InstructionId>) -> Result<Json<Whole>> {
    let known = reader.look(&app, move |state| state.instruction(id).cloned()).await?;
    let known = known.filter(|known| reader.sees(&known.agent));
    let missing = || Problem::not_found(format!("there is no open or recent instruction {id}"));
    whole(&app, known.ok_or_else(missing)?).await.map(Json)
}

/// Hands the calling agent its oldest queued instruction.
pub async fn next(State(app): State<App>, Who(caller): Who, Wait(wait): Wait) -> Result<Json<Option<Whole>>> {
    let Caller::Agent(bearer) = &caller else {
        return Err(Error::Forbidden("only an agent has a queue".into()).into());
    };
    let (agent, since) = (bearer.name(), Instant::now());
    loop {
        if let Some(taken) = app.journal().claim_instruction(&caller, agent).await? {
            return whole(&app, taken).await.map(|taken| Json(Some(taken)));
        }
        let left = wait.saturating_sub(since.elapsed());
        if left.is_zero() || app.projects().is_closing() {
            return Ok(Json(None));
        }
        app.wait(left, |state| {
            state.queued_for(agent).next().is_some() && !state.pauses().any(|pause| pause.scope.covers_agent(agent))
        })
        .await;
    }
}

pub async fn finish(State(app): State<App>, Who(caller): Who, Id(id): Id<InstructionId>) -> Result<Json<Value>> {
    app.journal().finish_instruction(&caller, id).await?;
    Ok(Json(json!({ "id": id, "status": InstructionStatus::Finished })))
}

pub async fn revoke(
    State(app): State<App>,
    Who(caller): Who,
    Id(id): Id<InstructionId>,
    Body(Revocation { reason }): Body<Revocation>,
) -> Result<Json<Value>> {
    app.journal().revoke_instruction(&caller, id, reason).await?;
    Ok(Json(json!({ "id": id, "status": InstructionStatus::Revoked })))
}

async fn whole(app: &App, instruction: Instruction) -> Result<Whole> {
    app.blocking(move |app| Ok(Whole { text: app.journal().instructed(instruction.id)?.text, instruction })).await
}
