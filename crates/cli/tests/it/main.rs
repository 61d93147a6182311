//! Black-box tests of the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod agents;
mod api;
mod approvals;
mod brake;
mod contract;
mod docs;
mod everyday;
mod full_screen;
mod gates;
mod hooks;
mod interruptions;
mod ledger;
mod limits;
mod main_job;
mod manuals;
mod masking;
mod mcp;
mod operations;
mod promises;
mod pushes;
mod remote;
mod runaways;
mod support;
mod turns;
mod work;
