//! Calls to the agent's model: the only requests that carry the model's key.

use assent_authority::{Permit, Ruling};
use assent_core::{Action, OutcomeStatus, json};
use bytes::Bytes;
use http::header::{AUTHORIZATION, COOKIE, HeaderName, HeaderValue};
use http::{Method, Response, StatusCode};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::watch;
use url::Url;

use super::answer::{Api, Meter, Question, Reasoning, Retries, text_bytes};
use super::exchange::Call;
use super::listen::Connection;
use super::redact::{Needles, Redaction};
use super::reply::{Body, Refusal};
use super::send::{carry, finish};
use super::spool::{Limits, Spool};
use super::target::{Origin, Target};
use super::{Shared, headers, server_tools};
use crate::credentials::sensitive;
use crate::memory::REQUESTS;

const BODY_LIMITS: Limits = Limits { memory: 64 << 20, total: 64 << 20 };
/// A client may call its model while its first hook is still starting.
const FIRST_HOOK_WITHIN: std::time::Duration = std::time::Duration::from_secs(5);
const MAX_SWITCHES: usize = 8;
/// A foreign key is refused in any of these, whichever the profile names.
const KNOWN_KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

/// A model's API, as an agent profile describes it.
pub struct ModelEndpoint {
    pub base_url: String,
    /// POST paths below the base URL. A `*` stands for the model's name, where the body lacks it.
    pub inference_paths: Vec<String>,
    /// The key goes into the first. `authorization` takes it as a bearer token.
    pub key_headers: Vec<String>,
    /// What the agent is given in place of the key.
    pub placeholder: String,
    /// Without one, the placeholder is sent on, as local servers accept.
    pub key: Option<SecretString>,
    /// For an agent that has hooks: calls are refused until this is true.
    pub hooks_fired: Option<watch::Receiver<bool>>,
}

pub(super) struct Model {
    pub(super) origin: Origin,
    tls: bool,
    paths: Vec<String>,
    key_headers: Vec<HeaderName>,
    placeholder: String,
    key: Option<(HeaderName, HeaderValue)>,
    /// The key's, if there is one.
    needles: Needles,
    retries: Retries,
    hooks_fired: Option<watch::Receiver<bool>>,
}

impl Model {
    pub(super) fn new(endpoint: ModelEndpoint) -> Result<Self, String> {
        let url = Url::parse(endpoint.base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its base URL must start with https://, or http:// on this machine")?;
        let origin = Origin::parse(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443));
        let base = Target { origin: origin.map_err(|_| "its base URL has no usable host")?, url };
        if endpoint.key.is_some() && !base.is_confidential() {
            return Err(format!("the key would travel to {} in the clear; use an https base URL", base.origin));
        }
        let names = endpoint.key_headers.iter().map(String::as_str).chain(KNOWN_KEY_HEADERS);
        let key_headers: Vec<HeaderName> =
            names.map(str::parse).collect::<Result<_, _>>().map_err(|_| "a key header's name is not valid")?;
        let secret = endpoint.key.as_ref().map(|key| key.expose_secret().trim());
        let key = secret.zip(key_headers.first()).map(|(key, name)| {
            let value = sensitive(if name == AUTHORIZATION { format!("Bearer {key}") } else { key.into() });
            value.map(|value| (name.clone(), value))
        });
        let below =
            |path: &String| format!("{}/{}", base.url.path().trim_end_matches('/'), path.trim_start_matches('/'));
        Ok(Self {
            key: key.transpose()?,
            needles: Needles::new(secret, None),
            retries: Retries::default(),
            paths: endpoint.inference_paths.iter().map(below).collect(),
            tls: base.url.scheme() == "https",
            origin: base.origin,
            key_headers,
            placeholder: endpoint.placeholder,
            hooks_fired: endpoint.hooks_fired,
        })
    }

    pub(super) fn is_at(&self, origin: &Origin) -> bool {
        let is_local = |origin: &Origin| matches!(origin.host.as_str(), "localhost" | "127.0.0.1");
        *origin == self.origin || (origin.port == self.origin.port && is_local(origin) && is_local(&self.origin))
    }

