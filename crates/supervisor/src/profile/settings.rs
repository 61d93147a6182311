//! One settings file of an agent: the user's own, without its secrets, and then what the profile insists on.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use assent_sandbox::Mount;
use rustix::fs::{Mode, OFlags};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Fitting, Folders, Role, secrets};

const SIZE_LIMIT: u64 = 256 << 20;
const SERVER_TABLES: [&str; 2] = ["mcpServers", "mcp_servers"];

/// What stands for each `{name}` in a profile.
pub(super) type Words = Vec<(&'static str, String)>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// Absolute, or in the state folder.
    at: String,
    /// The user's files. Later ones outrank earlier ones.
    from: Vec<String>,
    /// The paths of the only keys to take from them, when they hold more than settings.
    only: Vec<Vec<String>>,
    without: Vec<String>,
    /// Read-only inside. Otherwise the agent can edit it, until the next run.
    is_sealed: bool,
    /// The agent keeps its own notes in this file, so they are carried over.
    keeps_state: bool,
    has_hooks: bool,
    gateways: Gateways,
    always: Map<String, Value>,
    with_key: Map<String, Value>,
    with_login: Map<String, Value>,
    as_reviewer: Map<String, Value>,
}

/// Where the agent is told of the MCP servers that Assent offers.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Gateways {
    tables: Vec<Vec<String>>,
    /// What each entry has besides its command.
    entry: Map<String, Value>,
}

impl Settings {
    pub fn of_user(&self, folders: &Folders, role: Role) -> Result<Value> {
        let mut all = json!({});
        for name in &self.from {
            let path = folders.outside(name);
            let Ok(real) = path.canonicalize() else { continue };
            // A project's link could lead to any file of the user.
            let may_read = role == Role::Worker && real.starts_with(folders.site.root());
            if name.starts_with("{project}") && !may_read {
                continue;
            }
            let read = File::open(real).map_err(Into::into).and_then(|file| parse(name, file));
            merge(&mut all, read.with_context(|| format!("cannot read {}", path.display()))?);
        }
        Ok(all)
    }

    pub fn install(
        &self,
        folders: &Folders,
        role: Role,
        hooks: &Value,
        words: &Words,
        fitting: &mut Fitting,
    ) -> Result<()> {
        let mut settings = json!({});
        if role == Role::Worker {
            settings = self.select(self.of_user(folders, role)?, words);
            fitting.secret_settings.extend(secrets::remove(&mut settings, &fitting.env));
            fitting.own_servers.extend(servers(&settings));
        }
        let path = folders.private.join(&self.at);
        if self.keeps_state && role == Role::Worker {
            let mut kept = self.kept(&path, words).unwrap_or_else(|| json!({}));
            merge(&mut kept, settings);
            settings = kept;
        }
        let access = if fitting.endpoint.is_some() { &self.with_key } else { &self.with_login };
        let reviewing = (role == Role::Reviewer).then_some(&self.as_reviewer);
        for table in [&self.always, access].into_iter().chain(reviewing) {
            merge(&mut settings, fill(&table.clone().into(), words));
        }
        if self.has_hooks && role == Role::Worker {
            merge(&mut settings, hooks.clone());
        }
        self.gateways.add(&mut settings, &fitting.gateways, words);
        let content = match is_toml(&self.at) {
            true => toml::to_string(&settings)?.into_bytes(),
            false => serde_json::to_vec_pretty(&settings)?,
        };
        if self.is_sealed {
            fitting.mounts.push(Mount::File { at: folders.inside.join(&self.at), content });
            return Ok(());
        }
        // The agent may have left anything there, and a rename follows no link.
        let mut file = tempfile::NamedTempFile::new_in(&folders.private)?;
        file.write_all(&content)?;
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::remove_dir_all(&path)?;
        }
        Ok(file.persist(&path).map(drop)?)
    }

    fn select(&self, mut all: Value, words: &Words) -> Value {
        if let Some(table) = all.as_object_mut() {
            table.retain(|key, _| !self.without.contains(key));
        }
        if self.only.is_empty() {
            return all;
        }
        let mut chosen = json!({});
        for keys in &self.only {
            let keys: Vec<String> = keys.iter().map(|key| fill_text(key, words)).collect();
            if let Some(value) = keys.iter().try_fold(&all, |table, key| table.get(key)) {
                let nest = |inner, key: &String| json!({key: inner});
                merge(&mut chosen, keys.iter().rev().fold(value.clone(), nest));
            }
        }
        chosen
    }

    /// What the last run left, apart from the keys that come from the user.
    fn kept(&self, path: &Path, words: &Words) -> Option<Value> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut kept = parse(&self.at, rustix::fs::open(path, flags, Mode::empty()).ok()?.into()).ok()?;
        for (last, above) in self.only.iter().filter_map(|keys| keys.split_last()) {
            let table = above.iter().try_fold(&mut kept, |table, key| table.get_mut(fill_text(key, words)));
            table.and_then(Value::as_object_mut).and_then(|table| table.remove(last));
        }
        Some(kept)
    }
}

