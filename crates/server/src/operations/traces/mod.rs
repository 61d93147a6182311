//! Exports decisions over OTLP/HTTP. The ledger is the queue: only one batch is in memory, and it does not matter which
//! process made a decision.

mod spans;
mod variables;

use std::ops::ControlFlow;
use std::time::Duration;

use assent_core::{Digest, Dispatch, Event, Record, Sink, State};
use assent_ledger::Ledger;
use assent_outbound::Client;
use jiff::Timestamp;

use self::spans::Span;
use self::variables::Collector;
use super::post::{Failure, post};
use super::turns::{Courier, Turn};

pub const SINK: &str = "otlp";
/// The specification forbids sending a batch again after any other status.
const RETRIED: [u16; 4] = [429, 502, 503, 504];

pub struct Exporter {
    collector: Collector,
    client: Client,
}

impl Exporter {
    /// Other programs share these variables, so one that Assent cannot follow does not keep it from serving.
    pub fn from_environment() -> Option<Self> {
        let collector = Collector::named_by(|name| std::env::var(name).ok());
        let collector = collector.inspect_err(|why| crate::warn(format_args!("no decision is exported: {why}")));
        collector.ok()?.map(|collector| Self { client: assent_outbound::client(collector.timeout), collector })
    }

    /// The next spans, and the position after them.
    fn batch(&self, turn: &Turn, ledger: &Ledger, from: u64) -> assent_ledger::Result<(Vec<Span>, u64)> {
        let identity = Digest::of_parts([turn.app.name().as_bytes(), &ledger.get(0)?.unwrap_or_default()]);
        let oldest = Timestamp::now().checked_sub(Sink::PATIENCE).unwrap_or(Timestamp::MIN);
        let (mut spans, mut next) = (Vec::new(), turn.size);
        ledger.scan(from..turn.size, |position, bytes| {
            if let Ok(record) = Record::decode(bytes)
                && let Event::Decision(decided) = &record.event
                && record.time > oldest
            {
                spans.push(spans::span(turn.app.name(), identity, &record, decided));
            }
            if spans.len() < self.collector.batch && !turn.is_over() {
                return ControlFlow::Continue(());
            }
            next = position + 1;
            ControlFlow::Break(())
        })?;
        Ok((spans, next))
    }
}

impl Courier for Exporter {
    fn name(&self) -> &str {
        SINK
    }

    fn timeout(&self) -> Duration {
        self.collector.timeout
    }

    fn subscription(&self, size: u64) -> Dispatch {
        Dispatch { exported: Some(size), ..Dispatch::default() }
    }

    fn has_work(&self, state: &State, sink: &Sink, _: Timestamp) -> bool {
        state.totals().last_decision >= sink.exported
    }

    fn send(&self, turn: &mut Turn) -> Result<(), Failure> {
        let unreadable = || Failure::other("the ledger cannot be read");
        let ledger = turn.app.journal().ledger().map_err(|_| unreadable())?;
        let Collector { address, headers, resource, delay, .. } = &self.collector;
        let mut from = turn.sink.exported.unwrap_or(turn.size);
        while from < turn.size {
            if turn.is_over() {
                return Ok(());
            }
            let (spans, next) = self.batch(turn, &ledger, from).map_err(|_| unreadable())?;
            let sent = match spans.is_empty() {
                true => Ok(()),
                false => post(&self.client, address, headers.clone(), &spans::encode(resource, spans)),
            };
            if !sent.as_ref().is_err_and(|failure| failure.status.is_none_or(|status| RETRIED.contains(&status))) {
                (from, turn.report.exported) = (next, Some(next));
            }
            sent?;
        }
        turn.report.until = Timestamp::now().checked_add(*delay).ok();
        Ok(())
    }
}
