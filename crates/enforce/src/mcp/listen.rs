//! Clients over streamable HTTP, on loopback.

use std::convert::Infallible;
use std::io;
use std::net::{self, IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST, HeaderMap, HeaderValue, ORIGIN};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, interval_at, timeout};

use super::Gateway;
use super::headers;
use super::link::{Down, Head, Link, Out};
use super::message::{CLIENT_LIMIT, Failure, INVALID_REQUEST, METHOD_NOT_FOUND, Message};
use super::sessions::Sessions;

/// After this much silence an answer becomes a stream, and a stream gets a comment.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

type Body = Either<Full<Bytes>, EventStream>;

struct EventStream {
    first: Option<Down>,
    rest: Receiver<Down>,
    silence: Interval,
}

impl Gateway {
    /// Serves until [`Gateway::end`]. `admits` gets the client's and the server's address of each connection.
    pub async fn listen(
        &self,
        listener: net::TcpListener,
        admits: fn(SocketAddr, SocketAddr) -> bool,
    ) -> io::Result<()> {
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            return Err(io::Error::other("the gateway asks for no password, so it listens on loopback only"));
        }
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let (sessions, mut connections) = (Arc::new(Sessions::new(self.0.clone())), JoinSet::new());
        while let Some(accepted) = self.0.ending.run_until_cancelled(listener.accept()).await {
            while connections.try_join_next().is_some() {}
            let Ok((stream, client)) = accepted else {
                // Out of file descriptors, most likely, until a connection ends.
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let sessions = sessions.clone();
            connections.spawn(async move {
                let is_admitted = tokio::task::spawn_blocking(move || admits(client, address)).await.unwrap_or(false);
                let service = service_fn(move |request| respond(is_admitted.then(|| sessions.clone()), request));
                http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
            });
        }
        connections.shutdown().await;
        sessions.close().await;
        Ok(())
    }
}

/// A client that is not admitted has no `sessions`.
async fn respond(sessions: Option<Arc<Sessions>>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let (out, downs) = Out::channel();
    let mut extra = HeaderMap::new();
    let has_statuses = match dispatch(sessions.as_ref(), request, &out, &mut extra).await {
        Ok(has_statuses) => has_statuses,
        Err((id, failure)) => {
            out.fail(&id, failure).await;
            false
        }
    };
    drop(out);
    let mut response = answer(downs, has_statuses).await;
    response.headers_mut().extend(extra);
    Ok(response)
}

