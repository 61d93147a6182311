//! The web console.

use axum::Router;
use axum::routing::get;

use crate::access::Visitor;
use crate::{App, Projects};

pub fn routes() -> Router<App> {
    Router::new().route("/", get(|visitor: Visitor| async move { format!("Signed in as {}", visitor.name) }))
}

pub fn assets() -> Router<Projects> {
    Router::new()
}
