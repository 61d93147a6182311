//! Compares the ledger with an outside record: the refs that a remote has now.

use std::collections::{BTreeMap, BTreeSet};

use assent_core::{Action, ActionId, Contract, Event, OutcomeStatus, Record, RefUpdate, Verdict};

use super::Answer;
use crate::{Error, Result};

pub struct Remote {
    repo: String,
    tips: BTreeMap<String, String>,
    /// Those of its refs that some contract let agents push.
    open_to_agents: BTreeSet<String>,
    /// Every allowed push to it, and whether it succeeded.
    pushes: BTreeMap<ActionId, (Vec<RefUpdate>, bool)>,
}

impl Remote {
    /// `listing` is what `git ls-remote` prints for the repository at `url`.
    pub fn parse(url: &str, listing: &str) -> Result<Self> {
        let repo = assent_core::contract::repo_name(url).map_err(Error::Invalid)?;
        let mut tips = BTreeMap::new();
        for line in listing.trim_start_matches('\u{feff}').lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] | ["ref:", ..] => {}
                [_, name] if name.ends_with("^{}") => {}
                [id, name] if id.chars().all(|c| c.is_ascii_hexdigit()) => {
                    tips.insert(name.to_owned(), id.to_ascii_lowercase());
                }
                _ => {
                    return Err(Error::Invalid(format!("{line:?} is not a line of `git ls-remote`")));
                }
            }
        }
        Ok(Self { repo, tips, open_to_agents: BTreeSet::new(), pushes: BTreeMap::new() })
    }

    pub(super) fn note(&mut self, record: &Record) {
        match &record.event {
            Event::ContractTrusted { text, .. } if let Ok(contract) = Contract::parse(text) => {
                let is_open = |(name, tip): &(&String, &String)| {
                    let (name, new) = (name.to_string(), Some(tip.to_string()));
                    let update = RefUpdate { name, old: None, new, force: false };
                    contract.boundary.may_push.lacks(&self.repo, &update, &[]).is_none()
                };
                self.open_to_agents.extend(self.tips.iter().filter(is_open).map(|(name, _)| name.clone()));
            }
            Event::Decision(decided) if decided.decision.verdict == Verdict::Act => {
                if let Action::Push(push) = &decided.request.action
                    && push.repo == self.repo
                {
                    self.pushes.insert(decided.decision.id, (push.refs.clone(), false));
                }
            }
            Event::Outcome { action, outcome } => {
                if let Some((_, succeeded)) = self.pushes.get_mut(action) {
                    *succeeded = outcome.status == OutcomeStatus::Succeeded;
                }
            }
            _ => {}
        }
    }

    pub(super) fn compare(self, is_intact: bool) -> Answer {
        let statement = format!("Every ref of {} that agents could push is where an allowed push left it", self.repo);
        let mut answer = Answer::new("remote", statement, None);
        // A push that did not succeed may still have moved some of its refs.
        let mut expected: BTreeMap<&str, Vec<(ActionId, Option<&str>)>> = BTreeMap::new();
        for (id, (refs, succeeded)) in &self.pushes {
            for update in refs {
                let possible = expected.entry(&update.name).or_default();
                possible.retain(|_| !succeeded);
                possible.push((*id, update.new.as_deref()));
            }
        }
        for (name, tip) in self.tips.iter().filter(|(name, _)| is_intact && self.open_to_agents.contains(*name)) {
            answer.covered += 1;
            let possible = expected.remove(name.as_str()).unwrap_or_default();
            if possible.iter().all(|(_, new)| *new != Some(tip)) {
                let but = possible.last().map_or("no allowed push moved it".into(), |(id, new)| {
                    format!("{id} would have left it at {:.12}", new.unwrap_or("nothing"))
                });
                let records = possible.iter().map(|(id, _)| id.0).collect();
                answer.refuted_by.add(format!("{name} is at {tip:.12}, but {but}"), records);
            }
        }
        answer
    }
}
