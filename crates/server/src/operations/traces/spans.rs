//! Decisions as OTLP spans. The messages hold the fields of `opentelemetry/proto/trace/v1` that Assent fills.

use assent_core::{Action, Decided, Digest, Record};
use jiff::Timestamp;
use prost::Message;

const KIND_INTERNAL: i32 = 1;
const NAME_LIMIT: usize = 100;

#[derive(Message)]
struct Request {
    #[prost(message, required, tag = "1")]
    resource_spans: ResourceSpans,
}

#[derive(Clone, Message)]
struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, required, tag = "2")]
    scope_spans: ScopeSpans,
}

#[derive(Clone, Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Clone, Message)]
struct ScopeSpans {
    #[prost(message, required, tag = "1")]
    scope: Scope,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Clone, Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, Message)]
pub struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    start: u64,
    #[prost(fixed64, tag = "8")]
    end: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<Attribute>,
}

#[derive(Clone, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: Text,
}

#[derive(Clone, Message)]
struct Text {
    #[prost(string, required, tag = "1")]
    text: String,
}

pub fn encode(resource: &[(String, String)], spans: Vec<Span>) -> Vec<u8> {
    let resource = Resource { attributes: resource.iter().map(|(key, text)| attribute(key, text.clone())).collect() };
    let scope_spans = ScopeSpans { scope: Scope { name: "assent".into() }, spans };
    Request { resource_spans: ResourceSpans { resource, scope_spans } }.encode_to_vec()
}

/// An instruction is a trace. `ledger` keeps the ids of different ledgers apart. Arguments, addresses, paths and
/// reasons, which quote them, stay out.
pub fn span(project: &str, ledger: Digest, record: &Record, decided: &Decided) -> Span {
    let Decided { request, decision, attempt, .. } = decided;
    let (subject, kind) = (&request.subject, kind(&request.action));
    let tool = if let Action::Tool { name, .. } = &request.action { Some(name) } else { None };
    let gates: Vec<_> = decision.gates.iter().map(|one| format!("{}={}", one.gate, one.result)).collect();
    let code = decision.code.and_then(|code| Some(serde_json::to_value(code).ok()?.as_str()?.to_owned()));
    let attributes = [
        ("assent.project", Some(project.into())),
        ("assent.action.id", Some(decision.id.to_string())),
        ("assent.action.kind", Some(kind.into())),
        ("assent.tool", tool.map(|name| assent_core::text::shorten(name, NAME_LIMIT).into())),
        ("assent.verdict", Some(decision.verdict.to_string())),
        ("assent.code", code),
        ("assent.gates", (!gates.is_empty()).then(|| gates.join(","))),
        ("assent.approval", decision.approval.map(String::from)),
        ("assent.agent", Some(subject.agent.clone())),
        ("assent.responsible", Some(subject.responsible.clone())),
        ("assent.instruction", Some(subject.instruction.into())),
        ("assent.run", subject.run.map(String::from)),
    ];
    let id = |position: u64, length| Digest::of_parts([&ledger.0[..], &position.to_be_bytes()]).0[..length].to_vec();
    let nanoseconds = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or_default();
    Span {
        trace_id: id(subject.instruction.0, 16),
        span_id: id(record.seq, 8),
        name: format!("decide {kind}"),
        kind: KIND_INTERNAL,
        start: nanoseconds(attempt.time.min(record.time)),
        end: nanoseconds(record.time),
        attributes: attributes.into_iter().filter_map(|(key, text)| Some(attribute(key, text?))).collect(),
    }
}

fn attribute(key: &str, text: String) -> Attribute {
    Attribute { key: key.into(), value: Text { text } }
}

fn kind(action: &Action) -> &'static str {
    match action {
        Action::Tool { .. } => "tool",
        Action::Http { .. } => "http",
        Action::Shell { .. } => "shell",
        Action::Write { .. } => "write",
        Action::Consult { .. } => "consult",
        Action::Start { .. } => "start",
        Action::Tunnel { .. } => "tunnel",
        Action::Model { .. } => "model",
        Action::Land(_) => "land",
        Action::Push(_) => "push",
        Action::Report(_) => "report",
    }
}
