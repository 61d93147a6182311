//! PID 1 of the sandbox. When it exits, the kernel kills every process beneath it, and it exits
//! as soon as the caller's end of the control channel closes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};

use super::command::{self, Command};
use super::identity::{self, User};
use super::landlock::Rules;
use super::root::{self, Layout, Root};
use crate::error::{Context, Result};
use crate::wire::{Channel, Event, Request, Streams, readable, ready};
use crate::{Bound, Enforced, Exit, GATEWAY, Identity, Mechanism, Plan, advice, sys};

const REFREEZE_EVERY: Duration = Duration::from_millis(20);

pub fn run(plan: &Plan, layout: Layout, user: &User, [control, events, launcher]: [&Channel; 3]) {
    let built = Init::build(plan, layout, user, control).and_then(|built| {
        let shown = File::open("/proc").and_then(|proc| launcher.send(&(), &[proc.as_fd()]));
        shown.map(|()| built).step("have the sandbox's memory watched")
    });
    let (mut init, enforced, master) = match built {
        Ok(built) => built,
        Err(error) => return drop(control.send(&Err::<Enforced, _>(error), &[])),
    };
    // Only the speed of a freeze depends on it.
    let _ = sys::wake_promptly();
    let told = answer(control, Ok((enforced, master)));
    let exit = told.and_then(|()| init.serve(control, events)).unwrap_or(Exit::Signal(libc::SIGKILL));
    sys::signal_all(Signal::KILL);
    while rustix::io::retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
    drop(init.layer_locks);
    let _ = events.send(&Event::Ended(exit), &[]);
}

struct Init {
    command: Command,
    /// The command's terminal, of which init leads the session.
    terminal: Option<OwnedFd>,
    children: OwnedFd,
    layer_locks: Vec<File>,
    /// By `Reason`.
    frozen: [bool; 4],
}

impl Init {
    fn build(plan: &Plan, layout: Layout, user: &User, control: &Channel) -> Result<(Self, Enforced, Option<OwnedFd>)> {
        user.assume().needs("a user ID in a new namespace", advice::namespaces)?;
        rustix::process::setsid().step("start a session")?;
        rustix::system::sethostname(plan.hostname.as_bytes())
            .needs("privileges in a new namespace", advice::namespaces)?;
        socket(false, true)
            .and_then(|socket| sys::raise_loopback(socket.as_fd(), GATEWAY))
            .step("set up the loopback interface")?;
        let open_files = layout.callers_open_files;
        let Root { writable, layer_locks } = root::enter(plan, layout, user)?;
        identity::drop_privileges().step("drop capabilities")?;
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .step("shield the sandbox's first process")?;
        std::env::set_current_dir(&plan.cwd).step(format_args!("enter {} in the sandbox", plan.cwd.display()))?;

        let (streams, pipes) = control.receive::<Streams>().step("receive the standard streams")?;
        let (master, terminal) = streams.terminal.then(open_terminal).transpose().step("open a terminal")?.unzip();
        // SIGTTOU would stop the command as it puts itself in the terminal's foreground.
        sys::block_only(&[Signal::CHILD, Signal::TTOU]);
        let children = sys::signal_fd(Signal::CHILD).step("watch for exits")?;
        let rules = Rules::new(plan, writable)?;
        let enforced = enforced(plan, user, rules.abi);
        let command = Command::fork(plan, rules, open_files, &streams, pipes, terminal.as_ref())?;
        Ok((Self { command, terminal, children, layer_locks, frozen: [false; 4] }, enforced, master))
    }

    /// Returns when the command ends, or fails when the caller is gone.
    fn serve(&mut self, control: &Channel, events: &Channel) -> io::Result<Exit> {
        loop {
            let timeout = self.is_frozen().then_some(REFREEZE_EVERY);
            let [request, child] = ready([readable(control), readable(&self.children)], timeout)?;
            if child && let Some(exit) = self.reap(events)? {
                return Ok(exit);
            }
            if request {
                answer(control, self.grant(control.receive()?.0, events).map(|fd| ((), fd)))?;
            } else if self.is_frozen() {
                // A timer set beforehand can deliver SIGCONT.
                sys::signal_all(Signal::STOP);
            }
        }
    }

