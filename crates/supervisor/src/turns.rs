//! A run's turns: the user's edits flow in when one starts, and the agent's change lands when it ends.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use assent_authority::block_on;
use assent_core::text::{count, some_of};
use assent_core::{
    Action, ApprovalId, ApprovalStatus, ChangeStatus, Decision, Digest, Event, Request, RunId, Subject, Verdict,
    check_boundary,
};
use assent_enforce::landing;
use assent_sandbox::Handle;
use assent_workspace::{Change, Slot};

use crate::hooks::Reply;
use crate::live::{LiveCopy, digest_of};
use crate::report::{Claim, Unfinished};
use crate::{Delivery, Landed, Supervisor};

/// How much of the end of a failing gate's output goes back to the agent, in characters.
const OUTPUT_SHOWN: usize = 6000;

pub(crate) struct Turns {
    pub supervisor: Supervisor,
    pub subject: Arc<Subject>,
    pub run: RunId,
    may_land: bool,
    pub copy: LiveCopy,
    /// Locked for as long as a turn starts or ends, or a report is judged.
    story: Mutex<Story>,
}

#[derive(Default)]
pub(crate) struct Story {
    landed: Landed,
    /// The digest of a change that has had its answer. A turn that leaves it so has changed nothing.
    settled: Option<Digest>,
    is_held: bool,
    awaited: Option<ApprovalId>,
    pub claim: Option<Claim>,
}

/// What the turns of a run came to.
pub(crate) struct Finish {
    pub change: Change,
    pub landed: Landed,
    pub unfinished: Option<Unfinished>,
}

impl Turns {
    pub fn new(
        supervisor: Supervisor,
        subject: Arc<Subject>,
        run: RunId,
        may_land: bool,
        slot: Slot,
        sandbox: Handle,
    ) -> Arc<Self> {
        Arc::new(Self {
            supervisor,
            subject,
            run,
            may_land,
            copy: LiveCopy::new(slot, sandbox),
            story: Mutex::default(),
        })
    }

    pub fn start(self: &Arc<Self>) -> Result<Reply> {
        let mut story = self.story();
        let Some((before, after)) = self.copy.catch_up()? else { return Ok(Reply::Nothing) };
        // The user's edits can change how the agent's are written down, without being its work.
        let carry = |digest: &mut Digest| *digest = if *digest == before { after } else { *digest };
        story.settled.iter_mut().for_each(carry);
        story.claim.iter_mut().for_each(|claim| carry(&mut claim.change));
        let conflicts = self.copy.conflicts();
        Ok(match conflicts.is_empty() {
            true => Reply::Nothing,
            false => Reply::Context(format!(
                "The user's edits conflict with yours in {}. Resolve the conflict markers, or nothing can land.",
                some_of(&conflicts, 10)
            )),
        })
    }

    pub fn end(self: &Arc<Self>) -> Result<Reply> {
        let (mut story, run) = (self.story(), self.run);
        let change = self.trim(self.copy.peek()?);
        let digest = digest_of(&change);
        if let Some(reminder) = story.claim.as_mut().and_then(|claim| claim.reminder(&change)) {
            return Ok(Reply::GoOn(reminder));
        }
        let unfinished = story.unfinished(&change);
        story.claim.iter_mut().for_each(|claim| claim.outlive_turn(digest));
        if story.settled.replace(digest) == Some(digest) {
            return Ok(Reply::Nothing);
        }
        self.keep(&mut story, &change)?;
        if change.is_empty() || !self.may_land {
            return Ok(Reply::Nothing);
        }
        let held = |why: &str| Reply::Notice(format!("Assent holds the change ({run}). {why}"));
        if unfinished.is_some() {
            return Ok(held("The work is not complete."));
        }
        if self.copy.is_amid_git() {
            story.settled = None;
            return Ok(held("A merge or rebase is under way."));
        }
        Ok(match self.deliver(&mut story, &change)? {
            Delivery::Landed(delivered) => {
                let files = count(delivered.landing.entries().len(), "file");
                Reply::Notice(format!("Assent landed {files}."))
            }
            Delivery::Held(decision) if decision.verdict == Verdict::Retry => {
                story.settled = None;
                Reply::GoOn(format!(
                    "Assent has not landed your change. {}\nFix the cause, or say why you cannot with `assent report blocked`.",
                    self.explain(&decision)
                ))
            }
            Delivery::Held(decision) => {
                story.awaited = decision.approval;
                decision.approval.into_iter().for_each(|id| self.land_once_approved(id));
                held(&decision.reasons.join(" "))
            }
            Delivery::Conflicts(_) => {
                story.settled = None;
                held("It conflicts with your edits, which the agent will see in its next turn.")
            }
        })
    }

    /// For when the sandbox has ended. The change is stored.
    pub fn finish(&self) -> Result<Finish> {
        let mut story = self.story();
        let change = self.trim(self.copy.capture()?);
        self.store(&mut story, &change)?;
        Ok(Finish { unfinished: story.unfinished(&change), landed: std::mem::take(&mut story.landed), change })
    }

