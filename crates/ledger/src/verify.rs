//! Checks every record of a ledger against its checkpoint and the caller's pins.

use std::ops::ControlFlow;

use crate::merkle::{Hash, Tree};
use crate::reader::Reader;
use crate::signing::binding;
use crate::store::Direction;
use crate::{Checkpoint, Damage, DamageKind, Error, Ledger, Lineage, Report, Result};

/// What the verifier knows from elsewhere. Without pins, a ledger only vouches for itself.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    pub key: Option<Lineage>,
    /// Earlier checkpoints, all of which the history must extend.
    pub checkpoints: Vec<Checkpoint>,
}

impl Pins {
    /// Runs `check`, turning the damage that it finds into a report.
    pub(crate) fn report(&self, check: impl FnOnce(&mut Report) -> Result<()>) -> Result<Report> {
        let mut report = Report {
            key_pinned: self.key.is_some(),
            pinned_size: self.checkpoints.iter().map(Checkpoint::size).max(),
            ..Report::default()
        };
        match check(&mut report) {
            Err(Error::Damaged(damage)) => report.damage = Some(damage),
            other => other?,
        }
        Ok(report)
    }

    /// Checks that the pins belong to the ledger that has these keys and signed this checkpoint.
    pub fn check_identity(&self, keys: &Lineage, signed: &Checkpoint) -> Result<(), Damage> {
        keys.check_handovers()?;
        let mut known = keys;
        if let Some(pinned) = self.key.as_ref().filter(|pin| keys.keys().all(|k| k != pin.current())) {
            // The pin may be the newer of the two, and name the signer as a key that has retired.
            pinned.check_handovers()?;
            let key = keys.current();
            pinned.check(signed).map_err(|damage| {
                let hint = match damage.kind {
                    DamageKind::Swapped => "",
                    _ => "; if the key was rotated since, pin all that `assent key` prints",
                };
                Damage::new(damage.kind, format!("it is signed by {key}, not by the pinned key{hint}"))
            })?;
            known = pinned;
        }
        self.checkpoints.iter().try_for_each(|checkpoint| known.check(checkpoint))
    }
}

/// The roots that the records must have as they stream past certain sizes.
pub(crate) struct Milestones {
    /// The next one last.
    ahead: Vec<(u64, Hash)>,
    missed: Option<u64>,
}

impl Milestones {
    pub fn new<'a>(keys: &Lineage, signed: impl IntoIterator<Item = &'a Checkpoint>) -> Self {
        let signed = signed.into_iter().map(|checkpoint| (checkpoint.size(), checkpoint.root()));
        let handovers = keys.handovers.iter().map(|handover| (handover.size, handover.root));
        let mut ahead: Vec<_> = signed.chain(handovers).collect();
        ahead.sort_unstable_by(|a, b| b.cmp(a));
        let mut milestones = Self { ahead, missed: None };
        milestones.pass(0, || Tree::default().root());
        milestones
    }

    pub fn pass(&mut self, size: u64, root: impl Fn() -> Hash) {
        while let Some((_, signed)) = self.ahead.pop_if(|(at, _)| *at == size) {
            if signed != root() {
                self.missed.get_or_insert(size);
            }
        }
    }

    /// `size` is where the records ended.
    pub fn check(&self, size: u64) -> Result<(), Damage> {
        match (self.missed, self.ahead.first()) {
            (Some(signed), _) => Err(Damage::rewritten(signed)),
            (_, Some((signed, _))) => Err(Damage::truncated(size, *signed)),
            _ => Ok(()),
        }
    }
}

impl Ledger {
    /// Reads every record, in constant memory. Damage is a [`Report`]; an error means that the
    /// check could not be made.
    pub fn verify(&self, pins: &Pins) -> Result<Report> {
        pins.report(|report| {
            // The checkpoint is read first, so that it cannot be ahead of the records.
            let signed = self.store.signed()?;
            let (keys, own) = (&signed.key.lineage, self.check_signed(&signed)?);
            pins.check_identity(keys, &own)?;
            // A new connection sees the files, not this one's cache of them.
            let store = self.store.reopen();
            let reader = Reader { store: &*store, key: &self.key };
            let mut milestones =
                Milestones::new(keys, [&own].into_iter().chain(binding(&signed)).chain(&pins.checkpoints));
            let size = reader.size()?;
            let mut tree = Tree::default();
            reader.walk(0..size, Direction::Forward, |header, record| {
                tree.push(record.leaf);
                report.size = tree.size;
                milestones.pass(tree.size, || tree.root());
                let range = &header.range;
                // A chunk can be genuine and yet come from a fork of this history.
                if tree.size == range.end && tree.peaks_since(range.start) != header.peaks {
                    return Err(Damage::rewritten(tree.size).within(range.clone()).into());
                }
                Ok(ControlFlow::Continue(()))
            })?;
            milestones.check(size)?;
            // Only what a writer would agree to extend is intact.
            reader.tree_extending(&own)?;
            report.unsigned = size - own.size().max(report.pinned_size.unwrap_or(0));
            Ok(())
        })
    }
}
