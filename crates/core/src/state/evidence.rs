//! The latest evidence, so that a gate does not run twice on the same content.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::shorten;
use crate::{Digest, Evidence, EvidenceId, Finding, GateResult, Need, Record};

const LIMIT: usize = 200;
/// With more findings than this, accepting them one by one is not offered.
const FINDING_LIMIT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Known {
    key: Digest,
    pub id: EvidenceId,
    pub time: Timestamp,
    pub result: GateResult,
    pub summary: String,
    pub findings: Vec<Finding>,
    pub more_findings: usize,
    pub fails_on_base: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EvidenceCache {
    produced: VecDeque<Known>,
    /// Apart, because Assent cannot make these again when busy gates push them out.
    attested: VecDeque<Known>,
}

impl EvidenceCache {
    pub(super) fn insert(&mut self, record: &Record, need: &Need, evidence: &Evidence, attester: &Option<String>) {
        let key = key(need, attester.as_deref().or(record.via.as_ref().map(|via| via.member.as_str())));
        let entries = if attester.is_some() { &mut self.attested } else { &mut self.produced };
        entries.retain(|known| known.key != key);
        if entries.len() == LIMIT {
            entries.pop_front();
        }
        let brief = |finding: &Finding| Finding { message: shorten(&finding.message, 300).into(), ..finding.clone() };
        entries.push_back(Known {
            key,
            id: EvidenceId(record.seq),
            time: record.time,
            result: evidence.result,
            summary: shorten(&evidence.summary, 400).into(),
            findings: evidence.findings.iter().take(FINDING_LIMIT).map(brief).collect(),
            more_findings: evidence.findings.len().saturating_sub(FINDING_LIMIT),
            fails_on_base: evidence.fails_on_base,
        });
    }

    pub fn attested(&self, need: &Need, attester: &str) -> Option<&Known> {
        let key = key(need, Some(attester));
        self.attested.iter().rfind(|known| known.key == key)
    }

    /// What a runner reports counts only for that member's own runs.
    pub fn produced(&self, need: &Need, runner: Option<&str>) -> Option<&Known> {
        let key = key(need, runner);
        self.produced.iter().rfind(|known| known.key == key)
    }
}

fn key(need: &Need, attester: Option<&str>) -> Digest {
    let attester = attester.unwrap_or_default().as_bytes();
    Digest::of_parts([need.gate.as_bytes(), need.content.as_bytes(), &need.contract.0, attester])
}
