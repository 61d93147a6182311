//! Exports, and the mutation campaign.

use std::assert_matches;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use assent_ledger::DamageKind::*;
use assent_ledger::{Error, Ledger, Pins, verify_bundle};
use fastrand::Rng;
use tempfile::TempDir;

use crate::support::*;

const FILES: [&str; 4] = ["records.jsonl", "groups", "checkpoint", "verifier.key"];

fn exported(dir: &TempDir) -> TempDir {
    let bundle = TempDir::new().unwrap();
    Ledger::open_existing(dir).unwrap().export(&bundle).unwrap();
    bundle
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Truncating to nothing first would make ext4 flush the file each time.
fn overwrite(path: &Path, bytes: &[u8]) {
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
}

fn mutate(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let (mut bytes, mut lines) = (original.to_vec(), lines(original));
    let at = random.usize(..bytes.len());
    let (line, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    let kind = random.u8(..9);
    match kind {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes[at] = random.alphanumeric() as u8,
        2 => drop(bytes.remove(at)),
        3 => bytes.insert(at + random.usize(..2), random.choice(*b"\n\r 0+=A").unwrap()),
        4 => bytes.truncate(at),
        5 => drop(lines.remove(line)),
        6 => lines.insert(line + random.usize(..2), lines[other]),
        7 => lines.swap(line, other),
        _ => lines.truncate(line),
    }
    let mutated = if kind < 5 { bytes } else { lines.concat() };
    if mutated == original { mutate(original, random) } else { mutated }
}

#[test]
fn ten_thousand_mutations_are_all_caught_and_located() {
    let bundle = exported(&signed(70));
    let originals = FILES.map(|name| fs::read(bundle.path().join(name)).unwrap());
    for round in 0..10_000 {
        let file = [0, 0, 0, 1, 2, 3][round % 6];
        let (path, original) = (bundle.path().join(FILES[file]), &originals[file]);
        let mutated = mutate(original, &mut Rng::with_seed(round as u64));
        overwrite(&path, &mutated);
        match verify_bundle(&bundle, &Pins::default()) {
            Err(Error::NewerFormat { .. }) => assert_eq!(FILES[file], "groups"),
            report => {
                let damage = report.unwrap().damage;
                let shown = String::from_utf8_lossy(&mutated);
                let damage = damage.unwrap_or_else(|| panic!("missed:\n{shown}"));
                if file == 0 {
                    let pairs = lines(original).into_iter().zip(lines(&mutated));
                    assert_locates(&damage, pairs.take_while(|(a, b)| a == b).count() as u64);
                }
            }
        }
        overwrite(&path, original);
    }
    assert_eq!(verify_bundle(&bundle, &Pins::default()).unwrap().damage, None);
}

#[test]
fn a_cut_at_any_byte_is_located() {
    let bundle = exported(&signed(70));
    let path = bundle.path().join("records.jsonl");
    let original = fs::read(&path).unwrap();
    for length in 0..original.len() {
        overwrite(&path, &original[..length]);
        let damage = verify_bundle(&bundle, &Pins::default()).unwrap().damage.unwrap();
        let whole = original[..length].iter().filter(|byte| **byte == b'\n').count();
        assert_locates(&damage, whole as u64);
        assert_eq!(damage.kind, Truncated, "cut at {length}");
    }
}

#[test]
fn bundles_of_every_shape_hold_plain_lines_and_verify() {
    for size in [0, 1, 31, 32, 33, 64, 96, 97, 300] {
        let bundle = exported(&signed(size));
        let expected: Vec<_> = (0..size).flat_map(|n| [record(n), vec![b'\n']].concat()).collect();
        let path = bundle.path().join("records.jsonl");
        assert_eq!(fs::read(&path).unwrap(), expected);
        let report = verify_bundle(&bundle, &Pins::default()).unwrap();
        assert_eq!((report.damage, report.size, report.key_pinned), (None, size, false));

        fs::write(&path, [&expected[..], b"{}\n"].concat()).unwrap();
        let damage = verify_bundle(&bundle, &Pins::default()).unwrap().damage.unwrap();
        assert_eq!(damage.kind, Inserted);
        assert_locates(&damage, size);
    }
}

#[test]
fn integrity_bytes_stay_under_the_budget() {
    let dir = TempDir::new().unwrap();
    commit(&mut Ledger::open(&dir).unwrap(), vec![[b'x'; 400]; 1000]);
    let bundle = exported(&dir);
    let sizes = FILES.map(|name| fs::metadata(bundle.path().join(name)).unwrap().len());
    assert!(sizes[1..].iter().sum::<u64>() * 10_000 <= sizes[0] * 86, "{sizes:?}");
    assert_eq!(verify_bundle(&bundle, &Pins::default()).unwrap().damage, None);
}

#[test]
fn pins_expose_an_older_forked_or_foreign_bundle() {
    let dir = signed(40);
    let (older, fork) = (exported(&dir), copy(&dir));
    commit(&mut Ledger::open(&fork).unwrap(), ["other"; 30]);
    let mut ledger = Ledger::open(&dir).unwrap();
    extend(&mut ledger, 40..45);
    let pins = Pins { key: Some(ledger.verifier_key().into()), checkpoints: vec![ledger.checkpoint().unwrap()] };
    extend(&mut ledger, 45..100);
    assert_eq!(verify_bundle(exported(&dir), &pins).unwrap().damage, None);
    let foreign = exported(&signed(100));
    for (bundle, kind) in [(&older, Truncated), (&exported(&fork), Rewritten), (&foreign, Swapped)] {
        assert!(verify_bundle(bundle, &Pins::default()).unwrap().is_intact());
        assert_eq!(verify_bundle(bundle, &pins).unwrap().damage.unwrap().kind, kind);
    }
    assert!(!verify_bundle(&foreign, &Pins { checkpoints: Vec::new(), ..pins }).unwrap().is_intact());
}

#[test]
fn spoiled_copies_name_their_cause() {
    let dir = signed(5);
    let original = exported(&dir);
    let again = Ledger::open(&dir).unwrap().export(&original);
    assert_matches!(again, Err(Error::BundleExists(_)));
    let report = |bundle: &TempDir| verify_bundle(bundle, &Pins::default()).unwrap().to_string();
    let converted = copy(&original);
    for name in FILES {
        let bundle = copy(&original);
        fs::remove_file(bundle.path().join(name)).unwrap();
        assert!(report(&bundle).contains(&format!("`{name}` is missing")));
        let text = fs::read_to_string(original.path().join(name)).unwrap();
        fs::write(converted.path().join(name), text.replace('\n', "\r\n")).unwrap();
    }
    assert!(report(&converted).contains("CRLF"));
    fs::write(original.path().join("groups"), "assent-bundle 2\n").unwrap();
    assert_matches!(verify_bundle(&original, &Pins::default()), Err(Error::NewerFormat { .. }));
}
