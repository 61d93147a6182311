//! Turns a [`Plan`] into a confined process tree.
//!
//! ```no_run
//! use assent_sandbox::{Exit, Plan, Sandbox};
//!
//! assent_sandbox::enter_if_init();
//! let prepared = Sandbox::prepare(Plan::new("/bin/echo", ["hello"]))?;
//! let listener = prepared.network().listen_tcp(([127, 0, 0, 1], 80).into())?;
//! assert_eq!(prepared.start()?.wait(None)?, Exit::Code(0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The caller re-executes its own binary as a *launcher*, which makes the namespaces. Their PID 1,
//! *init*, builds the file system and forks the *command*. All three are in `inside`; the other
//! modules run in the caller.

mod advice;
mod console;
mod error;
mod inside;
mod network;
mod plan;
mod probe;
mod sandbox;
mod sys;
mod wire;

pub use advice::apparmor_profile;
pub use error::Error;
pub use inside::enter_if_init;
pub use network::Network;
pub use plan::{Bound, Enforced, Exit, GATEWAY, Identity, Limits, Mechanism, Mount, Plan, Programs, Stdio};
pub use probe::{Probe, probe};
pub use sandbox::{Handle, Prepared, Running, Sandbox, Space};
