//! A project's ledger, with its state kept current.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use assent_core::{Event, Holder, Record, State, Via};
use assent_ledger::{Ledger, Location};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};

use crate::books::{self, Books, Pen};
use crate::holders::Holders;
use crate::outlet::Outlet;
use crate::queue::{Job, Queue};
use crate::remote::{Link, Operation};
use crate::reserve::{self, Board};
use crate::writer::Writer;
use crate::{Error, Result, block_on};

const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

/// Gives the text with its secrets masked, or `None` when it has none.
pub type Redactor = fn(&str) -> Option<String>;

/// Clones share one writer. Dropping the last one closes the journal.
#[derive(Clone)]
pub struct Journal(Arc<Handle>, Option<Via>);

struct Handle {
    shared: Arc<Shared>,
    location: Location,
    writer: Mutex<Option<JoinHandle<Result<()>>>>,
    reader: Mutex<Option<Ledger>>,
}

pub(crate) struct Shared {
    pub books: RwLock<Books>,
    pub outlet: Outlet,
    pub holders: Holders,
    pub redact: Redactor,
    /// Sent whenever the state may have changed, and a few times a second anyway.
    pub ticks: watch::Sender<()>,
}

impl Journal {
    /// Opens or creates the ledger, and closes the runs and permits of processes that have died.
    pub fn open(location: impl Into<Location>, redact: Redactor) -> Result<Self> {
        let location = location.into();
        let (ledger, folder) = (Ledger::open(&location)?, location.folder());
        let watch = ledger.watch()?;
        let mut board = Board::open(folder)?;
        reserve::keep(folder);
        let books = RwLock::new(Books {
            state: books::restore(&ledger)?,
            board: board.news().unwrap_or_default(),
            ..Books::default()
        });
        let saved = books.read().state.size();
        books::catch_up(&books, |from, visit| ledger.scan(from.., visit))?;
        let join = if location.is_shared() { Holders::join_shared } else { Holders::join };
        let holders = join(&folder.join("holders"))?;
        let (queue, ticks) = (Arc::new(Queue::new(watch.waker())), watch::Sender::new(()));
        let shared = Arc::new(Shared { books, outlet: Outlet::Writer(queue.clone()), holders, redact, ticks });
        let writer = Writer::new(shared.clone(), queue, ledger, watch, board, saved);
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(|| writer.run());
        let writer = Mutex::new(Some(thread.map_err(Error::io("start the ledger's thread"))?));
        let journal = Self(Arc::new(Handle { shared, location, writer, reader: Mutex::new(None) }), None);
        block_on(journal.write_any(Holders::abandoned))?;
        Ok(journal)
    }

    pub(crate) fn linked(folder: PathBuf, books: Books, holders: Holders, link: Arc<Link>, redact: Redactor) -> Self {
        let (books, outlet, ticks) = (RwLock::new(books), Outlet::Server(link), watch::Sender::new(()));
        let shared = Arc::new(Shared { books, outlet, holders, redact, ticks });
        Self(Arc::new(Handle { shared, location: folder.into(), writer: None.into(), reader: None.into() }), None)
    }

    /// The same journal, for carrying out one operation of another machine's.
    pub(crate) fn for_sender(&self, via: Via) -> Self {
        Self(self.0.clone(), Some(via))
    }

