//! A server that is a program: one stream each way, which all requests share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use assent_core::json;
use assent_core::text::shorten;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::lines::{Line, Reader, SERVER_TURNS, Writer};
use super::link::{Changes, Down, Out};
use super::message::{Failure, INVALID_REQUEST, Message, Reply, SERVER_LIMIT};
use super::{Process, Shared, span};
use crate::memory::{Claim, REPLIES};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clients {
    /// One client with one stream.
    Stdio,
    /// One client with a stream for each request.
    Session,
    /// Strangers to each other, whose ids and progress tokens may coincide and so are replaced.
    Many,
}

pub(super) struct Pipe {
    pub changes: Changes,
    pub ended: CancellationToken,
    /// Takes what belongs to no request.
    pub background: Mutex<Option<Out>>,
    clients: Clients,
    input: mpsc::Sender<(String, Claim)>,
    /// By the id that the server knows.
    pending: Mutex<HashMap<Value, Pending>>,
    sent: AtomicU64,
    closing: CancellationToken,
    feeder: Mutex<Option<JoinHandle<()>>>,
}

struct Pending {
    number: u64,
    replies: mpsc::Sender<Reply>,
    /// As the client wrote them.
    id: Value,
    token: Value,
    is_subscription: bool,
}

/// Dropping it gives the request up.
pub(super) struct Waiter {
    pipe: Arc<Pipe>,
    id: Value,
    number: u64,
    replies: mpsc::Receiver<Reply>,
    tells_server: bool,
}

impl Pipe {
    pub fn new(
        shared: Arc<Shared>,
        Process { input, output, stop }: Process,
        clients: Clients,
        background: Option<Out>,
    ) -> std::io::Result<Arc<Self>> {
        let (writer, reader) = (Writer::new(input)?, Reader::new(output, SERVER_LIMIT, &SERVER_TURNS)?);
        let ((input, lines), closing) = (mpsc::channel(16), CancellationToken::new());
        let feeder = tokio::spawn(feed(writer, lines, closing.clone(), stop));
        let pipe = Arc::new(Self {
            changes: Changes::default(),
            ended: CancellationToken::new(),
            background: Mutex::new(background),
            clients,
            input,
            pending: Mutex::default(),
            sent: AtomicU64::new(0),
            closing,
            feeder: Mutex::new(Some(feeder)),
        });
        tokio::spawn(pipe.clone().read(reader, shared));
        Ok(pipe)
    }

    pub async fn send(self: &Arc<Self>, message: &Message) -> Result<Waiter, Failure> {
        let gone = || Failure::unsent("the server has exited. Restart it; nothing was sent.");
        let room = self.input.reserve().await.map_err(|_| gone())?;
        let (number, mut text) = (self.sent.fetch_add(1, Ordering::Relaxed), message.text.clone());
        let (sender, replies) = mpsc::channel(64);
        let mut id = Value::Null;
        if message.is_request() {
            id = message.id.clone();
            if self.clients == Clients::Many {
                id = number.into();
                span::replace(&mut text, &["id"], number);
                span::replace(&mut text, &["params", "_meta", "progressToken"], number);
            }
            let mut pending = self.pending.lock();
            if self.ended.is_cancelled() {
                return Err(gone());
            } else if pending.contains_key(&id) {
                return Err(Failure::invalid(INVALID_REQUEST, "that id is in use; take another."));
            }
            let entry = Pending {
                number,
                replies: sender,
                id: message.id.clone(),
                token: message.progress_token().clone(),
                is_subscription: message.method == "subscriptions/listen",
            };
            pending.insert(id.clone(), entry);
        }
        room.send((text, message.room.clone()));
        let tells_server = message.version().is_some();
        Ok(Waiter { pipe: self.clone(), id, number, replies, tells_server })
    }

    pub async fn close(&self) {
        self.closing.cancel();
        let feeder = self.feeder.lock().take();
        if let Some(feeder) = feeder {
            feeder.await.ok();
        }
    }

