//! The operator's file, `serve --settings FILE`. Each section's type is in the module of its feature.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::access::{Provider, SessionSettings};
use crate::limits::Limits;
use crate::operations::{Checkpoints, Metrics, Notices};

const VERSION: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    version: Option<u32>,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) limits: Limits,
    pub(crate) metrics: Option<Metrics>,
    pub notices: Notices,
    pub(crate) oidc: Option<Provider>,
    pub(crate) sessions: SessionSettings,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
        Self::parse(&text)
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The line itself is left out, since someone may have put a secret there.
        let describe = |error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        };
        let table: toml::Table = toml::from_str(text).map_err(describe)?;
        if table.get("version").and_then(toml::Value::as_integer).is_some_and(|version| version > VERSION.into()) {
            return Err("it is for a newer Assent; upgrade to read it".into());
        }
        let settings: Self = toml::from_str(text).map_err(describe)?;
        match settings.version {
            None | Some(VERSION) => Ok(settings),
            Some(_) => Err(format!("`version` must be {VERSION}")),
        }
    }
}

/// Written as `{ env = "NAME" }` or `{ file = "PATH" }`, and read when the settings are.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Secret(String);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reference {
    Env(String),
    File(PathBuf),
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl TryFrom<toml::Value> for Secret {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let form = r#"a secret is not written here; give { env = "NAME" } or { file = "PATH" }"#;
        let (text, source) = match value.try_into().map_err(|_| form)? {
            Reference::Env(name) => (std::env::var(&name).unwrap_or_default(), format!("the variable {name}")),
            Reference::File(path) => {
                let source = path.display().to_string();
                (std::fs::read_to_string(path).map_err(|error| format!("cannot read {source}: {error}"))?, source)
            }
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(format!("{source} holds no secret")),
            secret => Ok(Self(secret.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_any_editor_is_read_and_a_mistake_has_its_line() {
        let saved = Settings::parse("\u{feff}version = 1 \r\n[limits]\r\nconnections = 7\r\n").unwrap();
        assert_eq!(saved.limits.connections.get(), 7);
        let error = |text| Settings::parse(text).err().unwrap();
        assert!(error("[limits]\n\nconections = 7").starts_with("line 3: unknown field `conections`"));
        assert!(error("[limits]\nconnections = 0").starts_with("line 2: "));
        assert!(error("version = 2\nlater = true").contains("newer Assent"));
    }
}
