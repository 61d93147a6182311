//! A journal whose ledger is on a server.
//!
//! The machine keeps a mirror of the state, to read and to see the brake. Whatever writes is an [`Operation`], which
//! the server carries out under its lock, as the token's member, with the code that a local command uses.

mod consent;
mod copy;
mod duties;
mod link;
mod mirror;
mod outbox;
mod protocol;
mod serve;
mod vanished;

pub(crate) use self::link::Link;
pub use self::link::{Line, Listener};
pub(crate) use self::protocol::Operation;
pub use self::protocol::{Message, protocol_version};
pub use self::vanished::LONGEST_SILENCE;