    async fn read(self: Arc<Self>, mut reader: Reader, shared: Arc<Shared>) {
        while let Some(line) = reader.next().await {
            let Line::Whole(line) = line else {
                (shared.note)("the server sent a message of over 256 MiB, and is stopped");
                break;
            };
            let room = REPLIES.claim_json(&line).await;
            match Reply::parse(line) {
                Ok(reply) => self.deliver(Reply { room, ..reply }).await,
                Err(text) => (shared.note)(&format!("the server printed: {}", shorten(&text, 300))),
            }
        }
        self.ended.cancel();
        self.closing.cancel();
        self.pending.lock().clear();
        self.background.lock().take();
    }

    async fn deliver(&self, mut reply: Reply) {
        self.changes.watch(&reply);
        let is_response = reply.is_response();
        match self.addressee(&mut reply) {
            Some(waiter) => {
                waiter.send(reply).await.ok();
                if is_response {
                    // What follows must not overtake it.
                    waiter.closed().await;
                }
            }
            // Its request was cancelled.
            None if is_response => {}
            None => {
                let background = self.background.lock().clone();
                if let Some(out) = background {
                    out.relay(Down::Aside(reply.text), reply.room).await;
                }
            }
        }
    }

    /// The request that a message belongs to. Gives the message that request's own id back.
    fn addressee(&self, reply: &mut Reply) -> Option<mpsc::Sender<Reply>> {
        let mut pending = self.pending.lock();
        if reply.is_response() {
            let entry = pending.remove(&reply.id)?;
            if self.clients == Clients::Many {
                span::replace(&mut reply.text, &["id"], &entry.id);
                span::replace(&mut reply.text, &["result", "_meta", SUBSCRIPTION], &entry.id);
            }
            return Some(entry.replies);
        }
        let (token, subscription) = (["params", "progressToken"], ["params", "_meta", SUBSCRIPTION]);
        let read = |path: &[&str]| json::parse_loosely(reply.text[span::find(&reply.text, path)?].as_bytes()).ok();
        let requests = || pending.values().filter(|entry| !entry.is_subscription);
        let entry = match self.clients {
            Clients::Stdio => None,
            Clients::Session => match read(&token) {
                Some(token) => requests().find(|entry| entry.token == token),
                // Nothing says which request caused it. Any open stream reaches the client.
                None => requests().max_by_key(|entry| entry.number).filter(|_| {
                    !reply.id.is_null()
                        || reply.is("notifications/message")
                        || self.background.lock().as_ref().is_none_or(|out| out.0.is_closed())
                }),
            },
            Clients::Many => {
                let entry = match read(&token).or_else(|| read(&subscription)) {
                    Some(id) => pending.get(&id)?,
                    None if reply.is("notifications/message") && requests().count() == 1 => requests().next()?,
                    None => return None,
                };
                span::replace(&mut reply.text, &token, &entry.token);
                span::replace(&mut reply.text, &subscription, &entry.id);
                Some(entry)
            }
        };
        entry.map(|entry| entry.replies.clone())
    }
}

/// A task of its own writes, so that a request which is given up never leaves half a line.
async fn feed(
    mut writer: Writer,
    mut lines: mpsc::Receiver<(String, Claim)>,
    closing: CancellationToken,
    stop: Box<dyn FnOnce() + Send>,
) {
    let write = async {
        while let Some((line, _room)) = lines.recv().await
            && writer.write(line).await.is_ok()
        {}
    };
    tokio::select! { biased; () = write => {}, () = closing.cancelled() => {} }
    drop(lines);
    writer.close().await;
    tokio::task::spawn_blocking(stop).await.ok();
}

impl Waiter {
    /// Without a session, the HTTP status depends on the response, so the answer cannot begin before it.
    pub fn is_streamed(&self) -> bool {
        self.pipe.clients == Clients::Session
    }

    pub async fn next(&mut self) -> Result<Reply, Failure> {
        self.replies.recv().await.ok_or_else(|| Failure::unanswered("it exited"))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut pending = self.pipe.pending.lock();
        let is_unanswered = pending.get(&self.id).is_some_and(|entry| entry.number == self.number);
        if is_unanswered && pending.remove(&self.id).is_some() && self.tells_server {
            let params = json!({"requestId": self.id});
            let notice = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
            self.pipe.input.try_send((notice.to_string(), Claim::default())).ok();
        }
    }
}
