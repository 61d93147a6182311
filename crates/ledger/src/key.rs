//! The ledger's secret: it signs checkpoints and authenticates stored data.

use std::path::Path;

use ed25519_dalek::SigningKey;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::error::{At, refuse_newer};
use crate::lineage::ROTATION_LIMIT;
use crate::merkle::{Hash, Tree};
use crate::{Checkpoint, Error, FORMAT, Lineage, Result, VerifierKey, note};

/// HMAC-SHA-256, cut to 128 bits.
pub type Tag = [u8; 16];

/// Keeps a tag made for one use from being accepted for another.
pub enum Purpose {
    Chunk = 1,
    Tree = 2,
    Snapshot = 3,
}

#[derive(Clone)]
pub struct Key {
    /// As it is stored, with the seed.
    pub text: String,
    pub origin: String,
    pub lineage: Lineage,
    signing: SigningKey,
    /// Derived from the first seed and kept through rotations, since every stored row has its tag.
    mac_key: Hash,
    mac: Hmac<Sha256>,
}

impl Key {
    /// With an origin of its own.
    pub fn generate() -> Result<Self> {
        let (id, seed) = (hex::encode(&random()?[..16]), hex::encode(random()?));
        Self::decode(format!("assent-key {FORMAT}\nassent/{id}\n{seed}\n"), Path::new("key"))
    }

    /// A key with a new seed, which takes over at `at`.
    pub fn successor(&self, at: &Tree) -> Result<Self> {
        if self.lineage.handovers.len() >= ROTATION_LIMIT {
            return Err(Error::TooManyKeys(ROTATION_LIMIT));
        }
        let (seed, origin, mut lineage) = (random()?, &self.origin, self.lineage.clone());
        lineage.hand_over(&self.signing, &SigningKey::from_bytes(&seed), &self.sign(at));
        let (seed, mac_key) = (hex::encode(seed), hex::encode(self.mac_key));
        Self::decode(format!("assent-key {FORMAT}\n{origin}\n{seed}\n{mac_key}\n{lineage}"), Path::new("key"))
    }

    /// `place` names it in an error.
    pub fn decode(text: String, place: &Path) -> Result<Self> {
        let damaged = || Error::MissingKey(place.to_owned());
        let format = text.lines().next().and_then(|line| line.strip_prefix("assent-key ")?.parse().ok());
        refuse_newer(place, format.ok_or_else(damaged)?)?;
        Self::parse(text).ok_or_else(damaged)
    }

    fn parse(text: String) -> Option<Self> {
        let mut lines = text.lines().skip(1);
        let secret = |line: &str| Hash::try_from(hex::decode(line).ok()?).ok();
        let origin = lines.next().filter(|origin| note::is_name(origin))?.to_owned();
        let seed = secret(lines.next()?)?;
        let signing = SigningKey::from_bytes(&seed);
        let verifier = VerifierKey::new(&origin, signing.verifying_key());
        let (mac_key, lineage) = match lines.next().filter(|line| !line.is_empty()) {
            Some(kept) => {
                let lineage: Lineage = lines.collect::<Vec<_>>().join("\n").parse().ok()?;
                (secret(kept)?, Some(lineage).filter(|lineage| *lineage.current() == verifier)?)
            }
            None => {
                let derived = Sha256::new_with_prefix("assent-ledger-mac\n").chain_update(seed);
                (derived.finalize().into(), verifier.into())
            }
        };
        Some(Self { text, origin, lineage, signing, mac_key, mac: Hmac::new_from_slice(&mac_key).ok()? })
    }

    pub fn sign(&self, tree: &Tree) -> Checkpoint {
        Checkpoint::sign(&self.origin, tree.size, tree.root(), &self.signing)
    }

    pub fn tree_tag(&self, tree: &Tree) -> Tag {
        self.tag(Purpose::Tree, &[&tree.size.to_be_bytes(), tree.peaks.as_flattened()])
    }

    /// `parts` are joined as they are, so the earlier ones must fix the lengths of all but the last.
    pub fn tag(&self, purpose: Purpose, parts: &[&[u8]]) -> Tag {
        let mut mac = self.mac.clone().chain_update([purpose as u8]);
        parts.iter().for_each(|part| mac.update(part));
        let full: Hash = mac.finalize().into_bytes().into();
        std::array::from_fn(|at| full[at])
    }
}

pub fn random() -> Result<[u8; 32]> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(std::io::Error::other).at(Path::new("getrandom"))?;
    Ok(random)
}
