//! Masking every piece of an action that an agent can choose.

use serde_json::Value;

use crate::{Action, Landing, LinkTarget, PathChange, Push, RefUpdate, Report};

type Redact<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Action {
    /// Rewrites each piece of free text for which `redact` has a replacement.
    pub fn redact(&mut self, redact: Redact) {
        let texts: Vec<&mut String> = match self {
            Self::Tool { name, args, version } => {
                redact_value("", args, redact);
                version.iter_mut().chain([name]).collect()
            }
            Self::Consult { server, method, name, args } => {
                redact_value("", args, redact);
                vec![server, method, name]
            }
            Self::Http { method, url, body, .. } => {
                body.iter_mut().filter_map(|body| body.text.as_mut()).chain([method, url]).collect()
            }
            Self::Report(report) => {
                let Report { evidence, limitation, next_action, landing, .. } = &mut **report;
                let names = landing.iter_mut().flat_map(|landing| names(&mut landing.changes, &mut landing.refs));
                evidence.iter_mut().chain(limitation).chain(next_action).chain(names).collect()
            }
            Self::Model { url, model } => model.iter_mut().chain([url]).collect(),
            Self::Shell { command: text }
            | Self::Write { path: text }
            | Self::Start { program: text }
            | Self::Tunnel { host: text, .. } => vec![text],
            Self::Land(Landing { changes, refs, .. }) => names(changes, refs).collect(),
            Self::Push(Push { repo, changes, refs, options, .. }) => {
                names(changes, refs).chain(options).chain([repo]).collect()
            }
        };
        for text in texts {
            if let Some(masked) = redact(text) {
                *text = masked;
            }
        }
    }
}

fn names<'a>(changes: &'a mut [PathChange], refs: &'a mut [RefUpdate]) -> impl Iterator<Item = &'a mut String> {
    let paths = changes.iter_mut().flat_map(|PathChange { path, link, .. }| {
        let target = match link {
            Some(LinkTarget::Inside(target) | LinkTarget::Hidden(target)) => Some(target),
            _ => None,
        };
        target.into_iter().chain([path])
    });
    refs.iter_mut().map(|update| &mut update.name).chain(paths)
}

fn redact_value(key: &str, value: &mut Value, redact: Redact) {
    match value {
        Value::String(text) => {
            // A password is often recognisable only by the key that it stands under.
            let named = || redact(&format!("{key:?}: {text:?}")).map(|_| "[redacted]".to_owned());
            if let Some(masked) = redact(text).or_else(named) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact_value(key, item, redact)),
        Value::Object(entries) => {
            let secret_keys: Vec<_> = entries.keys().filter_map(|key| Some((key.clone(), redact(key)?))).collect();
            // The number keeps two masked keys apart.
            for (number, (key, masked)) in (1..).zip(secret_keys) {
                let item = entries.remove(&key).unwrap_or_default();
                entries.insert(format!("{masked} {number}"), item);
            }
            entries.iter_mut().for_each(|(key, item)| redact_value(key, item, redact));
        }
        _ => {}
    }
}
