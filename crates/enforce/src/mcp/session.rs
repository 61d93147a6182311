//! One client's conversation with the server: what each of its messages needs before and after it is relayed.

use std::collections::HashMap;
use std::sync::Arc;

use assent_authority::Permit;
use assent_core::text::shorten;
use assent_core::{Digest, Outcome};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::link::{Down, Link, Out};
use super::message::{Failure, METHOD_NOT_FOUND, Message};
use super::pipe::{Clients, Pipe};
use super::remote::Remote;
use super::tools::Catalog;
use super::{Server, Shared, headers};

/// Requests that have no effect, or that steer a call which was judged already.
const UNJUDGED: [&str; 17] = [
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "completion/complete",
    "subscriptions/listen",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "resources/unsubscribe",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tasks/update",
    "tasks/cancel",
];

pub(super) struct Session {
    pub shared: Arc<Shared>,
    pub link: Link,
    pub catalog: tokio::sync::Mutex<Catalog>,
    /// The changed tools that the client was not shown.
    pub withheld: Mutex<HashMap<String, Digest>>,
    /// The client will send nothing more.
    pub leaving: CancellationToken,
    clients: Clients,
    flights: Mutex<Vec<Arc<Flight>>>,
}

/// A request that has no answer yet.
struct Flight {
    id: Value,
    has_session: bool,
    cancelled: CancellationToken,
}

impl Session {
    pub async fn open(shared: &Arc<Shared>, clients: Clients, background: Option<Out>) -> Result<Arc<Self>, String> {
        let link = match &shared.server {
            Server::Url(endpoint) => Link::Remote(Remote::new(endpoint.clone(), background)),
            Server::Program(start) => {
                let start = start.clone();
                let process = tokio::task::spawn_blocking(move || start()).await;
                let process = process.map_err(|error| error.to_string())??;
                let pipe = Pipe::new(shared.clone(), process, clients, background);
                Link::Pipe(pipe.map_err(|error| format!("cannot talk to the server: {error}"))?)
            }
        };
        let (catalog, withheld, leaving, flights) = Default::default();
        Ok(Arc::new(Self { shared: shared.clone(), link, catalog, withheld, leaving, clients, flights }))
    }

    /// A request is known, and so can be cancelled, once this has been polled.
    pub async fn handle(self: Arc<Self>, mut message: Message, out: Out) {
        if !message.is_request() {
            return self.pass(&message, &out).await;
        }
        let (id, has_session) = (message.id.clone(), message.version().is_none());
        let is_endless = message.method == "subscriptions/listen";
        let flight = Arc::new(Flight { id, has_session, cancelled: CancellationToken::new() });
        self.flights.lock().push(flight.clone());
        let served = tokio::select! {
            biased;
            () = flight.cancelled.cancelled() => Ok(()),
            served = self.serve(&mut message, &out) => served,
            // Without a session, hanging up is the way to cancel.
            () = out.0.closed(), if !has_session => Ok(()),
            () = self.leaving.cancelled(), if is_endless => Ok(()),
        };
        self.flights.lock().retain(|other| !Arc::ptr_eq(other, &flight));
        if let Err(failure) = served {
            out.fail(&flight.id, failure).await;
        }
    }

    pub fn is_idle(&self) -> bool {
        self.flights.lock().is_empty()
    }

    /// A notification, or the answer to a request of the server's.
    async fn pass(&self, message: &Message, out: &Out) {
        if message.method == "notifications/cancelled" && !self.cancel(&message.params["requestId"]) {
            return;
        }
        match self.link.send(message).await {
            Ok(replies) => replies.acknowledge(out).await,
            Err(failure) if message.headers.is_some() => out.fail(&Value::Null, failure).await,
            Err(failure) => (self.shared.note)(failure.message()),
        }
    }

    /// Says whether the server should see the notice. Without a session, the link tells it in its own way.
    fn cancel(&self, id: &Value) -> bool {
        let mut is_for_server = self.clients != Clients::Many || matches!(self.link, Link::Remote(_));
        for flight in self.flights.lock().iter().filter(|flight| flight.id == *id) {
            // Strangers share ids, and cancel by hanging up.
            if flight.has_session || self.clients != Clients::Many {
                flight.cancelled.cancel();
                is_for_server &= flight.has_session;
            }
        }
        is_for_server
    }

    async fn serve(&self, message: &mut Message, out: &Out) -> Result<(), Failure> {
        headers::check(message)?;
        let permit = match message.method.as_str() {
            "tools/call" => self.permit_call(message, out).await?,
            "resources/read" | "prompts/get" => self.permit_read(message, out).await?,
            method if UNJUDGED.contains(&method) => return self.relay(message, None, out).await,
            method => {
                let status = message.version().map_or(StatusCode::OK, |_| StatusCode::NOT_FOUND);
                let why = format_args!("{} is no method of MCP, so it cannot be judged.", shorten(method, 100));
                return Err(Failure::new(status, METHOD_NOT_FOUND, why));
            }
        };
        match permit {
            Some(permit) => self.relay(message, Some(permit), out).await,
            None => Ok(()),
        }
    }

    /// If this is dropped, so is the permit, and the outcome is `indeterminate`.
    async fn relay(&self, message: &Message, permit: Option<Permit>, out: &Out) -> Result<(), Failure> {
        let exchange = async {
            let mut replies = self.link.send(message).await?;
            if let Some(head) = replies.head().filter(|_| self.clients != Clients::Stdio) {
                out.send(Down::Head(Box::new(head))).await;
            }
            replies.response(out).await.map(|reply| (reply, replies))
        };
        // The link holds later messages back for as long as `_replies` lives.
        let (mut reply, _replies) = match exchange.await {
            Ok(answered) => answered,
            Err(failure) => {
                let outcome = if failure.was_sent { Outcome::indeterminate } else { Outcome::failed };
                permit.into_iter().for_each(|permit| permit.finish(outcome(failure.message())));
                return Err(failure);
            }
        };
        match (message.method.as_str(), permit) {
            ("tools/call", Some(permit)) => self.shared.conclude(permit, &reply),
            ("tools/list", _) => self.filter(message, &mut reply).await?,
            ("tasks/get" | "tasks/result" | "tasks/cancel", _) => self.shared.follow(message, &reply),
            _ => {}
        }
        let code = reply.error.and_then(|error| error["code"].as_i64());
        out.relay(Down::Response(reply.text, code), reply.room).await;
        Ok(())
    }
}
