//! What an agent wants to do, in the form that is judged and recorded.

mod masking;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::Moment;
use crate::text::{count, shorten};
use crate::{Digest, Report, ReportStatus, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Tool {
        name: String,
        #[serde(default = "no_arguments")]
        args: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<String>,
    },
    Http {
        /// `WEBSOCKET` stands for an upgrade, which carries data both ways.
        method: String,
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        body: Option<Body>,
        /// The proxy read this POST and found that it only asks, as a GraphQL query or a git fetch does.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        reading: bool,
    },
    Shell {
        command: String,
    },
    Write {
        path: String,
    },
    /// Reading a resource or a prompt of an MCP server.
    Consult {
        server: String,
        method: String,
        name: String,
        args: Value,
    },
    /// Starting the agent itself.
    Start {
        program: String,
    },
    /// A connection that is passed through unread.
    Tunnel {
        host: String,
        port: u16,
    },
    /// A recognised agent calling its model. The model is unknown when the traffic is tunnelled.
    Model {
        url: String,
        model: Option<String>,
    },
    Land(Landing),
    Push(Push),
    /// The agent says how its work ended.
    Report(Box<Report>),
}

fn no_arguments() -> Value {
    Value::Object(Default::default())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub digest: Digest,
    pub size: u64,
    /// The whole body, when it is short text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    /// What would change in the user's tree, then what each new commit changes.
    pub changes: Vec<PathChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<RefUpdate>,
    /// Covers the changed files, commits and refs.
    pub change: Digest,
    /// Covers the whole tree that would result.
    pub tree: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    /// As [`repo_name`](crate::contract::repo_name) writes it.
    pub repo: String,
    /// Empty for the upload of an LFS object.
    pub refs: Vec<RefUpdate>,
    /// What each new commit changes.
    pub changes: Vec<PathChange>,
    /// What `git push -o` tells the remote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// Covers the ref updates, the new objects and the push options.
    pub change: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefUpdate {
    /// In full, such as `refs/heads/main`.
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// The old commit is not known to be an ancestor of the new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

/// A rename is a deletion and an addition, so both of its paths are judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathChange {
    pub path: String,
    pub change: ChangeKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<FileMode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkTarget>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    /// A symlink that is itself unchanged, but now leads elsewhere.
    Redirected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    File,
    Executable,
    Symlink,
    Submodule,
}

/// Where a symlink finally leads in the resulting tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkTarget {
    Inside(String),
    /// A path in the project that the agent was not shown.
    Hidden(String),
    Outside,
}

impl Action {
    /// Reads one of the four kinds that a caller may state. The others come only from Assent's own enforcement.
    pub fn stated(mut value: Value) -> Result<Self, String> {
        let kind = value.get("kind").and_then(Value::as_str).unwrap_or_default();
        if !["tool", "http", "shell", "write"].contains(&kind) {
            return Err("an action needs a \"kind\" of \"tool\", \"http\", \"shell\" or \"write\"".into());
        }
        if value.get("reading").is_some() {
            return Err("unknown field `reading`".into());
        }
        let body = value.get_mut("body").map(Value::take).filter(|body| !body.is_null());
        let mut action: Self = serde_json::from_value(value).map_err(|error| error.to_string())?;
        if let Self::Http { method, body: slot, .. } = &mut action {
            method.make_ascii_uppercase();
            *slot = body.map(Body::stated).transpose()?;
        }
        Ok(action)
    }

    /// A read changes nothing outside, so its record may ride the next commit and it reports no outcome.
    pub fn is_read(&self) -> bool {
        let Self::Http { method, url, body, reading } = self else {
            return matches!(self, Self::Consult { .. });
        };
        match method.as_str() {
            "GET" | "HEAD" => body.is_none(),
            "POST" => {
                let is_fetch = url.ends_with("/git-upload-pack") && !url.contains(['?', '#']);
                *reading || (is_fetch && body.is_none())
            }
            _ => false,
        }
    }

    /// The values of a gate's `when` that select this action.
    pub fn moments(&self) -> &'static [Moment] {
        match self {
            Self::Tool { .. } => &[Moment::Tool],
            Self::Http { .. } => &[Moment::Http],
            Self::Shell { .. } => &[Moment::Shell],
            // Handing a change over claims that the work is done.
            Self::Land(_) => &[Moment::Land, Moment::Done],
            Self::Push(_) => &[Moment::Push],
            Self::Report(_) if self.admits_defeat() => &[],
            Self::Report(_) => &[Moment::Done],
            Self::Write { .. }
            | Self::Consult { .. }
            | Self::Start { .. }
            | Self::Tunnel { .. }
            | Self::Model { .. } => &[],
        }
    }

    pub fn changes(&self) -> &[PathChange] {
        match self {
            Self::Push(push) => &push.changes,
            _ => self.landing().map_or(&[], |landing| &landing.changes),
        }
    }

    /// The workspace that a landing or a report is about.
    pub fn landing(&self) -> Option<&Landing> {
        match self {
            Self::Land(landing) => Some(landing),
            Self::Report(report) => report.landing.as_ref(),
            _ => None,
        }
    }

    /// A report that the work is blocked.
    pub(crate) fn admits_defeat(&self) -> bool {
        matches!(self, Self::Report(report) if report.status == ReportStatus::Blocked)
    }

    /// The bytes that an approval of this action covers.
    pub(crate) fn approved_bytes(&self) -> serde_json::Result<Vec<u8>> {
        match self {
            // Not the tree: an edit to another file reruns the gates but leaves the reviewed diff as it was.
            Self::Land(landing) => serde_json::to_vec(&("land", landing.change)),
            Self::Tool { .. } => json::canonical(self),
            _ => serde_json::to_vec(self),
        }
    }
}

impl Body {
    fn stated(body: Value) -> Result<Self, String> {
        let text = match body {
            Value::String(text) => text,
            other => String::from_utf8_lossy(&json::canonical(&other).map_err(|error| error.to_string())?).into(),
        };
        Ok(Self { digest: Digest::of(&text), size: text.len() as u64, text: Some(text) })
    }
}

/// One line, for lists.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool { name, args, .. } => {
                write!(f, "call {} {}", shorten(name, 100), shorten(&args.to_string(), 200))
            }
            Self::Http { method, url, .. } => {
                write!(f, "{} {}", shorten(method, 20), shorten(url, 300))
            }
            Self::Shell { command } => write!(f, "run {}", shorten(command, 300)),
            Self::Write { path } => write!(f, "write {}", shorten(path, 300)),
            Self::Report(report) => write!(f, "report {}", report.status),
            Self::Consult { server, name, .. } => {
                write!(f, "read {} from {server}", shorten(name, 300))
            }
            Self::Start { program } => write!(f, "start {program}"),
            Self::Tunnel { host, port } => write!(f, "TUNNEL {host}:{port}"),
            Self::Model { url, model } => {
                write!(f, "ask {}", shorten(model.as_ref().unwrap_or(url), 100))
            }
            Self::Land(landing) => {
                let files = landing.changes.iter().filter(|change| change.commit.is_none()).count();
                write!(f, "land {}", count(files, "file"))
            }
            Self::Push(push) if push.refs.is_empty() => {
                write!(f, "push an LFS object to {}", push.repo)
            }
            Self::Push(push) => {
                let names: Vec<&str> = push.refs.iter().map(|update| update.name.as_str()).collect();
                write!(f, "push {} to {}", crate::text::some_of(&names, 3), push.repo)
            }
        }
    }
}
