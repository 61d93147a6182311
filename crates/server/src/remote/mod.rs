//! What `run` and `work` on other machines ask of the server.

use axum::Router;

use crate::App;

pub fn routes() -> Router<App> {
    Router::new()
}
