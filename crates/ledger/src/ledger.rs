//! Opening a ledger and reading it.

use std::ops::{Bound, ControlFlow, RangeBounds};

use crate::append::Writer;
use crate::key::{self, Key};
use crate::reader::Reader;
use crate::store::{Direction, Seed, Store};
use crate::{Location, Result, VerifierKey, Watch};

/// One connection to a log. It is `Send`; open one for each thread that needs its own.
pub struct Ledger {
    pub(crate) key: Key,
    pub(crate) store: Box<dyn Store>,
    /// Set by the first `begin`.
    pub(crate) writer: Option<Writer>,
}

impl Ledger {
    /// Opens the ledger, creating it on first use. Any number of processes may race.
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        let location = location.into();
        location.create(|| Ok(Seed { key: Key::generate()?, salt: key::random()?.into(), seal: None }))?;
        let ledger = Self::open_existing(location)?;
        ledger.size()?;
        Ok(ledger)
    }

    /// Fails with [`NotFound`](crate::Error::NotFound) or [`NoProject`](crate::Error::NoProject) if there is none.
    ///
    /// It reads no record, so [`Ledger::verify`] can report that they are gone.
    pub fn open_existing(location: impl Into<Location>) -> Result<Self> {
        let (store, key) = location.into().open()?;
        Ok(Self { key, store, writer: None })
    }

    /// The number of committed records, by any process.
    pub fn size(&self) -> Result<u64> {
        self.reader().size()
    }

    pub fn get(&self, index: u64) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.scan(index..=index, |_, record| {
            found = Some(record.to_vec());
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Visits the records of `range` that exist now, oldest first, in constant memory.
    ///
    /// A record that was tampered with is never visited: the scan ends with [`Damaged`](crate::Error::Damaged).
    pub fn scan(&self, range: impl RangeBounds<u64>, visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>) -> Result<()> {
        self.scan_towards(Direction::Forward, range, visit)
    }

    /// Like [`Ledger::scan`], newest first.
    pub fn scan_back(
        &self,
        range: impl RangeBounds<u64>,
        visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        self.scan_towards(Direction::Backward, range, visit)
    }

    fn scan_towards(
        &self,
        direction: Direction,
        range: impl RangeBounds<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        let range = start..end.min(self.size()?);
        self.reader().walk(range, direction, |_, record| Ok(visit(record.index, record.bytes)))
    }

    /// The key that was signing when the ledger was opened.
    pub fn verifier_key(&self) -> VerifierKey {
        self.key.lineage.current().clone()
    }

    /// Random bytes that stay with the ledger wherever it moves, and are in no record.
    pub fn salt(&self) -> Result<Vec<u8>> {
        self.store.salt()
    }

    /// Starts watching for commits made from now on. Catch up after this call, not before it.
    pub fn watch(&self) -> Result<Watch> {
        self.store.watch()
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { store: &*self.store, key: &self.key }
    }
}

impl std::fmt::Debug for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ledger").field("origin", &self.key.origin).finish_non_exhaustive()
    }
}
