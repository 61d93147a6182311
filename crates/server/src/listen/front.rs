//! How the server is reached, and the rule that nothing crosses a network in the clear.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

/// What the operator asked for.
pub struct Listen {
    pub address: SocketAddr,
    /// The certificate chain and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub is_behind_proxy: bool,
    pub public_url: Option<PublicUrl>,
}

/// An origin: HTTPS, or HTTP on loopback.
#[derive(Clone)]
pub struct PublicUrl(Url);

/// What handlers need to know of it.
#[derive(Clone)]
pub struct Front {
    url: String,
    public_url: Option<PublicUrl>,
    pub(crate) is_behind_proxy: bool,
}

impl Listen {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_https = self.public_url.as_ref().map(|url| url.0.scheme() == "https");
        let is_loopback = self.address.ip().to_canonical().is_loopback();
        match (self.tls.is_some(), self.is_behind_proxy, is_https) {
            (_, true, None) => Err("--behind-proxy needs --public-url, the address at which people reach the proxy"),
            (true, _, Some(false)) => Err("with TLS, --public-url must start with https://"),
            (true, ..) | (_, true, Some(true)) => Ok(()),
            _ if is_loopback => Ok(()),
            _ => Err(
                "tokens would cross the network in the clear; listen on 127.0.0.1, give --tls-cert and --tls-key, or state \
                 with --behind-proxy --public-url https://NAME that a proxy adds TLS",
            ),
        }
    }

    pub(super) fn own_url(&self, bound: SocketAddr) -> String {
        format!("{}://{bound}", if self.tls.is_some() { "https" } else { "http" })
    }

    pub(super) fn front(&self, mut bound: SocketAddr) -> Front {
        if bound.ip().is_unspecified() {
            bound.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let url = self.public_url.as_ref().map_or_else(|| self.own_url(bound), PublicUrl::to_string);
        Front { url, public_url: self.public_url.clone(), is_behind_proxy: self.is_behind_proxy }
    }
}

impl Front {
    /// With no slash at the end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether browsers reach it over TLS.
    pub fn is_secure(&self) -> bool {
        self.url.starts_with("https:")
    }

    /// Whether its URL leads to this very process, from this machine alone.
    pub fn is_private(&self) -> bool {
        self.public_url.is_none() && !self.is_secure()
    }

    /// Whether a `Host` header names this server. Rebinding needs a name of its own, so any address will do.
    pub(crate) fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = axum::http::uri::Authority::from_str(host) else { return false };
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.public_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    pub(crate) fn public_name(&self) -> Option<&str> {
        self.public_url.as_ref()?.0.host_str()
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).map_err(|_| "it looks like https://assent.example.com")?;
        if !is_confidential(&url) {
            return Err("it must start with https://");
        }
        match url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization()) {
            true => Ok(Self(url)),
            false => Err("it takes a name and a port, and no path; give Assent a host name of its own"),
        }
    }
}

impl std::fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

/// Whether what is sent there is encrypted, or stays on the machine.
pub(crate) fn is_confidential(url: &Url) -> bool {
    let is_local = url.scheme() == "http" && url.host_str().is_some_and(assent_outbound::is_loopback);
    url.scheme() == "https" || is_local
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listen(address: &str, has_tls: bool, is_behind_proxy: bool, url: Option<&str>) -> Listen {
        let (tls, public_url) = (has_tls.then(Default::default), url.map(|url| url.parse().unwrap()));
        Listen { address: address.parse().unwrap(), tls, is_behind_proxy, public_url }
    }

    #[test]
    fn beyond_loopback_needs_tls_or_a_stated_proxy() {
        let (https, http) = (Some("https://a.example"), Some("http://localhost:1"));
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            let allows = |tls, proxy, url| listen(address, tls, proxy, url).check().is_ok();
            assert!(allows(true, false, None) && allows(true, false, https) && allows(false, true, https));
            assert!(!allows(false, false, None) && !allows(false, false, https));
            assert!(!allows(false, true, None) && !allows(false, true, http) && !allows(true, false, http));
        }
        for address in ["127.0.0.1:1", "127.8.0.1:1", "[::1]:1"] {
            assert!(listen(address, false, false, None).check().is_ok());
        }
    }

    #[test]
    fn a_public_url_is_a_confidential_origin() {
        let read = |text: &str| text.parse::<PublicUrl>().ok().map(|url| url.to_string());
        assert_eq!(read(" HTTPS://A.example:443/ ").unwrap(), "https://a.example");
        assert_eq!(read("http://[::1]:80").unwrap(), "http://[::1]");
        for bad in
            ["a.example", "http://a.example", "https://a.example/x/", "https://u@a.example", "https://a.example/?/"]
        {
            assert_eq!(read(bad), None, "{bad}");
        }
    }

    #[test]
    fn only_addresses_localhost_and_the_public_name_are_its_hosts() {
        let asked = listen("127.0.0.1:1", false, true, Some("https://a.example"));
        let front = asked.front(asked.address);
        for own in ["127.0.0.1:1", "[::1]:1", "LOCALHOST", "A.example", "a.example:443"] {
            assert!(front.is_own_host(own), "{own}");
        }
        for other in ["", "b.example", "a.example.b.example", "127.0.0.1.b.example", "localhost.b.example:1"] {
            assert!(!front.is_own_host(other), "{other}");
        }
    }
}
