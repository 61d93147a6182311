//! Git over HTTP: which requests belong to it, and a remote that is reached that way.

use std::io::{self, Read, Seek};

use assent_authority::Permit;
use assent_core::contract::repo_name;
use assent_core::text::shorten;
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::io::AsyncReadExt;
use tokio_util::io::{ReaderStream, StreamReader};
use url::Url;

use super::gate::Gate;
use super::packets::{self, FLUSH};
use super::protocol::Advertisement;
use super::{COMPLAINT_BYTES, Failure, MAX_PACK, PushConfig, Reader, Refusal, Remote, Shared};
use super::{blocking, check_listed, fetch, lfs, unexaminable};
use crate::memory::REQUESTS;
use crate::proxy::exchange::{self, Call};
use crate::proxy::listen::Connection;
use crate::proxy::reply::{Body, cut_off, whole};
use crate::proxy::spool::{Limits, Spool};
use crate::proxy::target::{Origin, Target};

const CHUNK: usize = 256 << 10;
const MAX_FETCH_REQUEST: u64 = 64 << 20;

/// A request that git or git-lfs would make of a repository.
pub(in crate::proxy) struct Endpoint {
    service: Service,
    repo: String,
    /// Without a final slash.
    base: String,
}

enum Service {
    Advertisement,
    ReceivePack,
    UploadPack,
    Lfs(lfs::Route),
}

pub(super) struct HttpRemote {
    pub(super) connection: Connection,
    pub(super) repo: String,
    pub(super) place: Place,
}

/// The address, and who asks. Of the client's headers, only its name and its own login go there.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) base: String,
    pub(super) headers: HeaderMap,
    credential: Option<String>,
}

impl Endpoint {
    /// Any other spelling is an ordinary request, and the boundary refuses one that mentions a push.
    pub(in crate::proxy) fn of(call: &Call) -> Option<Self> {
        let url = call.target.url.as_str();
        let under = |end: &str, service| Some((url.strip_suffix(end)?, service));
        let (base, service) = match (&call.head.method, url.rsplit_once("/info/lfs/")) {
            (&Method::GET, _) => under("/info/refs?service=git-receive-pack", Service::Advertisement),
            (method, Some((base, rest))) => Some((base, Service::Lfs(lfs::Route::of(method, rest)?))),
            (&Method::POST, None) => under("/git-receive-pack", Service::ReceivePack)
                .or_else(|| under("/git-upload-pack", Service::UploadPack)),
            _ => None,
        }?;
        // A repository may also be the root of its host, and then can only be fetched.
        let repo = repo_name(&percent_encoding::percent_decode_str(base).decode_utf8().ok()?).ok();
        let repo = repo.or_else(|| matches!(service, Service::UploadPack).then(String::new))?;
        (!call.websocket && !base.contains('?')).then(|| Self { service, repo, base: base.into() })
    }

    pub(in crate::proxy) fn wording(&self) -> fn(Refusal) -> Response<Body> {
        if matches!(self.service, Service::Lfs(_)) { Refusal::into_lfs_error } else { Refusal::into_text }
    }

    pub(in crate::proxy) async fn answer(
        self,
        connection: &Connection,
        config: &PushConfig,
        call: Call,
        body: &mut Incoming,
    ) -> Result<Response<Body>, Refusal> {
        let (Self { service, repo, base }, shared) = (self, &*connection.shared);
        let mut headers = HeaderMap::new();
        for name in [USER_AGENT, AUTHORIZATION] {
            headers.extend(call.head.headers.get(&name).map(|value| (name, value.clone())));
        }
        let credential = call.key(shared)?.map(|key| key.credential.name.clone());
        let remote = HttpRemote { connection: connection.clone(), repo, place: Place { base, headers, credential } };
        match service {
            Service::Advertisement => advertise(&remote).await,
            Service::ReceivePack => receive_pack(config, remote, &call, body).await,
            Service::UploadPack => upload_pack(connection, call, body).await,
            Service::Lfs(route) => route.answer(config, &remote, call, body).await,
        }
    }
}

/// A redirect or a demand for a login goes to the client as it is.
async fn advertise(remote: &HttpRemote) -> Result<Response<Body>, Refusal> {
    check_listed(remote.shared(), &remote.repo)?;
    let response = remote.list_refs().await?;
    if response.status() != StatusCode::OK {
        return Ok(response);
    }
    let listed = Advertisement::read(&mut reader(response.into_body()))
        .await
        .map_err(|error| Refusal::upstream(format!("{} did not list its refs: {error}.", remote.repo)))?;
    let bytes = [packets::line("# service=git-receive-pack\n"), FLUSH.into(), listed.for_client()];
    Ok(reply("application/x-git-receive-pack-advertisement", whole(bytes.concat())))
}

