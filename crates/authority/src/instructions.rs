//! Giving, claiming and ending instructions, and starting runs on them.

use std::sync::Arc;

use assent_core::{
    ADMIN, Caller, Digest, Event, Halt, Instructed, Instruction, InstructionId, InstructionStatus, KeyUse, MemberKind,
    Once, RunId, RunStart, State, Subject, Via, WORKER, json,
};

use crate::people::check_note;
use crate::remote::Operation;
use crate::{Authority, Error, Journal, Pen, Result};

const OPEN_LIMIT: usize = 10_000;
const TEXT_LIMIT: usize = 1 << 20;
const TASK_LIMIT: usize = 500;

/// The responsible person is the caller, and so is not here.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct NewInstruction {
    pub agent: String,
    pub task: String,
    pub text: String,
    pub source: Option<String>,
    /// Default: the task's owner so far, or the caller for a new task.
    pub owner: Option<String>,
}

impl Authority {
    /// Queues work for an agent, if the contract lets this person instruct it. Only the local user can name an agent
    /// that is not a member, such as `claude`.
    pub async fn instruct(&self, caller: &Caller, new: NewInstruction) -> Result<InstructionId> {
        if let Some(link) = self.journal().link() {
            return link.call(Operation::Instruct(new)).await;
        }
        self.instruct_once(caller, new, None).await.map(|(id, _)| id)
    }

    /// The same with an idempotency key. Also says whether this is a repeat, which queues nothing.
    pub async fn instruct_once(
        &self,
        caller: &Caller,
        new: NewInstruction,
        key: Option<String>,
    ) -> Result<(InstructionId, bool)> {
        let NewInstruction { agent, task, text, source, owner } = new;
        check_note("a source", source.as_deref())?;
        let fits = |text: &str, limit| !text.trim().is_empty() && text.len() <= limit;
        if !fits(&text, TEXT_LIMIT) || !fits(&task, TASK_LIMIT) || !fits(&agent, TASK_LIMIT) {
            return Err(Error::Invalid(format!(
                "an instruction needs an agent and a task of at most {TASK_LIMIT} bytes, and a text of at most 1 MiB"
            )));
        }
        // Masking would make two names one, and the two tasks would share a workspace.
        if [&agent, &task].into_iter().any(|name| self.journal().redactor()(name).is_some()) {
            return Err(Error::Invalid(
                "the name of the task or agent holds a secret, and names are recorded as they are; choose another"
                    .into(),
            ));
        }
        let origin = self.origin.clone();
        self.journal()
            .transact_as(caller, move |pen, caller| {
                let (responsible, contract, state) = (pen.person(caller)?, pen.contract(&origin)?, pen.state());
                let body = || json::canonical(&(&responsible, &agent, &task, &text, &source, &owner)).map(Digest::of);
                // Apart from the keys of actions, which agents choose. Those have no line ends.
                let once =
                    key.map(|key| body().map(|body| Once { key: Digest::of(format!("instruction\n{key}")), body }));
                let once = once.transpose()?;
                match once.map_or(KeyUse::New, |once| state.key_use(&once)) {
                    KeyUse::New => {}
                    KeyUse::Repeats(record) => return Ok((InstructionId(record.0), true)),
                    KeyUse::Conflicts => return Err(Error::KeyConflict),
                }
                let is_agent = state
                    .member(&agent)
                    .map_or(matches!(caller, Caller::Local(_)) && !state.was_removed(&agent), |member| {
                        member.kind == MemberKind::Agent
                    });
                if !is_agent {
                    return Err(Error::NotFound(format!(
                        "there is no agent {agent:?}; add it with `assent agent add`"
                    )));
                }
                if !contract.may_instruct(state.member(&responsible), &agent) {
                    return Err(Error::Forbidden(format!(
                        "[[may_instruct]] does not let {responsible} instruct {agent}"
                    )));
                }
                if state.instructions().filter(|one| one.status.is_open()).count() >= OPEN_LIMIT {
                    return Err(Error::Conflict(format!("{OPEN_LIMIT} instructions are open; finish or revoke some")));
                }
                if let Some(name) = owner.as_ref().filter(|name| state.member(name).is_none() && **name != responsible)
                {
                    return Err(Error::NotFound(format!("there is no member {name:?} to own the task")));
                }
                let so_far = || state.instructions().rfind(|one| one.task == task).map(|one| one.owner.clone());
                let owner = owner.or_else(so_far).unwrap_or_else(|| responsible.clone());
                drop(state);
                let given = Instructed { agent, task, owner, responsible, text, source, once };
                pen.write(Event::Instructed(given)).map(|position| (InstructionId(position), false))
            })
            .await
    }

    /// Records a run, and returns the identity that each of its actions will carry. With a queued instruction,
    /// `agent` must be the one that it is addressed to, and the responsible person is the instruction's. Otherwise it
    /// is the local user. Fails with [`Error::Halted`] during a pause.
    pub async fn start_run(&self, start: RunStart) -> Result<Arc<Subject>> {
        self.start(start, false).await
    }

    /// The same for a worker. Fails with [`Error::Taken`] if another was quicker.
    pub async fn start_from_queue(&self, start: RunStart) -> Result<Arc<Subject>> {
        self.start(start, true).await
    }

    async fn start(&self, start: RunStart, is_from_queue: bool) -> Result<Arc<Subject>> {
        let id = match self.journal().link() {
            Some(link) => link.call(Operation::Start { start, is_from_queue }).await?,
            None => self.journal().transact(move |pen| pen.start_run(start, is_from_queue)).await?,
        };
        self.journal().read(|state| state.run(id).map(|run| run.subject.clone())).ok_or(Error::Closed)
    }
}

