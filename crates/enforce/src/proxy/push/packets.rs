//! Git's packet lines, and the side bands that they can carry.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) const FLUSH: &[u8] = b"0000";
/// What one packet can hold beside its length and a band's number.
const MOST: usize = 65515;
/// Lines are sent on with more added, and must still fit in a packet.
const LONGEST_LINE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) enum Band {
    Data = 1,
    Progress = 2,
}

#[derive(Debug, PartialEq)]
pub(super) enum Packet {
    Line(Vec<u8>),
    Flush,
    /// Separates the parts of a request in version 2.
    Delimiter,
    End,
}

pub(super) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Packet> {
    let mut head = [0; 4];
    if from.read(&mut head[..1]).await? == 0 {
        return Ok(Packet::End);
    }
    from.read_exact(&mut head[1..]).await?;
    let mut length = [0; 2];
    let length = hex::decode_to_slice(head, &mut length).map(|()| u16::from_be_bytes(length));
    match length {
        Ok(0) => Ok(Packet::Flush),
        Ok(1) => Ok(Packet::Delimiter),
        Ok(length @ 4..=65520) => {
            let mut line = vec![0; usize::from(length) - 4];
            from.read_exact(&mut line).await.map(|_| Packet::Line(line))
        }
        _ => Err(io::Error::other("it is not in git's protocol")),
    }
}

/// The lines up to a flush, of at most `room` bytes in all.
pub(super) async fn section(from: &mut (impl AsyncRead + Unpin), room: usize) -> io::Result<Vec<String>> {
    let (mut lines, mut used) = (Vec::new(), 0);
    loop {
        let line = match read(from).await? {
            Packet::Line(line) => line,
            Packet::Flush => return Ok(lines),
            Packet::Delimiter | Packet::End => return Err(io::Error::other("it ends too early")),
        };
        let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line));
        if text.len() > LONGEST_LINE {
            return Err(io::Error::other(format!("a line of it is over {} KiB", LONGEST_LINE >> 10)));
        }
        if let Some(error) = text.strip_prefix("ERR ") {
            return Err(io::Error::other(error.to_owned()));
        }
        used += line.len() + size_of::<String>();
        if used > room {
            return Err(io::Error::other(format!("it is over {} MiB", room >> 20)));
        }
        lines.push(text.into());
    }
}

pub(super) fn line(content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [format!("{:04x}", content.len() + 4).as_bytes(), content].concat()
}

/// The lines, and a flush.
pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> Vec<u8> {
    lines.into_iter().flat_map(line).chain(FLUSH.iter().copied()).collect()
}

/// With no bytes, this is the packet that keeps a connection alive.
pub(super) fn banded(band: Band, bytes: &[u8]) -> Vec<u8> {
    let packet = |chunk: &[u8]| line([&[band as u8], chunk].concat());
    if bytes.is_empty() { packet(&[]) } else { bytes.chunks(MOST).flat_map(packet).collect() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn bands_of_any_length_are_read_back(length in 0..200_000usize, byte: u8) {
            let sent = banded(Band::Data, &vec![byte; length]);
            let (mut from, mut received) = (&sent[..], Vec::<u8>::new());
            while let Packet::Line(line) = assent_authority::block_on(read(&mut from)).unwrap() {
                received.extend(&line[1..]);
            }
            prop_assert_eq!(received, vec![byte; length]);
        }
    }
}
