//! What `run` and `work` on other machines ask of the server. The messages are the authority's own.

use std::time::{Duration, Instant};

use assent_authority::{LONGEST_SILENCE, Message};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::post;

use crate::App;
use crate::auth::{Who, take_from_rate};
use crate::input::Id;
use crate::problem::{Problem, Result};

/// A landing names every file that it changes.
const MESSAGE_LIMIT: usize = 48 << 20;
/// Well within the time for which a machine relies on its mirror.
const POLL: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub fn routes() -> Router<App> {
    Router::new().route("/v1/remote/{version}", post(answer).layer(DefaultBodyLimit::max(MESSAGE_LIMIT)))
}

async fn answer(
    State(app): State<App>,
    Who(caller): Who,
    Id(version): Id<String>,
    body: Result<Bytes, axum::extract::rejection::BytesRejection>,
) -> Result<impl IntoResponse> {
    let body = body.map_err(|error| match error.status() {
        status @ axum::http::StatusCode::PAYLOAD_TOO_LARGE => {
            Problem::new(status, "body_too_large", format!("a message can be at most {} MiB", MESSAGE_LIMIT >> 20))
        }
        // The machine must send it again.
        _ => Problem::unavailable(error),
    })?;
    let message = Message::parse(&version, &body)?;
    if !message.serves_the_brake() {
        take_from_rate(&app, &caller)?;
    }
    if let Some(size) = message.waits_beyond() {
        app.wait(POLL, |state| state.size() != size).await;
    }
    let answer = app.blocking(move |app| Ok(app.authority.serve(&caller, message)?)).await?;
    Ok(([(CONTENT_TYPE, "application/json")], answer))
}

/// Closes the runs of machines that have vanished. Silence counts only while this replica could have heard them.
pub fn watch(app: &App) {
    let app = app.clone();
    let sweep = async move {
        let mut listening_since = Instant::now();
        loop {
            tokio::select! {
                () = tokio::time::sleep(SWEEP_EVERY) => {}
                () = app.closed() => return,
            }
            let swept = match listening_since.elapsed() > LONGEST_SILENCE {
                true => app.journal().close_vanished(LONGEST_SILENCE).await,
                false => app.journal().catch_up().await,
            };
            if swept.is_err() {
                listening_since = Instant::now();
            }
        }
    };
    tokio::spawn(sweep);
}
