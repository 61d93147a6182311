//! Read-only questions to the ledger. Nothing here appends, and nothing has a second copy of the rules.

mod activity;
mod claims;
mod describe;
mod diagnose;
mod fold;
mod history;
mod receipt;
mod replay;
mod search;
mod standing;
mod suggest;
mod thread;
pub mod trace;

pub use activity::{Activity, GateTally, Tally};
pub use claims::{Answer, Audit, Claim, Point, Points, Remote, Scope, Standing, Terms, audit};
pub use describe::{Line, Tone, describe};
pub use diagnose::{Failure, Layer, diagnose};
pub use history::{Error, History, Result, decode};
pub use receipt::{Receipt, awaits_outcome};
pub use replay::{Derived, Redactor, Replay, Replayed, Totals};
pub use search::{Cursor, Filter, Found};
pub use standing::run_status;
pub use suggest::{Edit, Suggestion, Survey};
pub use thread::follow;
