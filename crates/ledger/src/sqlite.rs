//! Chunks in SQLite. All of its SQL is here.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::chunk::{Chunk, Header, integer};
use crate::error::refuse_newer;
use crate::store::Direction;
use crate::{Damage, DamageKind, Error, FORMAT, Result, files};

/// `records` comes last, so that reading a header skips its overflow pages.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS ledger (origin TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS chunks (
        first INTEGER PRIMARY KEY, count INTEGER NOT NULL, peaks BLOB NOT NULL,
        tree_tag BLOB NOT NULL, seal BLOB NOT NULL, records BLOB NOT NULL
    );";

/// A read returns about this much, so that a slow visitor never holds a transaction open.
const PAGE_BYTES: usize = 128 << 10;

/// Folding the write-ahead log into the database costs two syncs, and the next process to open
/// the ledger reads whatever is left in it. So a writer folds it on closing only past this size.
const WAL_BYTES_LEFT_ON_CLOSE: u64 = 256 << 10;

pub struct Sqlite {
    db: Connection,
    /// The database and its write-ahead log, and which files those names meant on opening.
    paths: [PathBuf; 2],
    inodes: [Option<u64>; 2],
}

impl Sqlite {
    /// Creates the database, or finishes an interrupted creation.
    pub fn create(dir: &Path, origin: &str) -> Result<()> {
        let path = dir.join(files::DATABASE);
        // SQLite gives its other files the mode of this one.
        files::open_private(&path)?;
        let db = connect(&path)?;
        db.execute_batch(&format!("PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT};"))?;
        db.execute("INSERT INTO ledger SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM ledger)", [origin])?;
        Ok(db.execute_batch("COMMIT")?)
    }

    pub fn open(dir: &Path, origin: &str) -> Result<Self> {
        let path = dir.join(files::DATABASE);
        // Opening an empty database would make SQLite delete the write-ahead log beside it.
        if !fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
            return Err(Damage::unreadable(files::DATABASE).into());
        }
        let db = connect(&path)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -512")?;
        refuse_newer(&path, db.query_row("PRAGMA user_version", [], |row| row.get(0))?)?;
        if db.query_row("SELECT origin FROM ledger", [], |row| row.get::<_, String>(0))? != origin {
            let detail = "the database belongs to another ledger than the key";
            return Err(Damage::new(DamageKind::Swapped, detail).into());
        }
        let paths = [path, dir.join(format!("{}-wal", files::DATABASE))];
        Ok(Self { db, inodes: inodes(&paths), paths })
    }

    /// The header of the last chunk that starts at or before `index`.
    pub fn header_at(&self, index: u64) -> Result<Option<Header>> {
        let mut query = self.db.prepare_cached(
            "SELECT first, count, peaks, tree_tag FROM chunks
             WHERE first <= ?1 ORDER BY first DESC LIMIT 1",
        )?;
        Ok(query.query_row([integer(index)], header).optional()?)
    }

    /// The first few chunks, in `direction`, that start within `starts`.
    pub fn page(&self, starts: &Range<u64>, direction: Direction) -> Result<Vec<Chunk>> {
        let mut query = self.db.prepare_cached(match direction {
            Direction::Forward => "SELECT * FROM chunks WHERE first >= ?1 AND first < ?2 ORDER BY first",
            Direction::Backward => "SELECT * FROM chunks WHERE first >= ?1 AND first < ?2 ORDER BY first DESC",
        })?;
        // Rows planted before the start must come to light too.
        let start = if starts.start == 0 { i64::MIN } else { integer(starts.start) };
        let (mut page, mut bytes) = (Vec::new(), 0);
        for chunk in query.query_map([start, integer(starts.end)], chunk)? {
            let chunk = match chunk {
                // The next page fails at once, which locates the damage.
                Err(_) if !page.is_empty() => break,
                chunk => chunk?,
            };
            bytes += size_of::<Chunk>() + chunk.lines.len();
            page.push(chunk);
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// Takes the write lock.
    pub fn begin(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE")
    }

    pub fn commit(&self, chunks: &[Chunk]) -> Result<()> {
        let mut insert = self.db.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)")?;
        for Chunk { header: Header { range, peaks, tree_tag }, seal, lines } in chunks {
            let (first, count) = (integer(range.start), integer(range.end - range.start));
            insert.execute(params![first, count, peaks.as_flattened(), tree_tag, seal, lines])?;
        }
        // Writes to a deleted file succeed, and are lost.
        if inodes(&self.paths) != self.inodes {
            let detail = "the database was deleted or replaced while in use";
            return Err(Damage::new(DamageKind::Swapped, detail).into());
        }
        self.run("COMMIT")
    }

    pub fn roll_back(&self) {
        if !self.db.is_autocommit() {
            let _ = self.run("ROLLBACK");
        }
    }

    /// Makes all visible chunks durable: a writer that was killed may not have synced its own.
    pub fn sync(&self) -> Result<()> {
        files::sync(&self.paths[1])
    }

    /// Keeps the next opening fast. It gives up, harmlessly, if the database is in use.
    pub fn tidy(&self) {
        if fs::metadata(&self.paths[1]).is_ok_and(|wal| wal.len() > WAL_BYTES_LEFT_ON_CLOSE) {
            let _ = self.db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
        }
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.db.prepare_cached(sql)?.execute([])?;
        Ok(())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(path, flags)?;
    db.busy_handler(Some(nap))?;
    // A planted trigger or view could drop or invent rows.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok(db)
}

/// SQLite's own handler backs off to 100 ms, which is a thousand commits.
fn nap(naps: i32) -> bool {
    std::thread::sleep(files::NAP);
    files::NAP * naps.unsigned_abs() < files::PATIENCE
}

fn inodes(paths: &[PathBuf; 2]) -> [Option<u64>; 2] {
    // Asking for the times too would make Linux record a fresh one at the next write, and sync it.
    let inode = |path| statx(CWD, path, AtFlags::empty(), StatxFlags::INO);
    paths.each_ref().map(|path| inode(path).ok().map(|file| file.stx_ino))
}

fn header(row: &Row) -> rusqlite::Result<Header> {
    let first = row.get(0)?;
    let header = Header::stored(first, row.get(1)?, row.get_ref(2)?.as_bytes()?, row.get(3)?);
    header.ok_or(rusqlite::Error::IntegralValueOutOfRange(0, first))
}

fn chunk(row: &Row) -> rusqlite::Result<Chunk> {
    let lines = row.get_ref(5)?.as_bytes()?.to_vec();
    Ok(Chunk { header: header(row)?, seal: row.get(4)?, lines })
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Busy,
            // The SQL is fixed, so a missing table or a wrong type is the file's fault too.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Damage::unreadable(files::DATABASE).into()
            }
            Some(_) => Self::Storage(error.to_string()),
        }
    }
}
