//! What a stranger hands over: bundles, checkpoints, keys, proofs and receipts.

use std::fmt::{Debug, Display};
use std::fs;
use std::str::FromStr;

use assent_audit::Receipt;
use assent_core::{ActionId, Record};
use assent_fuzz::{fuzz, fuzz_text};
use assent_ledger::{Checkpoint, InclusionProof, Ledger, Lineage, Pins, verify_bundle};
use serde_json::json;
use tempfile::TempDir;

const FILES: [&str; 5] = ["records.jsonl", "groups", "verifier.key", "keys", "checkpoint"];

fn record(seq: u64) -> String {
    let action = json!({"kind": "http", "method": "GET", "url": format!("https://example.com/{seq}")});
    json!({
           "v": 1, "seq": seq, "time": "2026-01-01T00:00:00Z", "event": "decision", "id": format!("a{seq}"),
           "agent": "a", "instruction": "i0", "responsible": "a", "action": action, "verdict": "act", "reasons": [],
           "contract": "0".repeat(64), "digest": "0".repeat(64),
    "attempt": {"position": seq, "time": "2026-01-01T00:00:00Z"},
       })
    .to_string()
}

/// Its key has been rotated once, and the pins name the new key.
fn ledger() -> (TempDir, Ledger, Pins) {
    let folder = tempfile::tempdir().unwrap();
    let mut ledger = Ledger::open(folder.path().join("ledger")).unwrap();
    let mut append = ledger.begin().unwrap();
    (0..3).for_each(|seq| _ = append.push(record(seq).as_bytes()).unwrap());
    append.commit().unwrap();
    let key = Some(ledger.rotate_key().unwrap());
    let checkpoints = vec![ledger.checkpoint().unwrap()];
    (folder, ledger, Pins { key, checkpoints })
}

fn read_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let parsed = text.parse::<T>().ok()?;
    assert_eq!(parsed.to_string().replace('\n', " \r\n").parse().ok().as_ref(), Some(&parsed));
    Some(parsed)
}

#[test]
fn only_the_exported_records_make_an_intact_bundle() {
    let (folder, ledger, pins) = ledger();
    let bundle = folder.path().join("bundle");
    ledger.export(&bundle).unwrap();
    let genuine = FILES.map(|name| fs::read(bundle.join(name)).unwrap());
    fuzz(500, &[genuine.join(&1)], move |bytes| {
        let mut contents = bytes.split(|byte| *byte == 1);
        FILES.iter().for_each(|name| fs::write(bundle.join(name), contents.next().unwrap_or_default()).unwrap());
        let report = verify_bundle(&bundle, &pins);
        let is_intact = report.is_ok_and(|report| report.to_string().starts_with("intact"));
        assert!(!is_intact || fs::read(bundle.join(FILES[0])).unwrap() == genuine[0]);
        is_intact
    });
}

#[test]
fn notes_are_read_back_and_only_genuine_ones_hold() {
    let (_folder, ledger, pins) = ledger();
    let (proof, keys) = (ledger.inclusion_proof(1).unwrap(), pins.key.unwrap());
    let signed = proof.checkpoint.clone();
    let seeds = [proof.to_string(), keys.to_string(), signed.to_string(), signed.to_string().repeat(2)];
    fuzz_text(2000, &seeds, move |text| {
        let checkpoints = Checkpoint::parse_all(text).unwrap_or_default();
        for one in checkpoints.iter().filter(|one| keys.check(one).is_ok()) {
            assert_eq!((one.size(), one.root()), (signed.size(), signed.root()));
        }
        assert!(read_back::<Checkpoint>(text).is_none_or(|one| checkpoints == [one]));
        let other = read_back::<InclusionProof>(text);
        if let Some(other) = &other {
            // A stranger can sign any size, so the path is also walked without the signature.
            other.check_in(b"", &other.checkpoint).unwrap_err().to_string();
            if other.check(record(1).as_bytes(), keys.current()).is_ok() {
                assert_eq!((other.index, &other.path), (proof.index, &proof.path));
            }
        }
        read_back::<Lineage>(text).is_some() || other.is_some() || !checkpoints.is_empty()
    });
}

#[test]
fn a_receipt_proves_only_records_of_the_ledger() {
    let (_folder, ledger, pins) = ledger();
    let seed = serde_json::to_string_pretty(&Receipt::of(&ledger, ActionId(2)).unwrap()).unwrap();
    fuzz_text(500, &[seed], move |text| {
        let Ok(Ok(records)) = Receipt::parse(text).and_then(|receipt| receipt.check(&pins)) else { return false };
        for proven in records {
            let genuine = Record::decode(record(proven.seq).as_bytes()).unwrap();
            assert_eq!(proven.encode().unwrap(), genuine.encode().unwrap());
        }
        true
    });
}

#[test]
fn a_record_that_is_read_can_be_folded_and_written_again() {
    fuzz(2000, &[record(0)], |bytes| {
        let Ok(record) = Record::decode(bytes) else { return false };
        assent_core::State::default().apply(&Record::new(0, record.time, record.event.clone()));
        let stored = record.encode().unwrap();
        assert_eq!(Record::decode(&stored).unwrap().encode().unwrap(), stored);
        true
    });
}
