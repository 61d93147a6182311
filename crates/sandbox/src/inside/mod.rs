//! The re-executed binary: the launcher, init and the command. Each has one thread.

mod command;
mod identity;
mod init;
pub mod landlock;
mod memory;
mod programs;
mod root;
pub mod seccomp;

use std::fs::File;
use std::io::{self, ErrorKind::UnexpectedEof};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use self::identity::User;
use self::root::Layout;
use crate::error::{Context, Result};
use crate::sys::{self, Action};
use crate::wire::{Channel, Order};
use crate::{Enforced, Plan, advice};

pub const LAUNCHER_NAME: &str = "assent-sandbox-init";

const NAMESPACES: libc::c_int = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWNET;

/// Call this first in `main`. In a process started by [`Sandbox::prepare`](crate::Sandbox::prepare)
/// it becomes the sandbox and never returns; in any other it does nothing.
pub fn enter_if_init() {
    if std::env::args_os().next().is_none_or(|name| name != LAUNCHER_NAME) {
        return;
    }
    let Ok((control, events)) = take_channels() else { sys::exit(1) };
    match launch(&control, &events) {
        Ok((init, channel, memory_limit)) => {
            drop(control);
            if memory::watch(&channel, &events, memory_limit).is_err_and(|e| e.kind() != UnexpectedEof) {
                let _ = kill_process(init, Signal::KILL);
            }
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(init), WaitOptions::empty()));
        }
        Err(error) => drop(control.send(&Err::<Enforced, _>(error), &[])),
    }
    sys::exit(0)
}

/// The channels arrive as standard input and output. No other descriptor is kept.
fn take_channels() -> io::Result<(Channel, Channel)> {
    sys::close_inherited()?;
    let take = |fd: BorrowedFd| fd.try_clone_to_owned().map(|fd| Channel(fd.into()));
    let channels = (take(rustix::stdio::stdin())?, take(rustix::stdio::stdout())?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(null.as_fd())?;
    rustix::stdio::dup2_stdout(null.as_fd())?;
    Ok(channels)
}

/// Does what must be done from outside the namespaces, and forks init into them. Returns init,
/// a channel to it, and the memory limit.
fn launch(control: &Channel, events: &Channel) -> Result<(Pid, Channel, u64)> {
    sys::set_action(Signal::CHILD, Action::Default);
    let mut plan = receive_plan(control).step("read the plan")?;
    let mut layout = Layout::new(&mut plan)?;
    let user = User::choose(&mut layout)?;
    let (to_init, to_launcher) = Channel::pair().step("make a socket pair")?;
    let Some(init) = sys::fork(NAMESPACES).needs("new namespaces", advice::namespaces)? else {
        drop(to_init);
        if to_launcher.receive::<()>().is_ok() {
            init::run(&plan, layout, &user, [control, events, &to_launcher]);
        }
        sys::exit(0)
    };
    user.map_into(init).needs("a user ID in a new namespace", advice::namespaces)?;
    to_init.send(&(), &[]).step("start the sandbox's first process")?;
    Ok((init, to_init, plan.limits.memory))
}

fn receive_plan(control: &Channel) -> io::Result<Plan> {
    let mut early = Vec::new();
    loop {
        match control.receive()?.0 {
            Order::Mount(mount) => early.push(mount),
            Order::Build(mut plan) => {
                plan.mounts.extend(early);
                return Ok(*plan);
            }
        }
    }
}
