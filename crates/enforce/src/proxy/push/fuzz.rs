use assent_authority::block_on;
use assent_core::contract::repo_name;
use assent_fuzz::{fuzz, fuzz_text, pieces};
use bytes::Bytes;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use super::protocol::{Advertisement, Order};
use super::{SshCall, fetch, packets};

const REMOTE: &str = "# service=git-receive-pack\n||OLD refs/heads/é\0report-status atomic push-options object-format=sha1\n|\
    NEW refs/tags/v1^{}\n|NEW .have\n|";

fn with_ids(seed: &str) -> String {
    seed.replace("OLD", &"1a".repeat(20)).replace("NEW", &"2b".repeat(20)).replace("NONE", &"0".repeat(40))
}

/// Bars separate packets, so that a mutation keeps their lengths right. An empty one is a flush.
fn framed(bytes: &[u8]) -> Vec<u8> {
    let frame = |part: &[u8]| if part.is_empty() { packets::FLUSH.into() } else { packets::line(part) };
    bytes.split(|byte| *byte == b'|').flat_map(frame).collect()
}

fn trickled(bytes: &[u8]) -> impl AsyncRead + Unpin {
    let pieces = pieces(bytes).into_iter().map(|piece| Ok::<_, std::io::Error>(Bytes::copy_from_slice(piece)));
    StreamReader::new(futures_util::stream::iter(pieces))
}

fn advertised(bytes: &[u8]) -> Option<Advertisement> {
    block_on(Advertisement::read(&mut &bytes[..])).ok()
}

#[test]
fn the_remote_gets_the_order_that_was_judged() {
    let seeds = [
        "shallow OLD\n|OLD NEW refs/heads/é\0 report-status push-options|NONE NEW refs/tags/v1||ci.skip|a=b c|",
        "OLD NONE refs/heads/a\0push-options||merge_request.description=a text that takes up the most of this order, as one may|",
        "push-cert\0 atomic|nonce 1\n|\n|OLD NEW refs/heads/a\n|-----BEGIN A\n|push-cert-end\n|",
    ];
    let remote = advertised(&framed(with_ids(REMOTE).as_bytes())).unwrap();
    let judged = |order: Order| (order.updates, order.options);
    fuzz(3000, &seeds.map(with_ids), move |bytes| {
        let bytes = framed(bytes);
        let order = block_on(Order::read(&mut &bytes[..])).ok();
        assert_eq!(block_on(Order::read(&mut trickled(&bytes))).ok().map(judged), order.clone().map(judged));
        let Some(order) = order.filter(|order| !order.updates.is_empty()) else { return false };
        let sent = remote.commands(&order);
        let mut rest = &sent[..];
        assert_eq!(judged(block_on(Order::read(&mut rest)).unwrap()), judged(order));
        assert!(rest.is_empty(), "the remote would take this for the pack");
        true
    });
}

#[test]
fn a_client_is_shown_the_refs_that_the_remote_has() {
    fuzz(3000, &[REMOTE, "NONE capabilities^{}\0delete-refs\n|", "a\0b|NEW c^{}\0d|"].map(with_ids), |bytes| {
        let Some(remote) = advertised(&framed(bytes)) else { return false };
        let shown = advertised(&remote.for_client()).unwrap();
        assert_eq!((shown.known(), shown.format, shown.refs.len()), (remote.known(), remote.format, remote.refs.len()));
        true
    });
}

#[test]
fn a_fetch_is_passed_on_only_as_far_as_it_asks() {
    let seeds =
        ["command=fetch\n|agent=git/2|want NEW\n|have OLD\n|filter blob:none|done\n|", "want NEW ofs-delta\n||done"];
    fuzz(3000, &seeds.map(|seed| framed(with_ids(seed).as_bytes())), |bytes| {
        let mut sent = Vec::new();
        let is_fetch = block_on(fetch::copy_request(&mut trickled(bytes), &mut sent)).is_ok();
        assert!(sent.eq_ignore_ascii_case(&bytes[..sent.len()]) && (!is_fetch || sent.len() == bytes.len()));
        assert!(!sent.contains(&0), "that would begin the capabilities of a push");
        block_on(fetch::copy_pack(&mut &bytes[..], &mut Vec::new())).ok();
        is_fetch
    });
}

#[test]
fn ssh_goes_to_the_host_that_was_judged_and_gets_no_option_or_command() {
    fuzz_text(3000, &["git@Example.com acme/shop.git", "a@b@::1 /~a/é x", "127.0.0.1 a"], |text| {
        let (destination, path) = text.split_once(' ').unwrap_or_default();
        let (destination, path, service) = (destination.into(), path.into(), "git-upload-pack".into());
        let call = SshCall { destination, port: Some(2222), service, path, version_2: false };
        let url = call.url();
        let (Ok(()), Ok(repo)) = (call.check(), repo_name(&url)) else { return false };
        for word in [call.destination.as_str(), call.host(), &call.path] {
            assert!(
                !word.starts_with('-') && !word.contains(|c: char| c.is_control() || "'\"`$;|&<>()%\\".contains(c))
            );
        }
        let host = if call.host().contains(':') { format!("[{}]", call.host()) } else { call.host().into() };
        let host = url::Host::parse(host.trim_end_matches('.')).unwrap();
        assert!(repo.starts_with(&format!("{host}:2222/")), "{repo}");
        true
    });
}
