//! Independent implementations must agree with our roots, proofs and notes.

use assent_ledger::{Checkpoint, InclusionProof, Ledger, VerifierKey};
use assent_testing::Scratch;
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Hash, HashReader};

use crate::support::*;

assent_testing::also_on_postgres!(
    checkpoints_and_proofs_match_tlog_tiles_and_signed_note,
    a_proof_holds_only_for_its_record_index_and_key,
);

#[derive(Default)]
struct Oracle(Vec<Hash>);

impl HashReader for Oracle {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::tlog::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

#[test]
fn checkpoints_and_proofs_match_tlog_tiles_and_signed_note() {
    let mut random = fastrand::Rng::with_seed(2);
    let dir = Scratch::new();
    let key = Ledger::open(&dir).unwrap().verifier_key();
    let verifiers = VerifierList::new(vec![Box::new(StandardVerifier::new(&key.to_string()).unwrap())]);
    let (mut oracle, mut size) = (Oracle::default(), 0);
    for round in 0..120 {
        let mut ledger = Ledger::open(&dir).unwrap();
        let note = Note::from_bytes(ledger.checkpoint().unwrap().to_string().as_bytes()).unwrap();
        assert_eq!(note.verify(&verifiers).unwrap().0.len(), 1);
        let parsed = tlog_tiles::Checkpoint::from_bytes(note.text()).unwrap();
        assert_eq!((parsed.origin(), parsed.size()), (key.origin(), size));
        assert_eq!(*parsed.hash(), tlog_tiles::tree_hash(size, &oracle).unwrap());

        let end = size + if round < 70 { 1 } else { random.u64(1..100) };
        commit(&mut ledger, (size..end).map(record));
        for index in size..end {
            let hashes = tlog_tiles::stored_hashes(index, &record(index), &oracle).unwrap();
            oracle.0.extend(hashes);
        }
        size = end;
        for index in [0, random.u64(..size), size - 1] {
            let path = ledger.inclusion_proof(index).unwrap().path.into_iter().map(Hash);
            assert!(path.eq(tlog_tiles::prove_record(size, index, &oracle).unwrap()));
        }
    }
}

#[test]
fn a_proof_holds_only_for_its_record_index_and_key() {
    let (dir, other) = (anywhere(77), anywhere(77));
    let ledger = Ledger::open(&dir).unwrap();
    let key = ledger.verifier_key();
    assert!(ledger.inclusion_proof(77).is_err());
    let proof: InclusionProof = ledger.inclusion_proof(76).unwrap().to_string().parse().unwrap();
    assert_eq!(proof.check(&record(76), &key), Ok(()));
    assert!(proof.check(&record(75), &key).is_err());
    assert!(proof.check(&record(76), &Ledger::open(&other).unwrap().verifier_key()).is_err());
    for index in (0..76).chain([77, u64::MAX]) {
        assert!(InclusionProof { index, ..proof.clone() }.check(&record(76), &key).is_err());
    }
    let mut longer = proof;
    longer.path.push([0; 32]);
    assert!(longer.check(&record(76), &key).is_err());
}

#[test]
fn pins_parse_as_people_save_them() {
    let dir = signed(2);
    let ledger = Ledger::open(&dir).unwrap();
    let (key, checkpoint) = (ledger.verifier_key(), ledger.checkpoint().unwrap());
    let saved = |text: String| format!("\u{feff}\n  {}\n\n", text.replace('\n', " \r\n"));
    assert_eq!(saved(key.to_string()).parse::<VerifierKey>().unwrap(), key);
    assert_eq!(saved(checkpoint.to_string()).parse::<Checkpoint>().unwrap(), checkpoint);
    assert_eq!(checkpoint.to_string().trim().parse::<Checkpoint>().unwrap(), checkpoint);
    assert!(key.to_string().parse::<Checkpoint>().is_err());
    assert!(checkpoint.to_string().parse::<VerifierKey>().is_err());

    let cosigned = format!("{checkpoint}— witness.example.com {}\n", "A".repeat(100));
    assert_eq!(cosigned.parse::<Checkpoint>().unwrap().check(&key), Ok(()));
}
