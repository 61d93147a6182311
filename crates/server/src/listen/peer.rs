//! Who is at the other end of a connection.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;

use crate::Front;

const ESTABLISHED: &str = "01";
/// The kernel's tables are not read in one piece, so a row can be missed while others come and go.
const READINGS: usize = 3;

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
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().cycle().take(2 * READINGS);
        let mut tables = tables.filter_map(|path| std::fs::read_to_string(path).ok());
        *self.user.get_or_init(|| tables.find_map(|table| self.user_in(&table)))
    }

    fn user_in(&self, table: &str) -> Option<u32> {
        let is = |text, end: SocketAddr| socket(text) == Some((end.ip().to_canonical(), end.port()));
        table.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, from, to, ESTABLISHED, _, _, _, user, ..] if is(from, self.client) && is(to, self.server) => {
                user.parse().ok()
            }
            _ => None,
        })
    }
}

/// One IPv6 customer has a whole /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if !address.is_loopback() => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn socket(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_its_user_until_it_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let client = stream.local_addr().unwrap();
        assert_eq!(Peer::new(client, server).user(), Some(rustix::process::geteuid().as_raw()));
        drop(stream);
        assert_eq!(Peer::new(client, server).user(), None);
    }
}
