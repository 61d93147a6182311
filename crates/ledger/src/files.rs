//! The names in a ledger's folder, private writes, and locks.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::At;
use crate::{Error, Result};

pub const KEY: &str = "key";
/// Renamed to `KEY` as the last step of creating a ledger.
pub const UNFINISHED_KEY: &str = "key-unfinished";
pub const DATABASE: &str = "ledger.db";
pub const CHECKPOINT: &str = "checkpoint";
pub const SALT: &str = "salt";
/// Present in every copy that takes no records.
pub const SEAL: &str = "sealed";
pub const SNAPSHOT: &str = "snapshot";
/// Locked by the writer whose turn is next, and rewritten after each commit to wake watchers.
pub const TURN: &str = "turn";

/// How long to wait for a lock, and how long to sleep between tries.
pub const PATIENCE: Duration = Duration::from_secs(30);
pub const NAP: Duration = Duration::from_micros(100);

/// Above any list of keys or checkpoint.
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// Creates a private folder and its parents, durably.
pub fn create_dir(dir: &Path) -> Result<()> {
    let dir = std::path::absolute(dir).at(dir)?;
    let missing = dir.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&dir).at(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(sync)
}

pub fn open_private(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

pub fn open_if_present(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).at(path),
    }
}

pub fn read_small(path: &Path) -> Result<Option<String>> {
    let Some(file) = open_if_present(path)? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(512);
    file.take(SMALL_FILE_BYTES).read_to_end(&mut bytes).at(path)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

/// Of processes that race to create the file, all get what the first one made.
pub fn read_or_create(path: &Path, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    if let Some(dir) = path.parent().filter(|_| !path.exists()) {
        with_folder_lock(dir, || if path.exists() { Ok(()) } else { replace_durably(path, &make()?) })?;
    }
    fs::read(path).at(path)
}

pub fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, |file| file.write_all(bytes).and_then(|()| file.sync_all()))?;
    path.parent().map_or(Ok(()), sync)
}

/// Replaces a file in one step. The caller holds the folder's lock.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let draft = path.with_extension("tmp");
    let mut file = open_private(&draft)?;
    let replaced = file.set_len(0).and_then(|()| write(&mut file)).and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        let _ = fs::remove_file(&draft);
    }
    replaced.at(path)
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// Runs `work` under the folder's lock, which guards every file but the database.
pub fn with_folder_lock<T>(dir: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let folder = File::open(dir).at(dir)?;
    let _lock = Lock::take(&folder, PATIENCE).at(dir)?.ok_or(Error::Busy)?;
    work()
}

/// An exclusive `flock`. It is released explicitly, since a forked child may share the descriptor.
pub struct Lock<'a>(&'a File);

impl<'a> Lock<'a> {
    pub fn take(file: &'a File, patience: Duration) -> io::Result<Option<Self>> {
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if started.elapsed() >= patience => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(NAP),
            }
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
