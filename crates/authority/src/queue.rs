//! Work that waits for the writer's next commit.

use std::time::{Duration, Instant};

use assent_core::Event;
use assent_ledger::Waker;
use parking_lot::Mutex;

use crate::{Error, Pen, Result};

/// How long an event may wait for company before it is committed.
pub(crate) const RIDE: Duration = Duration::from_millis(5);
/// When the writer is this far behind, reads wait for their records like everything else.
const BACKLOG: Duration = Duration::from_millis(100);
/// The same for this many waiting jobs, which bounds their memory.
const BACKLOG_JOBS: usize = 512;

/// Runs under the write lock, and returns what to do once the commit's fate is known.
pub(crate) type Transaction = Box<dyn FnOnce(Result<&mut Pen>) -> Reply + Send>;
pub(crate) type Reply = Box<dyn FnOnce(&Result<()>) + Send>;

pub(crate) enum Job {
    /// Nobody waits for this one.
    Ride(Box<Event>),
    Durable(Transaction),
}

pub(crate) enum Next {
    Commit(Vec<Job>),
    Sleep(Option<Duration>),
    Close,
}

pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    waker: Waker,
}

#[derive(Default)]
struct Waiting {
    jobs: Vec<Job>,
    since: Option<Instant>,
    is_urgent: bool,
    /// The last commit failed.
    is_failing: bool,
    is_closed: bool,
    writer_sleeps: bool,
}

impl Waiting {
    fn take(&mut self) -> Vec<Job> {
        (self.since, self.is_urgent) = (None, false);
        std::mem::take(&mut self.jobs)
    }
}

impl Queue {
    pub fn new(waker: Waker) -> Self {
        Self { waiting: Mutex::default(), waker }
    }

    pub fn push(&self, job: Job) -> Result<()> {
        let mut waiting = self.waiting.lock();
        if waiting.is_closed {
            return Err(Error::Closed);
        }
        let is_urgent = matches!(job, Job::Durable(_));
        let wakes = waiting.writer_sleeps && (is_urgent || waiting.since.is_none());
        waiting.writer_sleeps &= !wakes;
        waiting.is_urgent |= is_urgent;
        waiting.since.get_or_insert_with(Instant::now);
        waiting.jobs.push(job);
        drop(waiting);
        if wakes {
            self.waker.wake();
        }
        Ok(())
    }

    /// Whether an event pushed now can be expected to be durable within moments.
    pub fn keeps_up(&self) -> bool {
        let waiting = self.waiting.lock();
        !waiting.is_failing
            && waiting.jobs.len() < BACKLOG_JOBS
            && waiting.since.is_none_or(|since| since.elapsed() < BACKLOG)
    }

    pub fn set_failing(&self, is_failing: bool) {
        self.waiting.lock().is_failing = is_failing;
    }

    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.waker.wake();
    }

    /// All that waits, due or not.
    pub fn take(&self) -> Vec<Job> {
        self.waiting.lock().take()
    }

    pub fn next(&self) -> Next {
        let mut waiting = self.waiting.lock();
        let left = waiting.since.map(|since| RIDE.saturating_sub(since.elapsed()));
        waiting.writer_sleeps = false;
        match left {
            Some(left) if left.is_zero() || waiting.is_urgent || waiting.is_closed => Next::Commit(waiting.take()),
            None if waiting.is_closed => Next::Close,
            _ => {
                waiting.writer_sleeps = true;
                Next::Sleep(left)
            }
        }
    }
}
