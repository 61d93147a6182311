//! The watch over a run: it holds the run's sandboxes still during a pause, and ends them when the run must end.

mod disk;
mod usage;

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use assent_authority::{Authority, Error, Motion, block_on};
use assent_core::text::printable;
use assent_core::{Halt, InstructionId, RunId, Subject};
use assent_enforce::proxy::Valve;
use assent_sandbox::{Exit, Handle, Prepared, Running};
use tokio::sync::oneshot;

use self::disk::Disk;
use crate::network::Wiring;
use crate::{Observer, Supervisor};

/// The exit code of a run that the brake or a budget ended.
pub const HALTED: u8 = 77;

/// Each run that this process works on has one, whether for its agent, its gates or its landing.
#[derive(Default)]
pub(crate) struct Watches(Mutex<HashMap<Work, Weak<Watch>>>);

type Work = (InstructionId, Option<RunId>);

pub(crate) struct Watch {
    shared: Arc<Shared>,
    /// Dropping it ends the thread that follows the ledger.
    _following: oneshot::Sender<()>,
}

struct Shared {
    authority: Authority,
    observer: Arc<dyn Observer>,
    subject: Subject,
    /// The ledger's size when the watch began. An earlier `stop` was not meant for this work.
    since: u64,
    /// Why the disk cannot take more of this work.
    overflow: OnceLock<String>,
    pace: Mutex<Pace>,
    changed: Condvar,
}

pub(crate) struct Pace {
    /// `None` once the watch has been dropped.
    motion: Option<Motion>,
    halt: Option<Halt>,
    sandboxes: Vec<Weak<Reins>>,
    /// Of the run's connections that belong to no sandbox.
    valves: Vec<Valve>,
    /// Time not spent halted, up to `moving_since`.
    worked: Duration,
    moving_since: Option<Instant>,
}

/// What holds one sandbox still.
pub(crate) struct Reins {
    handle: Handle,
    valve: Valve,
    /// Dropping it ends the thread that guards the disk.
    _guarding: mpsc::Sender<()>,
}

impl Supervisor {
    pub(crate) fn watch(&self, subject: &Subject) -> Result<Arc<Watch>> {
        let mut watches = self.watches.0.lock().unwrap_or_else(PoisonError::into_inner);
        watches.retain(|_, watch| watch.strong_count() > 0);
        let key = (subject.instruction, subject.run);
        if let Some(watch) = watches.get(&key).and_then(Weak::upgrade) {
            return Ok(watch);
        }
        let pace = Pace {
            motion: Some(self.journal().motion(subject)?),
            halt: None,
            sandboxes: Vec::new(),
            valves: Vec::new(),
            worked: Duration::ZERO,
            moving_since: None,
        };
        let shared = Arc::new(Shared {
            authority: self.authority.clone(),
            observer: self.observer.clone(),
            subject: subject.clone(),
            since: self.journal().read(|state| state.size()),
            overflow: OnceLock::new(),
            pace: pace.into(),
            changed: Condvar::new(),
        });
        drop(shared.keep_pace());
        let ((_following, dropped), follower) = (oneshot::channel(), shared.clone());
        std::thread::Builder::new().name("watch".into()).spawn(move || follower.follow(dropped))?;
        let watch = Arc::new(Watch { shared, _following });
        watches.insert(key, Arc::downgrade(&watch));
        Ok(watch)
    }
}

impl Watch {
    /// Waits out a pause, and fails if the run must end. No `pause` or `stop` returns while the guard is held.
    pub fn proceed(&self) -> Result<MutexGuard<'_, Pace>, Error> {
        let is_held = |pace: &mut Pace| pace.halt.is_some() && !pace.is_over();
        let pace = self.shared.changed.wait_while(self.shared.keep_pace(), is_held);
        let pace = pace.unwrap_or_else(PoisonError::into_inner);
        pace.halt.clone().map_or(Ok(pace), |halt| Err(Error::Halted(halt.into())))
    }

    /// The sandbox is watched for as long as its wiring lasts.
    pub fn start(&self, prepared: Prepared, wiring: &mut Wiring) -> Result<Running> {
        let mut pace = self.proceed()?;
        let (_guarding, ended) = mpsc::channel();
        let reins = Arc::new(Reins { handle: prepared.handle(), valve: wiring.valve.clone(), _guarding });
        pace.sandboxes.retain(|reins| reins.strong_count() > 0);
        pace.sandboxes.push(Arc::downgrade(wiring.reins.insert(reins)));
        let disk = Disk::new(prepared.space().clone(), self.shared.authority.journal().location().folder().into());
        let running = prepared.start()?;
        let (sandbox, shared) = (running.handle(), Arc::downgrade(&self.shared));
        std::thread::Builder::new().name("disk".into()).spawn(move || {
            let (why, shared) = (disk.guard(&sandbox, &ended)?, shared.upgrade()?);
            shared.overflow.set(printable(&why).into()).ok().map(|()| drop(shared.keep_pace()))
        })?;
        Ok(running)
    }

    pub fn include(&self, valve: Valve) {
        let mut pace = self.shared.pace();
        if pace.halt.is_some() {
            valve.shut();
        }
        pace.valves.push(valve);
    }

    /// Time spent paused does not count towards the timeout. A command that the brake ended has no exit to judge.
    pub fn wait(&self, running: Running, timeout: Duration) -> Result<Exit> {
        let worked = || self.shared.pace().worked();
        let (handle, deadline) = (running.handle(), worked().saturating_add(timeout));
        let (ended, timer) = mpsc::channel::<()>();
        let (exit, is_late) = std::thread::scope(|scope| {
            let timer = scope.spawn(move || {
                while let Some(left) = deadline.checked_sub(worked()) {
                    let left = left.max(Duration::from_millis(10));
                    if timer.recv_timeout(left) != Err(RecvTimeoutError::Timeout) {
                        return false;
                    }
                }
                handle.kill();
                true
            });
            let exit = running.wait(None);
            drop(ended);
            (exit, timer.join().unwrap_or(true))
        });
        self.check()?;
        Ok(if is_late { Exit::TimedOut } else { exit? })
    }

    /// Fails if the run must end.
    pub fn check(&self) -> Result<(), Error> {
        self.ended_by(false).map_or(Ok(()), |halt| Err(Error::Halted(halt.into())))
    }

    /// A command that `was_killed` during a pause was ended by the person at its terminal.
    pub fn ended_by(&self, was_killed: bool) -> Option<Halt> {
        let pace = self.shared.keep_pace();
        pace.halt.clone().filter(|_| pace.is_over() || was_killed)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.pace().motion = None;
    }
}

