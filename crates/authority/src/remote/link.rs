//! A machine's side: sends operations, and knows whether the server is there.

use std::sync::Arc;
use std::time::Duration;

use assent_core::{ActionId, Event, Outcome, Record};
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use super::mirror::Mirror;
use super::outbox::{Outbox, PATIENCE, Parcel};
use super::protocol::{self, Ask, Operation, Replies};
use crate::journal::Shared;
use crate::{Error, Result, block_on};

/// How old the server's last word may be for a read to be decided on the mirror.
const LEASE: Duration = Duration::from_secs(3);

/// Carries messages to [`Authority::serve`](crate::Authority::serve), on any replica.
pub trait Line: Send + Sync {
    /// Gives [`Error::Away`] when the same message may succeed later. It blocks.
    fn send(&self, message: &[u8]) -> Result<Vec<u8>>;
}

/// Hears, in words for a person, when the server is lost and when it is back.
pub type Listener = Box<dyn Fn(&str) + Send>;

pub(crate) struct Link {
    line: Box<dyn Line>,
    pub(super) mirror: Mirror,
    pub(super) outbox: Mutex<Outbox>,
    has_work: Condvar,
    pub(super) contact: Mutex<Contact>,
    pub(super) listener: Mutex<Option<Listener>>,
}

pub(super) struct Contact {
    /// The mirror holds all that was committed before this. By the wall clock, which goes on while a laptop sleeps.
    pub current_at: Timestamp,
    pub cannot_follow: Option<Error>,
    cannot_send: Option<Error>,
}

impl Link {
    pub(super) fn new(line: Box<dyn Line>, mirror: Mirror, current_at: Timestamp) -> Self {
        let contact = Mutex::new(Contact { current_at, cannot_follow: None, cannot_send: None });
        Self { line, mirror, outbox: Mutex::default(), has_work: Condvar::new(), contact, listener: Mutex::default() }
    }

    /// The result arrives once it is durable, and the mirror shows it.
    pub async fn call<T: DeserializeOwned>(&self, operation: Operation) -> Result<T> {
        self.await_reply(Parcel::new(&operation)?).await
    }

    async fn await_reply<T: DeserializeOwned>(&self, mut parcel: Parcel) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        parcel.caller = Some(sender);
        self.post(parcel)?;
        Ok(serde_json::from_value(receiver.await.unwrap_or(Err(Error::Closed))?)?)
    }

    /// Nobody waits for it, and it outlasts an outage.
    pub fn ride(&self, event: Event) -> Result<()> {
        self.post(Parcel::new(&Operation::Record(vec![event]))?)
    }

    fn post(&self, parcel: Parcel) -> Result<()> {
        self.outbox.lock().push(parcel)?;
        self.has_work.notify_one();
        Ok(())
    }

    pub fn get(&self, position: u64) -> Result<Option<Record>> {
        self.ask(&Ask::Get(position))
    }

    /// Whether a read may be decided on the mirror.
    pub fn keeps_up(&self) -> bool {
        let is_sending = self.outbox.lock().backlog().is_none_or(|backlog| backlog < LEASE);
        is_sending && self.trouble().is_none()
    }

    /// Why the mirror cannot be relied on, or nothing can be recorded.
    pub(super) fn trouble(&self) -> Option<Error> {
        let contact = self.contact.lock();
        let age = Duration::try_from(Timestamp::now().duration_since(contact.current_at));
        let silent = || (!age.is_ok_and(|age| age < LEASE)).then(no_answer);
        contact.cannot_follow.clone().or_else(|| contact.cannot_send.clone()).or_else(silent)
    }

    /// Sends what is still queued, and then closes what this process has left open.
    pub fn close(&self, shared: &Shared) -> Result<()> {
        let last = shared.holders.own_loose_ends(&shared.books.read().state);
        let outbox = self.outbox.lock();
        let is_done = outbox.is_closed || (last.is_empty() && outbox.backlog().is_none());
        drop(outbox);
        let mut parcel = Parcel::new(&Operation::Record(last))?;
        parcel.patience = Some(PATIENCE);
        let sent = if is_done { Ok(()) } else { block_on(self.await_reply::<Value>(parcel)).map(drop) };
        self.outbox.lock().is_closed = true;
        self.outbox.lock().give_up(|| Error::Closed);
        self.has_work.notify_one();
        sent
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, ask: &Ask) -> Result<T> {
        exchange(&*self.line, ask)
    }

    pub(super) fn keep_sending(&self, shared: &Arc<Shared>) {
        let mut failures = 0;
        while let Some((number, operations)) = self.next_batch() {
            let tip = self.mirror.tip();
            let batch = Ask::Batch { tip, holder: shared.holders.own.clone(), number, operations };
            let replies = self.ask(&batch).and_then(|Replies { replies, tail }| {
                self.take_in(shared, tip, tail)?;
                Ok(replies.into_iter().map(|reply| reply.map_err(Error::from)).collect::<Vec<_>>())
            });
            let away = replies.as_ref().err().filter(|error| error.is_away()).cloned();
            failures = if away.is_some() { failures + 1 } else { 0 };
            self.contact.lock().cannot_send = away;
            match failures {
                0 => self.hand_out(shared, replies),
                _ => back_off(failures),
            }
        }
    }

    /// `None` once the link is closed.
    fn next_batch(&self) -> Option<(u64, Vec<Box<serde_json::value::RawValue>>)> {
        let mut outbox = self.outbox.lock();
        while !outbox.is_closed {
            match outbox.batch().ok()? {
                None => self.has_work.wait(&mut outbox),
                batch => return batch,
            }
        }
        None
    }

    fn hand_out(&self, shared: &Shared, replies: Result<Vec<Result<Value>>>) {
        let parcels = self.outbox.lock().settle();
        let replies = replies.unwrap_or_else(|error| vec![Err(error); parcels.len()]);
        for (parcel, reply) in parcels.into_iter().zip(replies) {
            let written = reply.as_ref().ok().and_then(Value::as_u64).filter(|_| parcel.is_withdrawn).map(ActionId);
            if let Some(action) = written.filter(|id| shared.books.read().state.owed_by_run(*id).is_some()) {
                let outcome = Outcome::failed("not carried out: the permit reached the machine too late");
                self.ride(Event::Outcome { action, outcome }).ok();
            }
            parcel.caller.map(|caller| caller.send(reply));
        }
    }
}

pub(super) fn exchange<T: DeserializeOwned>(line: &dyn Line, ask: &Ask) -> Result<T> {
    let answer = line.send(&serde_json::to_vec(ask)?)?;
    // A portal or a proxy may have answered in its place.
    protocol::parse(&answer).map_err(|_| Error::Away("what answered is not an Assent server".into()))
}

pub(super) fn no_answer() -> Error {
    Error::Away("it does not answer".into())
}

/// Up to a second, and spread so that a server that returns is not met by everyone at once.
pub(super) fn back_off(failures: u32) {
    let millis = 10 << failures.min(6);
    std::thread::sleep(Duration::from_millis(millis + getrandom::u64().unwrap_or(0) % (millis / 2)));
}
