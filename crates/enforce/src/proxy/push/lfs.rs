//! Git LFS. The client uploads each object to the gate, which judges it, holds it, and uploads it with the push
//! that points to it. The remote's upload addresses and their tokens never reach the sandbox.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;

use assent_authority::{Permit, Ruling};
use assent_core::{Action, Digest, OutcomeStatus, Push};
use assent_workspace::BlobId;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::http::{HttpRemote, Place, call, reply};
use super::protocol::is_id;
use super::{Failure, MAX_PACK, PushConfig, Pushed, Reader, Refusal, Remote, Shared};
use super::{blocking, check_listed, unexaminable};
use crate::proxy::exchange::{self, Call};
use crate::proxy::reply::{Body, whole};
use crate::proxy::send::finish;
use crate::proxy::spool::{Limits, Spool};

const MEDIA: &str = "application/vnd.git-lfs+json";
const MAX_JSON: u64 = 1 << 20;

pub(super) enum Route {
    Batch,
    /// Lists locks, although it is a POST.
    VerifyLocks,
    Upload(String),
}

/// An object that has passed its own gates, and where it is to go.
#[derive(Clone)]
pub(super) struct Upload {
    object: Object,
    place: Place,
}

#[derive(Serialize, Deserialize)]
struct Batch {
    operation: Operation,
    objects: Vec<Object>,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    branch: Option<Named>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Download,
    Upload,
}

#[derive(Clone, Serialize, Deserialize)]
struct Object {
    oid: String,
    size: u64,
}

