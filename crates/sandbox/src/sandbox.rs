//! A sandbox's life as the caller sees it: prepared, running, ended.

use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};

use crate::console::Console;
use crate::error::{Context, Result};
use crate::inside::LAUNCHER_NAME;
use crate::wire::{Channel, Order, Reason, Request};
use crate::{Enforced, Error, Exit, Mount, Network, Plan};

const REACH: &str = "reach the sandbox, which has ended";

/// A launcher that waits for its plan. Dropping it ends the launcher.
pub struct Sandbox(Tree);

impl Sandbox {
    /// Builds every part of the sandbox. The command does not run until [`Prepared::start`].
    pub fn prepare(plan: Plan) -> Result<Prepared> {
        Self::launch()?.build(plan)
    }

    /// The first half of [`Self::prepare`], so that the launcher can load while the plan is drawn up.
    pub fn launch() -> Result<Self> {
        Tree::launch().step("start the sandbox's launcher").map(Self)
    }

    /// Hands over one mount ahead of the plan, to get a large file out of the way. It counts as the plan's last.
    pub fn preload(&mut self, mount: Mount) {
        // If the launcher has failed, `build` says why.
        let _ = self.0.handle.0.channel.send(&Order::Mount(mount), &[]);
    }

    /// The second half.
    pub fn build(self, mut plan: Plan) -> Result<Prepared> {
        let Self(tree) = self;
        let folders = plan.mounts.iter().filter_map(|mount| match mount {
            Mount::ReadWrite { from: folder, .. } | Mount::Layered { upper: folder, .. } => Some(folder.clone()),
            _ => None,
        });
        let space = Space { folders: folders.collect(), limit: plan.limits.disk };
        let (mut console, streams, pipes) =
            Console::new(mem::take(&mut plan.stdio)).step("connect the standard streams")?;
        let channel = &tree.handle.0.channel;
        let pipes: Vec<_> = pipes.iter().map(AsFd::as_fd).collect();
        // A launcher that fails stops reading, but its answer says more than our broken pipe.
        let _ = channel.send(&Order::Build(plan.into()), &[]).and_then(|()| channel.send(&streams, &pipes));
        let (answer, mut master) = channel.receive::<Result<Enforced>>().step(REACH)?;
        let enforced = answer?;
        console.master = master.pop();
        Ok(Prepared { tree, console, enforced, space })
    }
}

/// A complete sandbox whose command has not run. Dropping it takes the sandbox down.
pub struct Prepared {
    tree: Tree,
    console: Console,
    enforced: Enforced,
    space: Space,
}

/// Where the command's writes go on the host. The sandbox holds each file to the limit, but not their total.
#[derive(Clone)]
pub struct Space {
    pub folders: Vec<PathBuf>,
    pub limit: u64,
}

impl Prepared {
    pub fn space(&self) -> &Space {
        &self.space
    }

    pub fn enforced(&self) -> &Enforced {
        &self.enforced
    }

    pub fn network(&self) -> Network {
        Network(self.handle())
    }

    pub fn handle(&self) -> Handle {
        self.tree.handle.clone()
    }

    /// Executes the command. With [`Stdio::Inherit`](crate::Stdio::Inherit), the terminal and this
    /// process's signals are the command's until it ends.
    pub fn start(self) -> Result<Running> {
        let Self { mut tree, console, .. } = self;
        let handle = tree.handle.clone();
        let session = console.open(handle.clone()).step("take over the terminal and signals")?;
        handle.request(&Request::Start)?;
        let (sender, ended) = mpsc::channel();
        let watch = move || {
            let exit = session.serve(&tree.events).inspect_err(|_| tree.end());
            let _ = sender.send(exit.step("follow the sandbox, which was taken down"));
        };
        thread::Builder::new().name("sandbox".into()).spawn(watch).step("start a thread")?;
        Ok(Running { handle, ended })
    }
}

