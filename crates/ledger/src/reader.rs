//! Authenticated reads of records and hashes. Nothing stored is believed without its tag.

use std::ops::{ControlFlow, Range};

use crate::chunk::{Header, Record};
use crate::key::Key;
use crate::merkle::{self, GROUP, Hash, Tree};
use crate::store::{Direction, Store};
use crate::{Checkpoint, Damage, Error, Result};

/// A writer that is at most this many records behind hashes them, which takes fewer reads than a proof.
pub const NEAR: u64 = 256;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub store: &'a dyn Store,
    pub key: &'a Key,
}

impl Reader<'_> {
    pub fn size(self) -> Result<u64> {
        Ok(self.store.header_at(u64::MAX)?.map_or(0, |last| last.range.end))
    }

    /// The tree over all committed records, in O(log n) reads.
    pub fn tree(self) -> Result<Tree> {
        let Some(last) = self.store.header_at(u64::MAX)? else { return Ok(Tree::default()) };
        let tree = self.unchecked_tree(last.range.end)?;
        if self.key.tree_tag(&tree) != last.tree_tag {
            return Err(Damage::rewritten(tree.size).into());
        }
        Ok(tree)
    }

    /// The current tree, proven to extend `signed`.
    pub fn tree_extending(self, signed: &Checkpoint) -> Result<Tree> {
        let tree = self.tree()?;
        self.check_extends(&tree, signed).map(|()| tree)
    }

    pub fn check_extends(self, tree: &Tree, signed: &Checkpoint) -> Result<()> {
        if tree.size < signed.size() {
            return Err(Damage::truncated(tree.size, signed.size()).into());
        }
        if self.root_at(signed.size(), tree)? != signed.root() {
            return Err(Damage::rewritten(signed.size()).into());
        }
        Ok(())
    }

    /// Brings `known` up to date, once the current tree is proven to extend it.
    pub fn advance(self, known: &mut Tree) -> Result<()> {
        let last = self.store.header_at(u64::MAX)?;
        if last.as_ref().is_some_and(|last| last.tree_tag == self.key.tree_tag(known)) {
            return Ok(());
        }
        if let Some(last) = last.filter(|last| (known.size..=known.size + NEAR).contains(&last.range.end))
            && let Ok(grown) = self.grow(known.clone(), known.size..last.range.end)
            && self.key.tree_tag(&grown) == last.tree_tag
        {
            *known = grown;
            return Ok(());
        }
        let tree = self.tree()?;
        if tree.size < known.size {
            return Err(Damage::truncated(tree.size, known.size).into());
        }
        self.prove_prefix(known, &tree)?;
        *known = tree;
        Ok(())
    }

    /// The root of the first `size` records of `tree`, proven consistent with it.
    pub fn root_at(self, size: u64, tree: &Tree) -> Result<Hash> {
        if size > tree.size {
            return Err(Error::OutOfRange { wanted: size, size: tree.size });
        }
        if size == tree.size {
            return Ok(tree.root());
        }
        let old = self.unchecked_tree(size)?;
        self.prove_prefix(&old, tree)?;
        Ok(old.root())
    }

    fn prove_prefix(self, old: &Tree, tree: &Tree) -> Result<()> {
        if old.size > 0 && self.subtree_over(0..tree.size, old)? != tree.root() {
            return Err(Damage::rewritten(old.size).into());
        }
        Ok(())
    }

    fn unchecked_tree(self, size: u64) -> Result<Tree> {
        let peaks = merkle::peak_ranges(size).map(|peak| self.subtree(peak));
        Ok(Tree { size, peaks: peaks.collect::<Result<_>>()? })
    }

    /// Hashes a subtree, taking all that lies in `old` from its peaks.
    fn subtree_over(self, range: Range<u64>, old: &Tree) -> Result<Hash> {
        if range.start >= old.size {
            return self.subtree(range);
        }
        if let Some(peak) = merkle::peak_ranges(old.size).position(|peak| peak == range) {
            return Ok(old.peaks[peak]);
        }
        let (left, right) = merkle::split(&range);
        Ok(merkle::node(&self.subtree_over(left, old)?, &self.subtree_over(right, old)?))
    }

    /// The hash of a subtree, which the caller must tie to an authenticated root.
    pub fn subtree(self, range: Range<u64>) -> Result<Hash> {
        let header = self.store.header_at(range.end - 1)?;
        if let Some(hash) = header.and_then(|header| header.peak(&range)) {
            return Ok(hash);
        }
        if range.end - range.start > GROUP {
            let (left, right) = merkle::split(&range);
            return Ok(merkle::node(&self.subtree(left)?, &self.subtree(right)?));
        }
        Ok(self.grow(Tree::default(), range)?.root())
    }

    fn grow(self, mut tree: Tree, range: Range<u64>) -> Result<Tree> {
        self.walk(range, Direction::Forward, |_, record| {
            tree.push(record.leaf);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(tree)
    }

    /// Visits the records of `range`, all of which must exist.
    pub fn walk(
        self,
        range: Range<u64>,
        direction: Direction,
        mut visit: impl FnMut(&Header, &Record) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let first = self.store.header_at(range.start).map_err(locate(range.clone()))?;
        let mut starts = first.map_or(0, |header| header.range.start)..range.end;
        let mut unvisited = range;
        while !unvisited.is_empty() {
            let page = self.store.page(&starts, direction).map_err(locate(unvisited.clone()))?;
            if page.is_empty() {
                return Err(gap(unvisited, direction));
            }
            for chunk in &page {
                let stored = &chunk.header.range;
                let mut records = chunk.records(self.key)?;
                records.retain(|record| unvisited.contains(&record.index));
                match direction {
                    Direction::Forward => starts.start = stored.start + 1,
                    Direction::Backward => {
                        starts.end = stored.start;
                        records.reverse();
                    }
                }
                for record in &records {
                    let rest = unvisited.clone();
                    let due = match direction {
                        Direction::Forward => unvisited.next(),
                        Direction::Backward => unvisited.next_back(),
                    };
                    if due != Some(record.index) {
                        return Err(gap(rest, direction));
                    }
                    if visit(&chunk.header, record)?.is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}

fn gap(unvisited: Range<u64>, direction: Direction) -> Error {
    let missing = match direction {
        Direction::Forward => unvisited,
        Direction::Backward => unvisited.end - 1..unvisited.end,
    };
    Damage::deleted(missing).into()
}

fn locate(range: Range<u64>) -> impl FnOnce(Error) -> Error {
    |error| match error {
        Error::Damaged(damage) => damage.within(range).into(),
        other => other,
    }
}