async fn receive_pack(
    config: &PushConfig,
    remote: HttpRemote,
    call: &Call,
    body: &mut Incoming,
) -> Result<Response<Body>, Refusal> {
    const RESULT: &str = "application/x-git-receive-pack-result";
    let shared = remote.connection.shared.clone();
    check_listed(&shared, &remote.repo)?;
    let gate = Gate { shared: &shared, config, remote };
    let sent = StreamReader::new(body.into_data_stream().map_err(cut_off));
    let received = if is_gzip(&call.head.headers)? {
        gate.receive(unzipped(config, config.keep(sent).await.map_err(unexaminable)?).await?).await?
    } else {
        gate.receive(sent).await?
    };
    let Some(received) = received else { return Ok(reply(RESULT, whole(""))) };
    let ((mut to_client, answer), remote) = (tokio::io::duplex(CHUNK), gate.remote);
    shared.tasks.clone().spawn(async move {
        let gate = Gate { config: shared.pushes.get()?, shared: &shared, remote };
        gate.answer(received, &mut to_client).await.ok()
    });
    Ok(reply(RESULT, streamed(Box::new(answer))))
}

/// It is a read only if it really asks for objects.
async fn upload_pack(connection: &Connection, call: Call, body: &mut Incoming) -> Result<Response<Body>, Refusal> {
    let mut share = connection.shared.room.share();
    let spool = share.read(body, Limits { memory: MAX_FETCH_REQUEST, total: MAX_FETCH_REQUEST }).await?;
    let sent = spool.bytes().cloned().unwrap_or_default();
    let is_gzip = is_gzip(&call.head.headers)?;
    // Deflate shrinks text about a thousand times at most.
    let room = REQUESTS.claim(if is_gzip { sent.len() * 1032 } else { 0 }.min(MAX_FETCH_REQUEST as usize)).await;
    let plain = match is_gzip {
        false => sent,
        true => {
            blocking(move || {
                let mut plain = Vec::new();
                let read =
                    flate2::read::MultiGzDecoder::new(&sent[..]).take(MAX_FETCH_REQUEST + 1).read_to_end(&mut plain);
                let is_whole = read.is_ok_and(|size| size as u64 <= MAX_FETCH_REQUEST);
                Ok(if is_whole { plain.into() } else { Bytes::from("?") })
            })
            .await?
        }
    };
    let is_fetch = fetch::copy_request(&mut &plain[..], &mut tokio::io::sink()).await.is_ok();
    drop((plain, room));
    exchange::forward(connection, call, spool, is_fetch).await
}

fn is_gzip(headers: &HeaderMap) -> Result<bool, Refusal> {
    match headers.get(CONTENT_ENCODING).map(HeaderValue::as_bytes) {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip" | b"x-gzip") => Ok(true),
        Some(_) => Err(Refusal::bad("the request's coding is unknown. Send it plain, or with gzip.")),
    }
}

async fn unzipped(config: &PushConfig, packed: std::fs::File) -> Result<tokio::fs::File, Refusal> {
    let mut plain = config.scratch_file().map_err(unexaminable)?.into_std().await;
    blocking(move || {
        // Past this, the pack is over its own limit.
        let mut from = flate2::read::MultiGzDecoder::new(packed).take(MAX_PACK + (4 << 20));
        io::copy(&mut from, &mut plain).and_then(|_| plain.rewind()).map_err(unexaminable)?;
        Ok(plain.into())
    })
    .await
}