#[derive(Serialize, Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Serialize, Deserialize)]
struct LockQuery {
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    branch: Option<Named>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Offers {
    objects: [Offer; 1],
}

#[derive(Deserialize)]
struct Offer {
    actions: Option<BTreeMap<String, Link>>,
    error: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Link {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

impl Route {
    pub(super) fn of(method: &Method, path: &str) -> Option<Self> {
        match (method, path.split_once('/')?) {
            (&Method::POST, ("objects", "batch")) => Some(Self::Batch),
            (&Method::POST, ("locks", "verify")) => Some(Self::VerifyLocks),
            (&Method::PUT, ("objects", oid)) if is_id(oid) => Some(Self::Upload(oid.into())),
            _ => None,
        }
    }

    /// A question is written out afresh, so that it is nothing but a question.
    pub(super) async fn answer(
        self,
        config: &PushConfig,
        remote: &HttpRemote,
        mut call: Call,
        body: &mut Incoming,
    ) -> Result<Response<Body>, Refusal> {
        let mut share = remote.shared().room.share();
        if let Self::Upload(oid) = self {
            check_listed(remote.shared(), &remote.repo)?;
            let spool = share.read(body, Limits { memory: MAX_JSON, total: MAX_PACK }).await?;
            return upload(config, remote, oid, spool).await;
        }
        let spool = share.read(body, Limits { memory: MAX_JSON, total: MAX_JSON }).await?;
        let sent = spool.bytes().map_or(&[][..], |bytes| bytes);
        let unreadable = |error| Refusal::bad(format!("the LFS request cannot be read: {error}."));
        let question = if matches!(self, Self::VerifyLocks) {
            json!(serde_json::from_slice::<LockQuery>(sent).map_err(unreadable)?)
        } else {
            let batch: Batch = serde_json::from_slice(sent).map_err(unreadable)?;
            if !batch.objects.iter().all(|object| is_id(&object.oid)) {
                return Err(Refusal::bad("an LFS object's id is not a SHA-256 digest."));
            }
            if batch.operation == Operation::Upload {
                return invite(remote, batch);
            }
            json!(batch)
        };
        call.head.headers.remove(http::header::CONTENT_ENCODING);
        exchange::forward(&remote.connection, call, Spool::Memory(question.to_string().into()), true).await
    }
}

fn invite(remote: &HttpRemote, batch: Batch) -> Result<Response<Body>, Refusal> {
    check_listed(remote.shared(), &remote.repo)?;
    let offer = |Object { oid, size }| {
        let href = format!("{}/info/lfs/objects/{oid}", remote.place.base);
        json!({"oid": oid, "size": size, "authenticated": true, "actions": {"upload": {"href": href}}})
    };
    let objects: Vec<_> = batch.objects.into_iter().map(offer).collect();
    Ok(reply(MEDIA, whole(json!({"transfer": "basic", "objects": objects}).to_string())))
}

/// An object is a push that moves no ref.
async fn upload(
    config: &PushConfig,
    remote: &HttpRemote,
    oid: String,
    spool: Spool,
) -> Result<Response<Body>, Refusal> {
    if spool.digest().to_string() != oid {
        return Err(Refusal::bad("the LFS object's content does not match its id. Run `git lfs fsck`."));
    }
    let (object, workspace) = (Object { size: spool.size(), oid }, config.workspace.clone());
    let (name, size, id) = (format!("(LFS object {:.10})", object.oid), object.size, BlobId(spool.digest().0));
    let file = match spool {
        Spool::File { file, .. } => Ok(file.into_std().await),
        Spool::Memory(bytes) => config.keep(&bytes[..]).await,
    };
    let file = file.map_err(unexaminable)?;
    let entry = blocking(move || workspace.loose_entry(&name, &file, size).map_err(unexaminable)).await?;
    let change = Digest::of_parts(["lfs", &remote.place.base, &object.oid].map(str::as_bytes));
    let push = Push { repo: remote.repo.clone(), refs: Vec::new(), changes: Vec::new(), options: Vec::new(), change };
    let witness = (config.examine)(Arc::new(Pushed { extras: vec![entry], ..Pushed::default() }));
    let request = remote.shared().request(Action::Push(push), remote.credential());
    let permit = match remote.shared().rule_with(request, &witness).await? {
        Ruling::Permit(permit) => permit,
        Ruling::Refusal(decision) => return Err(Refusal::decided(&decision)),
    };
    match config.held.keep(id, Upload { object, place: remote.place.clone() }) {
        Ok(()) => finish(permit, OutcomeStatus::Succeeded, "held until a push that points to it is allowed"),
        Err(refusal) => {
            finish(permit, OutcomeStatus::Failed, &refusal);
            return Err(refusal);
        }
    }
    Ok(reply(MEDIA, whole("{}")))
}

/// `permit` is that of the push.
pub(super) async fn send(
    shared: &Shared,
    permit: &Permit,
    upload: &Upload,
    content: tokio::fs::File,
) -> Result<(), Failure> {
    let Upload { object, place: remote } = upload;
    let batch = Batch { operation: Operation::Upload, objects: vec![object.clone()], branch: None };
    let asking = remote.call(Method::POST, "info/lfs/objects/batch", &[MEDIA, MEDIA]);
    let answer = remote.write(shared, permit, asking.map_err(Failure::NotSent)?, text(json!(batch)), true).await?;
    let mut bytes = Vec::new();
    answer.take(MAX_JSON).read_to_end(&mut bytes).await.ok();
    let turned_down = |why: String| Failure::NotSent(Refusal::new(StatusCode::BAD_GATEWAY, why));
    let Ok(Offers { objects: [Offer { actions, error }] }) = serde_json::from_slice(&bytes) else {
        return Err(turned_down("the remote's LFS answer cannot be read.".into()));
    };
    if let Some(error) = error {
        return Err(turned_down(format!("the remote does not take the LFS object: {error}")));
    }
    // With no actions, the remote has it already.
    let actions = actions.unwrap_or_default();
    let steps = [
        ("upload", Method::PUT, "application/octet-stream", (Box::new(content) as Reader, object.size)),
        ("verify", Method::POST, MEDIA, text(json!(object))),
    ];
    for (step, method, media, body) in steps {
        let Some(link) = actions.get(step) else { continue };
        let call = link.call(remote, method, media).map_err(Failure::NotSent)?;
        let has_login = call.head.headers.contains_key(AUTHORIZATION);
        remote.write(shared, permit, call, body, !has_login).await?;
    }
    Ok(())
}

fn text(json: serde_json::Value) -> (Reader, u64) {
    let text = json.to_string();
    let size = text.len() as u64;
    (Box::new(Cursor::new(text)), size)
}

impl Link {
    fn call(&self, remote: &Place, method: Method, media: &'static str) -> Result<Call, Refusal> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(media))]);
        headers
            .extend(remote.headers.get(http::header::USER_AGENT).map(|name| (http::header::USER_AGENT, name.clone())));
        for (name, value) in self.header.iter().flatten() {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.parse())
                && name != http::header::TRANSFER_ENCODING
            {
                headers.insert(name, value);
            }
        }
        let call = call(method, &self.href, headers)?;
        match call.target.is_confidential() || remote.base.starts_with("http:") {
            true => Ok(call),
            false => Err(Refusal::upstream("the remote wants the LFS object sent in the clear.")),
        }
    }
}
