//! Where a journal's records go.

use std::sync::Arc;

use assent_core::Event;

use crate::Result;
use crate::queue::{Job, Queue};
use crate::remote::Link;

pub(crate) enum Outlet {
    Writer(Arc<Queue>),
    Server(Arc<Link>),
}

impl Outlet {
    /// Nobody waits for this event, and it is kept until it can be written.
    pub fn ride(&self, event: Event) -> Result<()> {
        match self {
            Self::Writer(queue) => queue.push(Job::Ride(event.into())),
            Self::Server(link) => link.ride(event),
        }
    }

    /// Whether the state is current, and an event that rides now can be expected to be durable within moments.
    pub fn keeps_up(&self) -> bool {
        match self {
            Self::Writer(queue) => queue.keeps_up(),
            Self::Server(link) => link.keeps_up(),
        }
    }

    pub fn link(&self) -> Option<&Link> {
        if let Self::Server(link) = self { Some(link) } else { None }
    }
}
