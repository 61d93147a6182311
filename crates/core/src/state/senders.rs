//! The processes on other machines that write through a server: when each was last heard, and what its last batch
//! wrote. So any replica can tell an operation that is sent again from a new one.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Holder, Instruction, InstructionId, RUNNER, Run, State, Via, WORKER};

/// The one that has been silent for longest makes room.
const LIMIT: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Senders(VecDeque<Sender>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sender {
    member: String,
    holder: Holder,
    heard: Timestamp,
    batch: u64,
    /// Each operation of that batch, with the position of its first record.
    written: Vec<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    New,
    /// It has been carried out, and its first record is at this position.
    Written(u64),
    /// Its sender has gone on to a later batch, so this is a copy that was held up on the way.
    Overtaken,
}

impl Senders {
    pub fn hear(&mut self, via: &Via, position: u64, heard: Timestamp) {
        let Via { member, holder, batch, operation } = via;
        let known = self.0.iter().rposition(|one| one.is(member, holder)).and_then(|index| self.0.remove(index));
        let mut written = known.filter(|one| one.batch == *batch).map(|one| one.written).unwrap_or_default();
        if written.last().is_none_or(|(last, _)| last != operation) {
            written.push((*operation, position));
        }
        if self.0.len() == LIMIT {
            self.0.pop_front();
        }
        self.0.push_back(Sender { member: member.clone(), holder: holder.clone(), heard, batch: *batch, written });
    }

    fn find(&self, member: &str, holder: &Holder) -> Option<&Sender> {
        self.0.iter().rfind(|one| one.is(member, holder))
    }
}

impl Sender {
    fn is(&self, member: &str, holder: &Holder) -> bool {
        self.holder == *holder && self.member == member
    }
}

impl State {
    pub fn novelty(&self, via: &Via) -> Novelty {
        match self.senders.find(&via.member, &via.holder) {
            Some(sender) if sender.batch > via.batch => Novelty::Overtaken,
            Some(sender) if sender.batch == via.batch => {
                let written = sender.written.iter().find(|(operation, _)| *operation == via.operation);
                written.map_or(Novelty::New, |(_, position)| Novelty::Written(*position))
            }
            _ => Novelty::New,
        }
    }

    /// When a member's process last wrote a record. For one that is forgotten, that was before this time.
    pub fn last_heard(&self, member: &str, holder: &Holder) -> Option<Timestamp> {
        self.senders.find(member, holder).or(self.senders.0.front()).map(|sender| sender.heard)
    }

    pub fn is_runner(&self, member: &str) -> bool {
        self.has_role(member, RUNNER) || self.has_role(member, WORKER)
    }

    /// Whether a runner may carry out this instruction, and so act for whoever gave it.
    pub fn may_serve(&self, member: &str, instruction: &Instruction) -> bool {
        instruction.responsible == member || self.has_role(member, WORKER)
    }

    pub fn latest_run(&self, instruction: InstructionId) -> Option<&Run> {
        self.runs().rfind(|run| run.subject.instruction == instruction)
    }

    /// Without the memory of what has been sent, which only a writer needs and which can be large.
    pub fn for_mirror(&self) -> Self {
        Self { keys: Default::default(), senders: Senders::default(), ..self.clone() }
    }
}
