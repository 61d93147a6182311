//! What each run, instruction, person and day has spent.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{InstructionId, InstructionStatus, RunId, Scope, Spend, State, Subject};

const DAY_SECONDS: i64 = 24 * 3600;
const DAYS_KEPT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account<'a> {
    Run(RunId),
    /// Known while anything can still be done on it.
    Instruction(InstructionId),
    /// Today, in UTC.
    Person(&'a str),
    /// The whole project today, in UTC.
    Day,
}

/// The latest days on which anything was spent, so that a wrong clock refunds nothing once it is corrected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Days(Vec<Day>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Day {
    date: i64,
    /// Earlier than the date once the clock has been set back: what was spent "later" counts on the day that is found.
    counts_until: i64,
    total: Spend,
    people: BTreeMap<String, Spend>,
}

impl Day {
    fn counts(&self, now: Timestamp) -> bool {
        day(now) == self.date || day(now) <= self.counts_until
    }
}

impl Days {
    pub fn follow_clock(&mut self, now: Timestamp) {
        self.0.iter_mut().for_each(|one| one.counts_until = one.counts_until.min(day(now)));
    }

    fn charge(&mut self, person: String, spend: &Spend, now: Timestamp) {
        if !self.0.iter().any(|one| one.counts(now)) {
            self.0.truncate(DAYS_KEPT - 1);
            self.0.insert(0, Day { date: day(now), counts_until: day(now), ..Day::default() });
        }
        if let Some(today) = self.0.iter_mut().find(|one| one.counts(now)) {
            today.total.add(spend);
            today.people.entry(person).or_default().add(spend);
        }
    }

    fn sum(&self, now: Timestamp, part: impl Fn(&Day) -> Option<&Spend>) -> Spend {
        let mut sum = Spend::default();
        self.0.iter().filter(|one| one.counts(now)).filter_map(part).for_each(|spend| sum.add(spend));
        sum
    }
}

impl State {
    pub(super) fn charge(&mut self, subject: &Subject, spend: Spend, now: Timestamp) {
        if let Some(run) = subject.run.and_then(|id| self.runs.get_mut(id)) {
            run.spend.add(&spend);
        }
        self.work.entry(subject.instruction).and_modify(|work| work.spend.add(&spend));
        let spend = Spend { wall_time: spend.wall_time.min(since_midnight(now)), ..spend };
        let person = self.payer(&subject.responsible).to_owned();
        self.days.charge(person, &spend, now);
    }

    pub fn spent(&self, account: Account, now: Timestamp) -> Spend {
        let mut spend = self.charged(account, now);
        spend.wall_time += self.running_time(account, now);
        spend
    }

    /// All but the time that is still running.
    pub(crate) fn charged(&self, account: Account, now: Timestamp) -> Spend {
        match account {
            Account::Run(id) => self.run(id).map(|run| run.spend).unwrap_or_default(),
            Account::Instruction(id) => self.work(id).spend,
            Account::Person(name) => self.days.sum(now, |day| day.people.get(self.payer(name))),
            Account::Day => self.days.sum(now, |day| Some(&day.total)),
        }
    }

    fn running_time(&self, account: Account, now: Timestamp) -> Duration {
        let going = self.going(&Scope::Project);
        let today = |run: &crate::Run| run.running_time(now).min(since_midnight(now));
        match account {
            Account::Run(id) => self.run(id).map(|run| run.running_time(now)).unwrap_or_default(),
            Account::Instruction(id) if self.work(id).has_runs => {
                going.filter(|run| run.subject.instruction == id).map(|run| run.running_time(now)).sum()
            }
            Account::Instruction(id) => self
                .instruction(id)
                .filter(|one| one.status == InstructionStatus::Accepted)
                .map(|one| super::between(one.since, now))
                .unwrap_or_default(),
            Account::Person(name) => {
                going.filter(|run| self.people.are_one(&run.subject.responsible, name)).map(today).sum()
            }
            Account::Day => going.map(today).sum(),
        }
    }

    /// The local user has one account under every name.
    fn payer<'a>(&self, name: &'a str) -> &'a str {
        if self.people.is_local(name) { "" } else { name }
    }
}

fn day(now: Timestamp) -> i64 {
    now.as_second().div_euclid(DAY_SECONDS)
}

fn since_midnight(now: Timestamp) -> Duration {
    Duration::from_secs(now.as_second().rem_euclid(DAY_SECONDS).unsigned_abs())
}
