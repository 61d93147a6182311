//! Follows the server's ledger: a snapshot first, then each record as it is committed.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_core::{Contract, Event, Run};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::link::{Line, Link, Listener, back_off, exchange, no_answer};
use super::protocol::{Ask, Tail, Tip, Welcome};
use super::vanished::HEARTBEAT;
use crate::books::{self, Books};
use crate::holders::Holders;
use crate::journal::Shared;
use crate::{Error, Journal, Redactor, Result, block_on};

const TICK: Duration = Duration::from_millis(250);
/// A change of replica is not worth a word.
const TICKS_UNTOLD: u64 = 4;
/// A busy ledger is fetched in pieces of at least this much time.
const POLL_GAP: Duration = Duration::from_millis(5);

pub(super) struct Mirror {
    pub member: String,
    pub origin: String,
    /// What this machine keeps for that ledger.
    pub folder: PathBuf,
    salt: Option<Vec<u8>>,
    /// Locked while records are folded, since two threads bring them.
    tip: Mutex<Tip>,
    /// The contract in force on the server.
    pub served: Mutex<Arc<Contract>>,
    /// When this process last wrote a record.
    wrote: Mutex<Instant>,
}

impl Mirror {
    pub fn tip(&self) -> Tip {
        *self.tip.lock()
    }
}

impl Journal {
    /// Joins a server, and closes the runs and permits of this machine's processes that have died. What belongs to
    /// its ledger is kept in a folder below `parent`.
    pub fn connect(line: Box<dyn Line>, parent: &Path, redact: Redactor) -> Result<Self> {
        let asked = Timestamp::now();
        let Welcome { member, ledger, origin, contract, salt, state, tip } = exchange(&*line, &Ask::Join)?;
        let folder = parent.join(format!("{ledger:.16}"));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(Error::io("create the server's folder"))?;
        let holders = Holders::join_shared(&folder.join("holders"))?;
        let (served, wrote) = (parse(&contract)?.into(), Instant::now().into());
        let mirror = Mirror { member, origin, folder: folder.clone(), salt, tip: tip.into(), served, wrote };
        let link = Arc::new(Link::new(line, mirror, asked));
        let journal = Self::linked(folder, Books { state, ..Books::default() }, holders, link.clone(), redact);
        for work in [Link::keep_sending, Link::keep_following, Link::keep_time] {
            let (link, shared) = (link.clone(), journal.shared().clone());
            let thread = std::thread::Builder::new().name("server".into()).spawn(move || work(&link, &shared));
            thread.map_err(Error::io("start the server's thread"))?;
        }
        match block_on(journal.write_any(Holders::abandoned)) {
            // They may be another member's, from before the token was changed. The server closes those in time.
            Ok(()) | Err(Error::Forbidden(_)) => Ok(journal),
            Err(error) => Err(error),
        }
    }

    /// The member whose token reaches the server, if there is a server.
    pub fn member(&self) -> Option<&str> {
        self.link().map(|link| link.mirror.member.as_str())
    }

    /// The contract in force on the server, and its origin.
    pub fn served(&self) -> Option<(&str, Arc<Contract>)> {
        self.link().map(|link| (link.mirror.origin.as_str(), link.mirror.served.lock().clone()))
    }

    /// What keys the fingerprints of secrets on all of the server's machines.
    pub fn salt(&self) -> Option<&[u8]> {
        self.link()?.mirror.salt.as_deref()
    }

    /// Whether a run's files are in this checkout, and not on another of the server's machines.
    pub fn is_here(&self, run: &Run) -> bool {
        let own = self.link().map(|_| self.shared().holders.own.machine());
        run.via.as_ref().map(|via| via.holder.machine()) == own
    }

    pub fn tell_of_outages(&self, listener: Option<Listener>) {
        if let Some(link) = self.link() {
            *link.listener.lock() = listener;
        }
    }

    /// Why the server is not being followed now, if it is not. Only [`Error::Away`] passes by itself.
    pub fn trouble(&self) -> Option<Error> {
        self.link()?.trouble()
    }
}

impl Link {
    fn keep_following(&self, shared: &Arc<Shared>) {
        let mut failures = 0;
        while !self.outbox.lock().is_closed {
            let (asked, tip) = (Timestamp::now(), self.mirror.tip());
            let followed = self.ask(&Ask::Follow { tip, waits: failures == 0 });
            let followed = followed.and_then(|tail| self.take_in(shared, tip, tail));
            let mut contact = self.contact.lock();
            contact.current_at = if followed.is_ok() { asked } else { contact.current_at };
            failures = if followed.is_ok() { 0 } else { failures + 1 };
            contact.cannot_follow = followed.err();
            drop(contact);
            if failures == 0 { std::thread::sleep(POLL_GAP) } else { back_off(failures) }
        }
    }

    /// Does what is due with no word from the server.
    fn keep_time(&self, shared: &Arc<Shared>) {
        let mut troubled_ticks = 0;
        while !self.outbox.lock().is_closed {
            std::thread::sleep(TICK);
            let trouble = self.trouble();
            let news = match &trouble {
                Some(trouble) if troubled_ticks == TICKS_UNTOLD => Some(format!("lost the server: {trouble}")),
                None if troubled_ticks > TICKS_UNTOLD => Some("the server is back".into()),
                _ => None,
            };
            self.listener.lock().iter().zip(news).for_each(|(tell, news)| tell(&news));
            troubled_ticks = if trouble.is_some() { troubled_ticks + 1 } else { 0 };
            self.outbox.lock().give_up(|| trouble.clone().unwrap_or_else(no_answer));
            self.adopt_contract(shared);
            let is_quiet = self.mirror.wrote.lock().elapsed() > HEARTBEAT && self.outbox.lock().backlog().is_none();
            if is_quiet && !shared.holders.own_loose_ends(&shared.books.read().state).is_empty() {
                *self.mirror.wrote.lock() = Instant::now();
                self.ride(Event::Alive).ok();
            }
            shared.ticks.send_replace(());
        }
    }

    /// Folds the tail that followed `from`, and all that has come after it.
    pub(super) fn take_in(&self, shared: &Shared, mut from: Tip, mut tail: Tail) -> Result<()> {
        loop {
            self.fold(shared, from.size, &tail)?;
            if !tail.has_more {
                return Ok(());
            }
            from = self.mirror.tip();
            tail = self.ask(&Ask::Follow { tip: from, waits: false })?;
        }
    }

    fn fold(&self, shared: &Shared, first: u64, tail: &Tail) -> Result<()> {
        let mut tip = self.mirror.tip.lock();
        let known = tip.size;
        for (position, text) in (first..).zip(&tail.records).filter(|(position, _)| *position >= known) {
            let record = books::decode(position, text.get().as_bytes())?;
            if let Event::ContractTrusted { origin, text, .. } = &record.event
                && *origin == self.mirror.origin
            {
                *self.mirror.served.lock() = parse(text)?;
                self.adopt_contract(shared);
            }
            if record.via.as_ref().is_some_and(|via| via.holder == shared.holders.own) {
                *self.mirror.wrote.lock() = Instant::now();
            }
            shared.books.write().state.apply(&record);
            tip.advance(text.get().as_bytes());
        }
        if tip.size > known {
            shared.ticks.send_replace(());
        }
        Ok(())
    }
}

fn parse(text: &str) -> Result<Arc<Contract>> {
    let unread =
        |error| Error::Conflict(format!("this Assent cannot read the server's contract, so upgrade it: {error}"));
    Contract::parse(text).map(Arc::new).map_err(unread)
}
