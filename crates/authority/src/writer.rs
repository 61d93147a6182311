//! The thread that owns the ledger: catch up, run a batch, commit, and only then answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_core::{Event, Outcome, State};
use assent_ledger::{Ledger, Watch};
use jiff::Timestamp;

use crate::Result;
use crate::books::{self, Pen};
use crate::journal::Shared;
use crate::queue::{Job, Next, Queue, RIDE, Reply, Transaction};
use crate::reserve::Board;

const TICK: Duration = Duration::from_millis(250);
const SIGN_EVERY: Duration = Duration::from_secs(1);
/// How long a commit that nobody waits for stays open for the next job.
const LINGER: Duration = Duration::from_micros(500);
/// How many records may follow the snapshot: at the end of a command, and while one is running.
const UNSAVED_AT_REST: u64 = 48;
const UNSAVED_WHEN_BUSY: u64 = 10_000;
/// A larger snapshot is saved more rarely, so that it costs each record no more than this.
const SNAPSHOT_BYTES_PER_RECORD: u64 = 50;

pub(crate) struct Writer {
    shared: Arc<Shared>,
    queue: Arc<Queue>,
    ledger: Ledger,
    watch: Watch,
    board: Board,
    /// Events that describe what has already happened, kept until a commit succeeds.
    unwritten: Vec<Event>,
    /// How many of them were in a commit that reported a failure, and so may be in the ledger after all.
    in_doubt: usize,
    /// A failed commit left events in the state that are not in the ledger.
    is_ahead: bool,
    saved: u64,
    saved_bytes: u64,
    swept: Instant,
    unsigned_since: Option<Instant>,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, queue: Arc<Queue>, ledger: Ledger, watch: Watch, board: Board, saved: u64) -> Self {
        Self {
            shared,
            queue,
            ledger,
            watch,
            board,
            saved_bytes: 0,
            swept: Instant::now(),
            unwritten: Vec::new(),
            in_doubt: 0,
            is_ahead: false,
            saved,
            unsigned_since: None,
        }
    }

    pub fn run(mut self) -> Result<()> {
        // Even a command that only looks must note what time has done. After a failure the loop tries again.
        self.sweep().ok();
        loop {
            let health = match self.queue.next() {
                Next::Commit(jobs) => self.commit(jobs),
                Next::Sleep(left) => self.sleep(left.unwrap_or(TICK)),
                Next::Close => break,
            };
            let unsaved_limit = UNSAVED_WHEN_BUSY.max(self.saved_bytes / SNAPSHOT_BYTES_PER_RECORD);
            let swept = if self.swept.elapsed() < TICK / 2 { Ok(()) } else { self.sweep() };
            let health = swept.and(health).and_then(|()| self.secure(SIGN_EVERY, unsaved_limit));
            self.queue.set_failing(health.is_err());
            self.shared.ticks.send_replace(());
        }
        if !self.unwritten.is_empty() {
            self.commit(Vec::new())?;
        }
        self.secure(Duration::ZERO, UNSAVED_AT_REST)
    }

    /// Other processes add approvals and contracts, so waking up means catching up.
    fn sleep(&mut self, timeout: Duration) -> Result<()> {
        let wake = self.watch.wait(timeout).inspect_err(|_| std::thread::sleep(timeout))?;
        if self.is_ahead || !self.unwritten.is_empty() {
            std::thread::sleep(timeout / 10);
            return self.commit(Vec::new());
        }
        match wake {
            assent_ledger::Wake::Woken => Ok(()),
            _ => books::catch_up(&self.shared.books, |from, visit| self.ledger.scan(from.., visit)),
        }
    }

    /// Looks for what happens without a commit: orders on the board, and what the time brings about.
    fn sweep(&mut self) -> Result<()> {
        self.swept = Instant::now();
        read_board(&mut self.board, &self.shared);
        let books = self.shared.books.read();
        if books.posted().next().is_none() && lapsed(&books.state, Timestamp::now()).is_empty() {
            return Ok(());
        }
        drop(books);
        self.commit(vec![Job::Durable(Box::new(|pen| {
            if let Ok(pen) = pen {
                let events = lapsed(&pen.state(), pen.now);
                events.into_iter().for_each(|event| drop(pen.write(event)));
            }
            Box::new(|_| {})
        }))])
    }

    fn commit(&mut self, jobs: Vec<Job>) -> Result<()> {
        let mut transactions = Vec::new();
        sort(jobs, &mut self.unwritten, &mut transactions);
        let (mut replies, mut promised) = (Vec::new(), Vec::new());
        let outcome = self.write(&mut transactions, &mut replies, &mut promised);
        if let Err(error) = &outcome {
            self.unwritten.append(&mut promised);
            self.queue.set_failing(true);
            replies.extend(transactions.into_iter().map(|unrun| unrun(Err(error.clone()))));
        }
        replies.into_iter().for_each(|reply| reply(&outcome));
        outcome
    }

    /// Rides go first, so that a decision sees every read that was allowed before it.
    fn write(
        &mut self,
        transactions: &mut Vec<Transaction>,
        replies: &mut Vec<Reply>,
        promised: &mut Vec<Event>,
    ) -> Result<()> {
        let books = &self.shared.books;
        if self.is_ahead {
            books::reload(books, &self.ledger)?;
        }
        let mut append = self.ledger.begin()?;
        let in_doubt = std::mem::take(&mut self.in_doubt);
        if append.found_failed_commit() {
            self.unwritten.drain(..in_doubt);
        }
        books::catch_up(books, |from, visit| append.scan(from, visit))?;
        // Whatever came while another process had the lock need not wait for it again.
        sort(self.queue.take(), &mut self.unwritten, transactions);
        self.is_ahead = true;
        let before = append.size();
        let mut pen =
            Pen { books, append: &mut append, redact: self.shared.redact, promised, via: None, now: Timestamp::now() };
        for event in &self.unwritten {
            pen.write(event.clone())?;
        }
        read_board(&mut self.board, &self.shared);
        let posted: Vec<_> = books.read().posted().cloned().collect();
        for brake in posted {
            pen.write(Event::Brake(brake))?;
        }
        let began = Instant::now();
        loop {
            let if_all_promise = pen.promised.len() + transactions.len();
            let has_callers = !transactions.is_empty();
            replies.extend(transactions.drain(..).map(|transaction| transaction(Ok(&mut pen))));
            let seen = pen.promised.len();
            // Callers that went on without their commit would wait for its sync at their next call.
            if !has_callers || seen < if_all_promise || began.elapsed() + LINGER > RIDE {
                break;
            }
            // These rides join the promises, so that a failed commit is written again in the same order.
            sort(linger(&self.queue, &mut self.watch), pen.promised, transactions);
            pen.now = Timestamp::now();
            for index in seen..pen.promised.len() {
                pen.write(pen.promised[index].clone())?;
            }
        }
        if append.size() > before {
            append.commit().inspect_err(|_| self.in_doubt = self.unwritten.len() + promised.len())?;
            self.unsigned_since.get_or_insert_with(Instant::now);
            self.watch.caught_up();
        }
        self.is_ahead = false;
        self.unwritten.clear();
        Ok(())
    }

    /// Signs what has been committed, and saves the state for a fast start.
    fn secure(&mut self, patience: Duration, unsaved_limit: u64) -> Result<()> {
        if self.unsigned_since.is_some_and(|since| since.elapsed() >= patience) {
            self.ledger.checkpoint()?;
            self.unsigned_since = None;
        }
        let state = &self.shared.books.read().state;
        if !self.is_ahead && state.size() >= self.saved + unsaved_limit {
            self.saved = state.size();
            // Losing a snapshot costs only time.
            self.saved_bytes = books::save(&self.ledger, state).unwrap_or(0);
        }
        Ok(())
    }
}

fn sort(jobs: Vec<Job>, rides: &mut Vec<Event>, transactions: &mut Vec<Transaction>) {
    for job in jobs {
        match job {
            Job::Ride(event) => rides.push(*event),
            Job::Durable(transaction) => transactions.push(transaction),
        }
    }
}

/// The jobs that fall due within [`LINGER`], if any do.
fn linger(queue: &Queue, watch: &mut Watch) -> Vec<Job> {
    let began = Instant::now();
    loop {
        match (queue.next(), LINGER.checked_sub(began.elapsed())) {
            (Next::Commit(jobs), _) => return jobs,
            (Next::Sleep(_), Some(left)) if watch.wait(left).is_ok() => {}
            _ => return Vec::new(),
        }
    }
}

fn read_board(board: &mut Board, shared: &Shared) {
    if let Some(orders) = board.news() {
        shared.books.write().board = orders;
    }
}

fn lapsed(state: &State, now: Timestamp) -> Vec<Event> {
    let outcome = || Outcome::indeterminate("the agent reported no outcome in time");
    let overdue = state.overdue(now).map(|action| Event::Outcome { action, outcome: outcome() });
    state.is_behind(now).then_some(Event::Clock).into_iter().chain(overdue).collect()
}
