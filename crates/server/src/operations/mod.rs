//! What an operator watches.

use axum::Router;

use crate::{App, Projects};

pub fn routes() -> Router<Projects> {
    Router::new()
}

/// Runs once, inside the runtime.
pub fn start(_: &Projects) {}

/// Runs once for each project that is opened, where it may block and spawn.
pub fn watch(_: &App) {}
