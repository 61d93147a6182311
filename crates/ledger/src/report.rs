//! The answer of a verification.

use std::fmt;
use std::ops::Range;

use crate::merkle::GROUP;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The first damage found. The other fields then describe only what was checked before it.
    pub damage: Option<Damage>,
    /// Records read.
    pub size: u64,
    /// Records at the end that no checkpoint covers.
    pub unsigned: u64,
    /// Whether the caller supplied the key, instead of trusting the one beside the records.
    pub key_pinned: bool,
    /// The size of the caller's checkpoint. Later records could have been removed unnoticed.
    pub pinned_size: Option<u64>,
}

impl Report {
    pub fn is_intact(&self) -> bool {
        self.damage.is_none()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(damage) = &self.damage {
            return write!(f, "damaged: {damage}");
        }
        write!(f, "intact: {}", records(self.size))?;
        if self.unsigned > 0 {
            write!(f, "\nNo checkpoint covers the last {} yet.", records(self.unsigned))?;
        }
        if !self.key_pinned {
            f.write_str(
                "\nThe key is not pinned, so a history signed anew with another key would pass. \
                 Give --key a copy kept elsewhere.",
            )?;
        }
        match self.pinned_size {
            None => f.write_str(
                "\nThe end is unproven, so an older copy would pass. \
                 Give --checkpoint one kept elsewhere.",
            ),
            Some(size) => write!(f, "\nThe pinned checkpoint proves the first {}.", records(size)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub kind: DamageKind,
    /// At most 32 record indexes that hold the first damage, where it can be located.
    pub range: Option<Range<u64>>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DamageKind {
    /// Records were edited or reordered.
    Altered,
    Deleted,
    Inserted,
    /// Records are missing from the end.
    Truncated,
    /// The records, the key or a checkpoint belong to another ledger.
    Swapped,
    /// The history is not the one that a checkpoint signed.
    Rewritten,
    /// A file is missing or cannot be parsed.
    Unreadable,
}

impl Damage {
    pub(crate) fn new(kind: DamageKind, detail: impl Into<String>) -> Self {
        Self { kind, range: None, detail: detail.into() }
    }

    /// Locates the damage at the start of `range`.
    pub(crate) fn within(self, range: Range<u64>) -> Self {
        let end = range.end.min(range.start.saturating_add(GROUP));
        Self { range: Some(range.start..end), ..self }
    }

    pub(crate) fn unreadable(name: &str) -> Self {
        Self::new(DamageKind::Unreadable, format!("the file `{name}` is missing or malformed"))
    }

    pub(crate) fn deleted(missing: Range<u64>) -> Self {
        Self::new(DamageKind::Deleted, "records were deleted").within(missing)
    }

    pub(crate) fn truncated(size: u64, expected: u64) -> Self {
        let detail = format!(
            "it held {} and now holds {size}, so it was cut short or restored from an older copy",
            records(expected)
        );
        Self::new(DamageKind::Truncated, detail).within(size..expected)
    }

    pub(crate) fn rewritten(size: u64) -> Self {
        let detail = format!("the history up to size {size} is not the one that was signed");
        Self::new(DamageKind::Rewritten, detail)
    }

    /// Damage in `range`, named by how the number of records found compares with the one written.
    pub(crate) fn changed(range: Range<u64>, found: u64, written: u64) -> Self {
        let (kind, what) = match found.cmp(&written) {
            std::cmp::Ordering::Less => (DamageKind::Deleted, "deleted"),
            std::cmp::Ordering::Equal => (DamageKind::Altered, "edited or reordered"),
            std::cmp::Ordering::Greater => (DamageKind::Inserted, "inserted"),
        };
        Self::new(kind, format!("records were {what}")).within(range)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)?;
        match &self.range {
            Some(Range { start, end }) if end - start > 1 => {
                write!(f, " (first damage in records {start} to {})", end - 1)
            }
            Some(range) => write!(f, " (first damage at record {})", range.start),
            None => Ok(()),
        }
    }
}

fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}
