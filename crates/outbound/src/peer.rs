//! Connections within this machine, and whose program is at the other end.

use std::net::{IpAddr, SocketAddr};

/// The kernel's tables are not read in one piece, so a row can be missed while others come and go.
const READINGS: usize = 3;

/// Whether a host, as a URL writes it, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// The user whose process holds the client's end, if that is on this machine. It blocks.
pub fn local_user(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let paths = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(READINGS);
    paths.into_iter().find_map(|path| user_in(&std::fs::read_to_string(path).ok()?, client, server))
}

fn user_in(table: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let is = |text, end: SocketAddr| socket(text) == Some((end.ip().to_canonical(), end.port()));
    table.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that its program has closed has no inode, and may be listed as root's.
        [_, from, to, _, _, _, _, user, _, inode, ..] if inode != "0" && is(from, client) && is(to, server) => {
            user.parse().ok()
        }
        _ => None,
    })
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
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn only_its_own_name_and_addresses_are_this_machine() {
        assert!(["localhost", "LocalHost", "127.0.0.2", "[::1]", "::1"].into_iter().all(is_loopback));
        assert!(!["", "localhost.example", "127.0.0.1.example", "0.0.0.0", "[::]"].into_iter().any(is_loopback));
    }

    #[test]
    fn a_connection_is_known_only_while_its_program_holds_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        assert_eq!(local_user(client, server), Some(std::fs::metadata("/proc/self").unwrap().uid()));
        drop(stream);
        assert_eq!(local_user(client, server), None);
    }
}