impl Pen<'_, '_> {
    pub(crate) fn start_run(&mut self, mut start: RunStart, is_from_queue: bool) -> Result<RunId> {
        let state = self.state();
        if let Some(pause) = state.pauses().find(|pause| pause.scope.covers_agent(&start.agent)) {
            return Err(Error::Halted(Box::new(Halt::Paused(pause.clone()))));
        }
        if let Some(id) = start.instruction.filter(|_| is_from_queue) {
            let has_had_its_run = state.latest_run(id).is_some_and(|run| run.holder.is_some() || run.exit.is_some());
            if has_had_its_run || !self.has_claim_on(&state, id) {
                return Err(Error::Taken(id));
            }
        }
        start.responsible = match (start.instruction.filter(|id| !state.is_command(*id)), &self.via) {
            (Some(id), _) => open_for(&state, id, &start.agent)?.responsible.clone(),
            (None, Some(via)) => via.member.clone(),
            (None, None) => state.local_name(&start.responsible),
        };
        drop(state);
        self.write(Event::RunStarted(start)).map(RunId)
    }

    /// Whether the instruction is open, and no other machine has begun it.
    fn has_claim_on(&self, state: &State, id: InstructionId) -> bool {
        let place =
            |via: &Option<Via>| via.as_ref().map(|via| (via.member.clone(), via.holder.machine().map(String::from)));
        state.instruction(id).is_some_and(|one| one.status.is_open())
            && state.latest_run(id).is_none_or(|run| place(&run.via) == place(&self.via))
    }
}

impl Journal {
    /// Accepts the oldest queued instruction of an agent, so that no other worker gets it. Gives nothing while the
    /// agent is paused. For that agent and the local user.
    pub async fn claim_instruction(&self, caller: &Caller, agent: &str) -> Result<Option<Instruction>> {
        let agent = agent.to_owned();
        self.transact_as(caller, move |pen, caller| {
            let by = pen.state().name_of(caller).ok_or(Error::Unauthenticated)?;
            if !matches!(caller, Caller::Local(_)) && by != agent {
                return Err(Error::Forbidden(format!("{by} cannot take the instructions of {agent}")));
            }
            let is_paused = pen.state().pauses().any(|pause| pause.scope.covers_agent(&agent));
            let next = pen.state().queued_for(&agent).next().map(|one| one.id);
            let Some(instruction) = next.filter(|_| !is_paused) else { return Ok(None) };
            pen.write(Event::Instruction { instruction, status: InstructionStatus::Accepted, by, reason: None })?;
            Ok(pen.state().instruction(instruction).cloned())
        })
        .await
    }

    /// The instruction as it was given, with its whole text, however old it is.
    pub fn instructed(&self, id: InstructionId) -> Result<Instructed> {
        match self.get(id.0)?.map(|record| record.event) {
            Some(Event::Instructed(given)) => Ok(given),
            _ => Err(unknown(id)),
        }
    }

    /// Nothing more can be done on it, except to land a change that is held. For its agent, and those who may revoke it.
    pub async fn finish_instruction(&self, caller: &Caller, id: InstructionId) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::FinishInstruction(id)).await;
        }
        self.end_instruction(caller, id, InstructionStatus::Finished, None).await
    }

    /// Ends its runs and voids its approvals, and its held changes can no longer land. For its responsible person, the
    /// task's owner and admins.
    pub async fn revoke_instruction(&self, caller: &Caller, id: InstructionId, reason: Option<String>) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::RevokeInstruction(id, reason)).await;
        }
        check_note("a reason", reason.as_deref())?;
        self.end_instruction(caller, id, InstructionStatus::Revoked, reason).await
    }

    async fn end_instruction(
        &self,
        caller: &Caller,
        id: InstructionId,
        status: InstructionStatus,
        reason: Option<String>,
    ) -> Result<()> {
        self.transact_as(caller, move |pen, caller| {
            let state = pen.state();
            let by = state.name_of(caller).ok_or(Error::Unauthenticated)?;
            let known = state.instruction(id).ok_or_else(|| unknown(id))?;
            let may = match caller {
                Caller::Agent(_) => by == known.agent && status == InstructionStatus::Finished,
                _ => by == known.responsible || by == known.owner || state.has_role(&by, ADMIN),
            };
            let serves_it = pen.via.is_some() && state.has_role(&by, WORKER) && pen.has_claim_on(&state, id);
            if !may && !serves_it {
                return Err(Error::Forbidden(format!("the instruction {id} cannot be {status} by {by}")));
            }
            if known.status == status {
                return Ok(());
            }
            if !known.can_become(status) {
                return Err(closed(known));
            }
            drop(state);
            pen.write(Event::Instruction { instruction: id, status, by, reason }).map(drop)
        })
        .await
    }
}

fn open_for<'a>(state: &'a State, id: InstructionId, agent: &str) -> Result<&'a Instruction> {
    match state.instruction(id).ok_or_else(|| unknown(id))? {
        known if known.agent != agent => {
            Err(Error::Forbidden(format!("the instruction {id} is addressed to {}, not to {agent}", known.agent)))
        }
        known if !known.status.is_open() => Err(closed(known)),
        known => Ok(known),
    }
}

fn unknown(id: InstructionId) -> Error {
    Error::NotFound(format!("there is no instruction {id}"))
}

fn closed(known: &Instruction) -> Error {
    Error::Conflict(format!("the instruction {} is {}; give a new one", known.id, known.status))
}
