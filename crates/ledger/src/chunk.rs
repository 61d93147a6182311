//! The unit of storage: records of one commit that lie in one group of 32.

use std::ops::Range;

use crate::Damage;
use crate::key::{Key, Purpose, Tag};
use crate::merkle::{self, GROUP, Hash, Tree};

/// All of a chunk but its records.
#[derive(Clone)]
pub struct Header {
    pub range: Range<u64>,
    /// The tree's peaks at `range.end` that end inside this chunk. Earlier chunks hold the rest.
    pub peaks: Vec<Hash>,
    /// Authenticates the whole tree at `range.end`, so that a writer extends only its own history.
    pub tree_tag: Tag,
}

/// An index as a database stores it.
pub fn integer(index: u64) -> i64 {
    i64::try_from(index).unwrap_or(i64::MAX)
}

impl Header {
    /// From a row's columns, unless no writer could have stored them.
    pub fn stored(first: i64, count: i64, peaks: &[u8], tree_tag: Tag) -> Option<Self> {
        let (first, count) = (u64::try_from(first).ok()?, u64::try_from(count).ok()?);
        let (peaks, []) = peaks.as_chunks() else { return None };
        (1..=GROUP).contains(&count).then(|| Self { range: first..first + count, peaks: peaks.to_vec(), tree_tag })
    }

    /// The hash of `subtree`, if this chunk holds it.
    pub fn peak(&self, subtree: &Range<u64>) -> Option<Hash> {
        let own = merkle::peak_ranges(self.range.end).filter(|peak| peak.end > self.range.start);
        own.zip(&self.peaks).find(|(peak, _)| peak == subtree).map(|(_, hash)| *hash)
    }

    fn seal(&self, leaves: &[Hash], key: &Key) -> Tag {
        let bounds = [self.range.start.to_be_bytes(), self.range.end.to_be_bytes()];
        let (leaves, peaks) = (leaves.as_flattened(), self.peaks.as_flattened());
        key.tag(Purpose::Chunk, &[bounds.as_flattened(), &self.tree_tag, leaves, peaks])
    }
}

#[derive(Clone)]
pub struct Chunk {
    pub header: Header,
    /// Authenticates the header and the records.
    pub seal: Tag,
    /// The records, each followed by a newline.
    pub lines: Vec<u8>,
}

/// A record of a chunk whose seal has been checked.
pub struct Record<'a> {
    pub index: u64,
    pub bytes: &'a [u8],
    pub leaf: Hash,
}

impl Chunk {
    /// `tree` ends with `leaves`, which are the hashes of `lines`.
    pub fn new(lines: Vec<u8>, leaves: &[Hash], tree: &Tree, key: &Key) -> Self {
        let first = tree.size - leaves.len() as u64;
        let header =
            Header { range: first..tree.size, peaks: tree.peaks_since(first).to_vec(), tree_tag: key.tree_tag(tree) };
        Self { seal: header.seal(leaves, key), header, lines }
    }

    pub fn records(&self, key: &Key) -> Result<Vec<Record<'_>>, Damage> {
        let range = &self.header.range;
        let written = range.end - range.start;
        let mut records = Vec::with_capacity(written as usize);
        let mut start = 0;
        for (index, end) in range.clone().zip(memchr::memchr_iter(b'\n', &self.lines)) {
            let bytes = &self.lines[start..end];
            records.push(Record { index, bytes, leaf: merkle::leaf(bytes) });
            start = end + 1;
        }
        let found = records.len() as u64 + u64::from(start < self.lines.len());
        let leaves: Vec<_> = records.iter().map(|record| record.leaf).collect();
        if found != written || self.header.seal(&leaves, key) != self.seal {
            return Err(Damage::changed(range.clone(), found, written));
        }
        Ok(records)
    }
}
