//! What a supervisor or a load balancer asks. No answer says more than yes or no, since none needs a token.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::Projects;
use crate::problem::{Problem, Result};

/// A database that has vanished gives no error, only silence.
const PATIENCE: Duration = Duration::from_secs(5);

/// The process answers. Restarting it would not bring a database back, so that is not asked.
pub async fn live() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub async fn healthy(State(projects): State<Projects>) -> Result<Json<Value>> {
    match tokio::time::timeout(PATIENCE, is_writable(&projects)).await {
        Ok(true) => Ok(live().await),
        _ => Err(Problem::unavailable("the ledger cannot be written, so nothing is allowed")),
    }
}

pub async fn ready(State(projects): State<Projects>) -> Result<Json<Value>> {
    if projects.is_draining() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", "this server is shutting down"));
    }
    healthy(State(projects)).await
}

/// Among many projects, one that is damaged must not take every replica out of service.
async fn is_writable(projects: &Projects) -> bool {
    let apps = projects.opened();
    if apps.is_empty() {
        return projects.names().await.is_ok();
    }
    for app in apps {
        if app.journal().transact(|_| Ok(())).await.is_ok() {
            return true;
        }
    }
    false
}
