//! Requests for a person's approval. One is approved for as long as enough people who still have the right say so,
//! and never leaves a final status.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::between;
use super::people::People;
use crate::{Action, ApprovalId, Code, Decided, Digest, GateResult, Panel, Review, RunId, State, Subject, Verdict};

/// How many finished requests keep their status. An older one is refused as unknown.
const FINISHED_LIMIT: usize = 1000;
const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// Also the position of the decision that asked, which holds the whole action.
    pub id: ApprovalId,
    pub digest: Digest,
    pub subject: Arc<Subject>,
    pub summary: String,
    /// The gates that approving settles, each with the result that the person was shown.
    pub gates: Vec<(String, GateResult)>,
    /// The run whose change it would land.
    pub lands: Option<RunId>,
    pub expires: Timestamp,
    /// While its subject is paused it does not expire, and afterwards `expires` moves by as much.
    pub paused_since: Option<Timestamp>,
    pub panel: Panel,
    /// Those who have approved so far.
    pub votes: Vec<String>,
    /// The same names, once they are enough.
    pub approved_by: Option<String>,
}

impl Approval {
    fn is_live(&self, now: Timestamp) -> bool {
        self.paused_since.is_some() || now < self.expires
    }

    /// Drops the votes of those who have lost the right, and sees whether the rest are enough.
    fn recount(&mut self, people: &People) {
        let (approvers, responsible) = (&self.panel.approvers, &self.subject.responsible);
        self.votes.retain(|name| approvers.iter().any(|one| people.counts(name, one, responsible)));
        let is_met = approvers
            .iter()
            .all(|one| self.votes.iter().filter(|name| people.counts(name, one, responsible)).count() >= one.quorum);
        self.approved_by = (is_met && !self.votes.is_empty()).then(|| self.votes.join(", "));
    }