impl Place {
    /// A request of the gate's own, to a path below the repository.
    pub(super) fn call(&self, method: Method, path: &str, media: &[&'static str]) -> Result<Call, Refusal> {
        let mut call = call(method, &format!("{}/{path}", self.base), self.headers.clone())?;
        let media = [CONTENT_TYPE, ACCEPT].into_iter().zip(media.iter().map(|m| HeaderValue::from_static(m)));
        call.head.headers.extend(media);
        Ok(call)
    }

    /// Sends a part of what `permit` covers. A reply that is no success is a failure.
    pub(super) async fn write(
        &self,
        shared: &Shared,
        permit: &Permit,
        mut call: Call,
        (body, size): (Reader, u64),
        with_credential: bool,
    ) -> Result<Reader, Failure> {
        let key = if with_credential { call.key(shared).map_err(Failure::NotSent)? } else { None };
        let key = key.filter(|key| Some(&key.credential.name) == self.credential.as_ref());
        let unread = Spool::Memory(Bytes::new());
        let redaction = call.authenticate(key, &unread).await.map_err(Failure::NotSent)?;
        let Call { target, mut head, .. } = call;
        head.headers.insert(CONTENT_LENGTH, size.into());
        let request = Request::from_parts(head, streamed(body));
        let sent = shared.upstream.send(permit, &target.origin, request).await;
        let response = sent.map_err(|failure| match (failure, &redaction) {
            (Failure::Interrupted(cause), Some(redaction)) => {
                Failure::Interrupted(redaction.text(&cause).unwrap_or(cause))
            }
            (failure, _) => failure,
        })?;
        let response = match redaction {
            Some(redaction) => redaction.apply(response).map_err(|why| Failure::Interrupted(why.to_string()))?,
            None => response.map(|body| body.map_err(cut_off).boxed_unsync()),
        };
        let may_have_acted = response.status().is_server_error();
        successful(response).await.map_err(|why| match may_have_acted {
            true => Failure::Interrupted(why),
            false => Failure::NotSent(Refusal::upstream(why)),
        })
    }
}

impl HttpRemote {
    pub(super) fn shared(&self) -> &Shared {
        &self.connection.shared
    }

    async fn list_refs(&self) -> Result<Response<Body>, Refusal> {
        let call = self.place.call(Method::GET, "info/refs?service=git-receive-pack", &[])?;
        exchange::forward(&self.connection, call, Spool::Memory(Bytes::new()), false).await
    }
}

impl Remote for HttpRemote {
    fn repo(&self) -> &str {
        &self.repo
    }

    fn address(&self) -> String {
        self.place.base.clone()
    }

    fn credential(&self) -> Option<&str> {
        self.place.credential.as_deref()
    }

    async fn advertise(&self) -> Result<Reader, Refusal> {
        successful(self.list_refs().await?).await.map_err(Refusal::upstream)
    }

    async fn fetch(&self, request: Vec<u8>) -> Result<Reader, Refusal> {
        let media = ["application/x-git-upload-pack-request", "application/x-git-upload-pack-result"];
        let call = self.place.call(Method::POST, "git-upload-pack", &media)?;
        let response = exchange::forward(&self.connection, call, Spool::Memory(request.into()), true);
        successful(response.await?).await.map_err(Refusal::upstream)
    }

    async fn push(&self, permit: &Permit, request: Reader, size: u64) -> Result<Reader, Failure> {
        let media = ["application/x-git-receive-pack-request", "application/x-git-receive-pack-result"];
        let call = self.place.call(Method::POST, "git-receive-pack", &media).map_err(Failure::NotSent)?;
        self.place.write(self.shared(), permit, call, (request, size), true).await
    }
}

pub(super) fn call(method: Method, url: &str, headers: HeaderMap) -> Result<Call, Refusal> {
    let unreadable = || Refusal::upstream("the remote named a URL that cannot be read.");
    let url = Url::parse(url).map_err(|_| unreadable())?;
    let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or_else(unreadable)?;
    let origin = Origin { host: host.into(), port };
    let request = Request::builder().method(method).uri(url.as_str()).body(());
    let (mut head, ()) = request.map_err(|_| unreadable())?.into_parts();
    head.headers = headers;
    Ok(Call { target: Target { url, origin }, head, websocket: false })
}

async fn successful(response: Response<Body>) -> Result<Reader, String> {
    let (status, mut text) = (response.status(), Vec::new());
    let body = reader(response.into_body());
    if status.is_success() {
        return Ok(body);
    }
    body.take(COMPLAINT_BYTES).read_to_end(&mut text).await.ok();
    Err(format!("the remote answered {status}. {}", shorten(String::from_utf8_lossy(&text).trim(), 500)))
}

fn reader(body: Body) -> Reader {
    Box::new(StreamReader::new(body.into_data_stream()))
}

fn streamed(from: Reader) -> Body {
    StreamBody::new(ReaderStream::with_capacity(from, CHUNK).map_ok(Frame::data)).boxed_unsync()
}

pub(super) fn reply(media_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
