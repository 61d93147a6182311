//! The sandbox's resolver. Every name has the gateway's address, so no query leaves the machine.

use std::net::Ipv4Addr;

use tokio::net::UdpSocket;

const HEADER: usize = 12;
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
const POINTER_TO_QUESTION: [u8; 2] = [0xc0, HEADER as u8];
const TTL_SECONDS: u32 = 3600;

pub(super) async fn serve(socket: UdpSocket, gateway: Ipv4Addr) {
    let mut query = [0; 512];
    loop {
        if let Ok((size, client)) = socket.recv_from(&mut query).await
            && let Some(reply) = answer(&query[..size], gateway)
        {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

/// Other record types get an empty answer, so that clients settle for IPv4 at once (RFC 1035, 4.1).
pub(super) fn answer(query: &[u8], gateway: Ipv4Addr) -> Option<Vec<u8>> {
    let &[id_high, id_low, flags @ ..8, _, 0, 1, ..] = query else { return None };
    let mut end = HEADER;
    while let label @ 1.. = *query.get(end)? {
        end += 1 + usize::from(label);
    }
    let question = query.get(HEADER..end + 5)?;
    let wants_address = question.ends_with(&TYPE_A_CLASS_IN);
    // A response, authoritative, with recursion available and the client's wish for it repeated.
    let mut reply = vec![id_high, id_low, 0x84 | (flags & 1), 0x80, 0, 1, 0, wants_address.into(), 0, 0, 0, 0];
    reply.extend(question);
    if wants_address {
        reply.extend(POINTER_TO_QUESTION);
        reply.extend(TYPE_A_CLASS_IN);
        reply.extend(TTL_SECONDS.to_be_bytes());
        reply.extend(4u16.to_be_bytes());
        reply.extend(gateway.octets());
    }
    Some(reply)
}
