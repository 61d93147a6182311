//! Puts the proxy's listeners inside a sandbox, and keeps them in step with the contract.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use assent_core::{Contract, Subject};
use assent_enforce::proxy::{Entrance, HeldObjects, Proxy, Valve};
use assent_sandbox::{GATEWAY, Mount, Network};
use tokio::task::AbortHandle;

use crate::Supervisor;
use crate::supervisor::runtime;
use crate::watch::Reins;

/// On the gateway's address, so that it takes no port from the agent's own servers.
const EXPLICIT_PORT: u16 = 3128;
/// Where a program in the sandbox finds the proxy.
pub const PROXY: (Ipv4Addr, u16) = (GATEWAY, EXPLICIT_PORT);

/// Dropping it closes the sandbox's only way out.
pub(crate) struct Wiring {
    follower: AbortHandle,
    metered: Pin<Box<dyn Future<Output = ()> + Send + Sync>>,
    pub valve: Valve,
    pub lfs_objects: Arc<HeldObjects>,
    /// Keeps the sandbox under its run's watch.
    pub reins: Option<Arc<Reins>>,
}

struct Listeners {
    subject: Arc<Subject>,
    proxy: Proxy,
    network: Network,
    inside: HashSet<SocketAddr>,
    /// Ports that the host's loopback forwards into the sandbox; `None` when nothing may be.
    offered: Option<HashSet<u16>>,
}

pub(crate) fn variables() -> Vec<(String, String)> {
    assent_toolchains::proxy_env(&format!("http://{GATEWAY}:{EXPLICIT_PORT}"))
}

pub(crate) fn resolver() -> Mount {
    Mount::File { at: "/etc/resolv.conf".into(), content: format!("nameserver {GATEWAY}\n").into() }
}

impl Wiring {
    pub fn connect(
        supervisor: &Supervisor,
        subject: Arc<Subject>,
        proxy: Proxy,
        lfs_objects: Arc<HeldObjects>,
        network: Network,
        model_url: Option<&str>,
        may_listen: bool,
    ) -> Result<Self> {
        let _inside_runtime = runtime()?.enter();
        proxy.serve_dns(network.bind_udp((GATEWAY, 53).into())?, GATEWAY)?;
        let (metered, valve) = (Box::pin(proxy.metered()), proxy.valve());
        let mut listeners =
            Listeners { subject, proxy, network, inside: HashSet::new(), offered: may_listen.then(HashSet::new) };
        listeners.listen((GATEWAY, EXPLICIT_PORT).into(), Entrance::Explicit)?;
        listeners.reach("*", None)?;
        if let Some(url) = model_url.and_then(|url| url::Url::parse(url).ok()) {
            listeners.reach(url.host_str().unwrap_or_default(), url.port_or_known_default())?;
        }
        let (authority, observer) = (supervisor.authority.clone(), supervisor.observer.clone());
        let (mut ticks, mut followed) = (authority.journal().ticks(), authority.contract());
        listeners.follow(&followed)?;
        let follow = async move {
            // A server's contract can come into force here later than in the ledger, when the user consents.
            while ticks.changed().await.is_ok() {
                let before = std::mem::replace(&mut followed, authority.contract());
                if before.digest != followed.digest
                    && let Err(error) = listeners.follow(&followed)
                {
                    observer.note(&format!("{error:#}"));
                }
            }
        };
        Ok(Self { follower: tokio::spawn(follow).abort_handle(), metered, valve, lfs_objects, reins: None })
    }
}

impl Drop for Wiring {
    fn drop(&mut self) {
        self.follower.abort();
        // Answers that were under way count too.
        assent_authority::block_on(&mut self.metered);
    }
}

impl Listeners {
    fn follow(&mut self, contract: &Contract) -> Result<()> {
        let boundary = contract.boundary_of(&self.subject);
        for endpoint in boundary.may_network.endpoints().chain(boundary.may_push.endpoints()) {
            self.reach(&endpoint.host, endpoint.port)?;
        }
        boundary.may_listen.iter().try_for_each(|port| self.offer(*port))
    }

    /// A name leads to the gateway. A loopback port of the host appears at its own address.
    fn reach(&mut self, host: &str, port: Option<u16>) -> Result<()> {
        let address = if host == "localhost" {
            Some(Ipv4Addr::LOCALHOST.into())
        } else {
            host.trim_matches(['[', ']']).parse().ok()
        };
        let (address, entrance) = match address.filter(IpAddr::is_loopback) {
            Some(address) => (address, Entrance::SameAddress),
            None => (GATEWAY.into(), Entrance::Gateway),
        };
        port.map_or(vec![80, 443], |port| vec![port])
            .into_iter()
            .try_for_each(|port| self.listen((address, port).into(), entrance))
    }

    fn listen(&mut self, address: SocketAddr, entrance: Entrance) -> Result<()> {
        if self.inside.insert(address) {
            let listener =
                self.network.listen_tcp(address).with_context(|| format!("cannot open {address} in the sandbox"))?;
            self.proxy.serve(listener, entrance)?;
        }
        Ok(())
    }

    fn offer(&mut self, port: u16) -> Result<()> {
        if !self.offered.as_mut().is_some_and(|offered| offered.insert(port)) {
            return Ok(());
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot offer port {port} of may_listen on this machine"))?;
        let network = self.network.clone();
        // A server on "localhost" may have chosen either family.
        let connect = move || {
            let by_ipv6 = |_| network.connect_tcp((std::net::Ipv6Addr::LOCALHOST, port).into());
            network.connect_tcp((Ipv4Addr::LOCALHOST, port).into()).or_else(by_ipv6)
        };
        Ok(self.proxy.forward_in(listener, connect)?)
    }
}
