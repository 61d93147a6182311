//! A private PostgreSQL server for tests, and a way to run a test on both stores.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod relay;
mod scratch;
mod server;

use std::cell::Cell;

pub use relay::Relay;
pub use scratch::{SECRET, Scratch, connect, locate};
pub use server::Postgres;

thread_local! {
    static IS_ON_POSTGRES: Cell<bool> = const { Cell::new(false) };
}

/// Runs the named tests of this module once more. Their fixtures ask [`database_for_this_test`].
#[macro_export]
macro_rules! also_on_postgres {
    ($($test:ident),+ $(,)?) => {
        mod on_postgres {
            $(#[test]
            fn $test() {
                $crate::on_postgres(super::$test);
            })+
        }
    };
}

pub fn on_postgres(test: fn()) {
    IS_ON_POSTGRES.set(true);
    test();
    IS_ON_POSTGRES.set(false);
    assert!(server::has_been_used(), "the test never asked for a database");
}

/// The URL of a new database, in the second run of a test.
pub fn database_for_this_test() -> Option<String> {
    IS_ON_POSTGRES.get().then(|| Postgres::shared().database())
}