    fn reap(&self, events: &Channel) -> io::Result<Option<Exit>> {
        rustix::io::read(&self.children, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
        while let Some((pid, status)) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)? {
            if pid != self.command.pid {
                continue;
            }
            let exit = status.exit_status().map(Exit::Code);
            if let Some(exit) = exit.or(status.terminating_signal().map(Exit::Signal)) {
                return Ok(Some(exit));
            }
            // The command can stop as often as it likes, and must not make init wait.
            let [has_room] = ready([Some((events.as_fd(), PollFlags::OUT))], Some(Duration::ZERO))?;
            if has_room && !self.is_frozen() {
                events.send(&Event::Stopped, &[])?;
            }
        }
        Ok(None)
    }

    fn grant(&mut self, request: Request, events: &Channel) -> Result<Option<OwnedFd>> {
        match request {
            Request::Socket { ipv6, datagram } => {
                return socket(ipv6, datagram).map(Some).step("make a socket in the sandbox");
            }
            Request::Start => self.start()?,
            Request::Freeze { reason, on } => {
                let was_frozen = self.is_frozen();
                self.frozen[reason as usize] = on;
                if self.is_frozen() {
                    sys::signal_all(Signal::STOP);
                } else if was_frozen {
                    // Children first, or a shell could wake to find its job stopped.
                    for &pid in processes(Path::new("/proc")).iter().rev() {
                        let _ = kill_process(pid, Signal::CONT);
                    }
                    sys::signal_all(Signal::CONT);
                }
            }
            Request::Signal(number) => self.forward(Signal::from_named_raw(number)),
            Request::Notice(text) => events.send(&Event::Notice(text), &[]).step("show a notice")?,
        }
        Ok(None)
    }

    fn start(&self) -> Result<()> {
        if self.is_frozen() {
            return Err(io::Error::other("the sandbox is frozen")).step("start the command");
        }
        self.command.start()
    }

    /// What a terminal sends goes to its foreground job, and the rest to the command.
    fn forward(&self, signal: Option<Signal>) {
        let Some(signal) = signal else { return };
        let command = self.command.pid;
        let job = self.terminal.as_ref().and_then(|tty| rustix::termios::tcgetpgrp(tty).ok());
        // To `kill`, group 1 would mean every process.
        let job = job.filter(|job| !job.is_init()).unwrap_or(command);
        let to_job = [Signal::INT, Signal::QUIT, Signal::TSTP, Signal::HUP].contains(&signal);
        if to_job {
            let _ = kill_process_group(job, signal);
        }
        if !to_job || signal == Signal::HUP && job != command {
            let _ = kill_process(command, signal);
        }
    }

    fn is_frozen(&self) -> bool {
        self.frozen.contains(&true)
    }
}

/// All but init, by rising ID.
pub fn processes(proc: &Path) -> Vec<Pid> {
    let entries = std::fs::read_dir(proc).into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|pid| !pid.is_init()).collect()
}

fn answer<T: serde::Serialize>(control: &Channel, outcome: Result<(T, Option<OwnedFd>)>) -> io::Result<()> {
    match outcome {
        Ok((value, fd)) => control.send(&Result::Ok(value), fd.as_ref().map(AsFd::as_fd).as_slice()),
        Err(error) => control.send(&Err::<T, _>(error), &[]),
    }
}

fn socket(ipv6: bool, datagram: bool) -> io::Result<OwnedFd> {
    let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let kind = if datagram { SocketType::DGRAM } else { SocketType::STREAM };
    Ok(socket_with(family, kind, SocketFlags::CLOEXEC, None)?)
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/pts/ptmx", flags, Mode::empty())?;
    unlockpt(&master)?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    Ok((master, terminal))
}

fn enforced(plan: &Plan, user: &User, landlock_abi: u32) -> Enforced {
    let [(_, processes), (_, file_size)] = command::rlimits(&plan.limits);
    // The kernel exempts root's user ID from RLIMIT_NPROC.
    let exempt = user.identity == Identity::MaskedRoot;
    let counted = if exempt { Mechanism::NotEnforced } else { Mechanism::Rlimit };
    Enforced {
        landlock_abi,
        identity: user.identity,
        processes: Bound { limit: processes, mechanism: counted },
        memory: Bound { limit: plan.limits.memory, mechanism: Mechanism::Sampled },
        file_size: Bound { limit: file_size, mechanism: Mechanism::Rlimit },
        temporary_space: Bound { limit: root::temporary_space(&plan.limits), mechanism: Mechanism::Tmpfs },
    }
}
