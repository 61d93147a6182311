//! What a ledger needs of the place that keeps it. A store is trusted to lock and to be durable, never to be honest.

use std::ops::Range;

use crate::chunk::{Chunk, Header};
use crate::key::Key;
use crate::{Checkpoint, Result, Seal, Watch};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

pub trait Store: Send {
    /// The header of the last chunk that starts at or before `index`.
    fn header_at(&self, index: u64) -> Result<Option<Header>>;

    /// The first few chunks, in `direction`, that start within `starts`.
    fn page(&self, starts: &Range<u64>, direction: Direction) -> Result<Vec<Chunk>>;

    /// Takes the write lock. The caller will read the records after the first `known`.
    fn begin(&self, known: u64) -> Result<Standing>;

    /// Adds the chunks durably, tells the watchers, and releases the lock.
    fn commit(&self, chunks: &[Chunk]) -> Result<()>;

    /// Releases the lock, if it is held.
    fn roll_back(&self);

    /// Waits for the write lock, so no commit follows a seal.
    fn set_seal(&self, seal: Option<&Seal>) -> Result<()>;

    fn signed(&self) -> Result<Signed>;

    /// Stores what `work` returns. No other signer runs meanwhile, and the records that it covers are durable first.
    fn update_signed(&self, work: &mut dyn FnMut(Signed) -> Result<Update>) -> Result<()>;

    /// Makes the last checkpoint survive a power failure.
    fn sync_checkpoint(&self) -> Result<()>;

    fn salt(&self) -> Result<Vec<u8>>;

    fn snapshot(&self) -> Result<Option<Vec<u8>>>;

    fn save_snapshot(&self, state: &[u8], trailer: &[u8]) -> Result<()>;

    fn watch(&self) -> Result<Watch>;

    /// The same place, with nothing cached.
    fn reopen(&self) -> Box<dyn Store>;
}

#[derive(Default)]
pub struct Standing {
    pub seal: Option<Seal>,
    /// The data was loaded from a dump since the last signature, so the key may have signed records that are not here.
    pub is_restored: bool,
}

/// The key and the last checkpoint, as they are stored now.
pub struct Signed {
    pub key: Key,
    /// `None` if it cannot be read.
    pub checkpoint: Option<Checkpoint>,
    /// What this machine last signed, if the store could have gone back in time without it.
    pub remembered: Option<Checkpoint>,
    pub standing: Standing,
}

#[derive(Default)]
pub struct Update {
    pub checkpoint: Option<Checkpoint>,
    pub key: Option<Key>,
}

/// What a store starts with, beside an empty log.
pub struct Seed {
    pub key: Key,
    pub salt: Vec<u8>,
    pub seal: Option<Seal>,
}
