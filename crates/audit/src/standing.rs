//! How a run stands, in a word.

use assent_core::{Halt, Run, State};

/// With what holds the run now, or what ended it.
pub fn run_status(state: &State, run: &Run) -> (String, Option<Halt>) {
    let halt = match run.holder {
        Some(_) => state.halt(&run.subject),
        None => run.ended_by.clone(),
    };
    let status = match (run.change, &run.holder, run.exit) {
        _ if halt.as_ref().is_some_and(|halt| !halt.is_final()) => "paused".into(),
        (_, Some(_), _) => "running".into(),
        (Some(status), ..) => status.to_string(),
        (None, _, Some(_)) => "unchanged".into(),
        (None, _, None) => "interrupted".into(),
    };
    (status, halt)
}
