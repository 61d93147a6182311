//! The state in memory, and the only way to add to it.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use assent_core::{Brake, Contract, Event, Record, State, Via};
use assent_ledger::{Append, Ledger};
use jiff::Timestamp;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use crate::{Error, Redactor, Result};

#[derive(Default)]
pub(crate) struct Books {
    pub state: State,
    /// The contract in force for each origin that an authority in this process follows.
    pub contracts: HashMap<String, Arc<Contract>>,
    /// What the brake's file holds.
    pub board: Vec<Brake>,
}

impl Books {
    /// Orders that are in force, and not in the ledger yet.
    pub fn posted(&self) -> impl Iterator<Item = &Brake> {
        self.board.iter().filter(|brake| brake.posted > Some(self.state.last_posted()))
    }

    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record);
        if let Event::ContractTrusted { origin, contract, text, .. } = &record.event
            && let Some(followed) = self.contracts.get_mut(origin).filter(|followed| followed.digest != *contract)
        {
            follow(followed, text);
        }
    }
}

fn follow(followed: &mut Arc<Contract>, text: &str) {
    // A contract that only a newer Assent can read must not leave the older, perhaps looser, one in force.
    if let Ok(next) = Contract::parse(text).or_else(|_| Contract::parse("")) {
        *followed = Arc::new(next);
    }
}

/// Replaces the state, and the contracts in force, with what the ledger holds. Readers never see an older state.
pub(crate) fn reload(books: &RwLock<Books>, ledger: &Ledger) -> Result<()> {
    let fresh = RwLock::new(Books { state: restore(ledger)?, ..Books::default() });
    catch_up(&fresh, |from, visit| ledger.scan(from.., visit))?;
    let (state, mut contracts) = (fresh.into_inner().state, books.read().contracts.clone());
    for (origin, followed) in &mut contracts {
        if let Some((_, position)) = state.trusted(origin).filter(|(digest, _)| *digest != followed.digest)
            && let Some(bytes) = ledger.get(position)?
            && let Event::ContractTrusted { text, .. } = decode(position, &bytes)?.event
        {
            follow(followed, &text);
        }
    }
    let mut books = books.write();
    books.state = state;
    books.contracts.extend(contracts);
    Ok(())
}

/// The state in the last snapshot, or the empty one.
pub(crate) fn restore(ledger: &Ledger) -> Result<State> {
    Ok(ledger.snapshot()?.and_then(|(_, bytes)| State::from_snapshot(&bytes)).unwrap_or_default())
}

/// Returns the snapshot's size in bytes.
pub(crate) fn save(ledger: &Ledger, state: &State) -> Result<u64> {
    let bytes = serde_json::to_vec(&(State::VERSION, state))?;
    ledger.save_snapshot(state.size(), &bytes)?;
    Ok(bytes.len() as u64)
}

type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>;

/// Folds the records that `scan` finds from the state's size on.
pub(crate) fn catch_up(
    books: &RwLock<Books>,
    scan: impl FnOnce(u64, Visit) -> assent_ledger::Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    let from = books.read().state.size();
    scan(from, &mut |index, bytes| {
        outcome = decode(index, bytes).map(|record| books.write().apply(&record));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

pub(crate) fn decode(index: u64, bytes: &[u8]) -> Result<Record> {
    Record::decode(bytes).map_err(|problem| Error::Unreadable { index, problem })
}

/// Writes while the ledger's lock is held and the state is caught up, which makes "once" and "at most N" exact across
/// threads and processes.
pub struct Pen<'a, 'l> {
    pub(crate) books: &'a RwLock<Books>,
    pub(crate) append: &'a mut Append<'l>,
    pub(crate) redact: Redactor,
    /// Events that were acted on before this commit, and so must be written again if it fails.
    pub(crate) promised: &'a mut Vec<Event>,
    /// The machine's operation that is being carried out, if one is.
    pub(crate) via: Option<Via>,
    pub now: Timestamp,
}

impl Pen<'_, '_> {
    pub fn state(&self) -> MappedRwLockReadGuard<'_, State> {
        RwLockReadGuard::map(self.books.read(), |books| &books.state)
    }

    pub(crate) fn contract(&self, origin: &str) -> Result<Arc<Contract>> {
        self.books.read().contracts.get(origin).cloned().ok_or(Error::Closed)
    }

    /// Appends and folds one event, with secrets masked, and returns its position.
    pub fn write(&mut self, mut event: Event) -> Result<u64> {
        event.redact(&self.redact);
        if let Event::Decision(decided) = &mut event {
            decided.decision.id.0 = self.append.size();
        }
        let record = Record { via: self.via.clone(), ..Record::new(self.append.size(), self.now, event) };
        self.append.push(&record.encode()?)?;
        self.books.write().apply(&record);
        Ok(record.seq)
    }
}
