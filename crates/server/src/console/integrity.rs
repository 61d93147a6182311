//! The ledger's verification state. Verifying runs beside the pages, and a page says only what the last check saw.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use assent_audit::Tone;
use assent_ledger::{Pins, Report};
use axum::extract::State;
use axum::response::Redirect;
use jiff::Timestamp;
use maud::{Html, html};
use serde::Deserialize;

use super::icons::Icon;
use super::text::{class, count, relative, safe};
use super::view::View;
use crate::App;
use crate::access::Posted;

/// While someone looks, verifying takes at most a hundredth of the time.
const REST_FACTOR: u32 = 100;
const LEAST_REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Integrity(Mutex<Checks>);

#[derive(Default)]
struct Checks {
    last: Option<Check>,
    /// `None` is now.
    due: Option<Instant>,
    rest: Duration,
    doubted: Option<Instant>,
    is_running: bool,
    finished: u64,
}

#[derive(Clone)]
struct Check {
    time: Timestamp,
    /// An error means that the check could not be made.
    report: Result<Report, String>,
}

#[derive(Deserialize)]
pub struct Nothing {}

pub async fn verify(State(app): State<App>, _: Posted<Nothing>) -> Redirect {
    app.console.integrity.lock().due = None;
    Redirect::to(&format!("{}/ledger", app.base()))
}

impl Integrity {
    fn lock(&self) -> MutexGuard<'_, Checks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a check if one is due.
    pub fn keep_fresh(&self, app: &App) {
        let mut checks = self.lock();
        if checks.is_running || checks.due.is_some_and(|due| Instant::now() < due) {
            return;
        }
        (checks.is_running, checks.due) = (true, Some(Instant::now()));
        let app = app.clone();
        tokio::task::spawn_blocking(move || app.console.integrity.check(&app));
    }

    fn check(&self, app: &App) {
        let (time, started) = (Timestamp::now(), Instant::now());
        let ledger = app.journal().ledger().map_err(|error| error.to_string());
        let report = ledger.and_then(|ledger| ledger.verify(&Pins::default()).map_err(|error| error.to_string()));
        let mut checks = self.lock();
        let is_intact = report.as_ref().is_ok_and(Report::is_intact);
        // A doubt that came up meanwhile may be about records that this check had passed already.
        if !(is_intact && checks.doubted.is_some_and(|doubted| doubted > started)) {
            checks.last = Some(Check { time, report });
        }
        checks.rest = LEAST_REST.max(started.elapsed() * REST_FACTOR);
        checks.due = checks.due.map(|_| Instant::now() + checks.rest);
        (checks.is_running, checks.finished) = (false, checks.finished + 1);
    }

    /// A read has failed, so "intact" no longer stands. Only the first of a series of failures hastens a check.
    pub fn doubt(&self) {
        let mut checks = self.lock();
        if checks.last.as_ref().is_none_or(|check| check.report.as_ref().is_ok_and(Report::is_intact)) {
            let is_first = checks.doubted.is_none_or(|doubted| doubted.elapsed() > checks.rest);
            (checks.last, checks.doubted) = (None, Some(Instant::now()));
            checks.due = checks.due.filter(|_| !is_first);
        }
    }

    /// Changes whenever a check ends.
    pub fn checks(&self) -> u64 {
        self.lock().finished
    }

    /// For every page.
    pub fn banner(&self, view: &View) -> Html {
        let problem = match self.lock().last.as_ref().map(|check| &check.report) {
            Some(Ok(Report { damage: Some(damage), .. })) => format!("The ledger is damaged: {damage}."),
            Some(Err(error)) => format!("The ledger could not be verified: {error}."),
            _ => return html! {},
        };
        html! {
            form #damage .banner.bad method="post" action=(view.link("/verify")) {
                (Icon::Of(Tone::Bad)) p { (safe(&problem)) } (view.csrf()) button.button { "Verify again" }
            }
        }
    }

    /// For the ledger's page. `size` is the ledger's now.
    pub fn card(&self, view: &View, size: u64) -> Html {
        self.keep_fresh(&view.app);
        let (last, is_running) = {
            let checks = self.lock();
            (checks.last.clone(), checks.is_running)
        };
        let (tone, title, detail) = match last.as_ref().map(|check| &check.report) {
            None => (
                Tone::Plain,
                "Not verified yet".into(),
                "A check reads every record, and its result appears here.".into(),
            ),
            Some(Err(error)) => (Tone::Doubtful, "Not verified".into(), error.clone()),
            Some(Ok(Report { damage: Some(damage), .. })) => (Tone::Bad, "Damaged".into(), format!("{damage}.")),
            Some(Ok(report)) => {
                (Tone::Good, format!("{} verified intact", count(report.size, "record")), limits(report, size))
            }
        };
        html! {
            form #integrity class={ "integrity card " (class(tone)) } data-live method="post"
                action=(view.link("/verify")) {
                (Icon::Of(tone))
                div {
                    p {
                        strong { (title) } @if let Some(check) = &last {
                            span.quiet { " · checked " (relative(check.time, view.now)) }
                        }
                    }
                    p.quiet { (safe(&detail)) }
                }
                (view.csrf())
                button.button disabled[is_running] { @if is_running { "Verifying…" } @else { "Verify now" } }
            }
        }
    }
}

/// What the check does not show.
fn limits(report: &Report, size: u64) -> String {
    let newer = size.saturating_sub(report.size);
    let parts = [
        (newer > 0).then(|| format!("Not yet verified: {}.", count(newer, "newer record"))),
        (report.unsigned > 0).then(|| format!("Not yet in a signed checkpoint: {}.", count(report.unsigned, "record"))),
        Some("This uses the ledger’s own key; only a checkpoint kept elsewhere proves its end.".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(" ")
}
