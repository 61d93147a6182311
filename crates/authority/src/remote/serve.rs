//! The server's side: answers one message, and keeps nothing.

use std::ops::ControlFlow;

use assent_core::{
    ActionId, ApprovalId, Caller, Contract, Digest, Event, EvidenceId, Holder, InstructionId, Novelty, RunId, Via,
};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, to_value};

use super::duties;
use super::protocol::{self, Ask, BATCH_OPERATIONS, MESSAGE_BYTES, Message, Operation, Replies, Tail, Tip, Welcome};
use crate::round::Round;
use crate::{Authority, Braked, Error, Journal, Pen, Result, block_on, people};

const HOLDER_LIMIT: usize = 80;

impl Authority {
    /// Answers a machine, as JSON. It blocks.
    pub fn serve(&self, caller: &Caller, message: Message) -> Result<Vec<u8>> {
        let journal = self.journal();
        if matches!(caller, Caller::Local(_)) {
            return Err(Error::Unauthenticated);
        }
        let member = journal.read(|state| people::person(state, caller))?;
        match message.0 {
            Ask::Join => json(&self.welcome(caller)?),
            Ask::Follow { tip, .. } => json(&journal.tail(tip)?),
            Ask::Get(position) => json(&journal.get(position)?),
            Ask::Signature => {
                let (keys, checkpoint) = journal.ledger()?.durable_checkpoint()?;
                json(&(keys.to_string(), checkpoint.to_string()))
            }
            Ask::Batch { tip, holder, number, operations } => {
                check_batch(&holder, operations.len())?;
                let carry_out = |(operation, text): (u64, Box<RawValue>)| {
                    let via = Via { member: member.clone(), holder: holder.clone(), batch: number, operation };
                    async move { self.for_sender(via).reply(caller, &text).await }
                };
                let replies = block_on(join_all((0..).zip(operations).map(carry_out))).into_iter();
                let replies = replies.map(|reply| reply.map(Ok).or_else(|error| error.try_into().map(Err)));
                json(&Replies { replies: replies.collect::<Result<_>>()?, tail: journal.tail(tip)? })
            }
        }
    }

    fn welcome(&self, caller: &Caller) -> Result<Welcome> {
        let (journal, origin) = (self.journal(), self.origin.clone());
        let (member, contract, state) = block_on(journal.transact_as(caller, move |pen, caller| {
            Ok((pen.person(caller)?, pen.contract(&origin)?, pen.state().for_mirror()))
        }))?;
        let no_contract = || Error::Conflict("the project has no contract yet; trust one on the server".into());
        let ledger = journal.digest_at(0)?.ok_or_else(no_contract)?;
        let tip = Tip { size: state.size(), last: journal.digest_at(state.size().saturating_sub(1))? };
        let salt = state.is_runner(&member).then(|| Ok::<_, Error>(journal.ledger()?.salt()?)).transpose()?;
        Ok(Welcome {
            member,
            ledger,
            origin: self.origin.to_string(),
            contract: contract.text.clone(),
            salt,
            state,
            tip,
        })
    }

    async fn reply(&self, caller: &Caller, text: &RawValue) -> Result<Value> {
        let operation: Operation = protocol::parse(text.get().as_bytes())?;
        match self.carry_out(caller, operation).await {
            Err(Error::Written(position)) => self.recall(protocol::parse(text.get().as_bytes())?, position),
            reply => reply,
        }
    }

    async fn carry_out(&self, caller: &Caller, operation: Operation) -> Result<Value> {
        let journal = self.journal();
        Ok(match operation {
            Operation::Answer { id, approved, reason } => to_value(journal.answer(caller, id, approved, reason).await?),
            Operation::AcceptFinding { fingerprint, reason } => {
                to_value(journal.accept_finding(caller, &fingerprint, reason).await?)
            }
            Operation::AcceptTool { tool, definition } => {
                to_value(journal.accept_tool(caller, &tool, definition).await?)
            }
            Operation::Attest { gate, content, evidence } => {
                to_value(self.attest(caller, &gate, &content, evidence).await?)
            }
            Operation::Brake { order, scope, reason } => {
                to_value(journal.brake(caller, order, scope, reason.as_deref()).await?)
            }
            Operation::Instruct(new) => to_value(self.instruct(caller, new).await?),
            Operation::FinishInstruction(id) => to_value(journal.finish_instruction(caller, id).await?),
            Operation::RevokeInstruction(id, reason) => to_value(journal.revoke_instruction(caller, id, reason).await?),
            Operation::Publish(text) => to_value(self.put_in_force(caller, &text).await?),
            Operation::AddMember { kind, name, roles } => {
                to_value(journal.add_member(caller, kind, &name, &roles).await?)
            }
            Operation::RotateToken(name) => to_value(journal.rotate_token(caller, &name).await?),
            Operation::RemoveMember(name) => to_value(journal.remove_member(caller, &name).await?),
            Operation::SetRoles(name, roles) => to_value(journal.set_roles(caller, &name, &roles).await?),
            Operation::SetDuty(name, on_duty) => to_value(journal.set_duty(caller, &name, on_duty).await?),
            Operation::SetEmail(name, email) => to_value(journal.set_email(caller, &name, &email).await?),
            duty => {
                let origin = self.origin.clone();
                Ok(journal
                    .transact_as(caller, move |pen, caller| duties::carry_out(pen, caller, &origin, duty))
                    .await?)
            }
        }?)
    }

