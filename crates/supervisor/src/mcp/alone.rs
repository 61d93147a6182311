//! A gateway with no `assent run` around it, which is therefore a run of its own.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow};
use assent_authority::block_on;
use assent_core::{Event, Halt, RunStart, Subject};
use assent_enforce::mcp::Gateway;
use tokio::signal::unix::{SignalKind, signal};

use super::freezer::LOOK_EVERY;
use super::{McpChoice, child, own_runtime, peer};
use crate::Supervisor;

impl Supervisor {
    /// Serves standard input and output, or else the listener, until the client leaves or a signal comes. A command
    /// that the contract does not bind runs in `cwd`, unconfined. Returns the order, if a person stopped it.
    pub fn serve_mcp(&self, choice: &McpChoice, cwd: &Path, listener: Option<TcpListener>) -> Result<Option<Halt>> {
        let is_bound = self.check_choice(choice)?;
        let given = shlex::try_join(choice.command.iter().chain(&choice.url).map(String::as_str))?;
        let subject = block_on(self.authority.start_run(RunStart {
            agent: "mcp".into(),
            agent_version: None,
            responsible: self.site.user.clone(),
            instruction: None,
            command: format!("assent mcp --name {} {given}", choice.name).trim_end().into(),
            origin: self.source.origin.clone(),
            contract: self.authority.contract().digest,
            holder: self.journal().holder(),
        }))?;
        let run = subject.run.context("the run has no id")?;
        let subject = Arc::new(Subject { stands_by: true, ..(*subject).clone() });
        let unbound = match &choice.url {
            _ if is_bound => Ok(None),
            Some(url) => self.at_url(url, None, &subject).map(Some),
            None => {
                Ok(Some(child::unconfined(choice.command.clone(), cwd.into(), self.authority.clone(), subject.clone())))
            }
        };
        let (journal, own) = (self.journal().clone(), subject.clone());
        let stop = move || journal.read(|state| state.halt(&own)).filter(|it| matches!(it, Halt::Stopped(_)));
        let gateway = unbound.and_then(|unbound| self.gateway(&choice.name, subject, unbound));
        let served = gateway.and_then(|gateway| serve(gateway, listener, stop.clone())).map(|()| stop());
        block_on(self.journal().record(Event::RunEnded { run, exit: Some(served.is_err().into()) }))?;
        served
    }
}

fn serve(
    gateway: Gateway,
    listener: Option<TcpListener>,
    stop: impl Fn() -> Option<Halt> + Send + 'static,
) -> Result<()> {
    let runtime = own_runtime()?;
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signals, gateway) = (runtime.block_on(async { signal(kind) })?, gateway.clone());
        runtime.spawn(async move { signals.recv().await.map(|()| gateway.end()) });
    }
    let stopped = gateway.clone();
    runtime.spawn(async move {
        while stop().is_none() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        stopped.end();
    });
    if let Some(listener) = listener {
        return Ok(runtime.block_on(gateway.listen(listener, peer::is_own))?);
    }
    let input = pollable(io::stdin().as_fd())?.map_or_else(copy_input, Ok)?;
    let (output, copier) = match pollable(io::stdout().as_fd())? {
        Some(output) => (output, None),
        None => {
            let (mut from, to) = io::pipe()?;
            (to.into(), Some(thread::spawn(move || io::copy(&mut from, &mut io::stdout()))))
        }
    };
    let served = runtime.block_on(gateway.serve(input, output));
    drop(runtime);
    copier.map(thread::JoinHandle::join);
    served.map_err(|why| anyhow!(why))
}

/// A client gives pipes or sockets. A terminal or a file has to be copied by a thread.
fn pollable(stream: BorrowedFd) -> io::Result<Option<OwnedFd>> {
    let file = File::from(stream.try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    Ok((kind.is_fifo() || kind.is_socket()).then(|| file.into()))
}

fn copy_input() -> io::Result<OwnedFd> {
    let (from, mut to) = io::pipe()?;
    thread::spawn(move || io::copy(&mut io::stdin(), &mut to));
    Ok(from.into())
}