/// Starts the work, whose results go to `out`. Says whether the revision wants errors as HTTP statuses too.
async fn dispatch(
    sessions: Option<&Arc<Sessions>>,
    request: Request<Incoming>,
    out: &Out,
    extra: &mut HeaderMap,
) -> Result<bool, (Value, Failure)> {
    let refuse = |status, why| (Value::Null, Failure::new(status, INVALID_REQUEST, why));
    let sessions = sessions.ok_or_else(|| {
        refuse(StatusCode::FORBIDDEN, "this gateway serves only the user who started it; start one of your own.")
    })?;
    let (head, body) = request.into_parts();
    if !is_local(&head.headers) {
        return Err(refuse(StatusCode::FORBIDDEN, "Host and Origin must name this machine, as localhost does."));
    }
    if !["/", "/mcp", "/mcp/"].contains(&head.uri.path()) {
        return Err(refuse(StatusCode::NOT_FOUND, "the gateway is at /mcp."));
    }
    let headers = headers::relayed(&head.headers);
    match head.method {
        Method::POST if headers::has_type(&headers, "application/json") => {}
        Method::POST => {
            return Err(refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json."));
        }
        Method::GET | Method::DELETE => {
            let opened = without_message(sessions, head.method, headers, out).await;
            return opened.map(|()| false).map_err(|failure| (Value::Null, failure));
        }
        _ => return Err(refuse(StatusCode::METHOD_NOT_ALLOWED, "send POST, GET or DELETE.")),
    }
    let body = Limited::new(body, CLIENT_LIMIT).collect().await;
    let body = body.map_err(|_| (Value::Null, Failure::too_large()))?.to_bytes();
    let message = Message::admit(body.into(), Some(headers)).await?;
    let session = sessions.for_message(&message, extra).await;
    let session = session.map_err(|failure| (message.id.clone(), failure))?;
    let has_statuses = message.version().is_some() && matches!(session.link, Link::Pipe(_));
    tokio::spawn(session.handle(message, out.clone()));
    Ok(has_statuses)
}

/// Opens a session's own stream, or ends the session.
async fn without_message(sessions: &Sessions, method: Method, headers: HeaderMap, out: &Out) -> Result<(), Failure> {
    let (session, ends) = (sessions.existing(&headers).await?, method == Method::DELETE);
    match &session.link {
        Link::Remote(remote) => {
            let stream = remote.open(method, headers.clone(), String::new(), Value::Null).await?;
            let out = out.clone();
            tokio::spawn(async move {
                tokio::select! { () = stream.pass_on(&out) => {}, () = out.0.closed() => {} }
            });
        }
        Link::Pipe(_) if ends => {}
        Link::Pipe(pipe) => {
            out.send(Down::Head(Head::of_stream().into())).await;
            *pipe.background.lock() = Some(out.clone());
        }
    }
    if ends {
        sessions.end(&headers).await;
    }
    Ok(())
}

/// A page in a browser can reach loopback too, under its own name.
fn is_local(headers: &HeaderMap) -> bool {
    let names_loopback = |value: &HeaderValue| {
        let uri = Uri::try_from(value.as_bytes()).unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    headers.contains_key(HOST) && headers.get_all(HOST).iter().chain(headers.get_all(ORIGIN)).all(names_loopback)
}

/// One JSON object if the response is the first thing to say, and otherwise a stream.
async fn answer(mut downs: Receiver<Down>, has_statuses: bool) -> Response<Body> {
    let mut head = None::<Box<Head>>;
    let first = loop {
        match timeout(KEEP_ALIVE, downs.recv()).await {
            Ok(Some(Down::Head(given))) => {
                let streams = headers::has_type(&given.headers, "text/event-stream");
                head = Some(given);
                if streams {
                    break None;
                }
            }
            Ok(Some(Down::Response(text, code))) => {
                let mut response = response(head, Either::Left(text.into()));
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                match code.filter(|_| has_statuses) {
                    Some(METHOD_NOT_FOUND) => *response.status_mut() = StatusCode::NOT_FOUND,
                    Some(-32022..=-32020) => *response.status_mut() = StatusCode::BAD_REQUEST,
                    _ => {}
                }
                return response;
            }
            Ok(None) => {
                let accepted = || Head { status: StatusCode::ACCEPTED, headers: HeaderMap::new() };
                return response(head.or_else(|| Some(accepted().into())), Either::Left(Full::default()));
            }
            Ok(aside) => break aside,
            Err(_) => break None,
        }
    };
    let silence = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    let mut response = response(head, Either::Right(EventStream { first, rest: downs, silence }));
    response.headers_mut().extend(Head::of_stream().headers);
    response
}

fn response(head: Option<Box<Head>>, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    if let Some(head) = head {
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
    }
    response
}

impl hyper::body::Body for EventStream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let event = loop {
            match self.first.take().map_or_else(|| self.rest.poll_recv(cx), |first| Some(first).into()) {
                Poll::Ready(Some(Down::Head(_) | Down::Room { .. })) => {}
                Poll::Ready(Some(Down::Aside(text) | Down::Response(text, _))) => {
                    break format!("event: message\ndata: {text}\n\n");
                }
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Pending => {
                    ready!(self.silence.poll_tick(cx));
                    break ":\n\n".into();
                }
            }
        };
        Poll::Ready(Some(Ok(Frame::data(event.into()))))
    }
}
