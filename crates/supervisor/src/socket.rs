//! The one socket inside a sandbox. A connection opens with a line of JSON that names a verb, and is then that verb's.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use assent_core::Report;
use assent_core::text::printable;
use assent_sandbox::Mount;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::front::call::{self, END, FAULT, NO, SOCKET, YES};
use crate::hooks::Hooks;
use crate::supervisor::runtime;
use crate::turns::Turns;
use crate::{Dialect, Supervisor};

const NAME: &str = "socket";
const LINE_LIMIT: u64 = 64 << 10;
/// Further callers wait their turn.
const CONNECTION_LIMIT: usize = 256;

/// All that an agent can ask of its supervisor. Nothing in a verb is to be trusted.
#[derive(Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "snake_case", deny_unknown_fields)]
pub enum Verb {
    /// The client's event follows.
    Hook {
        dialect: Dialect,
    },
    Report(Box<Report>),
    /// The calls that a report could cite.
    Records {
        json: bool,
    },
    /// Leads to the gateway of a server.
    Mcp(crate::McpChoice),
}

pub(crate) type Stream = BufReader<UnixStream>;

/// What the verbs of one run work with.
pub(crate) struct Desk {
    pub supervisor: Supervisor,
    pub subject: Arc<assent_core::Subject>,
    pub turns: Arc<Turns>,
    pub hooks: Hooks,
}

/// Dropping it ends every connection.
pub(crate) struct Socket(AbortHandle);

impl Verb {
    pub fn is_inside_run() -> bool {
        Path::new(SOCKET).exists()
    }

    /// For a command inside the sandbox.
    pub fn call(&self) -> Result<net::UnixStream> {
        let mut stream = net::UnixStream::connect(SOCKET).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => anyhow::anyhow!(
                "this works only inside `assent run`; start the agent with `assent run -- COMMAND`, which installs its hooks by itself"
            ),
            _ => anyhow::Error::new(error).context("the run's supervisor cannot be reached"),
        })?;
        stream.write_all(&[serde_json::to_vec(self)?, b"\n".into()].concat())?;
        Ok(stream)
    }

    /// For a verb that takes all of `input` and answers once, with yes or no and a text.
    pub fn ask(&self, input: impl Read) -> Result<(bool, String)> {
        Ok(call::finish(self.call()?, input)?)
    }
}

impl Desk {
    /// Whether the report stands, and what to tell the agent.
    pub async fn report(&self, report: Report) -> Result<(bool, String)> {
        drop(self.hooks.outcomes().await);
        let turns = self.turns.clone();
        tokio::task::spawn_blocking(move || turns.report(report)).await?
    }
}

impl Socket {
    /// Listens in `folder`, which no sandbox sees, and gives the mount that shows the socket inside.
    pub fn bind(folder: &Path) -> Result<(UnixListener, Mount)> {
        let _inside_runtime = runtime()?.enter();
        let from = folder.join(NAME);
        fs::remove_file(&from).ok();
        // A socket's address holds only 108 bytes, and the folder's path may be longer.
        let folder = File::open(folder)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()))
            .with_context(|| format!("cannot listen at {}", from.display()))?;
        Ok((listener, Mount::ReadWrite { from, at: SOCKET.into() }))
    }

    pub fn serve(listener: UnixListener, desk: Arc<Desk>) -> Result<Self> {
        Ok(Self(runtime()?.spawn(accept(listener, desk)).abort_handle()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn accept(listener: UnixListener, desk: Arc<Desk>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= CONNECTION_LIMIT {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(serve(BufReader::new(stream), desk.clone()))),
            Err(_out_of_files) => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
        }
    }
}

async fn serve(mut stream: Stream, desk: Arc<Desk>) -> io::Result<()> {
    let mut line = Vec::new();
    (&mut stream).take(LINE_LIMIT).read_until(b'\n', &mut line).await?;
    let answer = match serde_json::from_slice(&line) {
        Ok(Verb::Hook { dialect }) => desk.hooks.answer(dialect, &mut stream).await.map(|text| (true, text)),
        Ok(Verb::Report(report)) => desk.report(*report).await,
        Ok(Verb::Records { json }) => Ok((true, desk.hooks.outcomes().await.list(json))),
        Ok(Verb::Mcp(choice)) => return crate::mcp::serve(&desk, choice, stream).await,
        Err(error) => Err(error).context("the request cannot be read, or is over 64 KiB"),
    };
    let answer = match answer {
        Ok((stands, text)) => format!("{}{text}{END}", if stands { YES } else { NO }),
        Err(error) => {
            let why = format!("{error:#}");
            format!("{FAULT}{}{END}", printable(&crate::redact(&why).unwrap_or(why)))
        }
    };
    stream.write_all(answer.as_bytes()).await
}
