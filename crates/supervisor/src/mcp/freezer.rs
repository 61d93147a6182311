//! Freezes the server of a gateway that has no run around it, for as long as a pause lasts.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use assent_authority::Authority;
use assent_core::{Halt, Subject};

/// Calls are held at once, so only the server waits for this. To wake at each commit would slow every call.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Freezer(Sender<()>, JoinHandle<()>);

impl Freezer {
    pub fn start(
        authority: Authority,
        subject: Arc<Subject>,
        freeze: impl Fn(bool) + Send + 'static,
    ) -> io::Result<Self> {
        let ((going, ended), mut is_frozen) = (mpsc::channel(), false);
        let follow = move || {
            while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                let is_paused = matches!(authority.halt(&subject, u64::MAX), Some(Halt::Paused(_)));
                if std::mem::replace(&mut is_frozen, is_paused) != is_paused {
                    freeze(is_paused);
                }
            }
            if is_frozen {
                freeze(false);
            }
        };
        Ok(Self(going, thread::Builder::new().name("freezer".into()).spawn(follow)?))
    }

    /// Leaves the server thawed, so that it can exit.
    pub fn end(self) {
        drop(self.0);
        self.1.join().ok();
    }
}
