//! A scratch project with its own home and state, and servers on loopback.

mod agent;
mod api;
mod going;
mod project;
mod server;
mod session;

use std::time::{Duration, Instant};

pub use agent::{Agent, KEY, code};
pub use api::{Api, Background, Reply};
pub use going::Going;
pub use project::{Project, Ran, install};
pub use server::Server;
pub use session::Session;

/// Polls until there is an answer. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A token of a provider's shape, made here so that no file holds one.
pub fn dummy_token() -> String {
    let alphabet = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let body =
        assent_core::Digest::of("dummy").0.into_iter().chain(*b"Az9q").map(|byte| alphabet[byte as usize % 62] as char);
    ["gh", "p_"].concat() + &body.collect::<String>()
}
