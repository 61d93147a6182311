//! The HTTP API and the web console. They turn requests into calls on an [`Authority`](assent_authority::Authority),
//! and hold no policy.

mod access;
mod api;
mod app;
mod auth;
mod console;
mod input;
mod limits;
mod listen;
mod operations;
mod problem;
mod projects;
mod remote;
mod routes;
mod settings;

pub use access::sign_in_link;
pub use app::{App, Host, HostError, Landed};
pub use listen::{Front, Listen, PublicUrl, Server};
pub use projects::{Catalog, Project, Projects};
pub use settings::Settings;

/// A line for the operator.
fn warn(text: impl std::fmt::Display) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("assent: {text}\n").as_bytes()).ok();
}
