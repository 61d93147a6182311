//! The one path from a request to a [`Permit`].
//!
//! A [`Journal`] is a project's ledger with its folded state and a thread that commits in groups. An [`Authority`] is a
//! journal under one contract. Futures here need no runtime, so blocking callers use [`block_on`].

mod authority;
mod books;
mod brake;
mod calls;
mod contracts;
mod error;
mod holders;
mod instructions;
mod journal;
mod motion;
mod outlet;
mod people;
mod permit;
mod queue;
mod remote;
mod reserve;
mod review;
mod round;
mod sessions;
mod threads;
mod writer;

pub use authority::{Authority, Ruling, Witness};
pub use books::Pen;
pub use brake::Braked;
pub use calls::{Answer, Call};
pub use error::{Error, Result};
pub use instructions::NewInstruction;
pub use journal::{Journal, Redactor};
pub use motion::Motion;
pub use people::random;
pub use permit::Permit;
pub use pollster::block_on;
pub use remote::{LONGEST_SILENCE, Line, Listener, Message, protocol_version};
pub use sessions::{LINK_LIFETIME, Proof, Vouched};
