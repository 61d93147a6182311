//! Listens until a signal says to stop.

mod connection;
mod front;
mod peer;
mod seats;
mod tls;

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::server::graceful::GracefulShutdown;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;

use self::connection::Handler;
pub(crate) use self::connection::TooSlow;
pub(crate) use self::front::is_confidential;
pub use self::front::{Front, Listen, PublicUrl};
pub(crate) use self::peer::Peer;
use self::seats::Seats;
use crate::routes::Routes;
use crate::{Projects, operations};

/// How long requests that are under way get to finish.
const GRACE: Duration = Duration::from_secs(10);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
const BACKLOG: i32 = 4096;
const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    url: String,
    front: Front,
}

impl Server {
    pub fn bind(listen: &Listen) -> io::Result<Self> {
        listen.check().map_err(io::Error::other)?;
        let tls = listen.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
        let listener = TcpListener::bind(listen.address)?;
        rustix::net::listen(&listener, BACKLOG)?;
        let bound = listener.local_addr()?;
        Ok(Self { listener, tls, url: listen.own_url(bound), front: listen.front(bound) })
    }

    pub fn front(&self) -> Front {
        self.front.clone()
    }

    /// Serves until SIGINT, SIGTERM or SIGHUP. `ready` gets the listener's own URL once those are handled.
    pub fn run(self, projects: &Projects, ready: impl FnOnce(&str)) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let served = runtime.block_on(self.serve(projects, ready));
        // A gate that is still running must not keep the ledger from being signed.
        runtime.shutdown_background();
        served
    }

    async fn serve(self, projects: &Projects, ready: impl FnOnce(&str)) -> io::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        if let Some(name) = projects.default_name() {
            // So that it is watched from the start. A database need not have it yet.
            projects.get(name).await.ok();
        }
        operations::start(projects);
        self.listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let limits = &projects.settings().limits;
        let seats = Seats::new(limits.connections.get(), self.front.is_behind_proxy);
        let handler =
            Handler { routes: Routes::new(projects.clone()), tls: self.tls, timeout: limits.client_timeout() };
        let connections = GracefulShutdown::new();
        ready(&self.url);
        let mut signalled = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
        };
        // It goes on serving while a load balancer learns from `/readyz` to turn away. A second signal ends that.
        let drained = async {
            signalled().await;
            projects.begin_draining();
            tokio::time::timeout(limits.drain(self.front.is_behind_proxy), signalled()).await.ok();
        };
        tokio::select! {
            () = accept(listener, Arc::new(handler), seats, &connections) => {}
            () = drained => {}
        }
        projects.begin_closing();
        tokio::time::timeout(GRACE, connections.shutdown()).await.ok();
        Ok(())
    }
}

async fn accept(listener: tokio::net::TcpListener, handler: Arc<Handler>, seats: Arc<Seats>, all: &GracefulShutdown) {
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        match seats.take(peer::network(client.ip())) {
            Some(seat) => {
                let serving = handler.clone().serve(stream, all.watcher());
                tokio::spawn(async move { drop((serving.await, seat)) });
            }
            None if handler.tls.is_none() => drop(stream.into_std().and_then(|mut stream| stream.write(FULL))),
            None => {}
        }
    }
}
