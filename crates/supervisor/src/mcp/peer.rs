//! Whose program is at the other end of a loopback connection.

use std::net::{IpAddr, SocketAddr};

/// Whether it is this user's or root's. Anyone else would be acting with this user's name and credentials.
pub(super) fn is_own(client: SocketAddr, server: SocketAddr) -> bool {
    let owner_in = |path| owner(&std::fs::read_to_string(path).ok()?, client, server);
    // A table that changes while it is read can leave a line out.
    let found = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(2).into_iter().find_map(owner_in);
    found.is_some_and(|user| [0, rustix::process::geteuid().as_raw()].contains(&user))
}

fn owner(table: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that its program has closed has no inode, and may be listed as root's.
        [_, from, to, _, _, _, _, user, _, inode, ..]
            if inode != "0" && address(from)? == client && address(to)? == server =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

/// The kernel prints an address as words in the machine's own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some((ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?).into())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_is_known_only_while_its_program_holds_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        assert!(is_own(client, server));
        drop(stream);
        assert!(!is_own(client, server));
    }
}
