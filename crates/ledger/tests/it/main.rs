#![allow(clippy::unwrap_used, clippy::panic)]

mod bundle;
mod log;
mod oracles;
mod postgres;
mod processes;
mod rotation;
mod support;
mod tampering;
mod transfer;
mod watch;
