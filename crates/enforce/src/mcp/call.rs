//! From a client's request to an action, and to a permit or a refusal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Permit, Ruling, Witness};
use assent_core::contract::Gate;
use assent_core::text::shorten;
use assent_core::{Action, Decision, Evidence, Request};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::headers;
use super::link::{Down, Link, Out};
use super::message::{Failure, INTERNAL_ERROR, INVALID_PARAMS, Message, fold};
use super::session::Session;
use super::tools::Tool;

/// Well below the 60 s after which clients give up on a silent call.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// Tells the request's own task when a person is awaited.
struct Watching {
    witness: Arc<dyn Witness>,
    awaited: watch::Sender<Option<String>>,
}

impl Session {
    /// `None` when the call goes no further, and the client has been told.
    pub async fn permit_call(&self, message: &mut Message, out: &Out) -> Result<Option<Permit>, Failure> {
        let name = named(message)?.to_owned();
        let tool = self.tool(&name, message, out).await?;
        let params = tool.as_ref().map_or(&[][..], |tool| &tool.params);
        headers::check_params(message, params)?;
        if message.headers.is_none() && matches!(self.link, Link::Remote(_)) {
            message.headers = Some(headers::mirror(message, params));
        }
        let args = arguments(message, tool.as_deref())?;
        let name = format!("{}.{name}", self.shared.name);
        let request = Request {
            definition: self.shared.definition_for(&name, tool.as_ref()).await?,
            read_only: tool.is_some_and(|tool| tool.is_read_only),
            ..self.request(Action::Tool { name, args, version: None })
        };
        if let Some(permit) = self.shared.resume(&request, &message.params["requestState"]) {
            return Ok(Some(permit));
        }
        let text = match self.rule(request, message, out).await? {
            Some(Ruling::Permit(permit)) => return Ok(Some(permit)),
            Some(Ruling::Refusal(decision)) => self.explain(&decision),
            None => return Ok(None),
        };
        let refusal = json!({"content": [{"type": "text", "text": text}], "isError": true});
        out.send(Down::Response(message.answer(refusal), None)).await;
        Ok(None)
    }

    pub async fn permit_read(&self, message: &mut Message, out: &Out) -> Result<Option<Permit>, Failure> {
        let action = Action::Consult {
            server: self.shared.name.clone(),
            method: message.method.clone(),
            name: named(message)?.into(),
            args: arguments(message, None)?,
        };
        match self.rule(self.request(action), message, out).await? {
            Some(Ruling::Permit(permit)) => Ok(Some(permit)),
            Some(Ruling::Refusal(decision)) => {
                let mut failure = Failure::new(StatusCode::OK, INTERNAL_ERROR, "");
                failure.error["message"] = self.explain(&decision).into();
                Err(failure)
            }
            None => Ok(None),
        }
    }

    fn request(&self, action: Action) -> Request {
        let shared = &self.shared;
        Request { credential: shared.credential.clone(), ..Request::new(shared.subject.clone(), action) }
    }

    fn explain(&self, decision: &Decision) -> String {
        let explained = decision.explain();
        if decision.approval.is_some() || explained.contains("assent ") {
            return explained + &self.shared.advice;
        }
        explained
    }

    /// `None` when the client left first: an approval must not set off a call that nobody waits for.
    async fn rule(&self, request: Request, message: &Message, out: &Out) -> Result<Option<Ruling>, Failure> {
        let (awaited, watched) = watch::channel(None);
        let witness: Arc<dyn Witness> = Arc::new(Watching { witness: self.shared.witness.clone(), awaited });
        tokio::select! {
            biased;
            () = out.0.closed() => Ok(None),
            ruling = self.shared.authority.authorize_waiting(request, &witness) => {
                ruling.map(Some).map_err(Failure::unrecorded)
            }
            () = self.keep_waiting(message.progress_token(), watched, out) => Ok(None),
        }
    }

    /// Reports progress while gates run or a person is awaited. Returns if the client leaves during the latter.
    async fn keep_waiting(&self, token: &Value, mut watched: watch::Receiver<Option<String>>, out: &Out) {
        for tick in 1_u32.. {
            let is_held = watched.borrow().is_some();
            tokio::select! {
                Ok(()) = watched.changed() => {}
                () = tokio::time::sleep(PROGRESS_EVERY) => {}
                () = self.leaving.cancelled(), if is_held => return,
            }
            if !token.is_null() {
                let text = watched.borrow().as_ref().map(|text| format!("{text}\n{}", self.shared.advice));
                let text = text.as_deref().map_or("Assent is deciding on this call.", str::trim_end);
                // Progress has to grow, and the server's own comes after ours.
                let progress = f64::from(tick) / 1e6;
                let params = json!({"progressToken": token, "progress": progress, "message": text});
                let notice = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
                out.send(Down::Aside(notice.to_string())).await;
            }
        }
    }
}

fn named(message: &Message) -> Result<&str, Failure> {
    message.name().ok_or_else(|| invalid(message, format_args!("{} names nothing.", message.method)))
}

/// Takes them out of the parsed parameters. The text that is forwarded keeps them.
fn arguments(message: &mut Message, tool: Option<&Tool>) -> Result<Value, Failure> {
    let arguments = match message.params.get_mut("arguments").map(Value::take) {
        None | Some(Value::Null) => return Ok(json!({})),
        Some(Value::Object(arguments)) => arguments,
        Some(_) => return Err(invalid(message, "arguments must be an object.")),
    };
    // A gate would look at one of the two, and some servers would take the other.
    let is_declared = |key: &String| tool.is_some_and(|tool| tool.declares(key));
    let mut seen = HashMap::new();
    for key in arguments.keys() {
        if let Some(twin) = seen.insert(fold(key), key)
            && !(is_declared(key) && is_declared(twin))
        {
            let (twin, key) = (shorten(twin, 40), shorten(key, 40));
            let why = format_args!("the arguments {twin} and {key} differ only in case; send one.");
            return Err(invalid(message, why));
        }
    }
    Ok(arguments.into())
}

fn invalid(message: &Message, why: impl std::fmt::Display) -> Failure {
    let status = message.version().map_or(StatusCode::OK, |_| StatusCode::BAD_REQUEST);
    Failure::new(status, INVALID_PARAMS, why)
}

impl Failure {
    pub fn unrecorded(error: impl std::fmt::Display) -> Self {
        let why = format_args!("nothing is allowed while it cannot be recorded: {error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, INTERNAL_ERROR, why)
    }
}

impl Witness for Watching {
    fn examine(&self, gate: &Gate, content: &str, request: &Request) -> Evidence {
        self.witness.examine(gate, content, request)
    }

    fn waits(&self, request: &Request, decision: &Decision) {
        self.witness.waits(request, decision);
        let text = |id| format!("Assent holds this call for a person: assent approve {id}");
        self.awaited.send_replace(decision.approval.map(text));
    }
}