    /// Looks at the state. It may trail other processes by a moment; [`Journal::transact`] never does. It may
    /// also show what this process is just committing, so it is no ground for an effect.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.0.shared.books.read().state)
    }

    /// The committed record at a position, which is the number in any id. If [`Journal::read`] shows it already, this
    /// waits for its commit.
    pub fn get(&self, position: u64) -> Result<Option<Record>> {
        if let Some(link) = self.link() {
            return link.get(position);
        }
        let started = Instant::now();
        loop {
            let is_shown = self.read(|state| position < state.size());
            let record = self.committed(position)?;
            if record.is_some() || !is_shown {
                return Ok(record);
            }
            if started.elapsed() > COMMIT_PATIENCE {
                return Err(Error::io("commit to the ledger")(std::io::ErrorKind::TimedOut.into()));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn committed(&self, position: u64) -> Result<Option<Record>> {
        self.with_reader(|ledger| ledger.get(position))?.map(|bytes| books::decode(position, &bytes)).transpose()
    }

    /// For short reads of committed records.
    pub(crate) fn scan(&self, from: u64, visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>) -> Result<()> {
        self.with_reader(|ledger| ledger.scan(from.., visit))
    }

    fn with_reader<T>(&self, read: impl FnOnce(&Ledger) -> assent_ledger::Result<T>) -> Result<T> {
        let mut reader = self.0.reader.lock();
        let ledger = match &mut *reader {
            Some(ledger) => ledger,
            none => none.insert(self.ledger()?),
        };
        Ok(read(ledger)?)
    }

    /// A connection of its own, so that a long read holds up no decision. It blocks.
    ///
    /// Under a server, this is a copy of its records.
    pub fn ledger(&self) -> Result<Ledger> {
        self.link().map_or_else(|| Ok(Ledger::open_existing(&self.0.location)?), Link::copy)
    }

    /// Runs `work` under the write lock. Its result arrives only once what it wrote is durable.
    pub async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Pen) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.1.clone() {
            Some(via) => self.0.transact(|pen| pen.for_sender(via, work)).await,
            None => self.0.transact(work).await,
        }
    }

    pub async fn record(&self, event: Event) -> Result<u64> {
        self.record_all(vec![event]).await
    }

    /// In one commit. Returns the position of the first.
    pub async fn record_all(&self, events: Vec<Event>) -> Result<u64> {
        if let Some(link) = self.link() {
            return link.call(Operation::Record(events)).await;
        }
        self.transact(|pen| {
            let first = pen.state().size();
            events.into_iter().try_for_each(|event| pen.write(event).map(drop)).map(|()| first)
        })
        .await
    }

    /// Afterwards the state holds all that any process had committed before.
    pub async fn catch_up(&self) -> Result<()> {
        match self.link() {
            Some(link) => link.call(Operation::Nothing).await,
            None => self.transact(|_| Ok(())).await,
        }
    }

    /// Resolves once `is_met` holds. It is asked whenever the state changes, and a few times a second.
    pub async fn until(&self, mut is_met: impl FnMut(&State) -> bool) {
        let mut ticks = self.0.shared.ticks.subscribe();
        while !self.read(&mut is_met) && ticks.changed().await.is_ok() {}
    }

    /// Changes whenever the state may have, and a few times a second.
    pub fn ticks(&self) -> watch::Receiver<()> {
        self.0.shared.ticks.subscribe()
    }

    /// Names this process in the records.
    pub fn holder(&self) -> Holder {
        self.0.shared.holders.own.clone()
    }

    /// Writes what is still queued and signs the ledger. Nothing can be recorded or allowed afterwards.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    pub(crate) async fn write_any(&self, events: fn(&Holders, &State) -> Vec<Event>) -> Result<()> {
        self.0.write_any(events).await
    }

    pub fn redactor(&self) -> Redactor {
        self.shared().redact
    }

    pub fn location(&self) -> &Location {
        &self.0.location
    }

    pub(crate) fn link(&self) -> Option<&Link> {
        self.shared().outlet.link()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.location.folder()
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }
}

impl Handle {
    /// If `work` promises an event, its result arrives at once, and the event rides the commit.
    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Pen) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Outlet::Writer(queue) = &self.shared.outlet else {
            return Err(Error::Invalid("this can be done only on the server".into()));
        };
        let (sender, receiver) = oneshot::channel();
        queue.push(Job::Durable(Box::new(move |pen| {
            let mut has_promised = false;
            let result = pen.and_then(|pen| {
                let before = pen.promised.len();
                work(pen).inspect(|_| has_promised = pen.promised.len() > before)
            });
            if has_promised {
                sender.send(result).ok();
                return Box::new(|_| {});
            }
            Box::new(move |committed| drop(sender.send(committed.clone().and(result))))
        })))?;
        receiver.await.unwrap_or(Err(Error::Closed))
    }

    /// Takes the write lock only if `events` finds any, and then asks it again.
    async fn write_any(&self, events: fn(&Holders, &State) -> Vec<Event>) -> Result<()> {
        let found = events(&self.shared.holders, &self.shared.books.read().state);
        if found.is_empty() {
            return Ok(());
        }
        if let Some(link) = self.shared.outlet.link() {
            return link.call::<u64>(Operation::Record(found)).await.map(drop);
        }
        let shared = self.shared.clone();
        self.transact(move |pen| {
            let events = events(&shared.holders, &pen.state());
            events.into_iter().try_for_each(|event| pen.write(event).map(drop))
        })
        .await
    }

    fn close(&self) -> Result<()> {
        let queue = match &self.shared.outlet {
            Outlet::Writer(queue) => queue,
            Outlet::Server(link) => return link.close(&self.shared),
        };
        let Some(writer) = self.writer.lock().take() else { return Ok(()) };
        let tied = block_on(self.write_any(Holders::own_loose_ends));
        queue.close();
        writer.join().unwrap_or(Err(Error::Closed)).and(tied)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close().ok();
    }
}