    /// The reasons for a decision, with what its failing gates printed.
    pub fn explain(&self, decision: &Decision) -> String {
        let mut text = decision.reasons.join("\n");
        for gate in decision.gates.iter().filter(|gate| gate.verdict != Verdict::Act) {
            let record = gate.evidence.and_then(|id| self.supervisor.journal().get(id.0).ok()?);
            if let Some(Event::Evidence { evidence, .. }) = record.map(|record| record.event)
                && let output = evidence.output.trim()
                && !output.is_empty()
            {
                let start = output.char_indices().nth_back(OUTPUT_SHOWN).map_or(0, |(at, _)| at);
                text += &format!("\nThe end of what {} printed:\n{}", gate.gate, &output[start..]);
            }
        }
        text
    }

    pub fn story(&self) -> MutexGuard<'_, Story> {
        self.story.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tools leave empty folders about. One outside the boundary stays behind, and does not hold the work.
    pub fn trim(&self, change: Change) -> Change {
        let contract = self.supervisor.authority.contract();
        change.without_empty_folders(|folder| {
            let action = Action::Write { path: landing::stand_in(folder) };
            let request = Request::new(self.subject.clone(), action);
            check_boundary(contract.boundary_of(&self.subject), &request).is_empty()
        })
    }

    /// Stored and listed, so that it can be reviewed while the run goes on and outlasts a crash.
    fn keep(&self, story: &mut Story, change: &Change) -> Result<()> {
        self.store(story, change)?;
        if change.is_empty() {
            return Ok(());
        }
        story.is_held = true;
        self.record(ChangeStatus::Held, change.entries().len())
    }

    fn store(&self, story: &mut Story, change: &Change) -> Result<()> {
        story.awaited = None;
        self.withdraw_request(change)?;
        let was_held = std::mem::take(&mut story.is_held);
        // Storing nothing would drop a landing that the user has undone meanwhile.
        if was_held || !change.is_empty() || !change.left_out().is_empty() {
            self.supervisor.workspace.store(&self.run.to_string(), change)?;
        }
        match (was_held && change.is_empty(), story.landed.turns) {
            (false, _) => Ok(()),
            (true, 0) => self.record(ChangeStatus::Discarded, 0),
            (true, _) => self.record(ChangeStatus::Landed, story.landed.entries.len()),
        }
    }

    /// Reviewers are shown the stored change, so a request must not outlive the one that it was made for.
    fn withdraw_request(&self, next: &Change) -> Result<()> {
        let (journal, run, now) = (self.supervisor.journal(), self.run, jiff::Timestamp::now());
        if !journal.read(|state| state.live_approvals(now).any(|one| one.lands == Some(run))) {
            return Ok(());
        }
        let stored = self.supervisor.workspace.load(&run.to_string())?.unwrap_or_default();
        if next.is_empty() || digest_of(&stored) == digest_of(next) {
            return Ok(());
        }
        let steps = [(ChangeStatus::Discarded, &stored), (ChangeStatus::Held, next)];
        let events = steps.map(|(status, one)| Event::Change { run, status, files: one.entries().len(), by: None });
        Ok(block_on(journal.record_all(events.into())).map(drop)?)
    }

    fn record(&self, status: ChangeStatus, files: usize) -> Result<()> {
        let event = Event::Change { run: self.run, status, files, by: None };
        Ok(block_on(self.supervisor.journal().record(event)).map(drop)?)
    }

    /// `change` is the one that is stored. The agent's processes run on while the gates do.
    fn deliver(&self, story: &mut Story, change: &Change) -> Result<Delivery> {
        let delivery = self.supervisor.deliver_turn(self.subject.clone(), self.run, change)?;
        if let Delivery::Landed(delivered) = &delivery {
            story.landed.add(&delivered.landing);
            (story.is_held, story.settled, story.claim) = (false, None, None);
            self.copy.go_on_from(change)?;
        }
        Ok(delivery)
    }

    fn land_once_approved(self: &Arc<Self>, id: ApprovalId) {
        let turns = self.clone();
        tokio::spawn(async move {
            let mut status = None;
            let answered = turns.supervisor.journal().until(|state| {
                status = state.approval_status(id, jiff::Timestamp::now());
                status != Some(ApprovalStatus::Open)
            });
            answered.await;
            if status == Some(ApprovalStatus::Approved) {
                tokio::task::spawn_blocking(move || {
                    let note = |error| turns.supervisor.observer.note(&format!("{error:#}"));
                    turns.land_approved(id).unwrap_or_else(note);
                });
            }
        });
    }

    fn land_approved(&self, id: ApprovalId) -> Result<()> {
        let mut story = self.story();
        if story.awaited.take_if(|awaited| *awaited == id).is_some()
            && let Some(change) = self.supervisor.workspace.load(&self.run.to_string())?
        {
            self.deliver(&mut story, &change)?;
        }
        Ok(())
    }
}

impl Story {
    /// A new report has the change judged again at the end of the turn.
    pub fn reopen(&mut self) {
        (self.settled, self.awaited) = (None, None);
    }

    fn unfinished(&self, change: &Change) -> Option<Unfinished> {
        self.claim.as_ref()?.unfinished(change)
    }
}