/// A sandbox whose command has started. Dropping it kills every process in it.
pub struct Running {
    handle: Handle,
    ended: Receiver<Result<Exit>>,
}

impl Running {
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Returns when the command has ended, all other processes in the sandbox are gone, their output
    /// is delivered, and the terminal and signals are as they were. At `timeout` all are killed.
    pub fn wait(self, timeout: Option<Duration>) -> Result<Exit> {
        match self.ended.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
            Ok(exit) => exit,
            Err(RecvTimeoutError::Timeout) => Ok(Exit::TimedOut),
            Err(lost) => Err(io::Error::other(lost)).step("follow the sandbox"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.handle.kill();
        let _ = self.ended.recv();
    }
}

/// Controls a sandbox from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Control>);

struct Control {
    channel: Channel,
    /// Keeps each answer with its request.
    turn: Mutex<()>,
}

impl Handle {
    /// Kills every process, frozen or not. The command's exit is then `Signal(9)`.
    pub fn kill(&self) {
        // To init this looks just like the death of this process.
        let _ = self.0.channel.0.shutdown(Shutdown::Write);
    }

    /// Returns once every process has been sent `SIGSTOP`. One that wakes itself is stopped again.
    /// Fails only if the sandbox has ended.
    pub fn freeze(&self) -> Result<()> {
        self.request(&Request::Freeze { reason: Reason::Brake, on: true }).map(drop)
    }

    pub fn thaw(&self) -> Result<()> {
        self.request(&Request::Freeze { reason: Reason::Brake, on: false }).map(drop)
    }

    /// Freezes or thaws while the caller works on the command's files. Neither undoes [`Self::freeze`].
    pub fn hold_still(&self, on: bool) -> Result<()> {
        self.request(&Request::Freeze { reason: Reason::Files, on }).map(drop)
    }

    /// The same while the caller measures what the command has written, which it may do meanwhile.
    pub fn hold_to_measure(&self, on: bool) -> Result<()> {
        self.request(&Request::Freeze { reason: Reason::Measuring, on }).map(drop)
    }

    /// Shows a line on the user's terminal in place of a frozen command's screen, which `None` brings back.
    /// Meanwhile keys are dropped, and Ctrl-C or a signal to end kills the command, since it could not react.
    pub fn notice(&self, line: Option<String>) -> Result<()> {
        self.request(&Request::Notice(line)).map(drop)
    }

    pub(crate) fn request(&self, request: &Request) -> Result<Vec<OwnedFd>> {
        let _turn = self.0.turn.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.channel.send(request, &[]).step(REACH)?;
        let (answer, fds) = self.0.channel.receive::<std::result::Result<(), Error>>().step(REACH)?;
        answer.map(|()| fds)
    }
}

/// The launcher and all beneath it.
struct Tree {
    handle: Handle,
    events: Channel,
    launcher: Option<Child>,
}

impl Tree {
    fn launch() -> io::Result<Self> {
        let (channel, their_channel) = Channel::pair()?;
        let (events, their_events) = Channel::pair()?;
        let launcher = Command::new("/proc/self/exe")
            .arg0(LAUNCHER_NAME)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(their_channel.0))
            .stdout(OwnedFd::from(their_events.0))
            .stderr(std::process::Stdio::null())
            .spawn()?;
        let handle = Handle(Arc::new(Control { channel, turn: Mutex::new(()) }));
        Ok(Self { handle, events, launcher: Some(launcher) })
    }

    /// For when init cannot say that all are gone: the launcher outlives every one of them.
    fn end(&mut self) {
        self.handle.kill();
        if let Some(mut launcher) = self.launcher.take() {
            let _ = launcher.wait();
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.handle.kill();
        // The kernel takes many milliseconds to dismantle the namespaces. Nobody need wait for it.
        if let Some(mut launcher) = self.launcher.take() {
            let _ = thread::Builder::new().spawn(move || launcher.wait());
        }
    }
}
