//! Request, decide, gather evidence, decide again, commit, permit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_core::contract::Gate;
use assent_core::{
    ApprovalId, ApprovalStatus, Attempt, Code, Contract, Decision, Event, Evidence, Halt, Need, Request, Subject,
    Verdict, Via,
};
use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::round::{Asking, Exhibit, Judged, Round, is_plain, judge};
use crate::threads::aside;
use crate::{Answer, Error, Journal, Permit, Result, block_on};

/// How many gates examine one action at the same time.
const PARALLEL_GATES: usize = 4;
/// Each round records evidence, so only a contract that keeps changing can use these up.
const ROUND_LIMIT: usize = 16;

/// Produces evidence. It is called on threads of its own, outside the ledger's lock.
pub trait Witness: Send + Sync {
    /// `content` is what [`Need`] names: a digest, or the id of a pushed commit.
    fn examine(&self, gate: &Gate, content: &str, request: &Request) -> Evidence;

    /// The diff to record for reviewers, when they cannot get it from the files.
    fn exhibit(&self, _request: &Request) -> Option<String> {
        None
    }

    /// The action is now held open for a person.
    fn waits(&self, _request: &Request, _decision: &Decision) {}
}

#[derive(Debug)]
#[must_use]
pub enum Ruling {
    Permit(Permit),
    Refusal(Decision),
}

#[derive(Clone)]
pub struct Authority {
    pub(crate) journal: Journal,
    pub(crate) origin: Arc<str>,
    pub(crate) first_contract: Arc<Contract>,
    pub(crate) patience: Duration,
}

impl Authority {
    /// Decides by `contract` until a person trusts another from the same origin. `patience` is how long to hold an
    /// action open for a person when the contract does not say.
    pub fn new(journal: Journal, origin: &str, contract: Arc<Contract>, patience: Duration) -> Self {
        journal.shared().books.write().contracts.insert(origin.to_owned(), contract.clone());
        Self { journal, origin: origin.into(), first_contract: contract, patience }
    }

