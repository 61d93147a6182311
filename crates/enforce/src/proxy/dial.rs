//! Opens every connection that leaves the proxy: checks the address, chains to a company proxy, verifies TLS.

use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use assent_authority::Authority;
use assent_core::Subject;
use assent_core::text::causes;
use http::Uri;
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower_service::Service;

use super::listen::Stream;
use super::reply::Refusal;
use super::target::{Origin, bare, is_localhost, spelled};
use super::{BoxError, Valve, address};
use crate::Environment;

const CONNECT_WITHIN: Duration = Duration::from_secs(30);
/// Probes keep a silent connection's place in firewalls, and notice when its peer has gone.
const PROBE_AFTER: Duration = Duration::from_secs(45);

pub(super) struct Dialer {
    authority: Authority,
    subject: Arc<Subject>,
    /// The hosts that the agent's profile names, which count as listed.
    model_hosts: Vec<String>,
    company_proxies: Matcher,
    environment: Arc<Environment>,
    tls: OnceCell<[TlsConnector; 2]>,
    valve: Valve,
}

pub(super) struct Dialed {
    pub(super) stream: Box<dyn Stream>,
    pub(super) http2: bool,
    /// It leads to a company proxy, which wants whole URLs.
    pub(super) proxied: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Raw,
    Http,
    Https { offer_http2: bool },
}

impl Dialer {
    pub(super) fn new(
        authority: Authority,
        subject: Arc<Subject>,
        model_hosts: Vec<String>,
        environment: Environment,
        valve: Valve,
    ) -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_lowercase(), name.into()];
            spellings.iter().find_map(|name| environment.get(name)).cloned().unwrap_or_default()
        };
        let company_proxies = (Matcher::builder().all(variable("ALL_PROXY")).no(variable("NO_PROXY")))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .build_lossy();
        Self {
            authority,
            subject,
            model_hosts,
            company_proxies,
            environment: environment.into(),
            tls: OnceCell::new(),
            valve,
        }
    }

    pub(super) async fn dial(&self, origin: &Origin, protocol: Protocol) -> Result<Dialed, Refusal> {
        self.valve.opened().await;
        let dialed = tokio::time::timeout(CONNECT_WITHIN, self.connect(origin, protocol)).await;
        dialed.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| match error.downcast::<Refusal>() {
            Ok(refusal) => *refusal,
            Err(error) => Refusal::upstream(format!("cannot reach {origin}: {}. Nothing was sent.", causes(&*error))),
        })
    }

    pub(super) fn company_proxy(&self, origin: &Origin, protocol: Protocol) -> Option<Intercept> {
        if origin.is_loopback() {
            return None;
        }
        let scheme = if protocol == Protocol::Http { "http" } else { "https" };
        self.company_proxies.intercept(&format!("{scheme}://{origin}").parse().ok()?)
    }

    async fn connect(&self, origin: &Origin, protocol: Protocol) -> Result<Dialed, BoxError> {
        let proxy = self.company_proxy(origin, protocol);
        let stream: Box<dyn Stream> = match &proxy {
            Some(proxy) => self.chain(proxy, origin, protocol).await?,
            None => {
                let addresses = self.reachable(origin, resolve(origin).await?)?;
                Box::new(self.valve.fit(tcp(addresses, origin.port).await?))
            }
        };
        let Protocol::Https { offer_http2 } = protocol else {
            return Ok(Dialed { stream, http2: false, proxied: proxy.is_some() && protocol == Protocol::Http });
        };
        let stream = self.verify(&origin.host, stream, offer_http2).await?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialed { stream: Box::new(stream), http2, proxied: false })
    }

    /// The connection is made to these very addresses, so a second lookup cannot change them.
    fn reachable(&self, origin: &Origin, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, Refusal> {
        let contract = self.authority.contract();
        let listed = |host: &str| {
            contract.boundary_of(&self.subject).names_host(host) || self.model_hosts.iter().any(|own| own == host)
        };
        let name_listed = listed(&origin.host) || (origin.host == "127.0.0.1" && listed("localhost"));
        let refused: Vec<_> =
            addresses.extract_if(.., |at| !address::reachable(*at, name_listed, listed(&spelled(*at)))).collect();
        match refused.first() {
            Some(&first) if addresses.is_empty() => {
                let by_name = address::reachable(first, true, false);
                let host = if by_name { origin.host.clone() } else { spelled(first) };
                Err(Refusal::forbidden(format!(
                    "{} leads to the internal address {first}, which needs an entry of its own. A person can allow it with: assent allow may_network '{host}:{}'",
                    origin.host, origin.port
                )))
            }
            _ => Ok(addresses),
        }
    }

    /// The company proxy looks names up itself: often nothing else can.
    async fn chain(&self, proxy: &Intercept, origin: &Origin, protocol: Protocol) -> Result<Box<dyn Stream>, BoxError> {
        self.reachable(origin, Vec::from_iter(origin.address()))?;
        let tls = match proxy.uri().scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => {
                return Err("the host's proxy is a SOCKS proxy; set HTTPS_PROXY to an HTTP one".into());
            }
        };
        let at = Origin::parse(proxy.uri().authority().map_or("", |at| at.as_str()), if tls { 443 } else { 80 })?;
        let mut stream: Box<dyn Stream> = Box::new(self.valve.fit(tcp(resolve(&at).await?, at.port).await?));
        if tls {
            stream = Box::new(self.verify(&at.host, stream, false).await?);
        }
        if protocol == Protocol::Http {
            return Ok(stream);
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), Given::new(TokioIo::new(stream)));
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        Ok(tunnel.call(format!("https://{origin}").parse()?).await?.into_inner())
    }

    async fn verify<S: Stream>(&self, host: &str, stream: S, offer_http2: bool) -> Result<TlsStream<S>, BoxError> {
        let environment = self.environment.clone();
        let load = async || tokio::task::spawn_blocking(move || connectors(&environment)).await?;
        let connector = &self.tls.get_or_try_init(load).await?[usize::from(offer_http2)];
        connector.connect(bare(host).to_owned().try_into()?, stream).await.map_err(|error| {
            format!("TLS failed ({error}); a private authority belongs in the host's SSL_CERT_FILE").into()
        })
    }
}

