//! One opaque copy of the caller's state, so that it need not fold the whole log on every start.

use crate::key::{Purpose, Tag};
use crate::{Error, FORMAT, Ledger, Result};

/// What is stored is the state, then the size and the tag.
const TRAILER_BYTES: usize = size_of::<u64>() + size_of::<Tag>();

impl Ledger {
    /// Replaces the snapshot with `state`, the result of folding the first `size` records.
    ///
    /// It is a cache: losing it costs only time.
    pub fn save_snapshot(&self, size: u64, state: &[u8]) -> Result<()> {
        let tag = self.snapshot_tag(size, state)?;
        self.store.save_snapshot(state, &[&size.to_be_bytes()[..], &tag].concat())
    }

    /// The saved size and state, unless they were edited or belong to another history.
    pub fn snapshot(&self) -> Result<Option<(u64, Vec<u8>)>> {
        let Some(mut state) = self.store.snapshot()? else { return Ok(None) };
        let trailer = state.split_off(state.len().saturating_sub(TRAILER_BYTES));
        let Some((size, stored)) = trailer.split_first_chunk() else { return Ok(None) };
        let size = u64::from_be_bytes(*size);
        match self.snapshot_tag(size, &state) {
            Err(Error::OutOfRange { .. }) => Ok(None),
            tag => Ok((tag? == stored).then_some((size, state))),
        }
    }

    fn snapshot_tag(&self, size: u64, state: &[u8]) -> Result<Tag> {
        let reader = self.reader();
        let root = reader.root_at(size, &reader.tree()?)?;
        let parts = [&FORMAT.to_be_bytes()[..], &size.to_be_bytes(), &root, state];
        Ok(self.key.tag(Purpose::Snapshot, &parts))
    }
}
