//! Instructions move from queued to accepted to finished or revoked, never back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::shorten;
use crate::{Instructed, InstructionId, InstructionStatus, Record, State};

/// How many closed instructions stay at hand. Older ones are only in the records.
const CLOSED_LIMIT: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// Also the position of the record that holds the whole text.
    pub id: InstructionId,
    pub agent: String,
    pub task: String,
    pub owner: String,
    pub responsible: String,
    pub summary: String,
    pub source: Option<String>,
    pub status: InstructionStatus,
    /// When it got that status.
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Instructions(BTreeMap<InstructionId, Instruction>);

impl Instructions {
    pub fn add(&mut self, record: &Record, given: &Instructed) {
        let instruction = Instruction {
            id: InstructionId(record.seq),
            agent: given.agent.clone(),
            task: given.task.clone(),
            owner: given.owner.clone(),
            responsible: given.responsible.clone(),
            summary: shorten(&given.text, 100).into(),
            source: given.source.clone(),
            status: InstructionStatus::Queued,
            since: record.time,
        };
        self.0.insert(instruction.id, instruction);
    }

    pub fn advance(&mut self, id: InstructionId, status: InstructionStatus, now: Timestamp) {
        if let Some(instruction) = self.0.get_mut(&id).filter(|known| known.can_become(status)) {
            (instruction.status, instruction.since) = (status, now);
        }
    }

    pub fn times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.0.values_mut().map(|one| &mut one.since)
    }

    /// Those that `is_needed` stay, since a held change of theirs can still land.
    pub fn forget_oldest(&mut self, is_needed: impl Fn(InstructionId) -> bool) {
        if self.0.len() <= CLOSED_LIMIT {
            return;
        }
        let closed = self.0.values().filter(|one| !one.status.is_open() && !is_needed(one.id));
        let mut closed: Vec<_> = closed.map(|one| (one.since, one.id)).collect();
        closed.sort_unstable();
        for (_, id) in closed.iter().rev().skip(CLOSED_LIMIT) {
            self.0.remove(id);
        }
    }
}

impl Instruction {
    /// A finished instruction can still be revoked, which keeps its held change from landing.
    pub fn can_become(&self, next: InstructionStatus) -> bool {
        use InstructionStatus::{Accepted, Finished, Queued, Revoked};
        matches!(
            (self.status, next),
            (Queued, Accepted) | (Queued | Accepted, Finished) | (Queued | Accepted | Finished, Revoked)
        )
    }
}

impl State {
    pub fn instruction(&self, id: InstructionId) -> Option<&Instruction> {
        self.instructions.0.get(&id)
    }

    /// Every open instruction and the latest closed ones, oldest first.
    pub fn instructions(&self) -> impl DoubleEndedIterator<Item = &Instruction> {
        self.instructions.0.values()
    }

    /// What waits for an agent, oldest first.
    pub fn queued_for<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a Instruction> {
        self.instructions().filter(move |one| one.status == InstructionStatus::Queued && one.agent == agent)
    }
}
