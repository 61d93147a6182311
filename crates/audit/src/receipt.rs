//! One action, with the records that bear on it and proof that a signed ledger holds each.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use assent_core::{ActionId, Decided, Event, Record, Verdict};
use assent_ledger::{Damage, InclusionProof, Ledger, Lineage, Pins};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::history::{decode, get, scan};
use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    assent_receipt: u32,
    pub action: ActionId,
    keys: String,
    records: Vec<Proven>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Proven {
    /// As text, so that reformatting the receipt leaves the hashed bytes alone.
    record: String,
    proof: String,
}

impl Receipt {
    pub fn of(ledger: &Ledger, action: ActionId) -> Result<Self> {
        let Some(Event::Decision(decided)) = get(ledger, action.0)?.map(|record| record.event) else {
            return Err(Error::Invalid(format!("there is no action {action}; see `assent log`")));
        };
        let positions = bearing_on(ledger, &decided)?;
        let (keys, checkpoint) = ledger.durable_checkpoint()?;
        let prove = |index| {
            let proof = ledger.inclusion_proof_in(checkpoint.clone(), index)?.to_string();
            let record = String::from_utf8_lossy(&ledger.get(index)?.unwrap_or_default()).into();
            Ok(Proven { record, proof })
        };
        let records = positions.into_iter().map(prove).collect::<Result<_>>()?;
        Ok(Self { assent_receipt: VERSION, action, keys: keys.to_string(), records })
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            assent_receipt: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |error| Error::Invalid(format!("it is not what `assent receipt` prints: {error}"));
        if serde_json::from_str::<Versioned>(text).map_err(invalid)?.assent_receipt != VERSION {
            return Err(Error::Invalid("a newer Assent wrote it; upgrade to read it".into()));
        }
        serde_json::from_str(text).map_err(invalid)
    }

    /// The proven records, oldest first. It needs no ledger.
    pub fn check(&self, pins: &Pins) -> Result<Result<Vec<Record>, Damage>> {
        let keys: Lineage = self.keys.parse()?;
        let (mut records, mut signed) = (Vec::<Record>::new(), None);
        for Proven { record, proof } in &self.records {
            let proof: InclusionProof = proof.parse()?;
            // All must be in one history, so each is held to the first one's checkpoint.
            let first = signed.get_or_insert_with(|| proof.checkpoint.clone());
            let checked = if records.is_empty() {
                pins.check_identity(&keys, first).and_then(|()| first.check(keys.current()))
            } else {
                Ok(())
            };
            if let Err(damage) = checked.and_then(|()| proof.check_in(record.as_bytes(), first)) {
                return Ok(Err(damage));
            }
            records.push(decode(proof.index, record.as_bytes())?);
        }
        let is_action = |one: &Record| one.seq == self.action.0 && matches!(one.event, Event::Decision(_));
        if !records.iter().any(is_action) || !records.is_sorted_by(|a, b| a.seq < b.seq) {
            let action = self.action;
            return Err(Error::Invalid(format!("it does not hold the records of {action} in order")));
        }
        Ok(Ok(records))
    }
}

/// The decision, its instruction, run, evidence, request and reviews, and its outcome.
fn bearing_on(ledger: &Ledger, decided: &Decided) -> Result<BTreeSet<u64>> {
    let Decided { request, decision, .. } = decided;
    let (subject, id) = (&request.subject, decision.id);
    let mut positions = BTreeSet::from([id.0]);
    // An agent can name an instruction that is not its own, and nobody is then responsible.
    positions.extend((!subject.responsible.is_empty()).then_some(subject.instruction.0));
    positions.extend(subject.run.map(|run| run.0));
    positions.extend(decision.gates.iter().filter_map(|gate| Some(gate.evidence?.0)));
    if let Some(approval) = decision.approval {
        positions.insert(approval.0);
        mentions(ledger, approval.0..id.0, &[approval.to_string()], |record| {
            if matches!(&record.event, Event::Review(review) if review.approval == approval) {
                positions.insert(record.seq);
            }
            ControlFlow::Continue(())
        })?;
    }
    if awaits_outcome(decided) {
        let words = [id.to_string(), "run_ended".into()];
        mentions(ledger, id.0..u64::MAX, &words, |record| match record.event {
            Event::Outcome { action, .. } if action == id => {
                positions.insert(record.seq);
                ControlFlow::Break(())
            }
            Event::RunEnded { run, .. } if request.reported.is_some() && subject.run == Some(run) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        })?;
    }
    Ok(positions)
}

/// Whether an outcome can follow this decision.
pub fn awaits_outcome(decided: &Decided) -> bool {
    let is_reported = decided.request.reported.is_some() && decided.decision.verdict == Verdict::Act;
    decided.holder.is_some() || decided.due.is_some() || is_reported
}

/// Decodes only the records that hold one of the words as a whole JSON string.
fn mentions(
    ledger: &Ledger,
    range: std::ops::Range<u64>,
    words: &[String],
    mut visit: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<()> {
    let finders: Vec<_> = words.iter().map(|word| memmem::Finder::new(&format!("\"{word}\"")).into_owned()).collect();
    scan(ledger, range, |index, bytes| {
        let is_mentioned = finders.iter().any(|finder| finder.find(bytes).is_some());
        Ok(if is_mentioned { visit(decode(index, bytes)?) } else { ControlFlow::Continue(()) })
    })
}
