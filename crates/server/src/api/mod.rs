//! The routes. `openapi.json` describes each of them.

mod actions;
pub mod approvals;
mod brake;
mod instructions;

use assent_core::Order;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::App;
use crate::auth::Reader;
use crate::problem::{Problem, Result};

const OPENAPI: &str = include_str!("../../openapi.json");

pub fn router() -> Router<App> {
    routes().into_iter().fold(Router::new(), |router, (path, methods)| router.route(path, methods))
}

fn routes() -> Vec<(&'static str, MethodRouter<App>)> {
    vec![
        ("/healthz", get(health)),
        ("/openapi.json", get(describe)),
        ("/v1/instructions", post(instructions::give).get(instructions::list)),
        ("/v1/instructions/next", post(instructions::next)),
        ("/v1/instructions/{id}", get(instructions::read)),
        ("/v1/instructions/{id}/finish", post(instructions::finish)),
        ("/v1/instructions/{id}/revoke", post(instructions::revoke)),
        ("/v1/actions", post(actions::decide)),
        ("/v1/actions/{id}/outcome", post(actions::conclude)),
        ("/v1/actions/{id}/trace", get(actions::trace)),
        ("/v1/pause", brake::order(Order::Pause).get(brake::pauses)),
        ("/v1/resume", brake::order(Order::Resume)),
        ("/v1/stop", brake::order(Order::Stop)),
        ("/v1/attestations", post(actions::attest)),
        ("/v1/approvals", get(approvals::list)),
        ("/v1/approvals/{id}", post(approvals::answer).get(approvals::read)),
    ]
}

/// Healthy means that the ledger can be locked for writing.
async fn health(State(app): State<App>) -> Result<Json<Value>> {
    let is_writable = app.journal().transact(|_| Ok(())).await.is_ok();
    let problem = || Problem::unavailable("the ledger cannot be written, so nothing is allowed");
    is_writable.then(|| Json(json!({ "status": "ok" }))).ok_or_else(problem)
}

async fn describe(_: Reader) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], OPENAPI)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_document_has_exactly_the_routed_paths() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let documented = document["paths"].as_object().unwrap().keys().map(String::as_str);
        let routed: BTreeSet<&str> = routes().into_iter().map(|(path, _)| path).collect();
        assert_eq!(documented.collect::<BTreeSet<_>>(), routed);
    }
}
