//! The format of every state file: a version byte, then postcard.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::error::{At, Error, Result};
use crate::fs::optional;

const VERSION: u8 = 1;

/// Caches are not flushed to disk, so those from before a restart are not trusted.
pub static BOOT: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = optional(std::fs::read(path)).at(path)? else { return Ok(None) };
    match bytes.split_first() {
        Some((&VERSION, body)) => postcard::from_bytes(body).map(Some).map_err(|_| Error::Damaged(path.into())),
        Some((&version, _)) if version > VERSION => Err(Error::NewerFormat(path.into())),
        _ => Err(Error::Damaged(path.into())),
    }
}

pub fn require<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read(path)?.ok_or_else(|| Error::Damaged(path.into()))
}

/// A cache that cannot be read is built again.
pub fn read_cache<T: DeserializeOwned>(path: &Path) -> Option<T> {
    read(path).ok().flatten()
}

pub fn write_cache(path: &Path, value: &impl Serialize) -> Result<()> {
    stage(path, value)?.persist(path).map(drop).at(path)
}

pub fn write_durably(path: &Path, value: &impl Serialize) -> Result<()> {
    let staged = stage(path, value)?;
    staged.as_file().sync_all().at(path)?;
    staged.persist(path).at(path)?;
    sync_folder(path)
}

/// Makes the creation, renaming or removal of `path` durable.
pub fn sync_folder(path: &Path) -> Result<()> {
    File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all()).at(path)
}

pub fn remove(path: &Path) -> Result<bool> {
    Ok(optional(std::fs::remove_file(path)).at(path)?.is_some())
}

fn stage(path: &Path, value: &impl Serialize) -> Result<tempfile::NamedTempFile> {
    let mut bytes = vec![VERSION];
    postcard::to_extend(value, &mut bytes).map_err(std::io::Error::other).at(path)?;
    let mut staged = tempfile::NamedTempFile::new_in(path.with_file_name(".")).at(path)?;
    staged.write_all(&bytes).at(path)?;
    Ok(staged)
}

/// Postcard prefixes every length, so different values never share an encoding.
pub fn digest(domain: &str, value: &impl Serialize) -> Result<[u8; 32]> {
    let bytes = postcard::to_vec(&(domain, value)).map_err(std::io::Error::other).at(domain)?;
    Ok(Sha256::digest(bytes).into())
}
