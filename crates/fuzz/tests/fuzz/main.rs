//! Targets for the parsers that their crates export. The private ones have theirs beside them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod fuzz {
    mod detectors;
    mod proofs;
    mod rules;
}