    /// The reply to an operation that has been carried out already, and whose first record is at `position`.
    fn recall(&self, operation: Operation, position: u64) -> Result<Value> {
        let journal = self.journal();
        let unrecalled = |what: String| Error::Conflict(format!("{what}, but the server's answer was lost on the way"));
        let live = |id: ApprovalId| journal.read(|state| state.live_approval(id, jiff::Timestamp::now()).cloned());
        Ok(match operation {
            Operation::Nothing | Operation::Record(_) => to_value(position),
            Operation::Start { .. } => to_value(RunId(position)),
            Operation::Decide { .. } => to_value(Round::Decided(journal.decision(ActionId(position))?)),
            Operation::FinishCall { .. } => to_value(match journal.get(position)?.map(|record| record.event) {
                Some(Event::Outcome { action, .. }) => Some(action),
                _ => None,
            }),
            Operation::SeeTools(mut listed) => {
                journal.read(|state| listed.retain(|(tool, definition)| !state.accepts_tool(tool, *definition)));
                to_value(Vec::from_iter(listed.into_iter().map(|(tool, _)| tool)))
            }
            Operation::Answer { id, .. } => to_value(live(id).ok_or_else(|| unrecalled(format!("{id} is answered")))?),
            Operation::Attest { .. } => to_value(EvidenceId(position)),
            Operation::Brake { order, scope, .. } => {
                let unacknowledged = block_on(journal.moving_elsewhere(order, &scope));
                to_value(Braked { is_recorded: true, unacknowledged })
            }
            Operation::Instruct(_) => to_value(InstructionId(position)),
            Operation::AddMember { name, .. } | Operation::RotateToken(name) => {
                return Err(unrecalled(format!("{name} has a new token, which an admin must rotate")));
            }
            _ => Ok(Value::Null),
        }?)
    }

    async fn put_in_force(&self, caller: &Caller, text: &str) -> Result<()> {
        let Contract { digest, text, .. } = Contract::parse(text).map_err(|error| Error::Invalid(error.to_string()))?;
        let origin = self.origin.to_string();
        let trusted = self.journal().transact_as(caller, move |pen, caller| {
            let by = pen.person_with(caller, assent_core::ADMIN, "change the team's contract")?;
            if pen.contract(&origin)?.digest == digest {
                return Ok(());
            }
            pen.write(Event::ContractTrusted { origin, contract: digest, text, by }).map(drop)
        });
        trusted.await
    }
}

impl Journal {
    /// What follows a tip, if this ledger has that tip.
    fn tail(&self, tip: Tip) -> Result<Tail> {
        let (mut lines, mut bytes, mut last, mut has_more) = (Vec::new(), 0, None, false);
        self.scan(tip.size.saturating_sub(1), |position, record| {
            has_more = bytes >= MESSAGE_BYTES;
            if position < tip.size {
                last = Some(Digest::of(record));
            } else if !has_more {
                bytes += record.len();
                lines.push(record.to_vec());
            }
            if has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if last != tip.last {
            return Err(Error::Conflict(
                "the server's ledger lacks records that this machine has seen, as after a restore".into(),
            ));
        }
        let records = lines.iter().map(|line| serde_json::from_slice(line)).collect::<Result<_, _>>()?;
        Ok(Tail { records, has_more })
    }

    fn digest_at(&self, position: u64) -> Result<Option<Digest>> {
        let mut digest = None;
        self.scan(position, |_, record| {
            digest = Some(Digest::of(record));
            ControlFlow::Break(())
        })?;
        Ok(digest)
    }
}

impl Pen<'_, '_> {
    /// Runs `work` with the sender's name on what it writes, unless this operation has written before.
    pub(crate) fn for_sender<T>(&mut self, via: Via, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match self.state().novelty(&via) {
            Novelty::New => {}
            Novelty::Written(position) => return Err(Error::Written(position)),
            Novelty::Overtaken => return Err(Error::Conflict("a later batch has overtaken this one".into())),
        }
        self.via = Some(via);
        let result = work(self);
        self.via = None;
        result
    }
}

fn check_batch(holder: &Holder, operations: usize) -> Result<()> {
    // Machines use it as a file's name.
    let is_plain = holder.0.chars().all(|c| c.is_ascii_alphanumeric() || "-@".contains(c));
    if !is_plain || holder.0.len() > HOLDER_LIMIT || holder.machine().is_none() || operations > BATCH_OPERATIONS {
        return Err(Error::Invalid(format!(
            "a batch has a holder like PROCESS@MACHINE, and at most {BATCH_OPERATIONS} operations"
        )));
    }
    Ok(())
}

fn json(answer: &impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(answer)?)
}
