//! No lock tells a server that another machine has died, so it goes by silence.

use std::collections::BTreeSet;
use std::time::Duration;

use assent_core::{Event, Holder, Order, Run, RunId, Scope, State};
use jiff::Timestamp;

use crate::brake::patiently;
use crate::holders::loose_ends;
use crate::{Journal, Result};

/// A process with a run or a permit writes something at least this often.
pub(super) const HEARTBEAT: Duration = Duration::from_mins(3);
pub const LONGEST_SILENCE: Duration = Duration::from_mins(15);

impl Journal {
    /// Closes the runs and permits of other machines' processes that have written nothing for this long. The caller
    /// must have been within their reach for as long.
    pub async fn close_vanished(&self, silence: Duration) -> Result<()> {
        self.transact(move |pen| {
            let events = vanished(&pen.state(), pen.now.checked_sub(silence).unwrap_or(Timestamp::MIN));
            events.into_iter().try_for_each(|event| pen.write(event).map(drop))
        })
        .await
    }

    /// Waits for other machines to confirm an order, and gives the runs of those that do not.
    pub(crate) async fn moving_elsewhere(&self, order: Order, scope: &Scope) -> Vec<RunId> {
        let moves = |run: &&Run| order != Order::Resume && run.via.is_some() && !run.stands_still;
        let moving = |state: &State| Vec::from_iter(state.going(scope).filter(moves).map(|run| run.id));
        if !self.read(moving).is_empty() {
            patiently(self.until(|state| moving(state).is_empty())).await;
        }
        self.read(moving)
    }
}

fn vanished(state: &State, since: Timestamp) -> Vec<Event> {
    let of_permits = state.permits().filter_map(|(id, holder)| Some((state.run(state.owed_by_run(id)?)?, holder)));
    let of_runs = state.runs().filter_map(|run| Some((run, run.holder.as_ref()?)));
    let is_silent = |(run, holder): &(&Run, &Holder)| {
        run.runner().and_then(|member| state.last_heard(member, holder)).is_some_and(|heard| heard <= since)
    };
    let gone: BTreeSet<&Holder> = of_permits.chain(of_runs).filter(is_silent).map(|(_, holder)| holder).collect();
    loose_ends(state, |holder| gone.contains(holder))
}
