//! The traces that pages have shown lately. Making one can read to the ledger's end, and a page refreshes whenever
//! the ledger grows, so a trace is made again only if the new records mention it.

use std::collections::VecDeque;
use std::sync::Arc;

use assent_audit::trace::Trace;
use assent_ledger::Ledger;
use parking_lot::Mutex;

use crate::problem::Result;

const LIMIT: usize = 32;

#[derive(Default)]
pub struct Traces(Mutex<VecDeque<Known>>);

#[derive(Clone)]
struct Known {
    id: String,
    /// It holds for the ledger up to this size.
    size: u64,
    trace: Arc<Trace>,
}

impl Traces {
    /// It blocks.
    pub fn of(&self, ledger: &Ledger, id: &str) -> Result<Arc<Trace>> {
        let size = ledger.size().map_err(assent_audit::trace::Error::from)?;
        let known = self.0.lock().iter().find(|known| known.id == id && known.size <= size).cloned();
        let trace = match known {
            Some(known) if !known.trace.may_change_in(ledger, known.size..size)? => known.trace,
            _ => Arc::new(Trace::of(ledger, id)?),
        };
        let mut all = self.0.lock();
        all.retain(|known| known.id != id);
        all.truncate(LIMIT - 1);
        all.push_front(Known { id: id.into(), size, trace: trace.clone() });
        Ok(trace)
    }
}

#[cfg(test)]
mod tests {
    use assent_authority::{Journal, block_on};
    use assent_core::{Digest, Event, RunId, RunStart};

    use super::*;

    #[test]
    fn a_trace_is_made_again_only_when_a_new_record_bears_on_it() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, traces) = (Journal::open(folder.path(), |_| None).unwrap(), Traces::default());
        let after = |event| {
            block_on(journal.record(event)).unwrap();
            traces.of(&journal.ledger().unwrap(), "r0").ok().unwrap()
        };
        let first = after(Event::RunStarted(RunStart {
            agent: "sh".into(),
            agent_version: None,
            responsible: "a".into(),
            instruction: None,
            command: "sh".into(),
            origin: "project".into(),
            contract: Digest::of(""),
            holder: journal.holder(),
        }));
        assert!(first.outcome.is_none() && Arc::ptr_eq(&first, &after(Event::Alive)));
        assert!(after(Event::RunEnded { run: RunId(0), exit: Some(0) }).outcome.is_some());
    }
}
