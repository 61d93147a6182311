//! What people vouch for: requests, findings, tool definitions and attestations.

use assent_core::contract::GateKind;
use assent_core::{
    Approval, ApprovalId, ApprovalStatus, Caller, Digest, Event, Evidence, EvidenceId, Need, REVIEWER, Review,
};

use crate::people::check_note;
use crate::remote::Operation;
use crate::{Authority, Error, Journal, Pen, Result};

impl Journal {
    /// Approves or rejects a live request, and returns it as it now stands: `approved_by` is set once the quorum is
    /// met. An answer from someone whom the request does not ask is an error, and leaves no trace. To approve twice
    /// is to approve once.
    pub async fn answer(
        &self,
        caller: &Caller,
        id: ApprovalId,
        approved: bool,
        reason: Option<String>,
    ) -> Result<Approval> {
        if let Some(link) = self.link() {
            return link.call(Operation::Answer { id, approved, reason }).await;
        }
        check_note("a reason", reason.as_deref())?;
        self.transact_as(caller, move |pen, caller| {
            let review = Review { approval: id, approved, by: pen.person(caller)?, reason };
            let status = pen.state().approval_status(id, pen.now);
            let asked = pen.state().live_approval(id, pen.now).cloned().ok_or_else(|| not_live(id, status))?;
            if !pen.state().may_review(&asked, &review) {
                let (by, panel) = (&review.by, &asked.panel);
                return Err(Error::Forbidden(format!("{by} cannot answer {id}, which needs {panel}")));
            }
            if approved && asked.votes.contains(&review.by) {
                return Ok(asked);
            }
            pen.write(Event::Review(review))?;
            let rejected = Approval { approved_by: None, ..asked };
            Ok(pen.state().live_approval(id, pen.now).cloned().unwrap_or(rejected))
        })
        .await
    }

    /// [`Journal::answer`] for the local user, who is named in `by`.
    pub async fn review(&self, review: Review) -> Result<Approval> {
        self.answer(&Caller::Local(review.by), review.approval, review.approved, review.reason).await
    }

    /// From now on, the finding with this fingerprint fails no gate. For reviewers.
    pub async fn accept_finding(&self, caller: &Caller, fingerprint: &str, reason: Option<String>) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::AcceptFinding { fingerprint: fingerprint.into(), reason }).await;
        }
        check_note("a reason", reason.as_deref())?;
        check_note("a fingerprint", Some(fingerprint))?;
        let fingerprint = fingerprint.trim().to_owned();
        self.transact_as(caller, |pen, caller| {
            let by = pen.person_with(caller, REVIEWER, "accept a finding")?;
            pen.write(Event::FindingAccepted { fingerprint, by, reason }).map(drop)
        })
        .await
    }

    /// Pins the definitions of tools that are listed for the first time. Returns the names of those that cannot be
    /// called, because their definition has changed.
    pub async fn see_tools(&self, listed: Vec<(String, Digest)>) -> Result<Vec<String>> {
        if let Some(link) = self.link() {
            return link.call(Operation::SeeTools(listed)).await;
        }
        self.transact(|pen| pen.see_tools(listed)).await
    }

    /// Makes `definition`, the one that the person was shown, the tool's pinned one. For reviewers.
    pub async fn accept_tool(&self, caller: &Caller, tool: &str, definition: Digest) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::AcceptTool { tool: tool.into(), definition }).await;
        }
        check_note("a tool's name", Some(tool))?;
        let tool = tool.to_owned();
        self.transact_as(caller, move |pen, caller| {
            let by = pen.person_with(caller, REVIEWER, "accept a tool's definition")?;
            pen.write(Event::ToolAccepted { tool, definition, by }).map(drop)
        })
        .await
    }
}

impl Pen<'_, '_> {
    pub(crate) fn see_tools(&mut self, listed: Vec<(String, Digest)>) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for (tool, definition) in listed {
            let last = self.state().tool(&tool).map(|pin| pin.changed.unwrap_or(pin.accepted));
            if last != Some(definition) {
                self.write(Event::ToolSeen { tool: tool.clone(), definition })?;
            }
            if !self.state().accepts_tool(&tool, definition) {
                changed.push(tool);
            }
        }
        Ok(changed)
    }
}

impl Authority {
    /// Records an outside system's evidence on `content`, a digest or a commit id as the gate's refusal names it. The
    /// caller's name must be the gate's `attested_by`.
    pub async fn attest(&self, caller: &Caller, gate: &str, content: &str, evidence: Evidence) -> Result<EvidenceId> {
        if let Some(link) = self.journal().link() {
            return link.call(Operation::Attest { gate: gate.into(), content: content.into(), evidence }).await;
        }
        let (gate, content) = (gate.to_owned(), content.trim().to_ascii_lowercase());
        if ![40, 64].contains(&content.len()) || !content.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(Error::Invalid("the content is a whole digest or commit id, in hex".into()));
        }
        let origin = self.origin.clone();
        self.journal()
            .transact_as(caller, move |pen, caller| {
                let (name, contract) = (pen.person(caller)?, pen.contract(&origin)?);
                let Some(GateKind::Attested { by, .. }) = contract.gate(&gate).map(|gate| &gate.kind) else {
                    return Err(Error::NotFound(format!("the contract has no gate {gate:?} with attested_by")));
                };
                if name != *by {
                    return Err(Error::Forbidden(format!("only {by} can attest {gate}, and this is {name}")));
                }
                let need = Need { gate, content, contract: contract.digest };
                pen.write(Event::Evidence { need, evidence, attester: Some(name), run: None }).map(EvidenceId)
            })
            .await
    }
}

fn not_live(id: ApprovalId, status: Option<ApprovalStatus>) -> Error {
    let how = match status {
        None => return Error::NotFound(format!("there is no request {id}")),
        Some(ApprovalStatus::Open) => "open",
        Some(ApprovalStatus::Approved) => "approved already",
        Some(ApprovalStatus::Rejected) => "rejected already",
        Some(ApprovalStatus::Consumed) => "consumed: it was approved, and its action has gone ahead",
        Some(ApprovalStatus::Expired) => "expired; try the action again to open a new one",
        Some(ApprovalStatus::Void) => {
            "void, since its action or the contract has changed; try the action again to open a new one"
        }
    };
    Error::Conflict(format!("the request {id} is {how}"))
}
