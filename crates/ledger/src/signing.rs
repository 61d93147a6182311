//! Checkpoints and keys. No key signs two histories.

use crate::key::Key;
use crate::merkle::Tree;
use crate::store::{Signed, Update};
use crate::{Checkpoint, Damage, DamageKind, Error, Ledger, Lineage, Result};

#[derive(Clone, Copy, PartialEq)]
enum Signing {
    Usual,
    WithNewKey,
    /// With a new key, whatever this machine remembers the old one to have signed.
    AfterLoss,
}

impl Ledger {
    /// Signs all committed records, once they are proven to extend the last checkpoint.
    ///
    /// A folder keeps the checkpoint without waiting for the disk. A power failure can bring back an earlier one,
    /// which the durable records still extend.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.sign(Signing::Usual)?.1)
    }

    /// A checkpoint that may leave the machine, so the ledger must never forget having signed it,
    /// and the keys of which the last signed it.
    pub fn durable_checkpoint(&self) -> Result<(Lineage, Checkpoint)> {
        self.sign_durably(Signing::Usual)
    }

    /// Signs with a new key from now on, in every process. The old key vouches for it and is erased.
    pub fn rotate_key(&self) -> Result<Lineage> {
        Ok(self.sign_durably(Signing::WithNewKey)?.0)
    }

    /// Goes on from the records that are left after [`Error::Rewound`], under a new key.
    pub fn accept_loss(&self) -> Result<Checkpoint> {
        Ok(self.sign_durably(Signing::AfterLoss)?.1)
    }

    /// Checks, in a few reads, that the history extends a checkpoint that was kept elsewhere.
    pub fn check_extends(&self, earlier: &Checkpoint) -> Result<()> {
        self.last_checkpoint()?.0.check(earlier)?;
        self.reader().tree_extending(earlier).map(drop)
    }

    fn sign_durably(&self, how: Signing) -> Result<(Lineage, Checkpoint)> {
        let signed = self.sign(how)?;
        self.store.sync_checkpoint().map(|()| signed)
    }

    fn sign(&self, how: Signing) -> Result<(Lineage, Checkpoint)> {
        let mut outcome = None;
        self.store.update_signed(&mut |mut signed| {
            signed.remembered.take_if(|_| how == Signing::AfterLoss);
            let (last, tree) = self.proven_tree(&signed)?;
            let rotates = match signed.standing.seal {
                Some(seal) if how != Signing::Usual => return Err(Error::Sealed(seal)),
                Some(_) => false,
                None => how != Signing::Usual || signed.standing.is_restored,
            };
            let new_key = rotates.then(|| signed.key.successor(&tree)).transpose()?;
            let key = new_key.as_ref().unwrap_or(&signed.key);
            let is_signed = tree.size == last.size() && last.check(key.lineage.current()).is_ok();
            let next = (!is_signed).then(|| key.sign(&tree));
            outcome = Some((key.lineage.clone(), next.clone().unwrap_or(last)));
            Ok(Update { checkpoint: next, key: new_key })
        })?;
        outcome.ok_or(Error::Busy)
    }

    /// The last checkpoint, and the current tree, proven to extend all that is known to have been signed.
    pub(crate) fn proven_tree(&self, signed: &Signed) -> Result<(Checkpoint, Tree)> {
        let last = self.check_signed(signed)?;
        let tree = self.reader().tree_extending(&last)?;
        if let Some(remembered) = binding(signed).filter(|remembered| **remembered != last) {
            self.reader().check_extends(&tree, remembered).map_err(|error| match error {
                Error::Damaged(damage) => Error::Rewound(damage),
                other => other,
            })?;
        }
        Ok((last, tree))
    }

    pub(crate) fn last_checkpoint(&self) -> Result<(Lineage, Checkpoint)> {
        let signed = self.store.signed()?;
        self.check_signed(&signed).map(|last| (signed.key.lineage, last))
    }

    /// The stored key may be a later one than this connection's, since another process may have rotated it.
    pub(crate) fn check_signed(&self, Signed { key, checkpoint, .. }: &Signed) -> Result<Checkpoint> {
        if !descends(key, &self.key) {
            return Err(Damage::new(DamageKind::Swapped, "the key was replaced while in use").into());
        }
        let checkpoint = checkpoint.clone().ok_or_else(|| Damage::unreadable(crate::files::CHECKPOINT))?;
        key.lineage.check(&checkpoint)?;
        Ok(checkpoint)
    }
}

pub(crate) fn descends(key: &Key, earlier: &Key) -> bool {
    key.lineage.keys().any(|known| known == earlier.lineage.current())
}

/// What this machine remembers, unless its key has retired, and so will sign nothing that contradicts it.
pub(crate) fn binding(Signed { key, remembered, .. }: &Signed) -> Option<&Checkpoint> {
    let retired = || key.lineage.keys().take(key.lineage.handovers.len());
    remembered.as_ref().filter(|remembered| retired().all(|old| remembered.check(old).is_err()))
}
