//! Pause, resume and stop, which have to work when nothing else does.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use assent_core::text::shorten;
use assent_core::{Brake, Caller, Event, Halt, Order, REVIEWER, Run, RunId, Scope, State, Subject};
use assent_ledger::Location;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::holders::Holders;
use crate::remote::Operation;
use crate::reserve::{self, Board};
use crate::threads::aside;
use crate::{Authority, Error, Journal, Redactor, Result, block_on, motion, people};

/// A reason that is too long is cut, never refused.
const REASON_LIMIT: usize = 200;
/// How long to wait for the ledger, whose lock a suspended process may hold, and then for the runs.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Braked {
    /// False when the ledger could not be written. The order holds all the same, and is recorded before anything
    /// else is.
    pub is_recorded: bool,
    /// Runs whose supervisor did not respond. They get no permit, but their processes may be running.
    pub unacknowledged: Vec<RunId>,
}

impl Journal {
    /// Gives an order, and waits until everything in its scope stands still. Any person can pause and stop. Resuming
    /// lifts every pause and loop breaker within the scope, and takes a reviewer unless the caller gave all those
    /// pauses.
    pub async fn brake(&self, caller: &Caller, order: Order, scope: Scope, reason: Option<&str>) -> Result<Braked> {
        if let Some(link) = self.link() {
            return link.call(Operation::Brake { order, scope, reason: reason.map(Into::into) }).await;
        }
        let brake = new_brake(order, scope, reason, self.shared().redact);
        let mut recorded = self.record_order(caller, &brake).await;
        let cannot_write =
            |result: &Result<()>| order != Order::Resume && result.as_ref().is_err_and(Error::is_storage);
        if cannot_write(&recorded) && reserve::release(self.folder()) {
            recorded = self.record_order(caller, &brake).await;
        }
        let is_recorded = !cannot_write(&recorded);
        if is_recorded {
            recorded?;
        } else {
            let brake = self.read(|state| authorized(state, caller, brake.clone()))?;
            post(self.location(), brake, recorded.err())?;
        }
        let mut unacknowledged = still_moving(self.folder(), &brake).await;
        unacknowledged.extend(self.moving_elsewhere(order, &brake.scope).await);
        if is_recorded && order == Order::Stop && unacknowledged.is_empty() {
            // So that the next command finds the changes stored. A supervisor that has died will store nothing.
            let ended = async {
                self.write_any(Holders::abandoned).await.ok();
                self.until(|state| state.going(&brake.scope).all(|run| run.ended_by.is_none())).await;
            };
            patiently(ended).await;
        }
        Ok(Braked { is_recorded, unacknowledged })
    }

    async fn record_order(&self, caller: &Caller, brake: &Brake) -> Result<()> {
        let (brake, awaited) = (brake.clone(), Arc::new(()));
        let waiter = Arc::downgrade(&awaited);
        let record = self.transact_as(caller, move |pen, caller| {
            // An order that was given up on must not undo a later one.
            waiter.upgrade().ok_or(Error::Closed)?;
            let brake = authorized(&pen.state(), caller, brake)?;
            pen.write(Event::Brake(brake)).map(drop)
        });
        patiently(record).await.unwrap_or_else(|| Err(locked()))
    }

    /// [`Journal::brake`] for a local command, which works even if the ledger cannot be opened.
    /// The order is in the name of the token's member, if there is a token.
    pub fn brake_at(
        location: impl Into<Location>,
        redact: Redactor,
        (user, token): (&str, Option<&str>),
        (order, scope, reason): (Order, Scope, Option<&str>),
    ) -> Result<Braked> {
        let location = location.into();
        let place = location.clone();
        let opened = aside(move || {
            let open = || Self::open(&place, redact);
            open().or_else(
                |error| if error.is_storage() && reserve::release(place.folder()) { open() } else { Err(error) },
            )
        });
        match block_on(patiently(opened)).flatten().unwrap_or_else(|| Err(locked())) {
            Ok(journal) => {
                let caller = match token {
                    Some(token) => block_on(journal.authenticate(token))?,
                    None => Caller::Local(user.into()),
                };
                let braked = block_on(journal.brake(&caller, order, scope, reason));
                // Closing waits for the ledger's lock.
                block_on(patiently(aside(move || drop(journal))));
                braked
            }
            Err(error) if order == Order::Resume => Err(error),
            Err(error) => {
                // Nobody can be looked up, but whoever can write here is the local user.
                let by = format!("local:{user}");
                let brake = Brake { by, ..new_brake(order, scope, reason, redact) };
                post(&location, brake.clone(), Some(error))?;
                let unacknowledged = block_on(still_moving(location.folder(), &brake));
                Ok(Braked { is_recorded: false, unacknowledged })
            }
        }
    }

