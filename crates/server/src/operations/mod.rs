//! What keeps a server observable: health, metrics, notices, traces and published checkpoints.

mod checkpoints;
mod health;
mod metrics;
mod notices;
mod post;
mod traces;
mod turns;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

pub use self::checkpoints::Checkpoints;
pub use self::metrics::{Metrics, Stopwatch};
pub use self::notices::Notices;
use self::traces::Exporter;
use self::turns::Courier;
use crate::problem::Problem;
use crate::{App, Projects, warn};

const LOOK_FOR_PROJECTS: Duration = Duration::from_secs(10);

static EXPORTER: LazyLock<Option<Arc<Exporter>>> = LazyLock::new(|| Exporter::from_environment().map(Arc::new));

pub fn routes() -> Router<Projects> {
    Router::new()
        .route("/livez", get(health::live))
        .route("/healthz", get(health::healthy))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(metrics::scrape))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path takes only GET")
        })
}

/// Commands write to a project's ledger too, so one that no request has named must be watched all the same.
pub fn start(projects: &Projects) {
    let (projects, settings) = (projects.clone(), projects.settings());
    if settings.notices.all().is_empty() && settings.metrics.is_none() && EXPORTER.is_none() {
        return;
    }
    tokio::spawn(async move {
        warn_of_unknown_projects(&projects).await;
        loop {
            projects.all().await.ok();
            if tokio::time::timeout(LOOK_FOR_PROJECTS, projects.closed()).await.is_ok() {
                break;
            }
        }
    });
}

pub fn watch(app: &App) {
    app.settings().notices.of(app.name()).for_each(|receiver| turns::serve(app, receiver.clone()));
    EXPORTER.iter().for_each(|exporter| turns::serve(app, exporter.clone()));
    tokio::spawn(checkpoints::publish_regularly(app.clone()));
}

async fn warn_of_unknown_projects(projects: &Projects) {
    let Ok(known) = projects.names().await else { return };
    for receiver in projects.settings().notices.all() {
        for name in receiver.projects.iter().flatten().filter(|name| !known.contains(name)) {
            warn(format_args!("[notices.{}] names the project {name}, which is not here", receiver.name()));
        }
    }
}
