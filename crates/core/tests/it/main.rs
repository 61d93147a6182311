#![allow(clippy::unwrap_used, clippy::panic)]

mod approvals;
mod boundary;
mod contract;
mod gates;
mod outbox;
mod properties;
mod reports;
mod runaways;
mod sessions;
mod world;