    /// Records that a supervisor has acted on a halt, as soon as the ledger can be written.
    pub fn note_halt(&self, run: RunId, halt: Halt) {
        self.shared().outlet.ride(Event::Halted { run, halt }).ok();
    }
}

impl Authority {
    /// Why work that began when the ledger had the size `since` can do nothing now, if so. It costs a few look-ups
    /// in memory.
    pub fn halt(&self, subject: &Subject, since: u64) -> Option<Halt> {
        let contract = self.contract();
        let books = self.journal().shared().books.read();
        let state = &books.state;
        let posted = books.posted().filter(|brake| brake.scope.covers(subject));
        let orders = state.stop_since(subject, since).into_iter().chain(posted);
        let orders = orders.map(|brake| match brake.order {
            Order::Stop => Halt::Stopped(brake.clone()),
            _ => Halt::Paused(brake.clone()),
        });
        let is_going = subject.run.is_none_or(|id| state.run(id).is_some_and(|run| run.holder.is_some()));
        let out_of_time = is_going.then(|| contract.out_of_time(state, subject, Timestamp::now())).flatten();
        let halts = state.halt(subject).into_iter().chain(orders).chain(out_of_time);
        halts.min_by_key(|halt| !halt.is_final())
    }
}

/// Puts an order that could not be recorded on the board, which only this machine reads.
fn post(location: &Location, brake: Brake, cause: Option<Error>) -> Result<()> {
    let posted = Board::open(location.folder()).and_then(|board| board.post(brake));
    let Some(cause) = cause.filter(|_| location.is_shared()) else { return posted };
    let reach = if posted.is_ok() { "It holds on this machine only" } else { "It does not hold" };
    let advice = format!("{cause}. {reach}; give it again once the database can be written");
    Err(Error::io("record the order")(std::io::Error::other(advice)))
}

/// Waits for the runs in an order's scope to stand still, and gives those that do not.
async fn still_moving(folder: &Path, brake: &Brake) -> Vec<RunId> {
    if brake.order == Order::Resume {
        return Vec::new();
    }
    let (path, scope, started) = (folder.to_owned(), brake.scope.clone(), Instant::now());
    aside(move || {
        while !motion::moving(&path, &scope).is_empty() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200) + started.elapsed() / 16);
        }
    })
    .await;
    motion::moving(folder, &brake.scope).into_iter().flatten().collect()
}

/// `None` when the patience runs out first.
pub(crate) async fn patiently<T>(work: impl Future<Output = T>) -> Option<T> {
    let (_waiting, timer) = std::sync::mpsc::channel::<()>();
    let (mut work, mut timer) = (pin!(work), pin!(aside(move || timer.recv_timeout(PATIENCE))));
    std::future::poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(done) => Poll::Ready(Some(done)),
        Poll::Pending => timer.as_mut().poll(cx).map(|_| None),
    })
    .await
}

fn locked() -> Error {
    let cause = "another process holds it, and may be suspended";
    Error::io("lock the ledger")(std::io::Error::other(cause))
}

fn new_brake(order: Order, scope: Scope, reason: Option<&str>, redact: Redactor) -> Brake {
    let masked = |reason: &str| shorten(redact(reason).as_deref().unwrap_or(reason), REASON_LIMIT).into();
    Brake { order, scope, by: String::new(), reason: reason.map(masked), posted: None }
}

/// The order in the caller's name, if they may give it and it would do what they expect.
fn authorized(state: &State, caller: &Caller, brake: Brake) -> Result<Brake> {
    let (by, scope) = (people::person(state, caller)?, &brake.scope);
    let is_known = match scope {
        Scope::Project => true,
        // A run that has ended may still be at its gates.
        Scope::Run(id) => state.run(*id).is_some_and(Run::is_open),
        Scope::Agent(name) => {
            state.member(name).is_some()
                || state.runs().any(|run| run.subject.agent == *name)
                || state.instructions().any(|one| one.agent == *name)
                || state.pauses_within(scope).next().is_some()
        }
    };
    if !is_known {
        return Err(Error::NotFound(format!("{scope} is not running; see `assent status`")));
    }
    if brake.order == Order::Resume {
        let is_wider = |pause: &&Brake| match scope {
            Scope::Run(id) => state.run(*id).is_some_and(|run| pause.scope.covers(&run.subject)),
            _ => pause.scope == Scope::Project,
        };
        if let Some(pause) = state.pauses().filter(|pause| pause.scope != *scope).find(is_wider) {
            return Err(Error::Conflict(format!("{pause}; resume that instead")));
        }
        let is_own =
            state.pauses_within(scope).next().is_some() && state.pauses_within(scope).all(|pause| pause.by == by);
        if !is_own && !state.has_role(&by, REVIEWER) {
            return Err(Error::Forbidden(format!("{by} needs the role {REVIEWER} to lift what they did not pause")));
        }
    }
    Ok(Brake { by, ..brake })
}
