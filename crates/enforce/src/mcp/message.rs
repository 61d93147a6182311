//! JSON-RPC messages. A client's is read strictly and whole; of a server's, only what the relay needs.

use std::fmt::Display;

use assent_core::json;
use assent_core::text::shorten;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::memory::{Claim, REQUESTS};

pub(super) const CLIENT_LIMIT: usize = 16 << 20;
pub(super) const SERVER_LIMIT: usize = 256 << 20;

pub(super) const PARSE_ERROR: i64 = -32700;
pub(super) const INVALID_REQUEST: i64 = -32600;
pub(super) const METHOD_NOT_FOUND: i64 = -32601;
pub(super) const INVALID_PARAMS: i64 = -32602;
pub(super) const INTERNAL_ERROR: i64 = -32603;
pub(super) const HEADER_MISMATCH: i64 = -32020;

pub(super) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
/// The parameters that a decision rests on.
const JUDGED: [&str; 4] = ["name", "arguments", "uri", "requestState"];

/// From a client.
pub(super) struct Message {
    /// On one line.
    pub text: String,
    /// Null in a notification.
    pub id: Value,
    /// Empty in a response.
    pub method: String,
    pub params: Value,
    /// `None` unless it came over HTTP.
    pub headers: Option<HeaderMap>,
    pub room: Claim,
}

/// From a server.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reply {
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub room: Claim,
    #[serde(deserialize_with = "json::loosely")]
    pub id: Value,
    pub method: Option<String>,
    pub result: Option<Summary>,
    #[serde(deserialize_with = "unless_null")]
    pub error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Summary {
    #[serde(deserialize_with = "json::loosely")]
    pub is_error: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub result_type: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub request_state: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub protocol_version: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub next_cursor: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub task: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub task_id: Value,
    #[serde(deserialize_with = "json::loosely")]
    pub status: Value,
}

fn unless_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    json::loosely(from).map(|value| Some(value).filter(|value| !value.is_null()))
}

/// Why a message gets an error instead of the server's answer.
#[derive(Debug)]
pub(super) struct Failure {
    pub status: StatusCode,
    pub headers: Box<HeaderMap>,
    pub error: Value,
    /// The server may have received the message.
    pub was_sent: bool,
}

impl Message {
    /// Parses it once there is room in memory.
    pub async fn admit(bytes: Vec<u8>, headers: Option<HeaderMap>) -> Result<Self, (Value, Failure)> {
        let room = REQUESTS.claim_json(&bytes).await;
        Ok(Self { room, ..Self::parse(bytes, headers)? })
    }

    /// A failure comes with the request's id, if that much can be read.
    pub fn parse(bytes: Vec<u8>, headers: Option<HeaderMap>) -> Result<Self, (Value, Failure)> {
        let refuse = |bytes: &[u8], code, why: &dyn Display| {
            let loosely: Reply = serde_json::from_slice(bytes).unwrap_or_default();
            (loosely.method.map_or(Value::Null, |_| loosely.id), Failure::invalid(code, why))
        };
        let mut value = json::parse(&bytes)
            .map_err(|error| refuse(&bytes, PARSE_ERROR, &format_args!("the message cannot be read: {error}.")))?;
        check(&value).map_err(|why| refuse(&bytes, INVALID_REQUEST, &why))?;
        let mut take = |key| value.get_mut(key).map(Value::take).unwrap_or_default();
        let (id, params) = (take("id"), take("params"));
        let method = take("method").as_str().unwrap_or_default().into();
        Ok(Self { text: one_line(bytes), id, method, params, headers, room: Claim::default() })
    }

    pub fn is_request(&self) -> bool {
        !self.method.is_empty() && !self.id.is_null()
    }

    /// Only the revisions without a session name their version in each request.
    pub fn version(&self) -> Option<&str> {
        self.params["_meta"][VERSION].as_str()
    }

    pub fn progress_token(&self) -> &Value {
        &self.params["_meta"]["progressToken"]
    }