impl Shared {
    fn follow(&self, mut dropped: oneshot::Receiver<()>) {
        let mut ticks = self.authority.journal().ticks();
        let mut next = async || {
            tokio::select! { tick = ticks.changed() => tick.is_ok(), _ = &mut dropped => false }
        };
        while !self.keep_pace().is_over() && block_on(next()) {}
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the sandboxes into line with the ledger.
    fn keep_pace(&self) -> MutexGuard<'_, Pace> {
        let mut pace = self.pace();
        let Some(motion) = pace.motion.as_ref().filter(|_| !pace.is_over()) else { return pace };
        let mut halt = self.halt();
        if halt.is_none() && pace.moving_since.is_none() {
            // A `pause` that found the run at rest has returned, so it must be seen before anything moves.
            block_on(motion.begin());
            halt = self.halt();
        }
        let is_news = std::mem::replace(&mut pace.halt, halt.clone()) != halt;
        match halt {
            Some(halt) if is_news => self.hold(&mut pace, halt),
            Some(_) => pace.motion.iter().for_each(Motion::end),
            None if pace.moving_since.is_none() => pace.release(),
            None => {}
        }
        if is_news {
            self.changed.notify_all();
        }
        pace
    }

    fn halt(&self) -> Option<Halt> {
        if let Some(why) = self.overflow.get() {
            return Some(Halt::Spent(why.clone()));
        }
        Some(match self.authority.halt(&self.subject, self.since)? {
            Halt::Tripped(why) if !self.observer.is_attended() && !self.subject.stands_by => {
                Halt::Spent(format!("The loop breaker tripped: {why}. Nobody was at a terminal to be asked."))
            }
            halt => halt,
        })
    }

    /// A sandbox's requests fail only if it has ended.
    fn hold(&self, pace: &mut Pace, halt: Halt) {
        let sandboxes: Vec<_> = pace.sandboxes().collect();
        for reins in &sandboxes {
            reins.handle.freeze().ok();
            reins.valve.shut();
            if halt.is_final() {
                reins.handle.kill();
            }
        }
        pace.valves.iter().for_each(Valve::shut);
        (pace.worked, pace.moving_since) = (pace.worked(), None);
        pace.motion.iter().for_each(Motion::end);
        let Some(run) = self.subject.run.filter(|_| !sandboxes.is_empty() || halt.is_final()) else {
            return;
        };
        self.authority.journal().note_halt(run, halt.clone());
        if !halt.is_final() {
            let line = format!(
                "Assent: {} Use another terminal for that, or press Ctrl-C to end {run} and keep its change.",
                printable(&halt.to_string())
            );
            sandboxes.iter().for_each(|reins| drop(reins.handle.notice(Some(line.clone()))));
            self.observer.halted(run, &halt);
        }
    }
}

impl Pace {
    fn is_over(&self) -> bool {
        self.halt.as_ref().is_some_and(Halt::is_final)
    }

    fn release(&mut self) {
        for reins in self.sandboxes() {
            reins.valve.open();
            reins.handle.notice(None).and_then(|()| reins.handle.thaw()).ok();
        }
        self.valves.iter().for_each(Valve::open);
        self.moving_since = Some(Instant::now());
    }

    fn sandboxes(&self) -> impl Iterator<Item = Arc<Reins>> {
        self.sandboxes.iter().filter_map(Weak::upgrade)
    }

    fn worked(&self) -> Duration {
        self.worked + self.moving_since.map(|since| since.elapsed()).unwrap_or_default()
    }
}
