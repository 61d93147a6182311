//! The secret that replicas share. Keys are in the database only encrypted under it, so to write there is not to forge.

use std::path::PathBuf;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use crate::error::At;
use crate::{Error, Result, files, key};

/// It is hashed once, so it has to be a key and not a password.
const SHORTEST: usize = 32;

#[derive(Clone)]
pub enum Secret {
    /// Made if it is missing when the database is first used.
    File(PathBuf),
    Variable {
        name: String,
        value: String,
    },
}

pub struct Cipher(LessSafeKey);

impl Secret {
    pub(super) fn create_if_missing(&self) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        path.parent().map_or(Ok(()), files::create_dir)?;
        files::read_or_create(path, || Ok(format!("{}\n", hex::encode(key::random()?)).into())).map(drop)
    }

    pub(super) fn cipher(&self) -> Result<Cipher> {
        let text = match self {
            Self::File(path) if !path.try_exists().at(path)? => return Err(self.refuse("is missing")),
            Self::File(path) => files::read_small(path)?.unwrap_or_default(),
            Self::Variable { value, .. } => value.clone(),
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < SHORTEST {
            return Err(self.refuse("is shorter than 32 characters"));
        }
        let key = Sha256::new_with_prefix("assent-database-secret\n").chain_update(text).finalize();
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).map_err(|_| self.refuse("cannot be used"))?;
        Ok(Cipher(LessSafeKey::new(key)))
    }

    pub(super) fn refuse(&self, problem: &'static str) -> Error {
        let place = match self {
            Self::File(path) => path.display().to_string(),
            Self::Variable { name, .. } => name.clone(),
        };
        Error::Secret { place, problem }
    }
}

impl Cipher {
    /// A random nonce, the text and a tag. `purpose` keeps one value from standing in for another.
    pub fn encrypt(&self, purpose: &str, plain: &[u8]) -> Result<Vec<u8>> {
        let (random, mut text) = (key::random()?, plain.to_vec());
        let nonce: [u8; NONCE_LEN] = std::array::from_fn(|at| random[at]);
        let sealed =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(purpose), &mut text);
        sealed.map_err(|_| Error::RecordTooLarge(plain.len()))?;
        Ok([&nonce[..], &text].concat())
    }

    pub fn decrypt(&self, purpose: &str, stored: &[u8]) -> Option<Vec<u8>> {
        let (nonce, text) = stored.split_first_chunk()?;
        let mut text = text.to_vec();
        let plain = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(purpose), &mut text);
        Some(plain.ok()?.to_vec())
    }
}
