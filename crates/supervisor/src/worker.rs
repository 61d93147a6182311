//! Hands out one agent's instructions in order, and takes up the one that a crash interrupted.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail};
use assent_authority::{Journal, block_on};
use assent_core::{ApprovalId, Caller, Digest, Instruction, InstructionId, InstructionStatus, Run, State};

use crate::Site;
use crate::site::private_folder;

pub struct Worker {
    journal: Journal,
    agent: String,
    user: Caller,
    /// Locked, so that an agent has one worker. It holds the id of the instruction that was handed out last, which
    /// tells this worker's unfinished business from an instruction that was accepted elsewhere.
    bookmark: File,
    /// A landing that fails is not tried again.
    tried: RefCell<BTreeSet<ApprovalId>>,
}

pub enum Job {
    Run(InstructionId),
    /// The agent had finished, and its worker died before it could.
    Conclude(Box<Run>),
    /// A held change has been approved on the server, which cannot land it.
    Land(Box<Run>, ApprovalId),
}

impl Worker {
    pub fn start(site: &Site, journal: Journal, agent: &str) -> Result<Self> {
        let path = private_folder(site.state_under(&journal, "workers"))?.join(format!("{:.32}", Digest::of(agent)));
        let bookmark = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let bookmark = bookmark.with_context(|| format!("cannot open {}", path.display()))?;
        match bookmark.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `assent work` is serving {agent}"),
            locked => locked?,
        }
        if let Some(member) = journal.member() {
            let is_runner = journal.read(|state| state.is_runner(member));
            anyhow::ensure!(is_runner, "{member} needs the role worker; an admin gives it with `assent person roles`");
        }
        Ok(Self {
            journal,
            agent: agent.into(),
            user: Caller::Local(site.user.clone()),
            bookmark,
            tried: RefCell::default(),
        })
    }

    /// What to do next. With `waits`, there is always something in the end.
    pub fn take(&self, waits: bool) -> Result<Option<Job>> {
        io::Seek::rewind(&mut &self.bookmark)?;
        let last = io::read_to_string(&self.bookmark)?.trim().parse().ok();
        while let Err(error) = block_on(self.journal.catch_up()) {
            anyhow::ensure!(error.is_away(), error);
        }
        let (mut job, mut shut_out) = (None, None);
        block_on(self.journal.until(|state| {
            job = self.next(state, last);
            shut_out = self.journal.trouble().filter(|trouble| !trouble.is_away());
            job.is_some() || shut_out.is_some() || !waits
        }));
        shut_out.map_or(Ok(()), Err)?;
        match &job {
            Some(Job::Land(_, approval)) => drop(self.tried.borrow_mut().insert(*approval)),
            Some(job) => self.mark(&job.instruction().to_string())?,
            None => {}
        }
        Ok(job)
    }

    /// Another worker has taken the instruction that was handed out last.
    pub fn let_go(&self) -> Result<()> {
        self.mark("")
    }

    fn mark(&self, text: &str) -> Result<()> {
        self.bookmark.write_all_at(format!("{text:24}").as_bytes(), 0)?;
        Ok(self.bookmark.sync_data()?)
    }

    fn next(&self, state: &State, last: Option<InstructionId>) -> Option<Job> {
        if state.pauses().any(|pause| pause.scope.covers_agent(&self.agent)) {
            return None;
        }
        if let Some(landing) = self.approved(state) {
            return Some(landing);
        }
        let is_own = |one: &&Instruction| {
            state.latest_run(one.id).is_none_or(|run| self.journal.is_here(run))
                && self.journal.member().is_none_or(|member| state.may_serve(member, one))
        };
        let unfinished = last.and_then(|id| state.instruction(id)).filter(|one| one.status.is_open());
        let id = unfinished.into_iter().chain(state.queued_for(&self.agent)).find(is_own)?.id;
        match state.latest_run(id) {
            Some(run) if run.holder.is_some() => None,
            Some(run) if run.exit.is_some() => Some(Job::Conclude(run.clone().into())),
            _ => Some(Job::Run(id)),
        }
    }

    fn approved(&self, state: &State) -> Option<Job> {
        let untried = state.live_approvals(jiff::Timestamp::now()).filter(|one| !self.tried.borrow().contains(&one.id));
        untried.filter(|one| one.approved_by.is_some() && one.subject.agent == self.agent).find_map(|one| {
            let run = state.run(one.lands?).filter(|run| run.via.is_some() && run.holder.is_none())?;
            self.journal.is_here(run).then(|| Job::Land(run.clone().into(), one.id))
        })
    }

    /// Finishes an instruction, or revokes one that cannot be served for this reason. Returns its status.
    pub fn end(&self, id: InstructionId, unservable: Option<String>) -> Result<InstructionStatus> {
        let ended = match unservable {
            Some(_) => block_on(self.journal.revoke_instruction(&self.user, id, unservable)),
            None => block_on(self.journal.finish_instruction(&self.user, id)),
        };
        // Someone may have revoked it meanwhile.
        match self.journal.read(|state| state.instruction(id).map(|one| one.status)) {
            Some(status) if !status.is_open() => Ok(status),
            _ => Ok(ended.map(|()| InstructionStatus::Finished)?),
        }
    }
}

impl Job {
    pub fn instruction(&self) -> InstructionId {
        match self {
            Self::Run(id) => *id,
            Self::Conclude(run) | Self::Land(run, _) => run.subject.instruction,
        }
    }
}
