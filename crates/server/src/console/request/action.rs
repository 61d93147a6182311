//! An action, exactly.

use std::collections::BTreeMap;

use assent_audit::Tone;
use assent_core::{Action, ChangeKind, PathChange};
use maud::{Html, html};
use serde_json::Value;

use crate::console::text::{chip, count, lines, notice, safe};

const PATH_LIMIT: usize = 1000;

pub fn title(action: &Action) -> Html {
    match action {
        Action::Tool { name, .. } => html! { "Call " (safe(name)) },
        action => html! { span.sentence { (safe(&action.to_string())) } },
    }
}

pub fn arguments(action: &Action, headers: &BTreeMap<String, String>) -> Html {
    match action {
        Action::Land(_) | Action::Push(_) => html! { (refs(action)) (paths(action.changes())) },
        Action::Tool { args: Value::Object(args), version: None, .. } if args.is_empty() => {
            html! { p.quiet { "It has no arguments." } }
        }
        Action::Tool { args: Value::Object(args), version: None, .. } => {
            fields(args.iter().map(|(name, one)| (name.as_str(), value(one))))
        }
        Action::Http { method, url, body, .. } => {
            let text = body.as_ref().and_then(|body| body.text.as_deref());
            let head = [("method", safe(method)), ("url", safe(url))].into_iter();
            let headers = headers.iter().map(|(name, value)| (name.as_str(), safe(value)));
            html! {
                (fields(head.chain(headers).chain(text.map(|text| ("body", lines(text))))))
                @if let Some(body) = body.as_ref().filter(|body| body.text.is_none()) {
                    (notice(Tone::Doubtful, html! {
                        "The body is not shown, since it is long or not text. It has " (count(body.size, "byte"))
                        " and the digest " code { (body.digest.to_string()) } "."
                    }))
                }
            }
        }
        action => {
            let all = serde_json::to_value(action).unwrap_or_default();
            fields(all.as_object().into_iter().flatten().map(|(name, one)| (name.as_str(), value(one))))
        }
    }
}

fn fields<'a>(fields: impl Iterator<Item = (&'a str, Html)>) -> Html {
    html! { dl.fields.code.card { @for (name, value) in fields { dt { (safe(name)) } dd { (value) } } } }
}

/// A string keeps its quotes, so that "1" is not taken for 1, and shows its line breaks.
fn value(value: &Value) -> Html {
    match value {
        Value::String(text) => html! {
            span.string { @for (index, line) in text.split('\n').enumerate() { @if index > 0 { "\n" } (safe(line)) } }
        },
        other => lines(&format!("{other:#}")),
    }
}

pub fn refs(action: &Action) -> Html {
    let updates = match action {
        Action::Push(push) => &push.refs[..],
        action => action.landing().map_or(&[][..], |landing| &landing.refs),
    };
    html! {
        @if let Action::Push(push) = action {
            @if !push.options.is_empty() { (fields(push.options.iter().map(|one| ("push option", safe(one))))) }
        }
        @if !updates.is_empty() {
            ul.paths.card {
                @for update in updates.iter().take(PATH_LIMIT) {
                    li {
                        @match (&update.old, &update.new) {
                            (_, None) => (chip(Tone::Bad, "deleted")),
                            (None, _) => (chip(Tone::Good, "new")),
                            _ if update.force => (chip(Tone::Bad, "forced")),
                            _ => (chip(Tone::Plain, "advanced")),
                        }
                        code { (safe(&update.name)) }
                        @let ends: Vec<_> =
                            update.old.iter().chain(&update.new).map(|id| format!("{id:.10}")).collect();
                        code.quiet { (safe(&ends.join(" → "))) }
                    }
                }
                (rest(updates.len(), "ref"))
            }
        }
    }
}

pub fn paths(changes: &[PathChange]) -> Html {
    html! {
        @if !changes.is_empty() {
            ul.paths.card {
                @for PathChange { path, change, commit, .. } in changes.iter().take(PATH_LIMIT) {
                    li {
                        (match change {
                            ChangeKind::Added => chip(Tone::Good, "added"),
                            ChangeKind::Modified => chip(Tone::Plain, "modified"),
                            ChangeKind::Deleted => chip(Tone::Bad, "deleted"),
                            ChangeKind::Redirected => chip(Tone::Doubtful, "redirected"),
                        })
                        code { (safe(path)) }
                        @if let Some(commit) = commit { code.quiet { (safe(&format!("in {commit:.10}"))) } }
                    }
                }
                (rest(changes.len(), "path"))
            }
        }
    }
}

fn rest(total: usize, noun: &str) -> Html {
    html! {
        @if total > PATH_LIMIT {
            li { strong { "Not shown: " (count((total - PATH_LIMIT) as u64, &format!("more {noun}"))) } }
        }
    }
}
