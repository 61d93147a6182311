//! `assent serve`, and a client that holds every answer to the OpenAPI document.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::Project;

static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../../server/openapi.json")).unwrap());

/// A process that is killed when the test ends.
pub struct Background(pub Child);

pub struct Api {
    pub process: Background,
    address: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Value,
}

impl Project {
    /// The token of a new member: `add("person add a --role reviewer")`.
    #[track_caller]
    pub fn add(&self, words: &str) -> String {
        let printed = self.assent(&words.split(' ').collect::<Vec<_>>()).exits(0).stdout;
        assert_eq!(printed.split_whitespace().count(), 1);
        printed.trim().into()
    }

    /// A command, run with a member's token.
    pub fn assent_as(&self, token: &str, args: &[&str]) -> super::Ran {
        self.command(args).env("ASSENT_TOKEN", token).output().unwrap().into()
    }

    pub fn serve(&self, args: &[&str]) -> Api {
        let mut command = self.command(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
        let mut process = Background::start(command.stdout(Stdio::piped()));
        let url = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        let url = url.expect("the server did not start").unwrap();
        Api { process, address: url.strip_prefix("http://").unwrap().into() }
    }
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::null()).spawn().unwrap())
    }

    /// The exit code, if it had one.
    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Api {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    #[track_caller]
    pub fn get(&self, token: &str, path: &str) -> Reply {
        self.send("GET", path, &[("authorization", &format!("Bearer {token}"))], "")
    }

    #[track_caller]
    pub fn post(&self, token: &str, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[("authorization", &format!("Bearer {token}"))], &body.to_string())
    }

    /// The id of a new instruction for the agent `bot`.
    #[track_caller]
    pub fn instruct(&self, token: &str, text: &str) -> String {
        self.post(token, "/v1/instructions", json!({"agent": "bot", "task": "t", "text": text})).id()
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let reply = self.exchange(method, path, headers, body).expect("no answer in JSON");
        reply.check_against_document(method, path);
        reply
    }

    /// The body of a 200, from a server that may be gone.
    pub fn try_post(&self, token: &str, path: &str, body: &Value, key: Option<&str>) -> Option<Value> {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", &*bearer)].into_iter().chain(key.map(|key| ("idempotency-key", key)));
        let reply = self.exchange("POST", path, &Vec::from_iter(headers), &body.to_string())?;
        (reply.status == 200).then_some(reply.body)
    }

    fn exchange(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Option<Reply> {
        let mut stream = TcpStream::connect(&self.address).ok()?;
        let headers: String = headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        let (host, length) = (&self.address, body.len());
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        );
        // The server may answer and hang up before it has read a body that it refuses.
        let mut text = String::new();
        drop((stream.write_all(request.as_bytes()), stream.read_to_string(&mut text)));
        let (head, body) = text.split_once("\r\n\r\n")?;
        Some(Reply {
            status: head[9..12].parse().ok()?,
            head: head.to_lowercase(),
            body: serde_json::from_str(body).ok()?,
        })
    }

    /// Each documented path, with an id filled in, and its methods.
    pub fn documented() -> impl Iterator<Item = (String, Vec<String>)> {
        DOCUMENT["paths"].as_object().unwrap().iter().map(|(path, methods)| {
            let methods = methods.as_object().unwrap().keys().map(|name| name.to_uppercase());
            (path.replace("{id}", "x1"), methods.collect())
        })
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn id(self) -> String {
        self.ok()["id"].as_str().unwrap().into()
    }

    /// Returns the detail.
    #[track_caller]
    pub fn fails(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{}", self.body);
        self.body["detail"].as_str().unwrap().into()
    }

    #[track_caller]
    fn check_against_document(&self, method: &str, path: &str) {
        let is_id = |part: &str| part.len() > 1 && part[1..].parse::<u64>().is_ok() && part != "v1";
        let parts = path.split('?').next().unwrap().split('/');
        let template = parts.map(|part| if is_id(part) { "{id}" } else { part }).collect::<Vec<_>>();
        let operation = &DOCUMENT["paths"][template.join("/")][method.to_lowercase()];
        let (kind, response) = match self.status {
            200 => ("application/json", &operation["responses"]["200"]),
            _ => ("application/problem+json", &DOCUMENT["components"]["responses"]["Problem"]),
        };
        let schema = &response["content"][kind]["schema"];
        assert!(self.head.contains(&format!("content-type: {kind}")), "{}", self.head);
        assert!(schema.is_object() && fits(&self.body, schema), "{method} {path}: {}", self.body);
    }
}

/// The part of JSON Schema that answers use. Stricter in one way: a field that is not documented does not fit.
fn fits(value: &Value, schema: &Value) -> bool {
    if let Some(target) = schema["$ref"].as_str() {
        return fits(value, DOCUMENT.pointer(&target[1..]).unwrap());
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return choices.iter().any(|choice| fits(value, choice));
    }
    let is_open = schema["additionalProperties"] == true || schema.get("properties").is_none();
    let (kind, parts_fit) = match value {
        Value::Null => ("null", true),
        Value::Bool(_) => ("boolean", true),
        Value::Number(_) => ("integer", true),
        Value::String(_) => ("string", schema["enum"].as_array().is_none_or(|all| all.contains(value))),
        Value::Array(items) => ("array", items.iter().all(|item| fits(item, &schema["items"]))),
        Value::Object(fields) => {
            let mut required = schema["required"].as_array().into_iter().flatten();
            let field_fits = |(name, field): (&String, &Value)| {
                schema["properties"].get(name).map_or(is_open, |schema| fits(field, schema))
            };
            let has_all = required.all(|name| fields.contains_key(name.as_str().unwrap()));
            ("object", has_all && fields.iter().all(field_fits))
        }
    };
    let kinds = &schema["type"];
    parts_fit && (kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.contains(&kind.into())))
}
