//! A server that is an ordinary child process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use assent_authority::Authority;
use assent_core::Subject;
use assent_enforce::mcp::{Process, Server};
use rustix::process::{Pid, Signal, kill_process_group};

use super::freezer::Freezer;

/// A client waits about twice this long for the gateway before it uses force itself.
pub(super) const GRACE: Duration = Duration::from_secs(1);

pub(super) fn unconfined(command: Vec<String>, cwd: PathBuf, authority: Authority, subject: Arc<Subject>) -> Server {
    program(move |stdin, stdout| {
        let child = spawn(&command, &cwd, stdin, stdout)?;
        let group = Pid::from_child(&child);
        let freeze = move |on| _ = kill_process_group(group, if on { Signal::STOP } else { Signal::CONT });
        let freezer = Freezer::start(authority.clone(), subject.clone(), freeze)?;
        Ok(Box::new(|| {
            freezer.end();
            stop(child);
        }))
    })
}

/// `start` gets the program's standard input and output, and gives the way to stop it.
pub(super) fn program(
    start: impl Fn(OwnedFd, OwnedFd) -> Result<Box<dyn FnOnce() + Send>> + Send + Sync + 'static,
) -> Server {
    let process = move || {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let stop = start(stdin.into(), stdout.into())?;
        anyhow::Ok(Process { input: input.into(), output: output.into(), stop })
    };
    Server::Program(Arc::new(move || process().map_err(|error| format!("{error:#}"))))
}

pub(super) fn spawn(command: &[String], cwd: &Path, stdin: OwnedFd, stdout: OwnedFd) -> Result<Child> {
    let (program, args) = command.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    // In a group of its own, so that stopping a launcher such as npx stops the server too.
    command.args(args).current_dir(cwd).stdin(stdin).stdout(stdout).process_group(0);
    command.spawn().with_context(|| format!("cannot start the server {program}"))
}

/// For a child whose input has been closed.
pub(super) fn stop(mut child: Child) {
    for signal in [Signal::TERM, Signal::KILL] {
        let since = Instant::now();
        while since.elapsed() < GRACE {
            if !matches!(child.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        kill_process_group(Pid::from_child(&child), signal).ok();
    }
    child.wait().ok();
}
