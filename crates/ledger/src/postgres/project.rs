//! One project's log. Locking and catching up take one round trip, and committing another.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tokio_postgres::Row;

use super::connection::{Answers, Lease, Step};
use super::database::{Database, column, malformed_row};
use super::listener::Sender;
use super::sql;
use super::tail::{Tail, chunks, header};
use crate::chunk::{Chunk, Header, integer};
use crate::key::{self, Key};
use crate::merkle::Tree;
use crate::reader::NEAR;
use crate::store::{Direction, Seed, Signed, Standing, Store, Update};
use crate::{Checkpoint, Error, Result, Seal, Watch, files};

pub struct Project {
    database: Database,
    name: String,
    sender: Sender,
    /// The file on this machine with the last checkpoint that it signed. Restoring the database cannot roll it back.
    memory: PathBuf,
    /// The connection that holds a lock. Reads use it too, so that none of them waits for a pool.
    held: RefCell<Option<Lease>>,
    tail: RefCell<Option<Tail>>,
}

impl Project {
    pub fn create(database: &Database, name: &str, Seed { key, salt, seal }: &Seed) -> Result<()> {
        let (cipher, id) = (database.cipher()?, id(key));
        let salt = cipher.encrypt(&format!("salt {name}"), salt)?;
        let stored_key = cipher.encrypt(&format!("key {name}"), key.text.as_bytes())?;
        let (checkpoint, seal) = (key.sign(&Tree::default()).to_string(), seal.as_ref().map(Seal::encode));
        database.write(&[(sql::CREATE_PROJECT, &[&id, &name, &stored_key, &salt, &checkpoint, &seal])])?;
        match database.read((sql::NAME_BY_ID, &[&id]))?.first().map(|row| column::<String>(row, 0)).transpose()? {
            Some(other) if other != name => Err(Error::Duplicate(other)),
            _ => Ok(()),
        }
    }

    pub fn open(database: &Database, name: &str, folder: &Path) -> Result<(Self, Key)> {
        database.cipher()?;
        let row = database.read((sql::KEY_BY_NAME, &[&name]))?.pop();
        let row = row.ok_or_else(|| Error::NoProject { name: name.into(), address: database.to_string() })?;
        let key = decrypt_key(database, name, column(&row, 0)?)?;
        let sender = Sender { project: id(&key), token: u64::from_be_bytes(first_eight(&key::random()?)) };
        let memory = folder.join(format!("signed-{:016x}", sender.project));
        Ok((Self::new(database.clone(), name.into(), sender, memory), key))
    }

    fn new(database: Database, name: String, sender: Sender, memory: PathBuf) -> Self {
        Self { database, name, sender, memory, held: RefCell::default(), tail: RefCell::default() }
    }

    fn read(&self, step: Step) -> Result<Vec<Row>> {
        match &mut *self.held.borrow_mut() {
            Some(lease) => Ok(lease.run(&[step])?.pop().unwrap_or_default()),
            None => self.database.read(step),
        }
    }

    /// Takes a lock until `finish` or `roll_back`, and gives the answers to `steps`.
    fn lock(&self, lock: i64, steps: &[Step]) -> Result<Answers> {
        let opening: [Step; 2] = [(sql::BEGIN, &[]), (sql::LOCK, &[&lock])];
        let (lease, mut answers) = self.database.write(&[&opening[..], steps].concat())?;
        self.held.replace(Some(lease));
        Ok(answers.split_off(2))
    }

    fn finish(&self, change: Step) -> Result<()> {
        self.tail.take();
        let mut lease = self.held.take().ok_or(Error::Busy)?;
        lease.run(&[change, (sql::COMMIT, &[]), (sql::NOTIFY, &[&self.sender.payload()])]).map(drop)
    }

    /// Signers have a lock of their own, so that they hold up no writer.
    fn signing_lock(&self) -> i64 {
        !self.sender.project
    }

    fn row(&self) -> Result<Row> {
        Ok(self.read((sql::PROJECT, &[&self.sender.project]))?.pop().ok_or_else(malformed_row)?)
    }

    fn sign(&self, work: &mut dyn FnMut(Signed) -> Result<Update>) -> Result<()> {
        let Update { checkpoint, key } = work(self.signed()?)?;
        let Some(checkpoint) = checkpoint.as_ref().map(Checkpoint::to_string) else { return Ok(()) };
        let encrypt = |key: Key| self.database.cipher()?.encrypt(&format!("key {}", self.name), key.text.as_bytes());
        self.finish((sql::SET_SIGNED, &[&self.sender.project, &checkpoint, &key.map(encrypt).transpose()?]))?;
        // A machine with a full or read-only disk still serves.
        let remember = || files::replace(&self.memory, |file| std::io::Write::write_all(file, checkpoint.as_bytes()));
        self.memory.parent().map(|folder| files::with_folder_lock(folder, remember));
        Ok(())
    }
}

impl Store for Project {
    fn header_at(&self, index: u64) -> Result<Option<Header>> {
        if let Some(header) = self.tail.borrow().as_ref().and_then(|tail| tail.header_at(index)) {
            return Ok(Some(header));
        }
        self.read((sql::HEADER_AT, &[&self.sender.project, &integer(index)]))?.first().map(header).transpose()
    }

