//! Notices of approvals and trips, as signed webhooks and Slack messages.

mod message;
mod slack;
mod webhook;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use assent_core::{Sink, State};
use assent_outbound::Client;
use assent_outbound::http::header::CONTENT_TYPE;
use assent_outbound::http::{HeaderMap, HeaderValue, Uri};
use jiff::Timestamp;
use serde::Deserialize;

use self::message::Message;
use self::webhook::Keys;
use super::post::{Failure, address, post};
use super::turns::{Courier, Turn};
use crate::settings::Secret;

const TIMEOUT: Duration = Duration::from_secs(15);
/// These find fault with one notice. Any other failure is the sink's own.
const REFUSALS: [u16; 3] = [400, 413, 422];
const TURN_LIMIT: usize = 200;

static CLIENT: LazyLock<Client> = LazyLock::new(|| assent_outbound::client(TIMEOUT));

/// The `[notices.NAME]` tables of the settings.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Written>")]
pub struct Notices(Vec<Arc<Receiver>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    slack: Option<Secret>,
    webhook: Option<toml::Value>,
    secret: Option<Secret>,
    projects: Option<Vec<String>>,
}

pub struct Receiver {
    name: String,
    address: Uri,
    /// Slack takes no signature.
    keys: Option<Keys>,
    /// Without a list, all.
    pub projects: Option<Vec<String>>,
}

impl Notices {
    pub(super) fn all(&self) -> &[Arc<Receiver>] {
        &self.0
    }

    pub(super) fn of(&self, project: &str) -> impl Iterator<Item = &Arc<Receiver>> {
        self.0.iter().filter(move |one| one.projects.as_ref().is_none_or(|list| list.iter().any(|p| p == project)))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|one| one.name())
    }

    /// One attempt, which no ledger records. It blocks.
    pub fn send_test(&self, name: &str) -> Result<(), String> {
        let receiver = self.0.iter().find(|one| one.name == name).ok_or("the settings have no such table")?;
        receiver.post(&Message::test()).map_err(|failure| failure.to_string())
    }
}

impl TryFrom<BTreeMap<String, Written>> for Notices {
    type Error = String;

    fn try_from(tables: BTreeMap<String, Written>) -> Result<Self, String> {
        let read = |(name, written): (String, _)| match Receiver::new(&name, written) {
            Ok(receiver) => Ok(Arc::new(receiver)),
            Err(why) => Err(format!("[notices.{name}]: {why}")),
        };
        tables.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl Receiver {
    fn new(name: &str, Written { slack, webhook, secret, projects }: Written) -> Result<Self, String> {
        if name == super::traces::SINK {
            return Err("the export of decisions has this name; choose another".into());
        }
        let (url, keys) = match (slack, webhook, secret) {
            (Some(url), None, None) => (url.expose().into(), None),
            (None, Some(url), Some(secret)) => {
                let keys = Keys::parse(secret.expose()).map_err(|why| format!("`secret`: {why}"))?;
                match url {
                    toml::Value::String(url) => (url, Some(keys)),
                    reference => (Secret::try_from(reference)?.expose().into(), Some(keys)),
                }
            }
            _ => return Err("give either `slack`, or `webhook` with its `secret`".into()),
        };
        Ok(Self { name: name.into(), address: address(&url)?, keys, projects })
    }

    fn post(&self, message: &Message) -> Result<(), Failure> {
        let (mut headers, body) = match &self.keys {
            None => (HeaderMap::new(), slack::body(message).to_string()),
            Some(keys) => {
                let body = serde_json::to_string(message).map_err(Failure::other)?;
                (keys.sign(&message.id, Timestamp::now().as_second(), &body), body)
            }
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        post(&CLIENT, &self.address, headers, body.as_bytes())
    }
}

impl Courier for Receiver {
    fn name(&self) -> &str {
        &self.name
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }

    fn has_work(&self, _: &State, sink: &Sink, now: Timestamp) -> bool {
        sink.due(now).next().is_some()
    }

    fn send(&self, turn: &mut Turn) -> Result<(), Failure> {
        for notice in turn.sink.due(Timestamp::now()).take(TURN_LIMIT) {
            if turn.is_over() {
                break;
            }
            match self.post(&Message::of(&turn.app, notice)?) {
                Ok(()) => turn.report.sent.push(notice.position),
                Err(failure) if failure.status.is_some_and(|status| REFUSALS.contains(&status)) => {
                    turn.report.refused.push(notice.position);
                    turn.report.failure = Some(failure.to_string());
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}
