//! The sandbox's only way out.
//!
//! `listen` finds out where a connection wants to go, `exchange` turns each request into an action,
//! and `send` carries it out with the permit. Nothing here decides what is allowed.

mod address;
mod answer;
mod ca;
mod dial;
mod dns;
mod endpoint;
mod exchange;
#[cfg(test)]
mod fuzz;
mod graphql;
mod headers;
mod listen;
mod model;
mod push;
mod redact;
mod reply;
mod send;
mod server_tools;
mod spool;
mod target;
mod tasks;
mod tunnel;
mod upstream;
mod valve;

use std::io;
use std::net::{self, Ipv4Addr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use assent_authority::{Authority, Permit, Ruling, Witness};
use assent_core::{Action, Request, Subject};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;

pub use ca::Ca;
pub use endpoint::Endpoint;
pub(crate) use endpoint::Unreached;
pub use listen::Entrance;
pub use model::ModelEndpoint;
pub use push::{HeldObjects, OwnSsh, PushConfig, Pushed, SSH_PATH, SSH_PROTOCOL, SshCall, SshSettings};
pub(crate) use redact::Needles;
pub(crate) use reply::Body;
pub use secrecy::SecretString;
pub use valve::Valve;

use crate::Environment;
use crate::credentials::{HostPattern, Keyring};
use reply::Refusal;

/// The address that every name has inside the sandbox, from a range that no real network routes.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub struct Config {
    pub authority: Authority,
    pub witness: Arc<dyn Witness>,
    pub subject: Arc<Subject>,
    pub ca: Ca,
    pub keyring: Keyring,
    pub models: Vec<ModelEndpoint>,
    /// Where an agent's own login talks to its model. These are tunnelled unread.
    pub subscription_hosts: Vec<HostPattern>,
    /// The host's, for its trusted roots and its company proxy.
    pub environment: Environment,
    /// Where large request bodies wait, unlinked, to be judged. It should be on disk.
    pub spool_folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot make the run's certificate authority: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("the model's endpoint cannot be used: {0}")]
    Model(String),
}

/// One sandbox's proxy. Dropping it closes every listener and connection.
///
/// The `serve` methods return at once, and must be called inside a Tokio runtime.
pub struct Proxy(Arc<Shared>);

struct Shared {
    authority: Authority,
    witness: Arc<dyn Witness>,
    subject: Arc<Subject>,
    keyring: Keyring,
    models: Vec<model::Model>,
    subscription_hosts: Vec<HostPattern>,
    pushes: OnceLock<PushConfig>,
    room: spool::Room,
    ca: Ca,
    upstream: upstream::Upstream,
    tasks: tasks::Tasks,
    valve: Valve,
    /// Each model call that has yet to report its tokens holds a receiver.
    meters: watch::Sender<()>,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Self, Error> {
        let Config { authority, witness, subject, keyring, subscription_hosts, spool_folder, .. } = config;
        let models: Vec<_> =
            config.models.into_iter().map(model::Model::new).collect::<Result<_, _>>().map_err(Error::Model)?;
        let model_hosts = models.iter().map(|model| &model.origin.host);
        let model_hosts = model_hosts.chain(subscription_hosts.iter().map(|at| &at.host)).cloned().collect();
        let (tasks, valve) = (tasks::Tasks::new(), Valve::default());
        let dialer =
            dial::Dialer::new(authority.clone(), subject.clone(), model_hosts, config.environment, valve.clone());
        Ok(Self(Arc::new(Shared {
            ca: config.ca,
            upstream: upstream::Upstream::new(dialer, &tasks),
            authority,
            witness,
            subject,
            keyring,
            models,
            subscription_hosts,
            pushes: OnceLock::new(),
            room: spool::Room::new(spool_folder),
            tasks,
            valve,
            meters: watch::Sender::new(()),
        })))
    }

    /// Without this, no push passes, and nothing over SSH.
    pub fn gate_pushes(&self, config: PushConfig) {
        self.0.pushes.get_or_init(|| config);
    }

    /// The certificate that programs in the sandbox must trust.
    pub fn ca_pem(&self) -> String {
        self.0.ca.issuer.pem()
    }

    /// Every connection to the outside passes through it.
    pub fn valve(&self) -> Valve {
        self.0.valve.clone()
    }

    /// Resolves when no model call has tokens left to report, as it does soon after the proxy is dropped.
    pub fn metered(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        let meters = self.0.meters.clone();
        async move { meters.closed().await }
    }

    /// Serves a listener that was bound inside the sandbox.
    pub fn serve(&self, listener: net::TcpListener, entrance: Entrance) -> io::Result<()> {
        let shared = self.0.clone();
        self.0
            .tasks
            .accept(adopt(listener)?, move |stream, slot| listen::admit(shared.clone(), stream, entrance, slot));
        Ok(())
    }

    /// Answers every address query with `gateway`.
    pub fn serve_dns(&self, socket: net::UdpSocket, gateway: Ipv4Addr) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        self.0.tasks.spawn(dns::serve(UdpSocket::from_std(socket)?, gateway));
        Ok(())
    }

    /// Joins each connection to a listener on the host's loopback with a new one into the sandbox.
    /// `connect_inside` may block.
    pub fn forward_in(
        &self,
        listener: net::TcpListener,
        connect_inside: impl Fn() -> io::Result<net::TcpStream> + Send + Sync + 'static,
    ) -> io::Result<()> {
        if !listener.local_addr()?.ip().is_loopback() {
            return Err(io::Error::other("a server in the sandbox is offered on loopback only"));
        }
        let (connect_inside, valve) = (Arc::new(connect_inside), self.valve());
        self.0.tasks.accept(adopt(listener)?, move |outside, slot| {
            let (connect_inside, mut outside) = (connect_inside.clone(), valve.fit(outside));
            async move {
                let _slot = slot;
                let inside = tokio::task::spawn_blocking(move || connect_inside()).await??;
                inside.set_nonblocking(true)?;
                inside.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut outside, &mut TcpStream::from_std(inside)?).await.map(drop)
            }
        });
        Ok(())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.tasks.end();
    }
}

impl Shared {
    fn request(&self, action: Action, credential: Option<&str>) -> Request {
        Request { credential: credential.map(Into::into), ..Request::new(self.subject.clone(), action) }
    }

    async fn rule(&self, request: Request) -> Result<Ruling, Refusal> {
        self.rule_with(request, &self.witness).await
    }

    async fn rule_with(&self, request: Request, witness: &Arc<dyn Witness>) -> Result<Ruling, Refusal> {
        self.authority.authorize_waiting(request, witness).await.map_err(|error| {
            Refusal::new(
                http::StatusCode::SERVICE_UNAVAILABLE,
                format!("nothing is allowed while it cannot be recorded: {error}"),
            )
        })
    }

    /// Puts a refusal that the proxy made itself into the ledger.
    async fn record(&self, refusal: &Refusal, action: Action) {
        if let Some(obstacle) = refusal.obstacle() {
            let request = Request { obstacle: Some(obstacle), ..self.request(action, None) };
            drop(self.authority.authorize(request, &self.witness).await);
        }
    }

    fn push_config(&self) -> Result<&PushConfig, Refusal> {
        self.pushes.get().ok_or_else(|| Refusal::forbidden("this sandbox has no push gate."))
    }

    async fn permit(&self, request: Request) -> Result<Permit, Refusal> {
        match self.rule(request).await? {
            Ruling::Permit(permit) => Ok(permit),
            Ruling::Refusal(decision) => Err(Refusal::decided(&decision)),
        }
    }
}

fn adopt(listener: net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
