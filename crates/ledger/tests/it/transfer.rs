//! Moves, backups and restores keep every proof, and never leave two copies that take records.

use std::assert_matches;
use std::thread;

use assent_ledger::{DamageKind, Error, Ledger, Location, Pins, Seal};
use assent_testing::{Postgres, Relay, Scratch, connect};

use crate::support::*;

assent_testing::also_on_postgres!(
    a_backup_grows_and_is_restored_under_a_new_key,
    a_move_under_load_loses_no_acknowledged_record,
    nothing_is_copied_over_another_ledger,
);

fn in_database() -> Scratch {
    Scratch::at(Some(Postgres::shared().database()))
}

fn takes_records(place: &Scratch) -> bool {
    Ledger::open_existing(place).is_ok_and(|mut ledger| ledger.begin().is_ok())
}

fn send(from: &Scratch, to: &Scratch) -> Result<u64, Error> {
    Ledger::open_existing(from)?.move_to(&to.location)
}

#[test]
fn a_ledger_moves_there_and_back_with_its_proofs() {
    let (home, away, further) = (Scratch::at(None), in_database(), in_database());
    fill(&home, 3000);
    let mut running = Ledger::open(&home).unwrap();
    let (key, proof, salt) = (running.verifier_key(), running.inclusion_proof(7).unwrap(), running.salt().unwrap());
    running.rotate_key().unwrap();
    extend(&mut running, 3000..3005);
    running.save_snapshot(3001, b"state").unwrap();
    assert_eq!([send(&home, &away).unwrap(), send(&home, &away).unwrap()], [3005; 2]);
    assert_matches!((running.begin().err(), running.rotate_key()), (Some(Error::Sealed(_)), Err(Error::Sealed(_))));
    assert!(!std::fs::read_to_string(home.path().join("sealed")).unwrap().contains(&Postgres::shared().password));
    extend(&mut Ledger::open(&away).unwrap(), 3005..3010);

    send(&away, &further).unwrap();
    assert!(send(&home, &away).is_err() && send(&away, &home).is_err());
    Ledger::open(&further).unwrap().rotate_key().unwrap();
    assert_eq!(send(&further, &home).unwrap(), 3010);
    assert_eq!([&home, &away, &further].map(takes_records), [true, false, false]);
    let pins = Pins { key: Some(key.into()), checkpoints: vec![proof.checkpoint] };
    for ledger in [&home, &away, &further].map(|place| Ledger::open(place).unwrap()) {
        assert_eq!((ledger.verify(&pins).unwrap().damage, ledger.salt().unwrap()), (None, salt.clone()));
        assert_eq!(ledger.snapshot().unwrap(), Some((3001, b"state".into())));
    }
    assert!(read(&Ledger::open(&home).unwrap(), ..).into_iter().eq((0..3010).map(record)));
}

