//! Operations on their way to the server. One batch is out at a time, and is sent until it has its answer.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use assent_core::Action;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;

use super::protocol::{BATCH_OPERATIONS, MESSAGE_BYTES, Operation};
use crate::{Error, Result};

/// How long a caller waits for the server before it is refused.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Outbox {
    out: Vec<Parcel>,
    number: u64,
    waiting: VecDeque<Parcel>,
    pub is_closed: bool,
}

pub(super) struct Parcel {
    operation: Box<RawValue>,
    pub caller: Option<oneshot::Sender<Result<Value>>>,
    since: Instant,
    /// `None` waits for as long as it takes.
    pub patience: Option<Duration>,
    /// It tells of what has happened, and so is sent even when nobody waits any more.
    is_report: bool,
    /// A copy that was sent before may have been carried out.
    pub is_withdrawn: bool,
}

impl Parcel {
    pub fn new(operation: &Operation) -> Result<Self> {
        let is_report = matches!(operation, Operation::Record(_) | Operation::FinishCall { .. });
        let patience = match operation {
            // Finished work is not thrown away over an outage.
            Operation::Decide { asking, .. }
                if matches!(asking.request.action, Action::Land(_) | Action::Start { .. }) =>
            {
                None
            }
            Operation::Record(_) | Operation::Start { .. } | Operation::FinishInstruction(_) => None,
            // The server itself waits for the runs to stand still.
            Operation::Brake { .. } => Some(3 * PATIENCE),
            _ => Some(PATIENCE),
        };
        let operation = to_raw_value(operation)?;
        Ok(Self { operation, caller: None, since: Instant::now(), patience, is_report, is_withdrawn: false })
    }

    fn is_wanted(&self) -> bool {
        self.is_report || self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }
}

impl Outbox {
    pub fn push(&mut self, parcel: Parcel) -> Result<()> {
        if self.is_closed {
            return Err(Error::Closed);
        }
        self.waiting.push_back(parcel);
        Ok(())
    }

    /// The batch that is out, or else the next one, with its number.
    pub fn batch(&mut self) -> Result<Option<(u64, Vec<Box<RawValue>>)>> {
        if self.out.is_empty() {
            self.number += 1;
            let mut bytes = 0;
            while bytes < MESSAGE_BYTES
                && self.out.len() < BATCH_OPERATIONS
                && let Some(parcel) = self.waiting.pop_front()
            {
                bytes += parcel.operation.get().len();
                self.out.extend(Some(parcel).filter(Parcel::is_wanted));
            }
        }
        for parcel in self.out.iter_mut().filter(|parcel| !parcel.is_wanted()) {
            (parcel.operation, parcel.is_withdrawn) = (to_raw_value(&Operation::Nothing)?, true);
        }
        let operations: Vec<_> = self.out.iter().map(|parcel| parcel.operation.clone()).collect();
        Ok((!operations.is_empty()).then_some((self.number, operations)))
    }

    /// The batch has its answer.
    pub fn settle(&mut self) -> Vec<Parcel> {
        std::mem::take(&mut self.out)
    }

    /// Refuses the callers that have waited long enough.
    pub fn give_up(&mut self, error: impl Fn() -> Error) {
        for parcel in self.out.iter_mut().chain(&mut self.waiting) {
            let is_over = self.is_closed || parcel.patience.is_some_and(|patience| parcel.since.elapsed() > patience);
            if let Some(caller) = parcel.caller.take_if(|_| is_over) {
                caller.send(Err(error())).ok();
            }
        }
        self.waiting.retain(Parcel::is_wanted);
    }

    /// How long the oldest operation has waited.
    pub fn backlog(&self) -> Option<Duration> {
        self.out.first().or(self.waiting.front()).map(|parcel| parcel.since.elapsed())
    }
}