impl Gateways {
    /// Replaces any server of the same name, which would not pass through the gateway.
    fn add(&self, settings: &mut Value, names: &[String], words: &Words) {
        for (keys, name) in self.tables.iter().flat_map(|keys| names.iter().map(move |it| (keys, it))) {
            let mut entry = json!({"command": crate::cell::own_program(), "args": ["mcp", "--name", name]});
            merge(&mut entry, self.entry.clone().into());
            let nest = |inner, key: &String| json!({fill_text(key, words): inner});
            for entry in [Value::Null, entry] {
                merge(settings, keys.iter().rev().fold(json!({name: entry}), nest));
            }
        }
    }
}

fn is_toml(name: &str) -> bool {
    name.ends_with(".toml")
}

fn parse(name: &str, file: File) -> Result<Value> {
    let text = io::read_to_string(file.take(SIZE_LIMIT + 1))?;
    ensure!(text.len() as u64 <= SIZE_LIMIT, "it is over {} MiB", SIZE_LIMIT >> 20);
    let text = text.trim_start_matches('\u{feff}');
    let value: Value = match () {
        () if text.trim().is_empty() => json!({}),
        // The error's own text would quote the line, which may hold a secret.
        () if is_toml(name) => toml::from_str(text).map_err(|error: toml::de::Error| {
            let line = error.span().map_or(1, |span| text[..span.start].split('\n').count());
            anyhow::anyhow!("{} at line {line}", error.message())
        })?,
        () => serde_json::from_reader(io::BufReader::new(json_comments::StripComments::new(text.as_bytes())))?,
    };
    ensure!(value.is_object(), "it is not a table of settings");
    Ok(value)
}

/// Tables and lists are joined, and anything else is replaced.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(table), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(table.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(list), Value::Array(mut more)) => {
            more.retain(|item| !list.contains(item));
            list.extend(more);
        }
        (into, more) => *into = more,
    }
}

fn fill(value: &Value, words: &Words) -> Value {
    match value {
        Value::String(text) => fill_text(text, words).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, words)).collect(),
        Value::Object(table) => table.iter().map(|(key, value)| (fill_text(key, words), fill(value, words))).collect(),
        other => other.clone(),
    }
}

fn fill_text(text: &str, words: &Words) -> String {
    words.iter().find(|(name, _)| *name == text).map_or(text, |(_, word)| word).into()
}

fn servers(settings: &Value) -> Vec<String> {
    let within = |(key, value): (&String, &Value)| match value.as_object() {
        Some(table) if SERVER_TABLES.contains(&key.as_str()) => table.keys().cloned().collect(),
        _ => servers(value),
    };
    settings.as_object().into_iter().flatten().flat_map(within).collect()
}