    pub(crate) fn for_sender(&self, via: Via) -> Self {
        Self { journal: self.journal.for_sender(via), ..self.clone() }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn contract(&self) -> Arc<Contract> {
        self.journal.shared().books.read().contracts.get(&*self.origin).unwrap_or(&self.first_contract).clone()
    }

    /// An allowed call that a hook reported, and that no gate looks at, does not wait for its record to be durable.
    /// Its outcome goes to [`Journal::finish_call`], not to the permit.
    pub async fn authorize(&self, request: Request, witness: &Arc<dyn Witness>) -> Result<Ruling> {
        self.rule(Arc::new(request), Timestamp::now(), witness).await
    }

    /// Like [`Authority::authorize`], but an action waits out a pause, and an escalated one waits a while and goes on
    /// if a person approves it.
    pub async fn authorize_waiting(&self, request: Request, witness: &Arc<dyn Witness>) -> Result<Ruling> {
        let (mut request, mut asked) = (Arc::new(request), Timestamp::now());
        loop {
            let decision = match self.rule(request.clone(), asked, witness).await? {
                Ruling::Refusal(decision) => decision,
                ruling => return Ok(ruling),
            };
            let awaited = match (decision.verdict, decision.code, decision.approval) {
                (Verdict::Escalate, _, Some(id)) => Some(id),
                (Verdict::Defer, Some(Code::Paused | Code::LoopDetected), _) => None,
                _ => return Ok(Ruling::Refusal(decision)),
            };
            if awaited.is_some() {
                witness.waits(&request, &decision);
            }
            let Some(paused_for) = self.wait(&request.subject, awaited).await else {
                return Ok(Ruling::Refusal(decision));
            };
            asked = asked.checked_add(paused_for).unwrap_or(asked);
            let status = awaited.and_then(|id| self.journal.read(|state| state.approval_status(id, Timestamp::now())));
            if status == Some(ApprovalStatus::Expired) {
                // Presenting it records why the action ends here, instead of opening another request.
                Arc::make_mut(&mut request).approval = awaited;
            }
        }
    }

    /// Waits until the request is answered and nothing holds the subject, or until it is halted for good. Returns how
    /// long it was paused, which does not count against the patience; `None` when that ran out.
    async fn wait(&self, subject: &Subject, approval: Option<ApprovalId>) -> Option<Duration> {
        let patience = self.contract().review.wait.unwrap_or(self.patience);
        let (since, mut paused_for, mut is_over) = (Instant::now(), Duration::ZERO, false);
        let mut paused_at: Option<Instant> = None;
        let ended = self.journal.until(|state| {
            let halt = state.halt(subject);
            paused_for += paused_at.map(|at| at.elapsed()).unwrap_or_default();
            paused_at = matches!(halt, Some(Halt::Paused(_))).then(Instant::now);
            let status = approval.and_then(|id| state.approval_status(id, Timestamp::now()));
            is_over = halt.map_or(status != Some(ApprovalStatus::Open), |halt| halt.is_final());
            is_over || (paused_at.is_none() && since.elapsed().saturating_sub(paused_for) >= patience)
        });
        ended.await;
        is_over.then_some(paused_for)
    }

    async fn rule(&self, request: Arc<Request>, asked: Timestamp, witness: &Arc<dyn Witness>) -> Result<Ruling> {
        if request.action.is_read() && request.reported.is_none() && self.let_read_ride(&request, asked)? {
            return Ok(Ruling::Permit(Permit::for_read(request)));
        }
        let decision = self.decide(Asking::new(request.clone()), asked, witness).await?.decision;
        Ok(match decision.verdict {
            Verdict::Act => Ruling::Permit(Permit::durable(request, decision, self.journal.shared())),
            _ => Ruling::Refusal(decision),
        })
    }

    pub(crate) async fn decide(
        &self,
        mut asking: Asking,
        asked: Timestamp,
        witness: &Arc<dyn Witness>,
    ) -> Result<Answer> {
        for _ in 0..ROUND_LIMIT {
            asking.waited = Timestamp::now().duration_since(asked).try_into().unwrap_or_default();
            match self.round(asking.clone()).await? {
                (_, Round::Decided(decision)) => return Ok(Answer { decision, is_repeat: false }),
                (_, Round::Repeats(id)) => return Ok(Answer { decision: self.journal.decision(id)?, is_repeat: true }),
                (contract, Round::NeedsEvidence(attempt, needs)) => {
                    asking.attempt = Some(attempt);
                    self.gather(&contract, &needs, &asking.request, witness).await?;
                }
                (_, Round::NeedsExhibit(attempt)) => {
                    let (witness, request, redact) = (witness.clone(), asking.request.clone(), self.journal.redactor());
                    let exhibit = aside(move || Exhibit::of(witness.exhibit(&request), redact)).await;
                    (asking.attempt, asking.exhibit) = (Some(attempt), exhibit.unwrap_or(Exhibit::Nothing));
                }
                (_, Round::Outdated) => {}
            }
        }
        Err(Error::Conflict("the contract or the evidence kept changing while the gates ran; try again".into()))
    }

    /// With the contract that it was under.
    async fn round(&self, asking: Asking) -> Result<(Arc<Contract>, Round)> {
        if let Some(link) = self.journal.link() {
            let contract = self.contract();
            return link.round(self.journal.shared(), &contract, asking).await.map(|round| (contract, round));
        }
        let (origin, holder) = (self.origin.clone(), self.journal.holder());
        let may_ride =
            (asking.request.reported.is_some() || asking.request.read_only) && self.journal.shared().outlet.keeps_up();
        let round = self.journal.transact(move |pen| {
            let contract = pen.contract(&origin)?;
            asking.round(pen, &contract, holder, may_ride).map(|round| (contract, round))
        });
        round.await
    }

    /// An allowed read that no gate looks at is decided at once, and its record joins the next commit.
    fn let_read_ride(&self, request: &Request, now: Timestamp) -> Result<bool> {
        let shared = self.journal.shared();
        let keeps_up = shared.outlet.keeps_up();
        let books = shared.books.read();
        if !keeps_up || books.posted().next().is_some() {
            return Ok(false);
        }
        let attempt = Attempt { time: now, position: books.state.size() };
        let contract = books.contracts.get(&*self.origin).ok_or(Error::Closed)?;
        // The server's newer contract may still await this machine's consent.
        if books.state.trusted(&self.origin).is_some_and(|(digest, _)| digest != contract.digest) {
            return Ok(false);
        }
        let judged = judge(contract, &books.state, request, attempt, now)?;
        drop(books);
        match judged {
            // Whatever joins the history has to be decided in the ledger's own order.
            Judged::Decided(decided) if is_plain(&decided.decision) && !decided.remember => {
                shared.outlet.ride(Event::Decision(decided)).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Each gate records its own evidence, so the work is kept even if the caller has given up.
    async fn gather(
        &self,
        contract: &Arc<Contract>,
        needs: &[Need],
        request: &Arc<Request>,
        witness: &Arc<dyn Witness>,
    ) -> Result<()> {
        let queue = Arc::new(parking_lot::Mutex::new(needs.iter().rev().cloned().collect::<Vec<_>>()));
        let mut workers = Vec::new();
        for _ in 0..needs.len().min(PARALLEL_GATES) {
            let (sender, receiver) = oneshot::channel();
            let (journal, contract, queue) = (self.journal.clone(), contract.clone(), queue.clone());
            let (request, witness) = (request.clone(), witness.clone());
            let work = move || {
                let recorded = std::iter::from_fn(|| queue.lock().pop()).try_for_each(|need| {
                    let evidence = match contract.gate(&need.gate) {
                        Some(gate) => witness.examine(gate, &need.content, &request),
                        None => Evidence::unknown("the contract has no such gate"),
                    };
                    let run = request.subject.run;
                    block_on(journal.record(Event::Evidence { need, evidence, attester: None, run })).map(drop)
                });
                // The caller may need to take back what the witness borrowed.
                drop((witness, journal));
                sender.send(recorded).ok();
            };
            std::thread::Builder::new().name("gate".into()).spawn(work).map_err(Error::io("start a gate's thread"))?;
            workers.push(receiver);
        }
        for worker in workers {
            worker.await.map_err(|_| Error::Conflict("a gate crashed".into()))??;
        }
        Ok(())
    }
}
