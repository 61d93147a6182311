//! Sleeping until the log grows.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::inotify;
use rustix::io::{self, Errno};

use crate::error::At;
use crate::{Result, files};

/// Closing an inotify descriptor can take many milliseconds, which a short command would feel.
/// So a watch polls while it is this young, and for good if the user's inotify limit is spent.
const YOUTH: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Reading a database costs about as much as a commit, which catches up anyway. So news waits this long after either.
const QUIET: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Another connection, or perhaps this one, has committed since the last such answer.
    Grown,
    /// [`Waker::wake`] was called.
    Woken,
    /// Look at the log anyway: a writer can die between committing and announcing it.
    TimedOut,
}

/// Made by [`Ledger::watch`](crate::Ledger::watch). It does not borrow the ledger.
#[derive(Debug)]
pub struct Watch {
    waker: Waker,
    news: News,
}

#[derive(Debug)]
enum News {
    Turn(Turn),
    /// An event that a [`Bell`] sets.
    Rung {
        event: Arc<OwnedFd>,
        quiet_until: Instant,
    },
}

#[derive(Debug)]
struct Turn {
    path: PathBuf,
    /// Each commit writes its own, different, value here once it is visible.
    file: File,
    seen: [u8; 8],
    inotify: Option<OwnedFd>,
    subscribe_at: Option<Instant>,
}

/// Ends the current or the next [`Watch::wait`], from any thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn wake(&self) {
        // This fails only if the counter is full, and then a wake-up is pending.
        let _ = io::write(&self.0, &1u64.to_ne_bytes());
    }
}

/// Tells a watch that the log has grown.
pub(crate) struct Bell(Weak<OwnedFd>);

impl Bell {
    /// False once the watch is gone.
    pub fn ring(&self) -> bool {
        self.0.upgrade().map(|event| Waker(event).wake()).is_some()
    }
}

impl Watch {
    pub(crate) fn of_folder(dir: &Path) -> Result<Self> {
        let (path, subscribe_at) = (dir.join(files::TURN), Some(Instant::now() + YOUTH));
        let mut turn = Turn { file: files::open_private(&path)?, path, seen: [0; 8], inotify: None, subscribe_at };
        turn.has_changed()?;
        Ok(Self { waker: Waker(event()?), news: News::Turn(turn) })
    }

    pub(crate) fn with_bell() -> Result<(Self, Bell)> {
        let rung = event()?;
        let bell = Bell(Arc::downgrade(&rung));
        Ok((Self { waker: Waker(event()?), news: News::Rung { event: rung, quiet_until: Instant::now() } }, bell))
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Says that the caller has just seen the log's end.
    pub fn caught_up(&mut self) {
        if let News::Rung { quiet_until, .. } = &mut self.news {
            *quiet_until = Instant::now() + QUIET;
        }
    }

    /// Blocks until something happens. Nothing that happened since the last call is missed.
    pub fn wait(&mut self, timeout: Duration) -> Result<Wake> {
        let started = Instant::now();
        loop {
            if take_event(&self.waker.0) {
                return Ok(Wake::Woken);
            }
            let has_grown = match &mut self.news {
                News::Turn(turn) => turn.has_changed()?,
                News::Rung { event, quiet_until } => *quiet_until <= Instant::now() && take_event(event),
            };
            if has_grown {
                self.caught_up();
                return Ok(Wake::Grown);
            }
            match timeout.checked_sub(started.elapsed()) {
                Some(left) => self.sleep(left)?,
                None => return Ok(Wake::TimedOut),
            }
        }
    }

    fn sleep(&self, left: Duration) -> Result<()> {
        let (news, left) = match &self.news {
            News::Turn(Turn { inotify: None, .. }) => (None, left.min(POLL_INTERVAL)),
            News::Turn(turn) => (turn.inotify.as_ref(), left),
            News::Rung { event, quiet_until } => match quiet_until.checked_duration_since(Instant::now()) {
                Some(quiet) => (None, left.min(quiet)),
                None => (Some(&**event), left),
            },
        };
        let sources = [&*self.waker.0].into_iter().chain(news);
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        match poll(&mut sources, Timespec::try_from(left).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).at(Path::new("poll")),
        }
        if let News::Turn(Turn { inotify: Some(inotify), .. }) = &self.news {
            let _ = io::read(inotify, &mut [0; 1024]);
        }
        Ok(())
    }
}

impl Turn {
    fn has_changed(&mut self) -> Result<bool> {
        if self.subscribe_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.inotify = subscribe(&self.path).ok();
        }
        let before = self.seen;
        self.file.read_at(&mut self.seen, 0).at(&self.path)?;
        Ok(self.seen != before)
    }
}

fn event() -> Result<Arc<OwnedFd>> {
    eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map(Arc::new).at(Path::new("eventfd"))
}

fn take_event(event: &OwnedFd) -> bool {
    io::read(event, &mut [0; 8]).is_ok()
}

fn subscribe(path: &Path) -> io::Result<OwnedFd> {
    let inotify = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
    inotify::add_watch(&inotify, path, inotify::WatchFlags::MODIFY)?;
    Ok(inotify)
}
