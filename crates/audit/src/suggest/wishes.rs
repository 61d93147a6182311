//! From refusals to the narrowest rules that would have allowed them.

use std::collections::{BTreeMap, BTreeSet};

use assent_core::contract::Boundary;
use assent_core::text::{count, printable};
use assent_core::{Action, Code, Decided, Request, check_boundary, shell};
use serde_json::json;
use url::{Position, Url};

use super::{Edit, Suggestion};

/// With this many different paths in one place, a rule names the place.
const PATHS_FOR_A_FOLDER: usize = 3;

/// The refusals of each item, by key and by the place that the items share.
#[derive(Default)]
pub(super) struct Wishes(BTreeMap<(&'static str, String), BTreeMap<String, BTreeSet<u64>>>);

impl Wishes {
    /// Counts only what `boundary` would still refuse.
    pub fn note(&mut self, boundary: &Boundary, decided: &Decided) {
        if decided.decision.code.is_none_or(|code| !matches!(code, Code::OutsideBoundary | Code::LoopDetected)) {
            return;
        }
        let request = &decided.request;
        let mut wish = |key, place: &str, item: &str| {
            if is_literal(place) && is_literal(item) {
                let items = self.0.entry((key, place.into())).or_default();
                items.entry(item.into()).or_default().insert(decided.decision.id.0);
            }
        };
        // Some refusals, such as by `never`, cannot be lifted by adding a rule.
        let lacks = |key: &str, action: Action| {
            let objections = check_boundary(boundary, &Request::new(request.subject.clone(), action));
            matches!(&objections[..], [only] if only.contains(&format!("assent allow {key}")))
        };
        let action = &request.action;
        match action {
            Action::Http { method, url, .. } if lacks("may_network", action.clone()) => {
                if let Ok(url) = Url::parse(url) {
                    let host = &url[Position::BeforeHost..Position::AfterPort];
                    let place = if action.is_read() { host.into() } else { format!("{method} {host}") };
                    wish("may_network", &place, url.path());
                }
            }
            Action::Tool { name, .. } if lacks("may_call", action.clone()) => wish("may_call", "", name),
            Action::Shell { command } => {
                let commands = shell::commands(command).unwrap_or_default();
                let programs = commands.iter().filter_map(|command| command.program());
                programs
                    .filter(|program| lacks("may_run", Action::Shell { command: program.to_string() }))
                    .for_each(|program| wish("may_run", "", program));
            }
            // Rewriting or deleting a branch is never proposed.
            Action::Push(push) => {
                for update in push.refs.iter().filter(|update| !update.force && update.new.is_some()) {
                    if let Some(branch) = update.name.strip_prefix("refs/heads/")
                        && boundary.may_push.lacks(&push.repo, update, &[]).is_some()
                    {
                        wish("may_push", &push.repo, branch);
                    }
                }
            }
            _ => {}
        }
        let written = if let Action::Write { path } = action { Some(path) } else { None };
        for path in action.changes().iter().map(|change| &change.path).chain(written) {
            if lacks("may_write", Action::Write { path: path.clone() }) {
                let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
                wish("may_write", folder, name);
            }
        }
        let names_it = |text: &String| text.contains("assent allow may_use");
        if let Some(name) = &request.credential
            && check_boundary(boundary, request).iter().any(names_it)
        {
            wish("may_use", "", name);
        }
    }

    pub fn into_rules(self, least: usize, package_host: impl Fn(&str) -> Option<String>) -> Vec<Suggestion> {
        let mut rules = Vec::new();
        for ((key, place), items) in self.0 {
            let mut add = |rule, refusals: &BTreeSet<u64>, also: &str| {
                let why = format!("refused {}{also}", count(refusals.len(), "time"));
                let records = refusals.iter().copied().take(10).collect();
                rules.push(Suggestion { edit: Edit::Add, key, rule, why, records });
            };
            let all: BTreeSet<u64> = items.values().flatten().copied().collect();
            let is_read = key == "may_network" && !place.contains(' ');
            if is_read && let Some(why) = package_host(&place) {
                add(json!(place), &all, &format!("; a package host, {why}"));
            } else if let Some(rule) = whole_place(key, &place, &items).filter(|_| all.len() >= least) {
                add(json!(rule), &all, &format!(", on {} paths", items.len()));
            } else {
                for (item, refusals) in items.iter().filter(|(_, refusals)| refusals.len() >= least) {
                    let rule = match key {
                        "may_push" => json!({"repo": place, "branches": [item]}),
                        _ => json!(format!("{place}{item}")),
                    };
                    add(rule, refusals, "");
                }
            }
        }
        rules
    }
}

/// One rule for many paths. Only reads are ever opened for a whole host, and writes never for the project's root.
fn whole_place<T>(key: &str, place: &str, items: &BTreeMap<String, T>) -> Option<String> {
    let (first, last) = (items.keys().next()?, items.keys().last()?);
    let slashes = first.match_indices('/').map(|(at, _)| &first[..=at]);
    let shared = slashes.take_while(|folder| last.starts_with(folder)).last().unwrap_or("/");
    match key {
        _ if items.len() < PATHS_FOR_A_FOLDER => None,
        "may_network" if shared != "/" => Some(format!("{place}{shared}**")),
        "may_network" if !place.contains(' ') => Some(place.into()),
        "may_write" if !place.is_empty() => Some(format!("{place}*")),
        _ => None,
    }
}

/// The text comes from the agent, and must not mean more in a rule than it did in the action.
fn is_literal(text: &str) -> bool {
    text.len() <= 300 && !text.contains(|c| "*?[]{}\\!%,|#\t".contains(c)) && printable(text) == text
}
