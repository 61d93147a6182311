//! An append-only, signed RFC 6962 Merkle log of byte records, in a folder or in PostgreSQL.
//!
//! The log knows nothing of what a record means. `docs/ledger-format.md` describes its files.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! use assent_ledger::{Ledger, Pins};
//!
//! let mut ledger = Ledger::open(dir.path())?;
//! let mut append = ledger.begin()?;
//! let index = append.push(br#"{"type":"example"}"#)?;
//! append.commit()?;
//!
//! assert!(ledger.checkpoint()?.size() > index);
//! assert!(ledger.verify(&Pins::default())?.is_intact());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod append;
mod bundle;
mod chunk;
mod error;
mod files;
mod folder;
mod key;
mod ledger;
mod lineage;
mod location;
mod merkle;
mod note;
mod postgres;
mod proof;
mod reader;
mod report;
mod seal;
mod signing;
mod snapshot;
mod sqlite;
mod store;
mod transfer;
mod verify;
mod watch;

pub use append::{Append, MAX_RECORD_BYTES};
pub use bundle::{BUNDLE_RECORDS, verify_bundle};
pub use error::{Error, Result};
pub use ledger::Ledger;
pub use lineage::Lineage;
pub use location::Location;
pub use note::{Checkpoint, VerifierKey};
pub use postgres::{Database, Secret};
pub use proof::InclusionProof;
pub use report::{Damage, DamageKind, Report};
pub use seal::Seal;
pub use verify::Pins;
pub use watch::{Wake, Waker, Watch};

/// The version of the key, both databases and the export bundle.
const FORMAT: u32 = 1;