    /// The tool, prompt, resource or task that it is about.
    pub fn name(&self) -> Option<&str> {
        let key = match self.method.as_str() {
            "tools/call" | "prompts/get" => "name",
            "resources/read" => "uri",
            "tasks/get" | "tasks/update" | "tasks/cancel" | "tasks/result" => "taskId",
            _ => return None,
        };
        self.params[key].as_str()
    }

    /// An answer from the gateway itself.
    pub fn answer(&self, mut result: Value) -> String {
        if self.version().is_some() {
            result["resultType"] = "complete".into();
        }
        json!({"jsonrpc": "2.0", "id": self.id, "result": result}).to_string()
    }
}

/// Refuses whatever a server could understand differently.
fn check(message: &Value) -> Result<(), String> {
    let Value::Object(members) = message else {
        return Err("send one JSON-RPC message at a time, as an object; batches are refused.".into());
    };
    if let Some(key) = members.keys().find(|key| !ENVELOPE.contains(&key.as_str())) {
        return Err(format!("a JSON-RPC message has no member {key:.40?}; remove it."));
    }
    let is_answer = members.contains_key("result") || members.contains_key("error");
    let has_id = message["id"].is_string() || message["id"].is_i64() || message["id"].is_u64();
    match members.get("method").map(Value::as_str) {
        None if is_answer => return Ok(()),
        Some(Some(method)) if !is_answer && !method.is_empty() => {
            let is_notification = method.starts_with("notifications/") && !members.contains_key("id");
            if !has_id && !is_notification {
                return Err(format!("{} needs an id that is a string or an integer.", shorten(method, 40)));
            }
        }
        _ => return Err("a message has either a method or a result.".into()),
    }
    let keys = match &message["params"] {
        Value::Object(params) => params.keys(),
        Value::Null => return Ok(()),
        _ => return Err("params must be an object.".into()),
    };
    for key in keys.filter(|key| !JUDGED.contains(&key.as_str())) {
        if let Some(meant) = JUDGED.iter().find(|judged| fold(judged) == fold(key)) {
            return Err(format!("write the parameter {key:?} as {meant:?}."));
        }
    }
    Ok(())
}

/// Some readers, such as Go's, take keys to be equal when this is.
pub(super) fn fold(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// In valid JSON a line break is only white space, but a reader of lines would find two messages.
fn one_line(mut bytes: Vec<u8>) -> String {
    bytes.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
    String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}

impl Reply {
    /// Gives back text that is no message.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, String> {
        let text = one_line(bytes);
        match serde_json::from_str::<Self>(&text) {
            Ok(reply) if text.trim_start().starts_with('{') && reply.is_message() => Ok(Self { text, ..reply }),
            _ => Err(text),
        }
    }

    fn is_message(&self) -> bool {
        self.method.is_some() || !self.id.is_null() || self.error.is_some()
    }

    pub fn is_response(&self) -> bool {
        self.method.is_none()
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }
}

impl Failure {
    pub fn new(status: StatusCode, code: i64, why: impl Display) -> Self {
        let error = json!({"code": code, "message": format!("Assent: {why}")});
        Self { status, headers: Box::default(), error, was_sent: false }
    }

    pub fn invalid(code: i64, why: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, why)
    }

    pub fn too_large() -> Self {
        let why = "a message can have 16 MiB at most. Send less, or a reference to the data.";
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, INVALID_REQUEST, why)
    }

    pub fn unsent(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, INTERNAL_ERROR, why)
    }

    pub fn unanswered(cause: impl Display) -> Self {
        let why = format_args!(
            "the server gave no answer ({cause}). The request may have taken effect; check before you send it again."
        );
        Self { was_sent: true, ..Self::unsent(why) }
    }

    pub fn message(&self) -> &str {
        self.error["message"].as_str().unwrap_or_default()
    }

    pub fn response(&self, id: &Value) -> String {
        json!({"jsonrpc": "2.0", "id": id, "error": self.error}).to_string()
    }
}