/// For HTTP/1.1 alone, and for both versions.
fn connectors(environment: &Environment) -> Result<[TlsConnector; 2], BoxError> {
    let mut roots = RootCertStore::empty();
    if !environment.contains_key("SSL_CERT_FILE") || environment.contains_key("SSL_CERT_DIR") {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    for file in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].iter().filter_map(|name| environment.get(*name)) {
        roots.add_parsable_certificates(rustls_native_certs::load_certs_from_paths(Some(Path::new(file)), None).certs);
    }
    let config = ClientConfig::builder_with_provider(assent_outbound::cryptography())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok([&["http/1.1"][..], &["h2", "http/1.1"]].map(|protocols| {
        let mut config = config.clone();
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Arc::new(config).into()
    }))
}

async fn resolve(origin: &Origin) -> io::Result<Vec<IpAddr>> {
    if is_localhost(&origin.host) {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Ok(tokio::net::lookup_host((bare(&origin.host), origin.port)).await?.map(|found| found.ip()).collect())
}

/// Races IPv6 against IPv4, and moves on from an address that does not answer.
async fn tcp(addresses: Vec<IpAddr>, port: u16) -> Result<TcpStream, BoxError> {
    let addresses: Vec<_> = addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect();
    let mut connector = HttpConnector::new_with_resolver(Given::new(addresses.into_iter()));
    connector.set_nodelay(true);
    connector.set_keepalive(Some(PROBE_AFTER));
    connector.set_connect_timeout(Some(CONNECT_WITHIN));
    Ok(connector.call(Uri::try_from(format!("http://resolved.invalid:{port}"))?).await?.into_inner())
}

/// Hands a library that wants to resolve or connect by itself the one result that is already there.
struct Given<T>(Arc<std::sync::Mutex<Option<T>>>);

impl<T> Given<T> {
    fn new(value: T) -> Self {
        Self(Arc::new(Some(value).into()))
    }
}

impl<T> Clone for Given<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, Question> Service<Question> for Given<T> {
    type Response = T;
    type Error = io::Error;
    type Future = Ready<io::Result<T>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Question) -> Self::Future {
        ready(self.0.lock().ok().and_then(|mut value| value.take()).ok_or(io::ErrorKind::NotConnected.into()))
    }
}
