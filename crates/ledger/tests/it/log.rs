//! Appending, reading and snapshots in one process.

use std::assert_matches;
use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;

use assent_ledger::{Error, Ledger, MAX_RECORD_BYTES, Pins};
use assent_testing::Scratch;
use tempfile::TempDir;

use crate::support::*;

assent_testing::also_on_postgres!(
    any_range_reads_back_in_both_directions,
    a_visitor_can_stop_and_holds_up_no_writer,
    dropping_an_append_discards_it_and_frees_the_lock,
    the_largest_record_fits_and_bad_ones_spoil_nothing,
    a_snapshot_of_any_size_survives_growth,
);

#[test]
fn any_range_reads_back_in_both_directions() {
    let mut random = fastrand::Rng::with_seed(1);
    let dir = Scratch::new();
    let mut ledger = Ledger::open(&dir).unwrap();
    let mut written = Vec::new();
    for _ in 0..40 {
        let batch: Vec<_> = (0..random.usize(0..70))
            .map(|_| vec![random.u8(11..); random.choice([0, 1, 400, 3000]).unwrap()])
            .collect();
        commit(&mut ledger, &batch);
        written.extend(batch);
    }
    let size = written.len() as u64;
    assert_eq!((ledger.size().unwrap(), ledger.get(size).unwrap()), (size, None));
    assert_eq!(ledger.get(u64::MAX).unwrap(), None);
    assert_eq!(read(&ledger, ..), written);
    for _ in 0..60 {
        let (start, end) = (random.u64(..size), random.u64(..size + 50));
        let expected: Vec<_> = (start..end.min(size)).map(|at| (at, written[at as usize].clone())).collect();
        assert!(read(&ledger, start..end).iter().eq(expected.iter().map(|(_, bytes)| bytes)));
        let mut back = Vec::new();
        let scanned = ledger.scan_back(start..end, |index, record| {
            back.push((index, record.to_vec()));
            ControlFlow::Continue(())
        });
        scanned.unwrap();
        assert!(back.iter().rev().eq(&expected));
        assert_eq!(ledger.get(start).unwrap().as_ref(), written.get(start as usize));
    }
}

