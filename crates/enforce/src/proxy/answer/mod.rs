//! Follows a model's answer as it passes: counts its tokens, and cuts it off if it runs away.

mod api;
mod events;
#[cfg(test)]
mod fuzz;
mod repetition;
mod retries;
mod usage;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use assent_authority::Permit;
use assent_core::{Outcome, OutcomeStatus};
use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Frame;
use serde_json::Value;
use tokio::sync::watch;

pub(super) use api::{Api, Reasoning};
pub(super) use retries::{Retries, Turn};
pub(super) use usage::text_bytes;

use super::reply::{Body, Refusal, whole};
use super::send::describe;
use api::Part;
use events::Events;
use repetition::Repetition;
use usage::Count;

/// Reports a model call's outcome with its tokens, however the call ends.
pub(super) struct Meter {
    /// `None` once the outcome is reported.
    permit: Option<Permit>,
    count: Count,
    breaker: Option<Breaker>,
    /// Usage was switched on for the meter's sake, so the client does not expect it.
    hides_usage: bool,
    reasoning: Reasoning,
    _awaited: watch::Receiver<()>,
}

struct Breaker {
    turn: Turn,
    reasoning_limit: u64,
    thoughts: Repetition,
    output: Repetition,
}

/// What is known of a call before it is sent.
pub(super) struct Question {
    /// `None` on a path that generates nothing, such as the one that counts tokens.
    pub(super) turn: Option<Turn>,
    pub(super) prompt_bytes: u64,
    pub(super) hides_usage: bool,
    pub(super) reasoning: Reasoning,
    pub(super) reasoning_limit: u64,
}

impl Meter {
    pub(super) fn new(question: Question, _awaited: watch::Receiver<()>) -> Self {
        let Question { turn, prompt_bytes, hides_usage, reasoning, reasoning_limit } = question;
        let count = Count::new(turn.as_ref().map(|_| prompt_bytes));
        let breaker = turn.map(|turn| Breaker {
            turn,
            reasoning_limit,
            thoughts: Repetition::in_reasoning(),
            output: Repetition::in_output(),
        });
        Self { permit: None, count, breaker, hides_usage, reasoning, _awaited }
    }

    /// From here on the call may cost something, even if the client leaves.
    pub(super) fn start(&mut self, permit: Permit) -> &Permit {
        self.permit.insert(permit)
    }

    pub(super) fn follow(
        mut self,
        status: OutcomeStatus,
        reply: Result<Response<Body>, Refusal>,
    ) -> Result<Response<Body>, Refusal> {
        if !reply.as_ref().is_ok_and(|response| response.status().is_success()) {
            self.count = Count::new(None);
            self.report(status, &describe(&reply));
            return reply;
        }
        let detail = describe(&reply);
        let (mut head, body) = reply?.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let is_stream =
            header(CONTENT_TYPE).is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"));
        // The end must be seen here, and the tokens charged, before the client can ask again.
        head.headers.remove(CONTENT_LENGTH);
        let events = Events::new(is_stream);
        let body = Metered { body, events, meter: self, detail, is_stream };
        Ok(Response::from_parts(head, body.boxed_unsync()))
    }

    /// Returns why the answer must be cut off, if it must.
    fn read(&mut self, event: &Value) -> Option<String> {
        let mut runaway = None;
        for (part, text) in api::texts(event) {
            self.count.add_text(part, text);
            let Some(breaker) = &mut self.breaker else { continue };
            let limit = breaker.reasoning_limit;
            let found = match part {
                Part::Thought if self.count.usage().reasoning > limit => {
                    Some(format!("its reasoning passed budgets.reasoning ({limit} tokens)"))
                }
                Part::Thought => breaker.thoughts.push(text).then(|| "it repeated itself".into()),
                Part::Output => breaker.output.push(text).then(|| "it repeated itself".into()),
            };
            runaway = runaway.or(found);
        }
        self.count.read(event);
        runaway
    }

    /// Gives the event that ends the stream, or the error that does.
    fn cut(&mut self, why: &str) -> io::Result<&'static [u8]> {
        let turn = self.breaker.take().map(|breaker| breaker.turn);
        let is_first = turn.as_ref().is_some_and(|turn| turn.note_cut(why));
        let next = if is_first { "is retried with reasoning off" } else { "is not retried again" };
        let text = format!("the reasoning breaker cut the answer off, as {why}; it {next}");
        self.report(OutcomeStatus::Failed, &text);
        turn.and_then(|turn| turn.api.last_word()).ok_or_else(|| io::Error::other(text))
    }

    fn succeed(&mut self, detail: &str) {
        self.breaker.take().inspect(|breaker| breaker.turn.note_answered());
        self.report(OutcomeStatus::Succeeded, detail);
    }

    fn report(&mut self, status: OutcomeStatus, detail: &str) {
        let Some(permit) = self.permit.take() else { return };
        let usage = Some(self.count.usage()).filter(|usage| usage.total() > 0);
        let reasoning = match self.reasoning {
            Reasoning::AsAsked => "",
            Reasoning::Off => "; reasoning off",
            Reasoning::Low => "; reasoning low",
        };
        let estimated = if self.count.is_estimate() { "; tokens estimated" } else { "" };
        let detail = format!("{}{reasoning}{estimated}", detail.trim_end());
        permit.finish(Outcome { usage, ..Outcome::new(status, Some(detail)) });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.report(OutcomeStatus::Indeterminate, "the client left before the answer ended");
    }
}

struct Metered {
    body: Body,
    events: Events,
    meter: Meter,
    detail: String,
    is_stream: bool,
}

impl Metered {
    /// Returns what to pass on.
    fn read(&mut self, data: Bytes, is_last: bool) -> io::Result<Bytes> {
        let Self { events, meter, detail, is_stream, .. } = self;
        let (hides_usage, mut shown) = (meter.hides_usage && *is_stream, Vec::new());
        let mut runaway = None;
        events.push(&data, is_last, |raw, event| {
            let found = meter.read(event);
            runaway = runaway.take().or(found);
            if hides_usage && !api::is_only_usage(event) {
                shown.extend_from_slice(raw);
            }
            if api::is_last(event) && runaway.is_none() {
                meter.succeed(detail);
            }
        });
        if let Some(why) = runaway.filter(|_| *is_stream) {
            let whole_events = &data[..data.len().saturating_sub(events.unfinished())];
            let last = [whole_events, meter.cut(&why)?].concat();
            // Hangs up on the model.
            (self.body, self.events) = (whole(Bytes::new()), Events::new(true));
            return Ok(last.into());
        }
        if is_last {
            meter.succeed(detail);
        }
        Ok(if hides_usage { shown.into() } else { data })
    }
}

impl hyper::body::Body for Metered {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        loop {
            let (data, is_last) = match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
                Some(Ok(frame)) => (frame.into_data().unwrap_or_default(), false),
                Some(Err(error)) => {
                    self.meter.report(OutcomeStatus::Indeterminate, "the answer broke off");
                    return Poll::Ready(Some(Err(error)));
                }
                None => (Bytes::new(), true),
            };
            let data = self.read(data, is_last)?;
            if !data.is_empty() || is_last {
                return Poll::Ready((!data.is_empty()).then(|| Ok(Frame::data(data))));
            }
        }
    }
}
