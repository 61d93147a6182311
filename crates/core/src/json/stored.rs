//! Reads back what Assent stored, which can nest deeper than `serde_json` follows in one go.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Result, Value};

/// Room for a record or a snapshot around a value that is itself as deep as `serde_json` reads.
const OUTER_LEVELS: usize = 16;
/// One record that cannot be read back closes a ledger, so nothing deeper is written.
pub(super) const READABLE_DEPTH: usize = 127 + OUTER_LEVELS;

/// For Assent's own records and snapshots, not for input.
pub fn stored<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).or_else(|error| match error.is_syntax() {
        true => serde_json::from_value(in_layers(serde_json::from_slice(bytes)?, OUTER_LEVELS)?),
        false => Err(error),
    })
}

/// Raw text is skipped without recursion, so each level that is taken apart here leaves one fewer to follow.
fn in_layers(raw: &RawValue, levels: usize) -> Result<Value> {
    let (text, inner) = (raw.get(), |raw| in_layers(raw, levels - 1));
    match serde_json::from_str(text) {
        Err(_) if levels > 0 && text.starts_with('[') => {
            serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(inner).collect()
        }
        Err(_) if levels > 0 && text.starts_with('{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            members.into_iter().map(|(key, raw)| Ok((key, inner(raw)?))).collect()
        }
        read => read,
    }
}
