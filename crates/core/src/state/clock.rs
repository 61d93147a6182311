//! A clock that is set back. One that jumps ahead cannot be told from time that has passed.

use jiff::{SignedDuration, Timestamp};

use crate::State;

/// Clocks that write to one ledger may differ by this much, and a correction this small changes nothing.
const TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

impl State {
    /// Whether the time alone changes the state. It then needs a record, or setting the clock back would undo that.
    pub fn is_behind(&self, now: Timestamp) -> bool {
        self.set_back_by(now).is_some() || self.approvals.has_lapsed(now)
    }

    /// Time that has been used stays used, and nothing waits for a moment that a wrong clock named.
    pub(super) fn follow_clock(&mut self, now: Timestamp) {
        if let Some(step) = self.set_back_by(now) {
            let move_back = |time: &mut Timestamp| *time = time.checked_sub(step).unwrap_or(now);
            self.approvals.set_back(move_back);
            self.runs.going_mut().flat_map(|run| run.times_mut()).for_each(move_back);
            self.instructions.times_mut().for_each(move_back);
            self.permits.values_mut().filter_map(|owed| owed.due_mut()).for_each(move_back);
            self.latest = None;
        }
        self.latest = self.latest.max(Some(now));
        self.approvals.expire(now);
        self.days.follow_clock(now);
    }

    fn set_back_by(&self, now: Timestamp) -> Option<SignedDuration> {
        Some(self.latest?.duration_since(now)).filter(|step| *step > TOLERANCE)
    }
}

/// Whether a clock that has since been set back named this moment.
pub(crate) fn is_ahead(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > TOLERANCE
}
