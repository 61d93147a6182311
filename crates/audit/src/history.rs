//! Records, from a ledger or from an exported bundle.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use assent_core::Record;
use assent_ledger::{BUNDLE_RECORDS, Ledger, MAX_RECORD_BYTES, Pins, Report};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("record {0} cannot be read: {1}")]
    Unreadable(u64, String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Ledger(#[from] assent_ledger::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub enum History {
    /// Each record is authenticated as it is read.
    Ledger(Box<Ledger>),
    /// Nothing in it can be believed until [`History::verify`] has found it intact.
    Bundle(PathBuf),
}

impl History {
    pub fn verify(&self, pins: &Pins) -> Result<Report> {
        Ok(match self {
            Self::Ledger(ledger) => ledger.verify(pins)?,
            Self::Bundle(dir) => assent_ledger::verify_bundle(dir, pins)?,
        })
    }

    /// Visits the records before position `end`, oldest first.
    pub(crate) fn each(&self, end: u64, mut visit: impl FnMut(Record)) -> Result<()> {
        match self {
            Self::Ledger(ledger) => {
                scan(ledger, 0..end, |index, bytes| decode(index, bytes).map(&mut visit).map(ControlFlow::Continue))
            }
            Self::Bundle(dir) => {
                let (mut file, mut line) = (BufReader::new(File::open(dir.join(BUNDLE_RECORDS))?), Vec::new());
                for index in 0..end {
                    line.clear();
                    if file.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                        break;
                    }
                    let record = line.strip_suffix(b"\n").unwrap_or(&line);
                    if record.len() > MAX_RECORD_BYTES {
                        return Err(Error::Unreadable(index, format!("it is over {} MiB", MAX_RECORD_BYTES >> 20)));
                    }
                    visit(decode(index, record)?);
                }
                Ok(())
            }
        }
    }
}

/// [`Ledger::scan`] with a visitor that can fail.
pub(crate) fn scan<E: From<Error>>(
    ledger: &Ledger,
    range: Range<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let mut failure = Ok(());
    ledger
        .scan(range, |index, bytes| {
            visit(index, bytes).unwrap_or_else(|error| {
                failure = Err(error);
                ControlFlow::Break(())
            })
        })
        .map_err(Error::from)?;
    failure
}

/// Ids are positions, so a record that is not where it says it is cannot be used.
pub fn decode(index: u64, bytes: &[u8]) -> Result<Record> {
    match Record::decode(bytes) {
        Ok(record) if record.seq == index => Ok(record),
        Ok(record) => Err(Error::Unreadable(index, format!("it is numbered {}", record.seq))),
        Err(problem) => Err(Error::Unreadable(index, problem)),
    }
}

pub(crate) fn get(ledger: &Ledger, index: u64) -> Result<Option<Record>> {
    ledger.get(index)?.map(|bytes| decode(index, &bytes)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_of_a_bundle_is_refused() {
        let bundle = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/dev/zero", bundle.path().join(BUNDLE_RECORDS)).unwrap();
        let error = History::Bundle(bundle.path().into()).each(1, drop).unwrap_err();
        assert_eq!(error.to_string(), "record 0 cannot be read: it is over 64 MiB");
    }
}
