//! A tool call as the actions that the contract knows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use assent_core::text::shorten;
use assent_core::{Action, Digest, json};
use serde_json::{Value, json};

use super::dialect::{Call, Purpose};
use crate::Site;
use crate::site::lexical;
use crate::turns::Turns;

/// The sandbox has its own of each.
const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev"];
const PATH_KEYS: [&str; 2] = ["file_path", "path"];
/// How much of each text in a local tool's input is recorded.
const TEXT_LIMIT: usize = 2000;

/// Also says whether the tool is the agent's own, and so needs no `may_call`.
pub(super) fn of(call: &Call, turns: &Turns, own_servers: &BTreeSet<String>) -> (Vec<Action>, bool) {
    let (site, contract) = (&turns.supervisor.site, turns.supervisor.authority.contract());
    let tool = |name: String, args| vec![Action::Tool { name, args, version: None }];
    let actions = match &call.purpose {
        Purpose::Shell(command) => vec![Action::Shell { command: command.clone() }],
        Purpose::Edit { written, deleted } => {
            // Removing a file that only the agent has takes nothing from the user.
            let deleted =
                deleted.iter().map(|path| resolve(site, call, path)).filter(|path| path.symlink_metadata().is_ok());
            let paths: BTreeSet<PathBuf> =
                written.iter().map(|path| resolve(site, call, path)).chain(deleted).collect();
            let writes: Vec<Action> = paths.iter().filter_map(|path| write(turns, path)).collect();
            if writes.is_empty() { tool(call.tool.clone(), json!({"paths": paths})) } else { writes }
        }
        Purpose::Mcp { server, tool: name } => {
            // Codex writes `_` for each `-` in a server's name.
            let own = own_servers.iter().find(|own| *own == server || own.replace('-', "_") == *server);
            let name = format!("{}.{name}", own.unwrap_or(server));
            let is_local = own.is_some() && contract.boundary.may_call.listed().is_empty();
            return (tool(name, call.input.clone()), is_local);
        }
        Purpose::Local => {
            let mut input = abridged(&call.input);
            for key in PATH_KEYS {
                if let Some(Value::String(path)) = input.get_mut(key) {
                    *path = resolve(site, call, path).to_string_lossy().into();
                }
            }
            tool(call.tool.clone(), input)
        }
    };
    (actions, true)
}

/// Whether a client could have made `later` from `earlier`, by filling in defaults or dropping a needless `cd`.
pub(super) fn is_tidied(earlier: &Action, later: &Action, is_local: bool) -> bool {
    match (earlier, later) {
        _ if earlier == later => true,
        (Action::Shell { command: first }, Action::Shell { command }) => {
            first.starts_with("cd ") && first.split_once(" && ").is_some_and(|(_, rest)| rest == command)
        }
        (Action::Tool { name: first, args: Value::Object(given), .. }, Action::Tool { name, args, .. }) => {
            is_local && first == name && !name.contains('.') && given.iter().all(|(key, value)| args[key] == *value)
        }
        _ => false,
    }
}

/// A client that cuts a result short can leave half a character in it, as an escape that is not valid.
pub(super) fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    let mended = || without_surrogates(&String::from_utf8_lossy(bytes));
    json::parse_loosely(bytes).or_else(|_| json::parse_loosely(mended().as_bytes()))
}

/// JSON text in which each escape of half a character, without its other half, stands for U+FFFD instead.
fn without_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (text, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (&escape[..12], 12),
            (Some(0xd800..0xe000), _) => ("\\ufffd", 6),
            _ if escape.starts_with("\\\\") => ("\\\\", 2),
            _ => ("\\", 1),
        };
        mended.extend([before, text]);
        rest = &escape[length..];
    }
    mended + rest
}

fn resolve(site: &Site, call: &Call, path: &str) -> PathBuf {
    lexical(&match path.strip_prefix("~/") {
        Some(rest) => site.user_home.join(rest),
        None => site.root().join(&call.cwd).join(path),
    })
}

/// `None` for a place where the agent may write as it likes, because nothing there lands by itself.
fn write(turns: &Turns, path: &Path) -> Option<Action> {
    let site = &turns.supervisor.site;
    let path = site.path_from_root(path);
    let is_scratch = match path.is_absolute() {
        true => path.starts_with(&site.user_home) || SCRATCH.iter().any(|folder| path.starts_with(folder)),
        false => turns.copy.leaves_out(&path),
    };
    (!is_scratch).then(|| Action::Write { path: path.to_string_lossy().into() })
}

fn abridged(value: &Value) -> Value {
    match value {
        Value::String(text) if text.len() > TEXT_LIMIT => {
            let short = shorten(text, TEXT_LIMIT);
            // Gates judge this value, so it stays whole if shortening has masked a secret. Its record is masked later.
            let is_as_written = text.starts_with(short.trim_end_matches('…'));
            if is_as_written { format!("{short} ({:.16})", Digest::of(text)).into() } else { value.clone() }
        }
        Value::Array(items) => items.iter().map(abridged).collect(),
        Value::Object(table) => table.iter().map(|(key, value)| (key.clone(), abridged(value))).collect(),
        other => other.clone(),
    }
}