    /// The responsible person may reject what only others may approve.
    fn takes(&self, review: &Review, people: &People) -> bool {
        self.panel.approvers.iter().any(|one| match review.approved {
            true => people.counts(&review.by, one, &self.subject.responsible),
            false => people.has_role(&review.by, &one.role),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Open,
    Approved,
    Rejected,
    Consumed,
    Expired,
    /// Presented for another action, or overtaken by events.
    Void,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approvals {
    live: BTreeMap<ApprovalId, Approval>,
    finished: VecDeque<(ApprovalId, ApprovalStatus)>,
    /// When each request of the last hour was approved, and in which tier.
    granted: VecDeque<(Timestamp, usize)>,
    /// The positions of the reviews and the use of each live or finished one that has any.
    answers: BTreeMap<ApprovalId, Vec<u64>>,
}

impl Approvals {
    pub(super) fn apply(&mut self, decided: &Decided) {
        let Decided { request, decision, digest, .. } = decided;
        if let Some(presented) = request.approval.filter(|_| decision.code == Some(Code::ApprovalStale)) {
            self.finish(presented, ApprovalStatus::Void);
        }
        let lands = request.subject.run.filter(|_| matches!(request.action, Action::Land(_)));
        if lands.is_some() {
            self.void_where(|approval| approval.lands == lands && approval.digest != *digest);
        }
        match (decision.verdict, decision.approval, decision.expires) {
            (Verdict::Act, used, _) => {
                if let Some(id) = used {
                    self.note_answer(id, decision.id.0);
                    self.finish(id, ApprovalStatus::Consumed);
                }
                self.void_where(|approval| approval.digest == *digest);
            }
            (Verdict::Escalate, Some(id), Some(expires)) if id.0 == decision.id.0 => {
                self.void_where(|approval| approval.digest == *digest);
                let unmet = decision.gates.iter().filter(|outcome| outcome.result != GateResult::Pass);
                let approval = Approval {
                    id,
                    digest: *digest,
                    subject: request.subject.clone(),
                    summary: request.action.to_string(),
                    gates: unmet.map(|outcome| (outcome.gate.clone(), outcome.result)).collect(),
                    lands,
                    expires,
                    paused_since: None,
                    panel: decision.panel.clone().unwrap_or_default(),
                    votes: Vec::new(),
                    approved_by: None,
                };
                self.live.insert(id, approval);
            }
            _ => {}
        }
    }

    /// The request that the review answered, if it could still be answered that way.
    pub(super) fn review(&mut self, review: &Review, people: &People, now: Timestamp) -> Option<Approval> {
        let approval = self.live.get_mut(&review.approval).filter(|live| live.takes(review, people))?;
        let answered = approval.clone();
        if !review.approved {
            self.finish(review.approval, ApprovalStatus::Rejected);
        } else if !approval.votes.iter().any(|name| people.are_one(name, &review.by)) {
            approval.votes.push(review.by.clone());
            approval.recount(people);
            if answered.approved_by.is_none() && approval.approved_by.is_some() {
                self.granted.retain(|(time, _)| between(*time, now) < HOUR);
                self.granted.push_back((now, approval.panel.tier));
            }
        }
        Some(answered)
    }

    pub(super) fn recount(&mut self, people: &People) {
        self.live.values_mut().for_each(|approval| approval.recount(people));
    }

    pub fn in_last_hour(&self, tier: usize, now: Timestamp) -> usize {
        self.granted.iter().filter(|(time, by)| *by == tier && between(*time, now) < HOUR).count()
    }

    pub(super) fn hold_clocks(&mut self, now: Timestamp, is_paused: impl Fn(&Subject) -> bool) {
        for approval in self.live.values_mut() {
            if is_paused(&approval.subject) {
                approval.paused_since.get_or_insert(now);
            } else if let Some(since) = approval.paused_since.take() {
                approval.expires = approval.expires.checked_add(between(since, now)).unwrap_or(now);
            }
        }
    }

    /// Expiry is folded in, so that setting the clock back revives nothing.
    pub(super) fn expire(&mut self, now: Timestamp) {
        self.finish_where(ApprovalStatus::Expired, |approval| !approval.is_live(now));
    }

    pub(super) fn has_lapsed(&self, now: Timestamp) -> bool {
        self.live.values().any(|approval| !approval.is_live(now))
    }

    /// How old a request is can no longer be known, so each has to be made again.
    pub(super) fn set_back(&mut self, move_back: impl Fn(&mut Timestamp)) {
        self.finish_where(ApprovalStatus::Expired, |_| true);
        self.granted.iter_mut().for_each(|(time, _)| move_back(time));
    }

    pub(super) fn void_where(&mut self, is_void: impl Fn(&Approval) -> bool) {
        self.finish_where(ApprovalStatus::Void, is_void);
    }

    pub(super) fn note_answer(&mut self, id: ApprovalId, position: u64) {
        if self.knows(id) {
            self.answers.entry(id).or_default().push(position);
        }
    }

    fn knows(&self, id: ApprovalId) -> bool {
        self.live.contains_key(&id) || self.finished.iter().any(|(finished, _)| *finished == id)
    }

    fn finish_where(&mut self, status: ApprovalStatus, selects: impl Fn(&Approval) -> bool) {
        let ids: Vec<ApprovalId> = self.live.values().filter(|live| selects(live)).map(|live| live.id).collect();
        ids.into_iter().for_each(|id| self.finish(id, status));
    }

    fn finish(&mut self, id: ApprovalId, status: ApprovalStatus) {
        if self.live.remove(&id).is_some() {
            if self.finished.len() == FINISHED_LIMIT
                && let Some((forgotten, _)) = self.finished.pop_front()
            {
                self.answers.remove(&forgotten);
            }
            self.finished.push_back((id, status));
        }
    }
}

impl State {
    /// The positions of a request's reviews and of its use, unless it is unknown or long forgotten.
    pub fn answers_to(&self, id: ApprovalId) -> Option<&[u64]> {
        self.approvals.knows(id).then(|| self.approvals.answers.get(&id).map_or(&[][..], Vec::as_slice))
    }

    /// Requests that are open, or approved and not yet used, oldest first.
    pub fn live_approvals(&self, now: Timestamp) -> impl Iterator<Item = &Approval> {
        self.approvals.live.values().filter(move |approval| approval.is_live(now))
    }

    pub fn live_approval(&self, id: ApprovalId, now: Timestamp) -> Option<&Approval> {
        self.approvals.live.get(&id).filter(|approval| approval.is_live(now))
    }

    /// Whether this person's answer to the request would count.
    pub fn may_review(&self, approval: &Approval, review: &Review) -> bool {
        approval.takes(review, &self.people)
    }

    pub fn approval_status(&self, id: ApprovalId, now: Timestamp) -> Option<ApprovalStatus> {
        match self.approvals.live.get(&id) {
            Some(approval) if !approval.is_live(now) => Some(ApprovalStatus::Expired),
            Some(approval) if approval.approved_by.is_some() => Some(ApprovalStatus::Approved),
            Some(_) => Some(ApprovalStatus::Open),
            None => self.approvals.finished.iter().find(|(finished, _)| *finished == id).map(|(_, status)| *status),
        }
    }
}
