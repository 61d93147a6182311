//! Server-sent events. They carry no content: each only tells the script to look at its page again.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};

use crate::App;
use crate::access::Visitor;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// So that times stay current, and the script can tell a dead connection from a quiet project.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub async fn events(State(app): State<App>, visitor: Visitor) -> impl IntoResponse {
    let events = futures_util::stream::unfold((app, visitor, None), |(app, visitor, told)| async move {
        let started = Instant::now();
        loop {
            let size = app.journal().read(|state| visitor.is_current(state).then(|| state.size()))?;
            let news = Some((size, app.console.integrity.checks()));
            if news != told || started.elapsed() >= HEARTBEAT {
                let event = Event::default().data(size.to_string());
                return Some((Ok::<_, Infallible>(event), (app, visitor, news)));
            }
            tokio::select! {
                () = tokio::time::sleep(LOOK_EVERY) => {}
                () = app.closed() => return None,
            }
        }
    });
    // Without this header, nginx holds the events back.
    ([("x-accel-buffering", "no")], Sse::new(events))
}
