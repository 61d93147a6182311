//! How replicas take turns at a sink. One claims it in the ledger, sends, and records what came of it. If that one
//! dies, its claim runs out and another sends the same again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_authority::Pen;
use assent_core::{Dispatch, Event, Sink, State};
use jiff::Timestamp;

use super::post::Failure;
use crate::App;

/// Looking on a timer, and not at each commit, keeps sinks off the path of decisions.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// No request begins later than this in a turn.
const TURN: Duration = Duration::from_secs(10);
const SLACK: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);

pub trait Courier: Send + Sync + 'static {
    /// Names the sink in the ledger.
    fn name(&self) -> &str;

    /// Of one request.
    fn timeout(&self) -> Duration;

    /// The first record for a sink, in a ledger of this size.
    fn subscription(&self, _size: u64) -> Dispatch {
        Dispatch::default()
    }

    fn has_work(&self, state: &State, sink: &Sink, now: Timestamp) -> bool;

    /// Blocks. What it has noted in `turn` counts even if it then fails.
    fn send(&self, turn: &mut Turn) -> Result<(), Failure>;
}

pub struct Turn {
    pub app: App,
    /// As it was when the turn began.
    pub sink: Sink,
    /// The ledger's size then.
    pub size: u64,
    pub report: Dispatch,
    began: Instant,
}

impl Turn {
    pub fn is_over(&self) -> bool {
        self.began.elapsed() >= TURN || self.app.projects().is_closing()
    }
}

/// Blocks until a new sink is subscribed, so that it misses nothing that any process records once the server is up.
pub fn serve(app: &App, courier: Arc<dyn Courier>) {
    if app.journal().read(|state| state.sink(courier.name()).is_none()) {
        assent_authority::block_on(subscribe(app, &courier));
    }
    let app = app.clone();
    tokio::spawn(async move {
        while !app.projects().is_closing() {
            let look = |state: &State| state.sink(courier.name()).map(|_| is_due(&*courier, state, Timestamp::now()));
            match app.journal().read(look) {
                None => subscribe(&app, &courier).await,
                Some(true) => drop(take_turn(&app, &courier).await),
                Some(false) => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    });
}

async fn subscribe(app: &App, courier: &Arc<dyn Courier>) {
    let courier = courier.clone();
    let write = move |pen: &mut Pen| {
        let (is_known, size) = (pen.state().sink(courier.name()).is_some(), pen.state().size());
        let first = Dispatch { sink: courier.name().into(), ..courier.subscription(size) };
        if is_known { Ok(()) } else { pen.write(Event::Dispatch(first)).map(drop) }
    };
    app.journal().transact(write).await.ok();
}

fn is_due(courier: &dyn Courier, state: &State, now: Timestamp) -> bool {
    state.sink(courier.name()).is_some_and(|sink| sink.is_free(now) && courier.has_work(state, sink, now))
}

async fn take_turn(app: &App, courier: &Arc<dyn Courier>) -> Option<()> {
    let claimant = courier.clone();
    let (sink, size, began) = app.journal().transact(move |pen| claim(pen, &*claimant)).await.ok()??;
    let report = Dispatch { sink: courier.name().into(), ..Dispatch::default() };
    let (turn, courier) = (Turn { app: app.clone(), sink, size, report, began }, courier.clone());
    // Not the runtime's blocking pool, which sinks that hang could fill.
    let (done, report) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("sink".into()).spawn(move || drop(done.send(send(&*courier, turn)))).ok()?;
    let report = report.await.ok()?;
    while app.journal().record(Event::Dispatch(report.clone())).await.is_err() && !app.projects().is_closing() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Some(())
}

fn claim(pen: &mut Pen, courier: &dyn Courier) -> assent_authority::Result<Option<(Sink, u64, Instant)>> {
    let is_due = is_due(courier, &pen.state(), pen.now);
    let Some(sink) = pen.state().sink(courier.name()).filter(|_| is_due).cloned() else { return Ok(None) };
    let until = pen.now.checked_add(TURN + courier.timeout() + SLACK).ok();
    let claim = Dispatch { sink: courier.name().into(), claim: true, until, ..Dispatch::default() };
    Ok(Some((sink, pen.write(Event::Dispatch(claim))?, Instant::now())))
}

fn send(courier: &dyn Courier, mut turn: Turn) -> Dispatch {
    if let Err(failure) = courier.send(&mut turn) {
        let wait = back_off(turn.sink.failures, failure.retry_after, fastrand::f64());
        turn.report.until = Timestamp::now().checked_add(wait).ok();
        turn.report.failure = Some(failure.to_string());
    }
    if let Some(failure) = turn.report.failure.as_ref().filter(|_| turn.sink.failures == 0) {
        crate::warn(format_args!("{}: cannot send to {}: {failure}", turn.app.name(), courier.name()));
    }
    turn.report
}

/// `chance` is from 0 to 1. It keeps many projects from coming back to one sink at the same moment.
fn back_off(failures: u32, asked: Option<Duration>, chance: f64) -> Duration {
    let own = Duration::from_secs(2u64.saturating_pow(failures)).min(LONGEST_BACK_OFF).mul_f64(1.0 - chance / 4.0);
    own.max(asked.unwrap_or_default()).min(Sink::LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_to_a_limit_and_the_sink_can_ask_for_longer() {
        let seconds = |failures, asked: Option<u64>| back_off(failures, asked.map(Duration::from_secs), 0.0).as_secs();
        assert_eq!([0, 1, 2, 8, 9, u32::MAX].map(|failures| seconds(failures, None)), [1, 2, 4, 256, 300, 300]);
        assert_eq!([0, 90, u64::MAX].map(|asked| seconds(2, Some(asked))), [4, 90, 3600]);
        assert_eq!(back_off(2, None, 1.0).as_secs(), 3);
    }
}
