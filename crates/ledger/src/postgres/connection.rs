//! Connections that block their caller, in pools of a fixed size.
//!
//! One thread drives all sockets of the process, so a caller may be inside another runtime or outside any.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};

use super::address::Address;
use super::sql;
use crate::{Error, Result};

/// Longer than the server's own limits, so this ends only the wait for a server that has gone silent.
const PATIENCE: Duration = Duration::from_secs(40);

/// A statement and its arguments.
pub type Step<'a> = (&'static str, &'a [&'a (dyn ToSql + Sync)]);
/// The rows of each step.
pub type Answers = Vec<Vec<Row>>;

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build());
    RUNTIME.as_ref().map_err(|error| Error::Database(error.to_string()))
}

pub fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    let _context = runtime()?.enter();
    // The budget of a task that calls this would otherwise run out, and never be renewed.
    let work = tokio::task::coop::unconstrained(tokio::time::timeout(PATIENCE, work));
    pollster::block_on(work).map_err(|_| Error::Database("it does not answer".into()))
}

pub struct Connection {
    pub client: Client,
    /// Ends when the connection does.
    pub driver: JoinHandle<()>,
    statements: HashMap<&'static str, Statement>,
    /// After any failure, since closing is the one sure way to end a transaction.
    is_spoilt: bool,
}

impl Connection {
    pub async fn open(address: &Address, notified: impl Fn(&str) + Send + 'static) -> Result<Self> {
        let unreachable = |error| Error::Unreachable { address: address.shown.clone(), cause: explain(&error) };
        let (client, mut socket) = address.config.connect(address.tls.connector()?).await.map_err(unreachable)?;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    notified(notification.payload());
                }
            }
        });
        let connection = Self { client, driver, statements: HashMap::new(), is_spoilt: false };
        connection.client.batch_execute(sql::SESSION).await?;
        Ok(connection)
    }

    /// Sends all steps at once: one round trip, once they are prepared.
    pub fn run(&mut self, steps: &[Step]) -> Result<Answers> {
        if std::mem::replace(&mut self.is_spoilt, true) {
            return Err(Error::ConnectionLost("an earlier statement failed".into()));
        }
        let (client, statements) = (&self.client, &mut self.statements);
        let answers = wait(async {
            let new: Vec<_> = steps.iter().map(|step| step.0).filter(|text| !statements.contains_key(text)).collect();
            let prepared = try_join_all(new.iter().map(|text| client.prepare(text))).await?;
            statements.extend(new.into_iter().zip(prepared));
            try_join_all(steps.iter().map(|(text, arguments)| client.query(&statements[text], arguments))).await
        })??;
        self.is_spoilt = false;
        Ok(answers)
    }

    /// Statements without arguments, in one text.
    pub fn run_script(&mut self, script: &str) -> Result<()> {
        self.is_spoilt = true;
        wait(self.client.batch_execute(script))??;
        self.is_spoilt = false;
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub struct Pool {
    address: Arc<Address>,
    idle: Arc<Mutex<Vec<Connection>>>,
    places: Arc<Semaphore>,
}

/// Dropping it ends its transaction, and gives it back to its pool.
pub struct Lease {
    connection: Option<Connection>,
    is_in_transaction: bool,
    idle: Arc<Mutex<Vec<Connection>>>,
    _place: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(address: &Arc<Address>, size: usize) -> Self {
        Self { address: address.clone(), idle: Arc::default(), places: Arc::new(Semaphore::new(size)) }
    }

    /// Runs steps that are safe to repeat, since a connection that was idle may turn out to be dead.
    pub fn start(&self, steps: &[Step]) -> Result<(Lease, Answers)> {
        loop {
            let place = wait(self.places.clone().acquire_owned())?.map_err(|_| Error::Busy)?;
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let connection = Some(idle.map_or_else(|| wait(Connection::open(&self.address, |_| {}))?, Ok)?);
            let mut lease = Lease { connection, is_in_transaction: false, idle: self.idle.clone(), _place: place };
            match lease.run(steps) {
                Err(Error::ConnectionLost(_)) if was_idle => self.idle.lock().clear(),
                answers => return Ok((lease, answers?)),
            }
        }
    }
}

impl Lease {
    pub fn run(&mut self, steps: &[Step]) -> Result<Answers> {
        for (text, _) in steps {
            match *text {
                sql::BEGIN => self.is_in_transaction = true,
                sql::COMMIT | sql::ROLL_BACK => self.is_in_transaction = false,
                _ => {}
            }
        }
        self.connection()?.run(steps)
    }

    pub fn connection(&mut self) -> Result<&mut Connection> {
        self.connection.as_mut().ok_or(Error::Busy)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_in_transaction {
            // If this fails the connection is closed, which has the same effect.
            self.run(&[(sql::ROLL_BACK, &[])]).ok();
        }
        self.idle.lock().extend(self.connection.take().filter(|connection| !connection.is_spoilt));
    }
}

/// The server's message without its detail, which can quote a row.
fn explain(error: &tokio_postgres::Error) -> String {
    let text = match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    let hint = match &text {
        text if text.contains("password missing") => "; give it in the URL, in PGPASSWORD or in ~/.pgpass",
        text if text.contains("does not support TLS") => "; turn TLS on there, or add sslmode=disable to the URL",
        text if text.contains("peer certificate") => "; check the host's name, and name its authority with sslrootcert",
        _ => "",
    };
    text + hint
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(refusal) if *refusal.code() == SqlState::LOCK_NOT_AVAILABLE => Self::Busy,
            Some(refusal) if refusal.parsed_severity() == Some(Severity::Error) => Self::Database(explain(&error)),
            _ => Self::ConnectionLost(explain(&error)),
        }
    }
}
