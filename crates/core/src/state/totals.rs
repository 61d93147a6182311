//! Counts over the whole ledger, for monitoring. No decision looks at them.

use serde::{Deserialize, Serialize};

use crate::{Event, GateResult, OutcomeStatus, Record, State, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    verdicts: [u64; 6],
    results: [u64; 3],
    outcomes: [u64; 3],
    /// The position of the latest decision.
    pub last_decision: Option<u64>,
}

impl Totals {
    pub(super) fn count(&mut self, record: &Record) {
        match &record.event {
            Event::Decision(decided) => {
                self.verdicts[decided.decision.verdict as usize] += 1;
                self.last_decision = Some(record.seq);
            }
            Event::Evidence { evidence, .. } => self.results[evidence.result as usize] += 1,
            Event::Outcome { outcome, .. } => self.outcomes[outcome.status as usize] += 1,
            _ => {}
        }
    }

    pub fn verdicts(&self) -> [(Verdict, u64); 6] {
        use Verdict::*;
        [Stop, Switch, Retry, Defer, Escalate, Act].map(|one| (one, self.verdicts[one as usize]))
    }

    pub fn gate_results(&self) -> [(GateResult, u64); 3] {
        use GateResult::*;
        [Pass, Fail, Unknown].map(|one| (one, self.results[one as usize]))
    }

    pub fn outcomes(&self) -> [(OutcomeStatus, u64); 3] {
        use OutcomeStatus::*;
        [Succeeded, Failed, Indeterminate].map(|one| (one, self.outcomes[one as usize]))
    }
}

impl State {
    pub fn totals(&self) -> &Totals {
        &self.totals
    }
}
