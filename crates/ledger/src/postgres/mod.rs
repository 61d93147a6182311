//! The shared store: any number of projects in one PostgreSQL database.

mod address;
mod connection;
mod database;
mod listener;
mod project;
mod secret;
mod sql;
mod tail;
mod tls;

pub use database::Database;
pub use project::Project;
pub use secret::Secret;
