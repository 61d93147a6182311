use std::sync::Arc;

use assent_authority::block_on;
use assent_fuzz::{fuzz, fuzz_text, pieces};
use bytes::Bytes;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio_util::io::StreamReader;

use super::redact::{Needles, copy_frames};
use super::target::{Claims, Target};
use super::tunnel::Hello;
use super::{GATEWAY, dns};

#[test]
fn a_dns_answer_repeats_the_question_and_names_only_the_gateway() {
    let query = |kind: u8| [&b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x07example\x03com\0\0"[..], &[kind, 0, 1]].concat();
    fuzz(5000, &[query(1), query(28)], |query| {
        let Some(answer) = dns::answer(query, GATEWAY) else { return false };
        let question = &answer[12..answer.len() - 16 * usize::from(answer[7])];
        assert!(answer[..2] == query[..2] && query[12..].starts_with(question));
        assert!(answer[7] == 0 || answer.ends_with(&GATEWAY.octets()));
        assert_eq!(dns::answer(&answer, GATEWAY), None, "two resolvers would answer each other for ever");
        true
    });
}

#[test]
fn a_tls_greeting_names_one_host_however_it_is_cut_and_is_kept_as_it_came() {
    let config =
        ClientConfig::builder_with_provider(assent_outbound::cryptography()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    let mut seed = Vec::new();
    ClientConnection::new(Arc::new(config), "example.com".try_into().unwrap()).unwrap().write_tls(&mut seed).unwrap();
    fuzz(1500, &[seed], |bytes| {
        let [whole, cut] = [vec![bytes], pieces(bytes)].map(|pieces| {
            let pieces = pieces.into_iter().map(|piece| Ok::<_, std::io::Error>(Bytes::copy_from_slice(piece)));
            let hello = block_on(Hello::read(&mut StreamReader::new(futures_util::stream::iter(pieces)))).ok()?;
            assert!(bytes.starts_with(&hello.bytes));
            Some(hello.name())
        });
        assert!(whole.is_none() || whole == cut);
        whole.is_some()
    });
}

#[test]
fn a_request_goes_to_the_host_that_its_connection_named() {
    let seeds = ["example.com /a/../b%2f?c=d", "Example.com.:443 https://example.com//a@b"];
    fuzz_text(3000, &seeds, |text| {
        let (host, uri) = text.split_once(' ').unwrap_or_default();
        let Ok(request) = http::Request::get(uri).header("host", host).body(()) else { return false };
        let claims = Claims { hosts: vec!["example.com".into()], port: 443, tls: true };
        let Ok(Target { url, origin }) = Target::of(&request.into_parts().0, Some(&claims)) else { return false };
        assert!(url.as_str().starts_with("https://example.com/") && origin.to_string() == "example.com:443");
        true
    });
}

#[test]
fn no_websocket_frame_carries_the_secret_in() {
    const SECRET: &str = "dummy-value";
    let seeds = [&b"\x81\x0da dummy-value\x89\x0bdummy-value"[..], b"\x01\x06dummy-\x8a\0\x80\x7e\0\x06value."];
    let needles = Needles::new([SECRET], None);
    fuzz(1000, &seeds, move |bytes| {
        let mut passed = Vec::new();
        let is_whole = block_on(copy_frames(needles.clone(), bytes, &mut passed)).is_ok();
        assert!(!messages(&passed).iter().any(|message| String::from_utf8_lossy(message).contains(SECRET)));
        is_whole
    });
}

/// What a client would put together from these frames.
fn messages(mut frames: &[u8]) -> Vec<Vec<u8>> {
    let (mut whole, mut unfinished) = (Vec::new(), Vec::new());
    while let [flags, size, rest @ ..] = frames {
        let (long, rest) = rest.split_at([0, 2, 8][usize::from(size.saturating_sub(125))]);
        let long = long.iter().map(|byte| usize::from(*byte)).reduce(|size, byte| size << 8 | byte);
        let (payload, rest) = rest.split_at(long.unwrap_or((*size).into()));
        match (flags & 0x08 != 0, flags & 0x80 != 0) {
            (true, _) => whole.push(payload.into()),
            (_, true) => whole.push([&std::mem::take(&mut unfinished), payload].concat()),
            _ => unfinished.extend(payload),
        }
        frames = rest;
    }
    [whole, vec![unfinished]].concat()
}
