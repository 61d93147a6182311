//! The pooled HTTP client. Whatever it sends or opens for a sandbox needs a permit.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use assent_authority::Permit;
use assent_core::text::causes;
use http::header::{PROXY_AUTHORIZATION, UPGRADE};
use http::uri::Scheme;
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWrite;

use super::dial::{Dialed, Dialer, Protocol};
use super::listen::Stream;
use super::reply::{Body, Refusal};
use super::target::Origin;
use super::tasks::Tasks;

/// Below the time after which most servers close an idle connection, which would race with a write.
const KEEP_IDLE: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_HOST: usize = 128;

pub(super) struct Upstream {
    dialer: Arc<Dialer>,
    pooled: Client<Connector, Body>,
    /// HTTP/1.1 only, as an upgrade needs.
    upgrading: Client<Connector, Body>,
}

pub(super) enum Failure {
    NotSent(Refusal),
    /// The server may have received the request.
    Interrupted(String),
}

impl Upstream {
    pub(super) fn new(dialer: Dialer, tasks: &Tasks) -> Self {
        let dialer = Arc::new(dialer);
        let client = |offer_http2| {
            Client::builder(tasks.clone())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(KEEP_IDLE)
                .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
                .http1_preserve_header_case(true)
                .http1_title_case_headers(true)
                .http2_max_header_list_size(256 << 10)
                .build(Connector { dialer: dialer.clone(), offer_http2 })
        };
        Self { pooled: client(true), upgrading: client(false), dialer }
    }

    /// Follows no redirect, and repeats only a request of which no byte was written.
    pub(super) async fn send(
        &self,
        _: &Permit,
        origin: &Origin,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Failure> {
        self.exchange(origin, request).await
    }

    /// For an [`Endpoint`](super::Endpoint), whose caller judges each message instead of each request.
    pub(super) async fn exchange(
        &self,
        origin: &Origin,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Failure> {
        if request.uri().scheme() == Some(&Scheme::HTTP)
            && let Some(proxy) = self.dialer.company_proxy(origin, Protocol::Http)
            && let Some(login) = proxy.basic_auth()
        {
            request.headers_mut().insert(PROXY_AUTHORIZATION, login.clone());
        }
        let client = if request.headers().contains_key(UPGRADE) { &self.upgrading } else { &self.pooled };
        client.request(request).await.map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            match cause.downcast_ref::<Refusal>() {
                Some(refusal) => Failure::NotSent(refusal.clone()),
                None if error.is_connect() => {
                    Failure::NotSent(Refusal::upstream(format!("cannot reach {origin}: {cause}.")))
                }
                None => Failure::Interrupted(causes(cause)),
            }
        })
    }

    pub(super) async fn tunnel(&self, _: &Permit, origin: &Origin) -> Result<Box<dyn Stream>, Refusal> {
        Ok(self.dialer.dial(origin, Protocol::Raw).await?.stream)
    }
}

#[derive(Clone)]
struct Connector {
    dialer: Arc<Dialer>,
    offer_http2: bool,
}

impl tower_service::Service<Uri> for Connector {
    type Response = Dialed;
    type Error = Refusal;
    type Future = Pin<Box<dyn Future<Output = Result<Dialed, Refusal>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Refusal>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Self { dialer, offer_http2 } = self.clone();
        Box::pin(async move {
            let (protocol, port) = if uri.scheme() == Some(&Scheme::HTTP) {
                (Protocol::Http, 80)
            } else {
                (Protocol::Https { offer_http2 }, 443)
            };
            dialer.dial(&Origin::parse(uri.authority().map_or("", |at| at.as_str()), port)?, protocol).await
        })
    }
}

impl Connection for Dialed {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.proxied);
        if self.http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Dialed {
    /// Many servers close without ending TLS. HTTP's own framing still reveals a body that was cut off.
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(match ready!(Pin::new(&mut TokioIo::new(&mut self.stream)).poll_read(cx, buffer)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl Write for Dialed {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
