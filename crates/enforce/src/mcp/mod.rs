//! The MCP gateway: a relay between a client and one server that has each tool call authorised.
//!
//! `stdio` and `listen` face the client, `pipe` and `remote` face the server, and a `session` joins one of each.
//! `call` gets the permit. Messages are forwarded as the text that was read, never rebuilt.

mod call;
mod events;
#[cfg(test)]
mod fuzz;
mod headers;
mod lines;
mod link;
mod listen;
mod local;
mod message;
mod pipe;
mod remote;
mod session;
mod sessions;
mod span;
mod stdio;
mod tools;
mod unfinished;

use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use assent_authority::{Authority, Witness};
use assent_core::{ActionId, Subject};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use local::answer_locally;
pub use tools::Definitions;

pub use crate::proxy::Endpoint;

pub struct Config {
    /// What stands before the dot in `may_call`.
    pub name: String,
    pub server: Server,
    /// The name of the responsible person's credential that the server uses.
    pub credential: Option<String>,
    pub authority: Authority,
    pub witness: Arc<dyn Witness>,
    pub subject: Arc<Subject>,
    pub definitions: Definitions,
    /// Added to a message that asks for a person, such as where to answer it.
    pub advice: String,
    /// Tells the user something that the client need not know.
    pub note: Box<dyn Fn(&str) + Send + Sync>,
}

pub enum Server {
    /// Starts a program that speaks on its standard streams. It may block.
    Program(Arc<dyn Fn() -> Result<Process, String> + Send + Sync>),
    Url(Arc<Endpoint>),
}

pub struct Process {
    /// Pipes or sockets.
    pub input: OwnedFd,
    pub output: OwnedFd,
    /// Called once `input` is closed. It blocks until the program has gone, by force if need be.
    pub stop: Box<dyn FnOnce() + Send>,
}

/// Its futures hand work to each other often, so they are quickest on a runtime with one thread.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    config: Config,
    unfinished: unfinished::Unfinished,
    ending: CancellationToken,
    successes: OnceLock<mpsc::Sender<(ActionId, String)>>,
}

impl Gateway {
    pub fn new(config: Config) -> Self {
        let (unfinished, ending, successes) = Default::default();
        Self(Arc::new(Shared { config, unfinished, ending, successes }))
    }

    /// The id and a line about each call that succeeds from now on, for the first who asks.
    pub fn successes(&self) -> mpsc::Receiver<(ActionId, String)> {
        let (sender, receiver) = mpsc::channel(64);
        self.0.successes.set(sender).ok();
        receiver
    }

    /// Makes whatever is serving stop its servers and return.
    pub fn end(&self) {
        self.0.ending.cancel();
    }
}

impl std::ops::Deref for Shared {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}