#[test]
fn a_visitor_can_stop_and_holds_up_no_writer() {
    let dir = anywhere(100);
    let (reader, mut writer) = (Ledger::open(&dir).unwrap(), Ledger::open(&dir).unwrap());
    let mut seen = Vec::new();
    let scanned = reader.scan_back(.., |index, _| {
        commit(&mut writer, ["later"]);
        seen.push(index);
        if seen.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    scanned.unwrap();
    assert_eq!((seen, reader.size().unwrap()), (vec![99, 98], 102));
}

#[test]
fn dropping_an_append_discards_it_and_frees_the_lock() {
    let dir = anywhere(3);
    let mut ledger = Ledger::open(&dir).unwrap();
    let mut append = ledger.begin().unwrap();
    (3..80).for_each(|index| assert_eq!(append.push(b"lost").unwrap(), index));
    drop(append);
    commit(&mut Ledger::open(&dir).unwrap(), ["a"]);
    commit(&mut ledger, ["b"]);
    assert_eq!(read(&ledger, 3..), [b"a", b"b"]);
    let report = verify(&dir);
    assert_eq!((report.damage, report.size, report.unsigned), (None, 5, 2));
}

#[test]
fn the_largest_record_fits_and_bad_ones_spoil_nothing() {
    let dir = Scratch::new();
    let mut ledger = Ledger::open(&dir).unwrap();
    let large = vec![b'x'; MAX_RECORD_BYTES + 1];
    let mut append = ledger.begin().unwrap();
    assert_matches!(append.push(&large), Err(Error::RecordTooLarge(_)));
    assert_matches!(append.push(b"a\nb"), Err(Error::RecordHasNewline));
    assert_eq!(append.push(&large[1..]).unwrap(), 0);
    assert_eq!(append.push(b"small").unwrap(), 1);
    append.commit().unwrap();
    assert!(read(&ledger, ..) == [&large[1..], b"small"]);
}

#[test]
fn files_are_private_and_origins_unique() {
    let home = TempDir::new().unwrap();
    let dir = home.path().join("state?x=1/ledger");
    assert_matches!(Ledger::open_existing(&dir), Err(Error::NotFound(_)));
    assert!(!dir.exists());
    let mut ledger = Ledger::open(&dir).unwrap();
    extend(&mut ledger, 0..12);
    ledger.checkpoint().unwrap();
    ledger.save_snapshot(12, b"state").unwrap();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> = fs::read_dir(&dir).unwrap().map(|file| mode(file.unwrap().path())).collect();
    assert_eq!((mode(dir), modes), (0o700, vec![0o600; 7]));
    let other = Ledger::open(home.path().join("other")).unwrap();
    assert_ne!(ledger.verifier_key().origin(), other.verifier_key().origin());
}

#[test]
fn a_lost_key_is_never_replaced() {
    let dir = signed(3);
    let key = dir.path().join("key");
    fs::write(&key, "assent-key 1\ncut").unwrap();
    assert_matches!(Ledger::open(&dir), Err(Error::MissingKey(_)));
    fs::remove_file(&key).unwrap();
    assert_matches!(Ledger::open(&dir), Err(Error::MissingKey(_)));
    assert_matches!(Ledger::open_existing(&dir), Err(Error::MissingKey(_)));
    assert!(!key.exists());
}

#[test]
fn an_interrupted_creation_is_finished() {
    let steps: [&[&str]; 3] = [&[], &["checkpoint"], &["checkpoint", "ledger.db", "ledger.db-wal", "ledger.db-shm"]];
    for undone in steps {
        let dir = signed(0);
        fs::rename(dir.path().join("key"), dir.path().join("key-unfinished")).unwrap();
        undone.iter().for_each(|name| fs::remove_file(dir.path().join(name)).unwrap());
        assert_matches!(Ledger::open_existing(&dir), Err(Error::NotFound(_)));
        commit(&mut Ledger::open(&dir).unwrap(), ["a"]);
        assert_eq!(verify(&dir).damage, None);
    }
}

#[test]
fn newer_formats_are_refused() {
    let dir = signed(1);
    let ledger = Ledger::open_existing(&dir).unwrap();
    database(&dir).execute_batch("PRAGMA user_version = 2").unwrap();
    assert_matches!(Ledger::open(&dir), Err(Error::NewerFormat { found: 2, .. }));
    assert_matches!(ledger.verify(&Pins::default()), Err(Error::NewerFormat { .. }));
    fs::write(dir.path().join("key"), "assent-key 3\n").unwrap();
    assert_matches!(Ledger::open(&dir), Err(Error::NewerFormat { found: 3, .. }));
}

#[test]
fn short_commands_keep_the_write_ahead_log_short() {
    let dir = TempDir::new().unwrap();
    for _ in 0..100 {
        commit(&mut Ledger::open(&dir).unwrap(), [[b'x'; 3000]]);
        assert!(fs::metadata(dir.path().join("ledger.db-wal")).unwrap().len() <= 256 << 10);
    }
    assert_eq!(verify(&dir).size, 100);
}

#[test]
fn a_snapshot_of_any_size_survives_growth() {
    let dir = anywhere(70);
    let mut ledger = Ledger::open(&dir).unwrap();
    assert_eq!(ledger.snapshot().unwrap(), None);
    assert_matches!(ledger.save_snapshot(71, b""), Err(Error::OutOfRange { .. }));
    for size in 0..=70 {
        ledger.save_snapshot(size, &record(size)).unwrap();
        commit(&mut ledger, ["more"]);
        assert_eq!(ledger.snapshot().unwrap(), Some((size, record(size))));
    }
}

#[test]
fn edited_stale_and_foreign_snapshots_are_ignored() {
    let dir = signed(5);
    let fork = copy(&dir);
    let mut ledger = Ledger::open(&dir).unwrap();
    commit(&mut ledger, ["ours"]);
    ledger.save_snapshot(6, b"state").unwrap();
    let saved = fs::read(dir.path().join("snapshot")).unwrap();
    let load = |dir: &TempDir, bytes: &[u8]| {
        fs::write(dir.path().join("snapshot"), bytes).unwrap();
        Ledger::open(dir).unwrap().snapshot().unwrap()
    };
    for at in 0..saved.len() {
        let mut edited = saved.clone();
        edited[at] ^= 2;
        assert_eq!((load(&dir, &edited), load(&dir, &saved[..at])), (None, None));
    }
    assert_eq!(load(&fork, &saved), None);
    commit(&mut Ledger::open(&fork).unwrap(), ["theirs"]);
    assert_eq!(load(&fork, &saved), None);
    let twin = signed(5);
    commit(&mut Ledger::open(&twin).unwrap(), ["ours"]);
    assert_eq!(load(&twin, &saved), None);
    assert_eq!(load(&dir, &saved), Some((6, b"state".to_vec())));
}
