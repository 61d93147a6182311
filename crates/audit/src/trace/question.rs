//! A request for approval, with all that a reviewer has to see.

use std::collections::BTreeMap;

use assent_core::{Action, Approval, ApprovalId, ApprovalStatus, Decided, Event, GateResult, Panel, diff};
use assent_ledger::Ledger;
use jiff::Timestamp;
use serde::Serialize;

use super::{Chain, Examined, Lookup, Records, Result, examined};
use crate::replay::Redactor;

#[derive(Debug, Serialize)]
pub struct Question {
    pub id: ApprovalId,
    pub status: ApprovalStatus,
    pub asked: Timestamp,
    pub expires: Option<Timestamp>,
    pub action: Action,
    /// Those of an HTTP write that the approval covers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    pub chain: Chain,
    pub credential: Option<String>,
    pub reasons: Vec<String>,
    pub gates: Vec<Examined>,
    pub panel: Panel,
    /// Those who have approved so far, while the request is live.
    pub votes: Vec<String>,
    /// The change that it would land or push: its exhibit, or else what whoever has the files adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The diff is only the beginning of the change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
}

impl Question {
    /// `status` and `live` are what the state says of it now.
    pub fn read(ledger: &Ledger, id: ApprovalId, status: ApprovalStatus, live: Option<&Approval>) -> Result<Self> {
        Self::look_up(Records(ledger), id, status, live)
    }

    /// The same without a ledger at hand.
    pub fn look_up(
        records: impl Lookup + Copy,
        id: ApprovalId,
        status: ApprovalStatus,
        live: Option<&Approval>,
    ) -> Result<Self> {
        let (asked, decided) = records.request(id)?;
        let Decided { request, decision, .. } = *decided;
        let (diff, is_cut) = match records.get(id.0 + 1)?.map(|record| record.event) {
            Some(Event::Exhibit { approval, diff, is_cut }) if approval == id => (Some(diff), is_cut),
            _ => (None, false),
        };
        Ok(Self {
            id,
            status,
            asked,
            expires: live.map(|live| live.expires).or(decision.expires),
            chain: Chain::read(records, &request.subject)?,
            action: request.action,
            headers: request.headers,
            credential: request.credential,
            reasons: decision.reasons,
            gates: examined(records, decision.gates)?,
            panel: decision.panel.unwrap_or_default(),
            votes: live.map(|live| live.votes.clone()).unwrap_or_default(),
            diff,
            is_cut,
        })
    }

    /// The whole diff, if there is one, takes the exhibit's place.
    ///
    /// A mask also hides text from the reviewer, so a diff is left as it is if the secret scan passed what it adds and
    /// its other lines hold no secret.
    pub fn with_diff(self, diff: Option<String>, redact: Redactor) -> Self {
        let Some(diff) = diff.as_deref().map(diff::without_binary) else { return self };
        let is_scanned = self.gates.iter().any(|one| one.gate == "secret_scan_clean" && one.result == GateResult::Pass);
        let unscanned = || String::from_iter(diff.split_inclusive('\n').filter(|line| !line.starts_with('+')));
        let is_suspect = !is_scanned || diff::masked(&unscanned(), redact).is_some();
        let masked = is_suspect.then(|| diff::masked(&diff, redact)).flatten();
        Self { diff: masked.or(Some(diff)), is_cut: false, ..self }
    }
}