#[test]
fn an_interrupted_move_is_finished_by_the_next() {
    let early = ["INSERT INTO assent_projects", r#""n":5,"#, r#""n":2900,"#, "SET checkpoint"];
    for (cue, is_delivered) in early.into_iter().chain(["SET seal"]).flat_map(|cue| [(cue, true), (cue, false)]) {
        let relay = Relay::to(Postgres::shared());
        let (home, away) = (Scratch::at(None), Scratch::at(Some(relay.url.clone())));
        fill(&home, 3000);
        relay.break_at(cue, is_delivered);
        // A step that is safe to repeat is tried again at once.
        let is_done = send(&home, &away).is_ok();
        assert!(relay.has_broken(), "{cue}");
        assert_eq!([&home, &away].map(takes_records), [!is_done, is_done], "{cue}");
        assert_eq!(send(&home, &away).unwrap(), 3000);
        assert_eq!([&home, &away].map(takes_records), [false, true]);
        assert_eq!(verify(&away).damage, None);
    }

    // Between sealing the old copy and unsealing the new one, neither takes records.
    let (home, away) = (Scratch::at(None), in_database());
    fill(&home, 30);
    send(&home, &away).unwrap();
    Postgres::sql(away.url.as_ref().unwrap(), r"UPDATE assent_projects SET seal = E'assent-seal 1\narriving'");
    assert_eq!([&home, &away].map(takes_records), [false, false]);
    send(&home, &away).unwrap();
    assert_eq!([&home, &away].map(takes_records), [false, true]);
}

#[test]
fn a_move_under_load_loses_no_acknowledged_record() {
    let (from, to) = (Scratch::new(), in_database());
    fill(&from, 100);
    let mut writer = Ledger::open(&from).unwrap();
    let acknowledged = thread::spawn(move || {
        let mut size = 100;
        while let Ok(mut append) = writer.begin() {
            append.push(&record(size)).unwrap();
            append.commit().unwrap();
            size += 1;
        }
        size
    });
    assert_eq!(send(&from, &to).unwrap(), acknowledged.join().unwrap());
    assert_eq!(verify(&to).damage, None);
}

#[test]
fn a_backup_grows_and_is_restored_under_a_new_key() {
    let (place, backup, restored) = (Scratch::new(), Scratch::at(None), Scratch::new());
    let mut ledger = Ledger::open(&place).unwrap();
    for range in [0..0, 0..45, 45..70] {
        extend(&mut ledger, range.clone());
        assert_eq!(ledger.back_up(&backup.location).unwrap().size(), range.end);
    }
    let (key, early) = (ledger.verifier_key(), ledger.checkpoint().unwrap());
    extend(&mut ledger, 70..80);
    let late = ledger.checkpoint().unwrap();
    let saved = Ledger::open(&backup).unwrap();
    assert!(!takes_records(&backup) && send(&backup, &restored).is_err());
    assert_matches!(saved.restore_to(&place.location), Err(Error::Occupied(_)));

    assert_eq!(saved.restore_to(&restored.location).unwrap(), 70);
    let mut ledger = Ledger::open(&restored).unwrap();
    commit(&mut ledger, ["other"; 10]);
    assert!(ledger.checkpoint().unwrap().check(&key).is_err());
    let verdict = |pinned| ledger.verify(&Pins { key: Some(key.clone().into()), checkpoints: vec![pinned] }).unwrap();
    assert!(verdict(early).is_intact() && !verdict(late).is_intact());
    assert_eq!(ledger.salt().unwrap(), saved.salt().unwrap());
    ledger.back_up(&backup.location).unwrap();
    assert_matches!(Ledger::open(&place).unwrap().back_up(&backup.location), Err(Error::Diverged));
}

#[test]
fn nothing_is_copied_over_another_ledger() {
    let (one, other) = (Scratch::new(), Scratch::new());
    [&one, &other].into_iter().for_each(|place| fill(place, 5));
    let ledger = Ledger::open(&one).unwrap();
    for to in [&one, &other] {
        assert_matches!(ledger.move_to(&to.location), Err(Error::Occupied(_)));
        assert_matches!(ledger.back_up(&to.location), Err(Error::Occupied(_)));
    }
    if let Some(url) = &one.url {
        let twin = Location::in_database(connect(url), "twin", one.path()).unwrap();
        assert_matches!(ledger.move_to(&twin), Err(Error::Duplicate(_)));
    }
    assert_eq!([&one, &other].map(takes_records), [true, true]);
}

#[test]
fn a_damaged_ledger_neither_moves_nor_passes_for_a_backup() {
    let (dir, to, backup) = (signed(100), in_database(), Scratch::at(None));
    database(&dir).execute_batch("UPDATE chunks SET seal = tree_tag WHERE first = 10").unwrap();
    let ledger = Ledger::open(&dir).unwrap();
    assert_eq!(refusal(ledger.move_to(&to.location)), DamageKind::Altered);
    assert_eq!(refusal(ledger.back_up(&backup.location)), DamageKind::Altered);
    assert_eq!((ledger.seal().unwrap(), Seal::of(backup.path()).unwrap()), (None, Some(Seal::Arriving)));
}
