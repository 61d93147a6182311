//! Keys rotate, and what was signed or pinned before still verifies.

use std::fs;

use assent_ledger::{Checkpoint, DamageKind, Ledger, Lineage, Pins, verify_bundle};
use tempfile::TempDir;

use crate::support::*;

assent_testing::also_on_postgres!(old_bundles_and_pins_outlive_two_rotations, every_edit_to_the_list_of_keys_is_damage,);

fn pinning<K: Into<Lineage>>(key: K) -> Pins {
    Pins { key: Some(key.into()), ..Pins::default() }
}

fn exported(ledger: &Ledger) -> TempDir {
    let bundle = TempDir::new().unwrap();
    ledger.export(&bundle).unwrap();
    bundle
}

#[test]
fn old_bundles_and_pins_outlive_two_rotations() {
    let dir = anywhere(40);
    let mut running = Ledger::open(&dir).unwrap();
    let (first_key, early, old_bundle) = (running.verifier_key(), running.checkpoint().unwrap(), exported(&running));
    Ledger::open(&dir).unwrap().rotate_key().unwrap();
    extend(&mut running, 40..50);
    let keys = Ledger::open(&dir).unwrap().rotate_key().unwrap();
    assert_eq!(running.checkpoint().unwrap().check(keys.current()), Ok(()));

    let new_bundle = exported(&running);
    for key in [first_key.clone().into(), keys.current().clone().into(), keys.clone()] {
        let pins = Pins { checkpoints: vec![early.clone()], ..pinning::<Lineage>(key) };
        assert_eq!(running.verify(&pins).unwrap().damage, None);
        assert_eq!(verify_bundle(&new_bundle, &pins).unwrap().damage, None);
    }
    for pins in [pinning(first_key), pinning(keys.to_string().parse::<Lineage>().unwrap())] {
        assert_eq!(verify_bundle(&old_bundle, &pins).unwrap().damage, None);
    }
    assert_eq!(read(&Ledger::open(&dir).unwrap(), ..).len(), 50);
}

#[test]
fn a_retired_seed_is_erased() {
    let dir = signed(1);
    let stored = || fs::read_to_string(dir.path().join("key")).unwrap();
    let first = stored();
    Ledger::open(&dir).unwrap().rotate_key().unwrap();
    assert!(!stored().contains(first.lines().last().unwrap()));
}

#[test]
fn a_retired_key_signs_nothing_further_and_names_no_other_heir() {
    let dir = signed(40);
    let kept_copy = copy(&dir);
    let ledger = Ledger::open(&dir).unwrap();
    let pins = pinning(ledger.rotate_key().unwrap());
    let mut fork = Ledger::open(&kept_copy).unwrap();
    extend(&mut fork, 40..41);
    assert_eq!(refusal(ledger.check_extends(&fork.checkpoint().unwrap())), DamageKind::Rewritten);
    assert!(!verify_bundle(exported(&fork), &pins).unwrap().is_intact());
    fork.rotate_key().unwrap();
    assert!(!verify_bundle(exported(&fork), &pins).unwrap().is_intact());
}

#[test]
fn every_edit_to_the_list_of_keys_is_damage() {
    let dir = anywhere(3);
    let ledger = Ledger::open(&dir).unwrap();
    ledger.rotate_key().unwrap();
    let bundle = exported(&ledger);
    let path = bundle.path().join("keys");
    let genuine = fs::read(&path).unwrap();
    for at in 0..genuine.len() {
        let mut edited = genuine.clone();
        edited[at] ^= 1;
        fs::write(&path, edited).unwrap();
        assert!(!verify_bundle(&bundle, &Pins::default()).unwrap().is_intact(), "byte {at}");
    }
}

#[test]
fn every_published_checkpoint_binds_the_history() {
    let dir = signed(10);
    let fork_dir = copy(&dir);
    let (mut ledger, mut fork) = (Ledger::open(&dir).unwrap(), Ledger::open(&fork_dir).unwrap());
    commit(&mut ledger, ["kept"]);
    commit(&mut fork, ["replaced", "and carried on"]);
    let published = format!("{}\n{}", ledger.checkpoint().unwrap(), fork.checkpoint().unwrap());
    let checkpoints = Checkpoint::parse_all(&published.replace('\n', "\r\n")).unwrap();
    assert_eq!(checkpoints.len(), 2);
    let report = fork.verify(&Pins { checkpoints, key: None }).unwrap();
    assert_eq!(report.damage.unwrap().kind, DamageKind::Rewritten);
    assert!(Checkpoint::parse_all("").is_err());
}
