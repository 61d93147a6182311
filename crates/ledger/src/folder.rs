//! The local store: SQLite for the records, and a file for each of the rest.

use std::cell::{Cell, OnceCell};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::chunk::{Chunk, Header};
use crate::error::At;
use crate::files::{self, Lock};
use crate::key::{self, Key};
use crate::merkle::Tree;
use crate::sqlite::Sqlite;
use crate::store::{Direction, Seed, Signed, Standing, Store, Update};
use crate::{Checkpoint, Error, Result, Seal, Watch};

/// Turns give only fairness, so a suspended process may delay the others no longer than this.
const TURN_PATIENCE: Duration = Duration::from_secs(2);

pub struct Folder {
    dir: PathBuf,
    origin: String,
    /// Opened on first use, so that `verify` can report that it is gone.
    db: OnceCell<Sqlite>,
    /// Opened by the first `begin`.
    turn: OnceCell<File>,
    /// The size after this connection's last commit. All before it is durable.
    synced: Cell<u64>,
}

impl Folder {
    pub fn open(dir: &Path) -> Result<(Self, Key)> {
        let dir = std::path::absolute(dir).at(dir)?;
        let load = || load_key(&dir.join(files::KEY));
        let key = match load()? {
            // Another process may be creating it.
            None if dir.exists() => files::with_folder_lock(&dir, || {
                refuse_lost_key(&dir)?;
                load()
            })?,
            key => key,
        };
        let key = key.ok_or_else(|| Error::NotFound(dir.clone()))?;
        Ok((Self::new(dir, key.origin.clone()), key))
    }

    fn new(dir: PathBuf, origin: String) -> Self {
        Self { dir, origin, db: OnceCell::new(), turn: OnceCell::new(), synced: Cell::new(0) }
    }

    pub fn create(dir: &Path, seed: impl FnOnce() -> Result<Seed>) -> Result<()> {
        if dir.join(files::KEY).exists() {
            return Ok(());
        }
        files::create_dir(dir)?;
        files::with_folder_lock(dir, || create(dir, seed()?))
    }

    fn db(&self) -> Result<&Sqlite> {
        get_or_try(&self.db, || Sqlite::open(&self.dir, &self.origin))
    }

    /// The caller holds the folder's lock.
    fn read_signed(&self) -> Result<Signed> {
        let path = self.dir.join(files::KEY);
        Ok(Signed {
            key: load_key(&path)?.ok_or(Error::MissingKey(path))?,
            checkpoint: files::read_small(&self.dir.join(files::CHECKPOINT))?.as_deref().and_then(Checkpoint::parse),
            remembered: None,
            standing: self.standing()?,
        })
    }

    fn standing(&self) -> Result<Standing> {
        Ok(Standing { seal: Seal::of(&self.dir)?, is_restored: false })
    }

    fn replace_checkpoint(&self, last_bytes: Option<usize>, next: &Checkpoint) -> Result<()> {
        if self.synced.get() < next.size() {
            self.db()?.sync()?;
        }
        let (path, text) = (self.dir.join(files::CHECKPOINT), next.to_string());
        if last_bytes == Some(text.len()) {
            // One write within one sector cannot be torn, and it is far cheaper than a rename.
            return files::open_private(&path)?.write_all_at(text.as_bytes(), 0).at(&path);
        }
        files::replace_durably(&path, text.as_bytes())
    }
}

impl Store for Folder {
    fn header_at(&self, index: u64) -> Result<Option<Header>> {
        self.db()?.header_at(index)
    }

    fn page(&self, starts: &Range<u64>, direction: Direction) -> Result<Vec<Chunk>> {
        self.db()?.page(starts, direction)
    }

    fn begin(&self, _: u64) -> Result<Standing> {
        let turn = get_or_try(&self.turn, || files::open_private(&self.dir.join(files::TURN)))?;
        // A waiter holds the turn until it has the lock, so a busy writer cannot cut in again.
        let turn = Lock::take(turn, TURN_PATIENCE).at(&self.dir)?;
        self.db()?.begin()?;
        drop(turn);
        self.standing()
    }

    fn commit(&self, chunks: &[Chunk]) -> Result<()> {
        self.db()?.commit(chunks)?;
        if let (Some(turn), Some(last)) = (self.turn.get(), chunks.last()) {
            self.synced.set(last.header.range.end);
            // The records are safe; a watcher that misses this still wakes at its time-out.
            let _ = turn.write_all_at(&self.synced.get().to_be_bytes(), 0);
        }
        Ok(())
    }

