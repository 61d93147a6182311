//! Proof that one record is in a signed log, in the C2SP `tlog-proof` format.

use std::fmt;
use std::str::FromStr;

use crate::merkle::{self, Hash};
use crate::{Checkpoint, Damage, DamageKind, Error, Ledger, Result, VerifierKey, note};

const HEADER: &str = "c2sp.org/tlog-proof@v1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    pub index: u64,
    /// Sibling hashes from the record up to the root.
    pub path: Vec<[u8; 32]>,
    pub checkpoint: Checkpoint,
}

impl Ledger {
    /// Signs the ledger and proves that the record at `index` is in it.
    pub fn inclusion_proof(&self, index: u64) -> Result<InclusionProof> {
        self.inclusion_proof_in(self.durable_checkpoint()?.1, index)
    }

    /// Proves that the record at `index` is in what one of this ledger's checkpoints signed.
    pub fn inclusion_proof_in(&self, checkpoint: Checkpoint, index: u64) -> Result<InclusionProof> {
        let size = checkpoint.size();
        let record = self.get(index)?.filter(|_| index < size);
        let record = record.ok_or(Error::OutOfRange { wanted: index, size })?;
        let reader = self.reader();
        let path = merkle::audit_path(index, size).into_iter().map(|range| reader.subtree(range));
        let proof = InclusionProof { index, path: path.collect::<Result<_>>()?, checkpoint };
        proof.check_in(&record, &proof.checkpoint)?;
        Ok(proof)
    }
}

impl InclusionProof {
    /// Checks, offline, that `key` signed a log that holds `record` at this index.
    pub fn check(&self, record: &[u8], key: &VerifierKey) -> Result<(), Damage> {
        self.checkpoint.check(key)?;
        self.check_in(record, &self.checkpoint)
    }

    /// Checks the path alone, against a checkpoint whose signature the caller has checked.
    pub fn check_in(&self, record: &[u8], checkpoint: &Checkpoint) -> Result<(), Damage> {
        if self.root(record, checkpoint.size()) != Some(checkpoint.root()) {
            let damage = Damage::new(DamageKind::Altered, "the record does not match its proof");
            return Err(damage.within(self.index..self.index.saturating_add(1)));
        }
        Ok(())
    }

    fn root(&self, record: &[u8], size: u64) -> Option<Hash> {
        let siblings = merkle::audit_path(self.index, size);
        (self.index < size && siblings.len() == self.path.len()).then(|| {
            siblings.iter().zip(&self.path).fold(merkle::leaf(record), |hash, (range, sibling)| {
                if range.end <= self.index { merkle::node(sibling, &hash) } else { merkle::node(&hash, sibling) }
            })
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (proof, checkpoint) = text.strip_prefix(HEADER)?.split_once("\n\n")?;
        let mut lines = proof.strip_prefix("\nindex ")?.lines();
        Some(Self {
            index: lines.next()?.parse().ok()?,
            path: lines.map(merkle::decode).collect::<Option<_>>()?,
            checkpoint: Checkpoint::parse(checkpoint)?,
        })
    }
}

impl fmt::Display for InclusionProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\nindex {}", self.index)?;
        self.path.iter().try_for_each(|hash| writeln!(f, "{}", merkle::encode(hash)))?;
        write!(f, "\n{}", self.checkpoint)
    }
}

impl FromStr for InclusionProof {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let expected = "an inclusion proof in the format c2sp.org/tlog-proof@v1";
        Self::parse(&note::tidy(text)).ok_or(Error::Malformed { expected })
    }
}
