//! Whose program is at the other end of a loopback connection.

use std::net::SocketAddr;

/// Whether it is this user's or root's. Anyone else would be acting with this user's name and credentials.
pub(super) fn is_own(client: SocketAddr, server: SocketAddr) -> bool {
    let own = [0, rustix::process::geteuid().as_raw()];
    assent_outbound::local_user(client, server).is_some_and(|user| own.contains(&user))
}