    fn roll_back(&self) {
        self.db.get().inspect(|db| db.roll_back());
    }

    fn set_seal(&self, seal: Option<&Seal>) -> Result<()> {
        let set = self.begin(0).and_then(|_| files::with_folder_lock(&self.dir, || write_seal(&self.dir, seal)));
        self.roll_back();
        set
    }

    fn signed(&self) -> Result<Signed> {
        files::with_folder_lock(&self.dir, || self.read_signed())
    }

    fn update_signed(&self, work: &mut dyn FnMut(Signed) -> Result<Update>) -> Result<()> {
        files::with_folder_lock(&self.dir, || {
            let signed = self.read_signed()?;
            let last_bytes = signed.checkpoint.as_ref().map(|last| last.to_string().len());
            let Update { checkpoint, key } = work(signed)?;
            // The new key knows the old one, so it accepts the checkpoint that a crash here would leave.
            if let Some(key) = key {
                self.db()?.sync()?;
                files::replace_durably(&self.dir.join(files::KEY), key.text.as_bytes())?;
            }
            checkpoint.map_or(Ok(()), |next| self.replace_checkpoint(last_bytes, &next))
        })
    }

    fn sync_checkpoint(&self) -> Result<()> {
        files::sync(&self.dir.join(files::CHECKPOINT))
    }

    fn salt(&self) -> Result<Vec<u8>> {
        files::read_or_create(&self.dir.join(files::SALT), || Ok(key::random()?.into()))
    }

    fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        let path = self.dir.join(files::SNAPSHOT);
        let Some(mut file) = files::open_if_present(&path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at(&path)?;
        Ok(Some(bytes))
    }

    fn save_snapshot(&self, state: &[u8], trailer: &[u8]) -> Result<()> {
        let write = |file: &mut File| file.write_all(state).and_then(|()| file.write_all(trailer));
        files::with_folder_lock(&self.dir, || files::replace(&self.dir.join(files::SNAPSHOT), write))
    }

    fn watch(&self) -> Result<Watch> {
        Watch::of_folder(&self.dir)
    }

    fn reopen(&self) -> Box<dyn Store> {
        Box::new(Self::new(self.dir.clone(), self.origin.clone()))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let (Some(db), Some(_)) = (self.db.get(), self.turn.get()) {
            db.tidy();
        }
    }
}

/// Every step can be repeated, and the key takes its name last, so a crash leaves nothing broken.
fn create(dir: &Path, seed: Seed) -> Result<()> {
    let (finished, unfinished) = (dir.join(files::KEY), dir.join(files::UNFINISHED_KEY));
    if finished.exists() {
        return Ok(());
    }
    refuse_lost_key(dir)?;
    match (&seed.seal, Seal::of(dir)?) {
        (None, None) => {}
        (None, Some(seal)) => return Err(Error::Sealed(seal)),
        (seal, _) => {
            write_seal(dir, seal.as_ref())?;
            files::replace_durably(&dir.join(files::SALT), &seed.salt)?;
        }
    }
    let key = match load_key(&unfinished)? {
        Some(key) => key,
        None => files::replace_durably(&unfinished, seed.key.text.as_bytes()).map(|()| seed.key)?,
    };
    Sqlite::create(dir, &key.origin)?;
    let checkpoint = dir.join(files::CHECKPOINT);
    if !checkpoint.exists() {
        files::replace_durably(&checkpoint, key.sign(&Tree::default()).to_string().as_bytes())?;
    }
    fs::rename(&unfinished, &finished).at(&finished)?;
    files::sync(dir)
}

fn write_seal(dir: &Path, seal: Option<&Seal>) -> Result<()> {
    let path = dir.join(files::SEAL);
    match seal {
        Some(seal) => files::replace_durably(&path, seal.encode().as_bytes()),
        None if path.exists() => fs::remove_file(&path).at(&path).and_then(|()| files::sync(dir)),
        None => Ok(()),
    }
}

fn load_key(path: &Path) -> Result<Option<Key>> {
    files::read_small(path)?.map(|text| Key::decode(text, path)).transpose()
}

fn refuse_lost_key(dir: &Path) -> Result<()> {
    let any = |names: [&str; 2]| names.iter().any(|name| dir.join(name).exists());
    if any([files::DATABASE, files::CHECKPOINT]) && !any([files::KEY, files::UNFINISHED_KEY]) {
        return Err(Error::MissingKey(dir.join(files::KEY)));
    }
    Ok(())
}

fn get_or_try<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