    fn page(&self, starts: &Range<u64>, direction: Direction) -> Result<Vec<Chunk>> {
        let query = match (direction, self.tail.borrow().as_ref().and_then(|tail| tail.page(starts))) {
            (Direction::Forward, Some(page)) => return Ok(page),
            (Direction::Forward, None) => sql::PAGE_FORWARD,
            (Direction::Backward, _) => sql::PAGE_BACKWARD,
        };
        // Rows planted before the start must come to light too.
        let start = if starts.start == 0 { i64::MIN } else { integer(starts.start) };
        chunks(&self.read((query, &[&self.sender.project, &start, &integer(starts.end)]))?)
    }

    fn begin(&self, known: u64) -> Result<Standing> {
        let id = &self.sender.project;
        let answers = self.lock(
            *id,
            &[
                (sql::STANDING, &[id]),
                (sql::HEADER_AT, &[id, &i64::MAX]),
                (sql::PAGE_FORWARD, &[id, &integer(known), &integer(known + NEAR)]),
            ],
        )?;
        let [project, last, news] = &answers[..] else { return Err(malformed_row().into()) };
        self.tail.replace(Some(Tail { last: last.first().map(header).transpose()?, news: chunks(news)? }));
        standing(project.first().ok_or_else(malformed_row)?)
    }

    fn commit(&self, chunks: &[Chunk]) -> Result<()> {
        let ranges = || chunks.iter().map(|chunk| &chunk.header.range);
        let firsts: Vec<_> = ranges().map(|range| integer(range.start)).collect();
        let counts: Vec<_> = ranges().map(|range| integer(range.end - range.start)).collect();
        let bytes = |part: fn(&Chunk) -> &[u8]| chunks.iter().map(part).collect::<Vec<_>>();
        let (peaks, tags) = (bytes(|one| one.header.peaks.as_flattened()), bytes(|one| &one.header.tree_tag));
        let (seals, lines) = (bytes(|one| &one.seal), bytes(|one| &one.lines));
        self.finish((sql::INSERT_CHUNKS, &[&self.sender.project, &firsts, &counts, &peaks, &tags, &seals, &lines]))
    }

    fn roll_back(&self) {
        self.tail.take();
        self.held.take();
    }

    fn set_seal(&self, seal: Option<&Seal>) -> Result<()> {
        self.lock(self.sender.project, &[(sql::LOCK, &[&self.signing_lock()])])?;
        self.finish((sql::SET_SEAL, &[&self.sender.project, &seal.map(Seal::encode)]))
    }

    fn signed(&self) -> Result<Signed> {
        // Read first, so that it cannot be ahead of the row.
        let remembered = files::read_small(&self.memory)?.as_deref().and_then(Checkpoint::parse);
        let row = self.row()?;
        let key = decrypt_key(&self.database, &self.name, column(&row, 2)?)?;
        Ok(Signed { key, checkpoint: Checkpoint::parse(column(&row, 3)?), remembered, standing: standing(&row)? })
    }

    fn update_signed(&self, work: &mut dyn FnMut(Signed) -> Result<Update>) -> Result<()> {
        let signed = self.lock(self.signing_lock(), &[]).and_then(|_| self.sign(work));
        self.roll_back();
        signed
    }

    fn sync_checkpoint(&self) -> Result<()> {
        if self.memory.exists() { files::sync(&self.memory) } else { Ok(()) }
    }

    fn salt(&self) -> Result<Vec<u8>> {
        let salt = self.database.cipher()?.decrypt(&format!("salt {}", self.name), column(&self.row()?, 4)?);
        Ok(salt.ok_or_else(malformed_row)?)
    }

    fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        self.read((sql::SNAPSHOT, &[&self.sender.project]))?.first().map(|row| column(row, 0)).transpose()
    }

    fn save_snapshot(&self, state: &[u8], trailer: &[u8]) -> Result<()> {
        self.database.write(&[(sql::SAVE_SNAPSHOT, &[&self.sender.project, &[state, trailer].concat()])]).map(drop)
    }

    fn watch(&self) -> Result<Watch> {
        let (watch, bell) = Watch::with_bell()?;
        self.database.listen(self.sender, bell).map(|()| watch)
    }

    fn reopen(&self) -> Box<dyn Store> {
        Box::new(Self::new(self.database.clone(), self.name.clone(), self.sender, self.memory.clone()))
    }
}

/// From the origin, so that one ledger cannot be in a database twice.
fn id(key: &Key) -> i64 {
    i64::from_be_bytes(first_eight(&Sha256::digest(&key.origin).into()))
}

fn first_eight(bytes: &[u8; 32]) -> [u8; 8] {
    std::array::from_fn(|at| bytes[at])
}

fn decrypt_key(database: &Database, name: &str, stored: &[u8]) -> Result<Key> {
    let text = database.cipher()?.decrypt(&format!("key {name}"), stored).ok_or_else(malformed_row)?;
    Key::decode(String::from_utf8_lossy(&text).into(), name.as_ref())
}

fn standing(row: &Row) -> Result<Standing> {
    Ok(Standing { seal: column::<Option<_>>(row, 0)?.map(Seal::decode).transpose()?, is_restored: column(row, 1)? })
}
