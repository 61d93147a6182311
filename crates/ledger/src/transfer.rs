//! Moving, backing up and restoring. Each copies rows as they are, so every proof still holds.
//!
//! A copy is sealed while it fills, and is unsealed only after its source is sealed. So there are never two that take
//! records, and whatever is interrupted can be run again.

use crate::key::Key;
use crate::signing::descends;
use crate::store::{Direction, Seed, Update};
use crate::{Checkpoint, Damage, Error, Ledger, Location, Result, Seal};

impl Ledger {
    /// Why this copy takes no records, if so.
    pub fn seal(&self) -> Result<Option<Seal>> {
        Ok(self.store.signed()?.standing.seal)
    }

    /// Makes `to` the ledger's place, and seals this copy. Gives the number of records.
    pub fn move_to(&self, to: &Location) -> Result<u64> {
        let moved = to.as_destination();
        let seal = self.seal()?;
        if let Some(seal) = seal.clone().filter(|seal| *seal != moved) {
            return Err(Error::Sealed(seal));
        }
        let copy = self.copy_at(to)?;
        match (seal, copy.seal()?) {
            (Some(_), None) => return copy.size(),
            (Some(_), Some(Seal::Arriving)) => {}
            (None, None | Some(Seal::Backup)) => return Err(Error::Occupied(to.to_string())),
            (Some(_), Some(later)) => return Err(Error::Sealed(later)),
            (None, Some(_)) => {
                // Most is copied while writers still work.
                self.fill(&copy)?;
                copy.store.set_seal(Some(&Seal::Arriving))?;
                self.store.set_seal(Some(&moved))?;
            }
        }
        let size = self.fill(&copy)?.size();
        copy.store.set_seal(None).map(|()| size)
    }

    /// Copies all that is committed now, while writers work. An earlier backup at `to` gets only what it lacks.
    pub fn back_up(&self, to: &Location) -> Result<Checkpoint> {
        let copy = self.copy_at(to)?;
        if !matches!(copy.seal()?, Some(Seal::Arriving | Seal::Backup)) {
            return Err(Error::Occupied(to.to_string()));
        }
        let checkpoint = self.fill(&copy)?;
        copy.store.set_seal(Some(&Seal::Backup)).map(|()| checkpoint)
    }

    /// Starts a ledger from this backup, under a new key: the old one may have signed records that came after it.
    pub fn restore_to(&self, to: &Location) -> Result<u64> {
        if self.seal()? != Some(Seal::Backup) {
            return Err(Error::Malformed { expected: "a finished backup; `assent backup` makes one" });
        }
        let copy = self.copy_at(to)?;
        if copy.seal()? != Some(Seal::Arriving) {
            return Err(Error::Occupied(to.to_string()));
        }
        let (key, _) = self.fill_records(&copy)?;
        let tree = copy.reader().tree()?;
        let key = key.successor(&tree)?;
        copy.replace_signed(key.sign(&tree), key)?;
        copy.store.set_seal(None).map(|()| tree.size)
    }

    /// A copy of this ledger that is there already, or else an empty and sealed one.
    fn copy_at(&self, to: &Location) -> Result<Self> {
        to.create(|| Ok(Seed { key: self.key.clone(), salt: self.salt()?, seal: Some(Seal::Arriving) }))?;
        let copy = Self::open_existing(to)?;
        if copy.key.origin != self.key.origin {
            return Err(Error::Occupied(to.to_string()));
        }
        Ok(copy)
    }

    fn fill(&self, copy: &Self) -> Result<Checkpoint> {
        let (key, checkpoint) = self.fill_records(copy)?;
        if !descends(&key, &copy.key) {
            return Err(Error::Diverged);
        }
        copy.replace_signed(checkpoint.clone(), key).map(|()| checkpoint)
    }

    /// Signs this ledger, and gives `copy` the records that it lacks.
    fn fill_records(&self, copy: &Self) -> Result<(Key, Checkpoint)> {
        self.checkpoint()?;
        let signed = self.store.signed()?;
        let (checkpoint, tree) = self.proven_tree(&signed)?;
        let had = copy.reader().tree()?;
        if had.size > checkpoint.size() || self.reader().root_at(had.size, &tree)? != had.root() {
            return Err(Error::Diverged);
        }
        let mut left = had.size..checkpoint.size();
        while !left.is_empty() {
            let page = self.store.page(&left, Direction::Forward)?;
            let start = left.start;
            for chunk in &page {
                chunk.records(&self.key)?;
                if chunk.header.range.start != left.start {
                    return Err(Damage::deleted(left).into());
                }
                left.start = chunk.header.range.end;
            }
            if page.is_empty() {
                return Err(Damage::deleted(left).into());
            }
            let stored = copy.store.begin(start).and_then(|_| copy.store.commit(&page));
            copy.store.roll_back();
            stored?;
        }
        copy.reader().tree_extending(&checkpoint)?;
        // Without it the next command would fold every record, which costs only time.
        if let Ok(Some((size, state))) = self.snapshot() {
            copy.save_snapshot(size, &state).ok();
        }
        Ok((signed.key, checkpoint))
    }

    fn replace_signed(&self, checkpoint: Checkpoint, key: Key) -> Result<()> {
        self.store.update_signed(&mut |signed| match signed.standing.seal {
            Some(_) => Ok(Update { checkpoint: Some(checkpoint.clone()), key: Some(key.clone()) }),
            // Another process has finished the same job.
            None => Err(Error::Diverged),
        })?;
        self.store.sync_checkpoint()
    }
}
