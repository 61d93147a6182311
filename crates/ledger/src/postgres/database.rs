//! A database, and the connections that all of its projects in this process share.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::address::{Address, Variables};
use super::connection::{Answers, Lease, Pool, Step};
use super::listener::{Listener, Sender};
use super::secret::{Cipher, Secret};
use super::sql;
use crate::error::refuse_newer;
use crate::watch::Bell;
use crate::{Damage, DamageKind, FORMAT, Result};

/// With the listener, 15 connections at most: six replicas fit PostgreSQL's default limit.
const WRITERS: usize = 8;
const READERS: usize = 6;
/// "assent" in ASCII.
const SCHEMA_LOCK: i64 = 0x6173_7365_6e74;
const CHECK: &str = "secret check";

/// Clones share their connections. It prints as its URL without the password.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    address: Arc<Address>,
    secret: Secret,
    /// Set once the tables exist and the secret is known to be theirs.
    cipher: Mutex<Option<Arc<Cipher>>>,
    writers: Pool,
    readers: Pool,
    listener: Mutex<Option<Listener>>,
}

impl Database {
    /// Connects only when it is used. `variable` looks up `HOME` and libpq's variables, such as `PGPASSWORD`.
    pub fn new(url: &str, secret: Secret, variable: Variables) -> Result<Self> {
        let address = Arc::new(Address::parse(url, variable)?);
        let (writers, readers) = (Pool::new(&address, WRITERS), Pool::new(&address, READERS));
        let (cipher, listener) = Default::default();
        Ok(Self(Arc::new(Shared { address, secret, cipher, writers, readers, listener })))
    }

    /// The host, the port and the database's name.
    pub fn identity(&self) -> String {
        self.0.address.identity()
    }

    /// The names of the projects that take records, in order.
    pub fn projects(&self) -> Result<Vec<String>> {
        self.cipher()?;
        self.read((sql::NAMES, &[]))?.iter().map(|row| column(row, 0)).collect()
    }

    pub(crate) fn has(&self, project: &str) -> Result<bool> {
        self.cipher()?;
        Ok(!self.read((sql::KEY_BY_NAME, &[&project]))?.is_empty())
    }

    /// Reads never wait for a connection that waits for a lock.
    pub(super) fn read(&self, step: Step) -> Result<Vec<Row>> {
        Ok(self.0.readers.start(&[step])?.1.pop().unwrap_or_default())
    }

    pub(super) fn write(&self, steps: &[Step]) -> Result<(Lease, Answers)> {
        self.0.writers.start(steps)
    }

    pub(super) fn listen(&self, watcher: Sender, bell: Bell) -> Result<()> {
        match &mut *self.0.listener.lock() {
            Some(listener) => listener.add(watcher, bell),
            none => none.insert(Listener::start(self.0.address.clone())?).add(watcher, bell),
        }
        Ok(())
    }

    /// The first call creates the tables if need be, and checks their version and the secret.
    pub(super) fn cipher(&self) -> Result<Arc<Cipher>> {
        match &mut *self.0.cipher.lock() {
            Some(cipher) => Ok(cipher.clone()),
            none => Ok(none.insert(self.prepare()?.into()).clone()),
        }
    }

    fn prepare(&self) -> Result<Cipher> {
        let secret = &self.0.secret;
        if !self.read((sql::HAS_TABLES, &[]))?.iter().any(|row| column(row, 0).unwrap_or(false)) {
            secret.create_if_missing()?;
            let check = secret.cipher()?.encrypt(CHECK, b"")?;
            let (mut lease, _) = self.write(&[(sql::BEGIN, &[]), (sql::LOCK, &[&SCHEMA_LOCK])])?;
            lease.connection()?.run_script(sql::CREATE_TABLES)?;
            lease.run(&[(sql::SET_FORMAT, &[&FORMAT.cast_signed(), &check]), (sql::COMMIT, &[])])?;
        }
        let format = self.read((sql::FORMAT, &[]))?.pop().ok_or_else(malformed_row)?;
        refuse_newer(self.to_string().as_ref(), column::<i32>(&format, 0)?.cast_unsigned())?;
        let cipher = secret.cipher()?;
        cipher.decrypt(CHECK, column(&format, 1)?).ok_or_else(|| secret.refuse("is not this database's"))?;
        Ok(cipher)
    }
}

pub fn column<'a, T: tokio_postgres::types::FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    Ok(row.try_get(index).map_err(|_| malformed_row())?)
}

pub fn malformed_row() -> Damage {
    Damage::new(DamageKind::Unreadable, "a row of the database is missing or malformed")
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.address.shown)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
