//! Publishes checkpoints while the server runs.

use std::time::Duration;

use serde::Deserialize;

use crate::App;

/// The `[checkpoints]` table of the settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Checkpoints {
    every: Interval,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Interval(Duration);

impl Default for Checkpoints {
    fn default() -> Self {
        Self { every: Interval(Duration::from_mins(5)) }
    }
}

impl TryFrom<String> for Interval {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = text.trim().parse::<jiff::SignedDuration>().ok().filter(|time| time.as_secs() >= 1);
        time.map(|time| Self(time.unsigned_abs())).ok_or(r#"give a second or more, such as "30s", "5m" or "24h""#)
    }
}

pub async fn publish_regularly(app: App) {
    let mut was_failing = false;
    while tokio::time::timeout(app.settings().checkpoints.every.0, app.closed()).await.is_err() {
        let Ok(published) = app.blocking(|app| Ok(app.host.publish_checkpoint())).await else { continue };
        if let (Err(error), false) = (&published, was_failing) {
            crate::warn(format_args!("{}: cannot publish a checkpoint: {error:#}", app.name()));
        }
        was_failing = published.is_err();
    }
}
