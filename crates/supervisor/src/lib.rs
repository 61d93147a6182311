//! Assembles a run from the other crates and watches it from start to end.
//!
//! A [`Site`] is a project and the user's surroundings. A [`Supervisor`] is a site under one contract: it can
//! [`run`](Supervisor::run) an agent and [`deliver`](Supervisor::deliver) its change.

mod assignment;
mod bench;
mod cell;
mod contracts;
mod deliver;
mod enforced;
mod examiner;
mod front;
mod groundwork;
mod hooks;
mod live;
mod mcp;
mod network;
mod observer;
mod profile;
mod pushes;
mod reads;
mod report;
mod rescue;
mod run;
mod server;
mod site;
mod socket;
mod storage;
mod supervisor;
mod turns;
mod watch;
mod worker;

pub use assent_gates::redact;
pub use assignment::Unservable;
pub use cell::own_program;
pub use contracts::{Source, Standing};
pub use deliver::{Delivered, Delivery, Landed, Wanted, discard, elsewhere, undo};
pub use examiner::whole_diff;
pub use front::call::BLOCK;
pub use hooks::Dialect;
pub use mcp::McpChoice;
pub use network::PROXY;
pub use observer::{Observer, Opening};
pub use report::Unfinished;
pub use run::{Ended, Order, Started};
pub use server::{SERVER_VARIABLE, Server};
pub use site::{Site, TOKEN_VARIABLE};
pub use socket::Verb;
pub use storage::{Choice, DATABASE_VARIABLE, PROJECT_VARIABLE, Storage};
pub use supervisor::Supervisor;
pub use watch::HALTED;
pub use worker::{Job, Worker};
