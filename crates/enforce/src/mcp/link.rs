//! The way to a server, whichever transport it has, and the way back to a client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::sync::mpsc;

use super::message::{Failure, Message, Reply};
use super::pipe::{Pipe, Waiter};
use super::remote::{Remote, Stream};
use crate::memory::Claim;

pub(super) enum Link {
    Pipe(Arc<Pipe>),
    Remote(Arc<Remote>),
}

/// What a server sends about one message, up to its response.
pub(super) enum Replies {
    Pipe(Waiter),
    Remote(Box<Stream>),
}

/// How an HTTP answer begins.
pub(super) struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

/// To a client.
pub(super) enum Down {
    Head(Box<Head>),
    /// A notification or a request.
    Aside(String),
    /// With the code of its error, if it is one.
    Response(String, Option<i64>),
    /// Follows a large message, whose room is given back when the client has got this far.
    Room {
        _claim: Claim,
    },
}

/// Sending fails only when the client has gone, and then nobody is left to tell.
#[derive(Clone)]
pub(super) struct Out(pub mpsc::Sender<Down>);

/// Counts how often a server has said that its tools changed.
#[derive(Default)]
pub(super) struct Changes(AtomicU64);

impl Link {
    pub async fn send(&self, message: &Message) -> Result<Replies, Failure> {
        Ok(match self {
            Self::Pipe(pipe) => Replies::Pipe(pipe.send(message).await?),
            Self::Remote(remote) => Replies::Remote(Box::new(Box::pin(remote.send(message)).await?)),
        })
    }

    pub fn changes(&self) -> u64 {
        let changes = match self {
            Self::Pipe(pipe) => &pipe.changes,
            Self::Remote(remote) => &remote.changes,
        };
        changes.0.load(Ordering::Relaxed)
    }

    /// Resolves when the server has gone.
    pub async fn ended(&self) {
        match self {
            Self::Pipe(pipe) => pipe.ended.cancelled().await,
            Self::Remote(remote) => remote.ended.cancelled().await,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Pipe(pipe) if pipe.ended.is_cancelled())
    }

    pub async fn close(&self) {
        match self {
            Self::Pipe(pipe) => pipe.close().await,
            Self::Remote(remote) => remote.close().await,
        }
    }
}

impl Replies {
    pub fn head(&mut self) -> Option<Head> {
        match self {
            Self::Pipe(waiter) => waiter.is_streamed().then(Head::of_stream),
            Self::Remote(stream) => stream.head.take(),
        }
    }

    /// For a message that takes no response: passes on whatever an HTTP server says all the same.
    pub async fn acknowledge(self, out: &Out) {
        if let Self::Remote(stream) = self {
            stream.pass_on(out).await;
        }
    }

    /// Passes on what comes before the response, and returns that.
    pub async fn response(&mut self, out: &Out) -> Result<Reply, Failure> {
        loop {
            let reply = match self {
                Self::Pipe(waiter) => waiter.next().await?,
                Self::Remote(stream) => Box::pin(stream.next()).await?,
            };
            if reply.is_response() {
                return Ok(reply);
            }
            out.relay(Down::Aside(reply.text), reply.room).await;
        }
    }
}

impl Head {
    pub fn of_stream() -> Self {
        let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        Self { status: StatusCode::OK, headers: headers.into_iter().collect() }
    }
}

impl Out {
    pub fn channel() -> (Self, mpsc::Receiver<Down>) {
        let (sender, receiver) = mpsc::channel(64);
        (Self(sender), receiver)
    }

    pub async fn send(&self, down: Down) {
        self.0.send(down).await.ok();
    }

    pub async fn relay(&self, down: Down, room: Claim) {
        self.send(down).await;
        if room.is_large() {
            self.send(Down::Room { _claim: room }).await;
        }
    }

    pub async fn fail(&self, id: &Value, failure: Failure) {
        let response = Down::Response(failure.response(id), failure.error["code"].as_i64());
        let head = Head { status: failure.status, headers: *failure.headers };
        self.send(Down::Head(Box::new(head))).await;
        self.send(response).await;
    }
}

impl Changes {
    pub fn watch(&self, reply: &Reply) {
        if reply.is("notifications/tools/list_changed") {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
}
