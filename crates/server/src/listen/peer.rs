//! Who is at the other end of a connection.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;

use crate::Front;

/// In every request's extensions, in an `Arc`.
pub struct Peer {
    client: SocketAddr,
    server: SocketAddr,
    user: OnceLock<Option<u32>>,
}

impl Peer {
    pub fn new(client: SocketAddr, server: SocketAddr) -> Self {
        Self { client, server, user: OnceLock::new() }
    }

    /// The address that failures count against. A stated proxy puts it last in `X-Forwarded-For`.
    pub fn address(parts: &Parts, front: &Front) -> IpAddr {
        let forwarded = parts.headers.get_all("x-forwarded-for").iter().next_back().filter(|_| front.is_behind_proxy);
        let forwarded = forwarded.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        let direct = || parts.extensions.get::<Arc<Self>>().map(|peer| peer.client.ip());
        network(forwarded.or_else(direct).unwrap_or(Ipv6Addr::UNSPECIFIED.into()))
    }

    /// The user of this machine whose process made the connection. It blocks.
    pub fn user(&self) -> Option<u32> {
        *self.user.get_or_init(|| assent_outbound::local_user(self.client, self.server))
    }
}

/// One IPv6 customer has a whole /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if !address.is_loopback() => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
