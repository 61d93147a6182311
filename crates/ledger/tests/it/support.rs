use std::fs;
use std::ops::{ControlFlow, Range, RangeBounds};
use std::path::Path;

use assent_ledger::{Damage, DamageKind, Error, Ledger, Location, Pins, Report};
use assent_testing::Scratch;
use tempfile::TempDir;

pub fn record(index: u64) -> Vec<u8> {
    format!(r#"{{"n":{index},"text":"record"}}"#).into_bytes()
}

pub fn commit<T: AsRef<[u8]>>(ledger: &mut Ledger, records: impl IntoIterator<Item = T>) {
    let mut append = ledger.begin().unwrap();
    for record in records {
        append.push(record.as_ref()).unwrap();
    }
    append.commit().unwrap();
}

/// Appends numbered records in commits of ten.
pub fn extend(ledger: &mut Ledger, range: Range<u64>) {
    for start in range.clone().step_by(10) {
        commit(ledger, (start..range.end.min(start + 10)).map(record));
    }
}

/// A closed ledger of `size` signed records.
pub fn signed(size: u64) -> TempDir {
    let dir = TempDir::new().unwrap();
    fill(&dir, size);
    dir
}

/// The same, in whichever store this run of the test is for.
pub fn anywhere(size: u64) -> Scratch {
    let place = Scratch::new();
    fill(&place, size);
    place
}

pub fn fill(place: impl Into<Location>, size: u64) {
    let mut ledger = Ledger::open(place).unwrap();
    extend(&mut ledger, 0..size);
    ledger.checkpoint().unwrap();
}

pub fn read(ledger: &Ledger, range: impl RangeBounds<u64>) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    let scanned = ledger.scan(range, |_, record| {
        records.push(record.to_vec());
        ControlFlow::Continue(())
    });
    scanned.unwrap();
    records
}

pub fn copy(dir: impl AsRef<Path>) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

pub fn database(dir: &TempDir) -> rusqlite::Connection {
    rusqlite::Connection::open(dir.path().join("ledger.db")).unwrap()
}

pub fn verify(dir: impl Into<Location>) -> Report {
    Ledger::open_existing(dir).unwrap().verify(&Pins::default()).unwrap()
}

pub fn refusal<T>(result: Result<T, Error>) -> DamageKind {
    match result.err() {
        Some(Error::Damaged(damage)) => damage.kind,
        other => panic!("expected damage, got {other:?}"),
    }
}

pub fn assert_locates(damage: &Damage, index: u64) {
    let range = damage.range.clone().unwrap();
    assert!(range.contains(&index) && range.end - range.start <= 32, "{index}: {damage}");
}
