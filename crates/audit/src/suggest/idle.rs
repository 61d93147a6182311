//! Rules that nothing has needed, and entries that have expired.

use assent_core::{Action, Contract, Decided, Request, Subject, Verdict, check_boundary};
use serde_json::Value;

use super::{Edit, Suggestion, Survey, alone};
use crate::Scope;

/// The lists whose every use leaves a record.
const KEYS: [&str; 5] = ["may_network", "may_push", "may_call", "may_use", "may_write"];

pub(super) struct Idle {
    document: Value,
    /// The contract as it stood when the period began. A newer rule has not had its chance.
    earlier: Value,
    unused: Vec<Rule>,
    has_acted: bool,
    has_written: bool,
}

struct Rule {
    key: &'static str,
    index: usize,
    written: Value,
    alone: Contract,
}

impl Idle {
    pub fn new(contract: &Contract) -> Self {
        let document = document(&contract.text);
        let rules = KEYS.into_iter().flat_map(|key| {
            let listed = list(&document["autonomy_boundary"][key]).iter().cloned().enumerate();
            // Removing a rule that takes something back would allow more.
            let allowing = listed.filter(|(_, rule)| !rule.as_str().is_some_and(|r| r.trim().starts_with('!')));
            allowing
                .filter_map(move |(index, written)| Some(Rule { key, index, alone: alone(key, &written)?, written }))
        });
        Self { unused: rules.collect(), document, earlier: Value::Null, has_acted: false, has_written: false }
    }

    pub fn set_earlier(&mut self, text: &str) {
        self.earlier = document(text);
    }

    pub fn note(&mut self, Decided { request, decision, .. }: &Decided) {
        self.has_acted = true;
        self.has_written |= decision.verdict == Verdict::Act && !request.action.changes().is_empty();
        let subject = Subject { gate: None, ..(*request.subject).clone() };
        let bare = Request::new(subject.into(), request.action.clone());
        self.unused.retain(|Rule { key, alone: Contract { boundary, .. }, .. }| !match (*key, &request.action) {
            ("may_use", _) => request.credential.as_ref().is_some_and(|name| boundary.may_use.allows(name)),
            ("may_write", action @ (Action::Land(_) | Action::Push(_))) => {
                action.changes().iter().any(|change| boundary.may_write.matching(&change.path).is_some())
            }
            ("may_push", Action::Push(push)) => {
                push.refs.iter().any(|update| boundary.may_push.lacks(&push.repo, update, &[]).is_none())
            }
            ("may_call", Action::Tool { name, .. }) => boundary.may_call.allows(name),
            ("may_network" | "may_push", Action::Http { .. } | Action::Tunnel { .. })
            | ("may_write", Action::Write { .. }) => check_boundary(boundary, &bare).is_empty(),
            _ => false,
        });
    }

    pub fn into_removals(self, survey: &Survey, package_host: impl Fn(&str) -> Option<String>) -> Vec<Suggestion> {
        let removal = |key, index, rule: &Value, why| Suggestion {
            edit: Edit::Remove { index },
            key,
            rule: rule.clone(),
            why,
            records: Vec::new(),
        };
        let is_idle = |Rule { key, written, .. }: &&Rule| {
            (if *key == "may_write" { self.has_written } else { self.has_acted })
                && list(&self.earlier["autonomy_boundary"][key]).contains(written)
                // Warm caches can leave a package host unvisited for months.
                && (*key != "may_network" || written.as_str().and_then(&package_host).is_none())
        };
        let why = format!("unused since {:.10}", survey.since.to_string());
        let unused = self.unused.iter().filter(is_idle);
        let unused = unused.map(|rule| removal(rule.key, rule.index, &rule.written, why.clone()));

        let entries = list(&self.document["eligible"]);
        let has_expired = |entry: &Value| {
            last_day(entry).and_then(|day| Scope::time(day, true).ok()).is_some_and(|end| end <= survey.now)
        };
        // Without any entry of its kind, or for its tool, everything would be eligible.
        let has_heir = |old: &Value| {
            entries.iter().filter(|entry| !has_expired(entry)).any(|entry| match old.get("tool") {
                Some(tool) => entry.get("tool") == Some(tool),
                None => ["agent", "model"].iter().any(|kind| entry.get(kind).and(old.get(kind)).is_some()),
            })
        };
        let expired = entries.iter().enumerate().filter(|(_, entry)| has_expired(entry) && has_heir(entry));
        let expired = expired.map(|(index, entry)| {
            let (day, mut shown) = (last_day(entry).unwrap_or_default(), entry.clone());
            shown["expires"] = day.into();
            removal("eligible", index, &shown, format!("expired after {day}"))
        });
        unused.chain(expired).collect()
    }
}

fn document(text: &str) -> Value {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).or_else(|_| toml::from_str(text)).unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A TOML date arrives as a table that holds its text.
fn last_day(entry: &Value) -> Option<&str> {
    let written = &entry["expires"];
    written.as_object().and_then(|table| table.values().next()).unwrap_or(written).as_str()
}
