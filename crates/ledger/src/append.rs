//! The write lock and the commit.

use std::mem::take;
use std::ops::ControlFlow;

use crate::chunk::Chunk;
use crate::merkle::{self, GROUP, Hash, Tree};
use crate::{Error, Ledger, Result};

pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// A chunk is read whole, so it takes no further record once it is this large.
const CHUNK_BYTES: usize = 1 << 20;

/// What a connection remembers between appends.
pub(crate) struct Writer {
    /// The committed tree as last seen under the lock.
    tree: Tree,
    /// The tree that the last commit would have made, if it reported a failure.
    in_doubt: Option<Tree>,
}

impl Ledger {
    /// Takes the write lock, which excludes all other threads and processes.
    ///
    /// Fails with [`Error::Busy`] after 30 seconds or more, and with [`Error::Damaged`] if the
    /// stored history is not the one that was signed.
    pub fn begin(&mut self) -> Result<Append<'_>> {
        let mut writer = self.writer.take().map_or_else(|| Writer::new(self), Ok)?;
        let locked = writer.lock(self);
        let tree = writer.tree.clone();
        self.writer = Some(writer);
        let mut append = Append {
            ledger: self,
            tree,
            chunks: Vec::new(),
            lines: Vec::new(),
            leaves: Vec::new(),
            found_failed_commit: false,
        };
        append.found_failed_commit = locked?;
        Ok(append)
    }
}

impl Writer {
    fn new(ledger: &Ledger) -> Result<Self> {
        Ok(Self { tree: ledger.proven_tree(&ledger.store.signed()?)?.1, in_doubt: None })
    }

    /// Says whether a commit that reported a failure is in the log after all.
    fn lock(&mut self, ledger: &Ledger) -> Result<bool> {
        let mut standing = ledger.store.begin(self.tree.size)?;
        if standing.is_restored {
            // Signing retires the key, before the history can part from one that it signed elsewhere.
            ledger.store.roll_back();
            ledger.checkpoint()?;
            standing = ledger.store.begin(self.tree.size)?;
        }
        if let Some(seal) = standing.seal {
            return Err(Error::Sealed(seal));
        }
        ledger.reader().advance(&mut self.tree)?;
        // That commit held this lock, so its fate is settled.
        let is_found = match self.in_doubt.as_ref().filter(|tried| tried.size <= self.tree.size) {
            Some(tried) => ledger.reader().root_at(tried.size, &self.tree)? == tried.root(),
            None => false,
        };
        self.in_doubt = None;
        Ok(is_found)
    }
}

/// The write lock and the records pushed under it. Dropping it discards them.
pub struct Append<'a> {
    ledger: &'a mut Ledger,
    tree: Tree,
    chunks: Vec<Chunk>,
    /// The chunk being filled.
    lines: Vec<u8>,
    leaves: Vec<Hash>,
    found_failed_commit: bool,
}

impl Append<'_> {
    /// Whether this connection's last commit, which reported a failure, is in the log after all. It is told once.
    pub fn found_failed_commit(&self) -> bool {
        self.found_failed_commit
    }

    /// The number of records, those pushed included: the index that the next one gets.
    pub fn size(&self) -> u64 {
        self.tree.size
    }

    /// Visits the committed records from index `from` on. No one else can add to them.
    pub fn scan(&self, from: u64, visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>) -> Result<()> {
        if from >= self.size() {
            return Ok(());
        }
        self.ledger.scan(from.., visit)
    }

    /// Adds a record in memory and returns its index. A refused record leaves the rest intact.
    pub fn push(&mut self, record: &[u8]) -> Result<u64> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Error::RecordTooLarge(record.len()));
        }
        if memchr::memchr(b'\n', record).is_some() {
            return Err(Error::RecordHasNewline);
        }
        let leaf = merkle::leaf(record);
        self.tree.push(leaf);
        self.leaves.push(leaf);
        self.lines.extend_from_slice(record);
        self.lines.push(b'\n');
        if self.tree.size.is_multiple_of(GROUP) || self.lines.len() >= CHUNK_BYTES {
            self.close_chunk();
        }
        Ok(self.tree.size - 1)
    }

    /// Stores all pushed records or none, and releases the lock.
    ///
    /// On `Ok`, they have been written and `fsync` has returned: they survive the death of the
    /// process, and a power failure on a disk that honours flushes. On `Err`, act on none of them;
    /// if a sync failed or a connection broke, the whole batch may still turn up in the log.
    pub fn commit(mut self) -> Result<()> {
        self.close_chunk();
        if self.chunks.is_empty() {
            return Ok(());
        }
        let committed = self.ledger.store.commit(&self.chunks);
        if let Some(writer) = &mut self.ledger.writer {
            match committed {
                Ok(()) => writer.tree = take(&mut self.tree),
                Err(_) => writer.in_doubt = Some(take(&mut self.tree)),
            }
        }
        committed
    }

    fn close_chunk(&mut self) {
        if !self.leaves.is_empty() {
            let lines = take(&mut self.lines);
            self.chunks.push(Chunk::new(lines, &self.leaves, &self.tree, &self.ledger.key));
            self.leaves.clear();
        }
    }
}

impl Drop for Append<'_> {
    fn drop(&mut self) {
        self.ledger.store.roll_back();
    }
}