    pub(super) fn serves(&self, call: &Call) -> bool {
        self.is_at(&call.target.origin)
            && (call.head.method == Method::POST || call.websocket)
            && (call.target.url.scheme() == "https") == self.tls
            && self.route(call.target.url.path()).is_some()
    }

    /// The pattern that a path matches, and the model's name if it holds one.
    fn route<'a>(&self, path: &'a str) -> Option<(&str, Option<&'a str>)> {
        self.paths.iter().find_map(|pattern| match pattern.split_once('*') {
            None => (pattern == path).then_some((pattern.as_str(), None)),
            Some((before, after)) => {
                let name = path.strip_prefix(before)?.strip_suffix(after)?;
                let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
                plain.then_some((pattern.as_str(), Some(name)))
            }
        })
    }

    pub(super) async fn answer(
        &self,
        connection: &Connection,
        mut call: Call,
        body: &mut Incoming,
    ) -> Result<Response<Body>, Refusal> {
        let shared = &*connection.shared;
        if call.websocket {
            // On this status, clients fall back to requests that can be judged.
            return Err(Refusal::new(StatusCode::UPGRADE_REQUIRED, "call the model with POST, not over a WebSocket."));
        }
        self.check_key(&call)?;
        self.check_hooks().await?;
        let mut share = shared.room.share();
        let spool = share.read(body, BODY_LIMITS).await?;
        let bytes = spool.bytes().cloned().unwrap_or_default();
        if let Some((name, value)) = &self.key {
            for name in &self.key_headers {
                call.head.headers.remove(name);
            }
            call.head.headers.insert(name, value.clone());
        }
        // A session of someone else's would do what their key does.
        call.head.headers.remove(COOKIE);
        let (reply, reasoning) = self.ask(connection, &call, &bytes, Reasoning::Off).await?;
        if reasoning == Reasoning::Off && reply.status() == StatusCode::BAD_REQUEST {
            return Ok(self.ask(connection, &call, &bytes, Reasoning::Low).await?.0);
        }
        Ok(reply)
    }

    /// Sends the call once. `on_retry` is the reasoning that it gets if the breaker cut off its last answer.
    async fn ask(
        &self,
        connection: &Connection,
        call: &Call,
        bytes: &Bytes,
        on_retry: Reasoning,
    ) -> Result<(Response<Body>, Reasoning), Refusal> {
        let shared = &*connection.shared;
        let mut call = Call { target: call.target.clone(), head: call.head.clone(), websocket: false };
        let room = REQUESTS.claim_json(bytes).await;
        let mut prompt = Prompt::parse(&call, bytes.clone())?;
        let api = Api::at(call.target.url.path());
        let turn = api.map(|api| self.retries.turn(api, &prompt.value)).transpose()?;
        let is_retry = turn.as_ref().is_some_and(|turn| turn.is_retry);
        let reasoning = if is_retry { on_retry } else { Reasoning::AsAsked };
        let hides_usage = api.is_some_and(|api| api.ask_for_usage(&mut prompt.value));
        if let Some(api) = api.filter(|_| is_retry || hides_usage) {
            api.set_reasoning(&mut prompt.value, reasoning);
            prompt.bytes = prompt.value.to_string().into();
        }
        let (permit, tools) = self.authorize(shared, &mut call, &mut prompt).await?;
        let question = Question {
            turn,
            prompt_bytes: text_bytes(&prompt.value),
            hides_usage,
            reasoning,
            reasoning_limit: shared.authority.contract().budgets.reasoning,
        };
        let mut meter = Meter::new(question, shared.meters.subscribe());
        // The parsed form is several times the size of the bytes, and the answer may take minutes.
        drop((prompt.value, room));
        // Also with no key to hide, this leaves the answer uncompressed for the meter.
        let redaction = Some(Redaction::prepare(self.needles.clone(), &mut call.head.headers));
        let body = Spool::Memory(prompt.bytes);
        let (status, reply) = carry(connection, meter.start(permit), call, body, redaction, false).await;
        let reply = meter.follow(status, reply)?;
        if reply.status().is_success() {
            tools.into_iter().for_each(|tool| finish(tool, OutcomeStatus::Succeeded, "offered to the model"));
        }
        Ok((reply, reasoning))
    }

    /// Clients skip hooks in silence when they dislike a setting.
    async fn check_hooks(&self) -> Result<(), Refusal> {
        let Some(mut fired) = self.hooks_fired.clone() else { return Ok(()) };
        match tokio::time::timeout(FIRST_HOOK_WITHIN, fired.wait_for(|fired| *fired)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::forbidden(
                "the agent's hooks have not fired, so its model is closed. Remove any flag or setting that switches hooks off.",
            )),
        }
    }

    /// With another key, the conversation would go to that key's account.
    fn check_key(&self, call: &Call) -> Result<(), Refusal> {
        let is_foreign = |value: &HeaderValue| {
            let text = value.to_str().unwrap_or("?");
            let key = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            let key = key.map_or(text, |(_, key)| key);
            !key.is_empty() && key != self.placeholder
        };
        let in_url = |name: &str, value: &str| {
            matches!(name, "key" | "$key" | "access_token" | "api-key" | "api_key") && value != self.placeholder
        };
        if self.key_headers.iter().flat_map(|name| call.head.headers.get_all(name)).any(is_foreign)
            || call.target.url.query_pairs().any(|(name, value)| in_url(&name, &value))
        {
            return Err(Refusal::forbidden(
                "the model takes only the placeholder key that this run was given. Use the one in the environment.",
            ));
        }
        Ok(())
    }

    /// The permit for the call, and one for each tool that the provider would run.
    async fn authorize(
        &self,
        shared: &Shared,
        call: &mut Call,
        prompt: &mut Prompt,
    ) -> Result<(Permit, Vec<Permit>), Refusal> {
        let mut tools = Vec::new();
        let permit = async {
            for action in server_tools::find(&prompt.value) {
                tools.push(shared.permit(shared.request(action, None)).await?);
            }
            self.authorize_model(shared, call, prompt).await
        };
        match permit.await {
            Ok(permit) => Ok((permit, tools)),
            Err(refusal) => {
                tools.into_iter().for_each(|tool| finish(tool, OutcomeStatus::Failed, "the call was refused"));
                Err(refusal)
            }
        }
    }

    async fn authorize_model(&self, shared: &Shared, call: &mut Call, prompt: &mut Prompt) -> Result<Permit, Refusal> {
        let mut switches = 0;
        loop {
            let url = &mut call.target.url;
            let in_path = self.route(url.path()).and_then(|(pattern, name)| Some((pattern, name?)));
            let model = in_path.map(|(_, name)| name).or(prompt.value["model"].as_str()).map(Into::into);
            let decision =
                match shared.rule(shared.request(Action::Model { url: url.to_string(), model }, None)).await? {
                    Ruling::Permit(permit) => return Ok(permit),
                    Ruling::Refusal(decision) => decision,
                };
            let Some(next) = decision.switch_to.as_deref().filter(|_| switches < MAX_SWITCHES) else {
                return Err(Refusal::decided(&decision));
            };
            switches += 1;
            if let Some((pattern, _)) = in_path {
                url.set_path(&pattern.replace('*', next));
                call.head.uri = url.as_str().parse().map_err(|_| Refusal::decided(&decision))?;
            }
            if let Some(model) = prompt.value.get_mut("model") {
                *model = next.into();
                prompt.bytes = prompt.value.to_string().into();
            }
        }
    }
}

/// A call's body. The bytes have no other reading than the value.
struct Prompt {
    value: Value,
    bytes: Bytes,
}

impl Prompt {
    fn parse(call: &Call, bytes: Bytes) -> Result<Self, Refusal> {
        let unreadable = |why: &dyn std::fmt::Display| {
            Refusal::bad(format!("the call to the model cannot be read ({why}). Send uncompressed JSON in UTF-8."))
        };
        headers::media_type(&call.head.headers).ok_or_else(|| unreadable(&"it is encoded"))?;
        if let Ok(value) = json::parse(&bytes) {
            return Ok(Self { value, bytes });
        }
        // Tool schemas often hold huge numbers. So ambiguous JSON is not refused, but sent as it was understood.
        let value = json::parse_loosely(&bytes).map_err(|error| unreadable(&error))?;
        Ok(Self { bytes: value.to_string().into(), value })
    }
}
