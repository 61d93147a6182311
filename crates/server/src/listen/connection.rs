//! One connection, with the limits that keep a slow client from holding it.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Sleep;
use tokio_rustls::TlsAcceptor;

use super::Peer;
use crate::routes::Routes;

/// Past this, a request's line and headers get 431.
const HEAD_LIMIT: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Handler {
    pub routes: Routes,
    pub tls: Option<TlsAcceptor>,
    pub timeout: Duration,
}

impl Handler {
    pub async fn serve(self: Arc<Self>, stream: TcpStream, watcher: Watcher) -> io::Result<()> {
        let peer = Arc::new(Peer::new(stream.peer_addr()?, stream.local_addr()?));
        stream.set_nodelay(true)?;
        // The kernel then ends a connection whose client takes no more of an answer.
        rustix::net::sockopt::set_tcp_user_timeout(&stream, self.timeout.as_millis() as u32)?;
        match self.tls.clone() {
            Some(tls) => {
                let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT.min(self.timeout), tls.accept(stream)).await??;
                self.speak(stream, peer, watcher).await
            }
            None => self.speak(stream, peer, watcher).await,
        }
    }

    async fn speak(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Arc<Peer>,
        watcher: Watcher,
    ) -> io::Result<()> {
        let timeout = self.timeout;
        let service = hyper::service::service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(peer.clone());
            let (handler, request) = (self.clone(), request.map(|body| Body::new(Timed { body, timeout, end: None })));
            async move { Ok::<_, Infallible>(handler.routes.answer(request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(timeout).max_header_size(HEAD_LIMIT);
        watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await.map_err(io::Error::other)
    }
}

/// A body that fails with [`TooSlow`] if it takes longer than `timeout`.
struct Timed {
    body: Incoming,
    timeout: Duration,
    end: Option<Pin<Box<Sleep>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the body did not arrive in time")]
pub struct TooSlow;

impl hyper::body::Body for Timed {
    type Data = Bytes;
    type Error = axum::BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Self { body, timeout, end } = &mut *self;
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) {
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        ready!(end.get_or_insert_with(|| Box::pin(tokio::time::sleep(*timeout))).as_mut().poll(cx));
        Poll::Ready(Some(Err(TooSlow.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
