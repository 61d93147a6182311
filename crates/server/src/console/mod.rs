//! The web console. Pages are made here and work as they are; the script adds live updates and keys.

mod assets;
mod brake;
mod charts;
mod diff;
mod frame;
mod icons;
mod inbox;
mod insights;
mod integrity;
mod live;
mod records;
mod request;
mod runs;
mod search;
mod text;
mod trace;
mod view;

use std::sync::Mutex;

use assent_audit::Activity;
use axum::Router;
use axum::routing::{get, post};

pub use self::assets::assets;
pub use self::frame::frame;
use self::integrity::Integrity;
pub use self::text::with_code;
use crate::App;

/// What the console has worked out from a project's ledger. Losing it only costs time.
#[derive(Default)]
pub struct Memory {
    integrity: Integrity,
    activity: Mutex<Activity>,
    traces: trace::Traces,
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(inbox::first))
        .route("/approvals/{id}", get(inbox::one).post(inbox::answer))
        .route("/approvals/{id}/diff", get(inbox::whole_diff))
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(runs::one))
        .route("/brake", post(brake::give))
        .route("/ledger", get(search::page))
        .route("/ledger/{position}", get(records::one))
        .route("/verify", post(integrity::verify))
        .route("/trace/{id}", get(trace::page))
        .route("/insights", get(insights::page))
        .route("/events", get(live::events))
}
