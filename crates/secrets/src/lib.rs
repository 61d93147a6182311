//! Finds the credentials that a change adds ([`scan`]) and masks credentials in text ([`redact`]).
//!
//! `rules` recognise a secret by its shape or by what stands around it, `value` tells secrets from
//! placeholders, and `unwrap` undoes encodings and splitting so that the same rules run again.

mod change;
mod names;
mod noise;
mod place;
mod redact;
mod rules;
mod search;
mod text;
mod unwrap;
mod value;

pub use change::{FileChange, Finding, TooLarge, scan};
pub use redact::{redact, shorten};
pub use search::Limit;
