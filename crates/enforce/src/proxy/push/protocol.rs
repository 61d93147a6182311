//! The messages of a push: the remote's advertisement, the client's order, and the order that is sent on.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use assent_core::RefUpdate;
use tokio::io::AsyncRead;

use super::packets::{self, section};

const MAX_ADVERTISEMENT: usize = 128 << 20;
const MAX_ORDER: usize = 1 << 20;
const MAX_REFS: usize = 1000;
/// What the gate does itself, whatever the remote can do.
const OWN: &str = "report-status side-band-64k quiet ofs-delta";
/// What it offers when the remote does.
const PASSED_ON: [&str; 4] = ["delete-refs", "atomic", "push-options", "object-format="];

/// What a remote says that it has.
pub(super) struct Advertisement {
    pub(super) refs: BTreeMap<String, String>,
    /// Commits of other repositories whose objects it shares, such as the one that it was forked from.
    borrowed: BTreeSet<String>,
    capabilities: Vec<String>,
    pub(super) format: &'static str,
}

/// What a client asks for. Its `shallow` lines are its own claims, so they are dropped.
#[derive(Clone)]
pub(super) struct Order {
    pub(super) updates: Vec<RefUpdate>,
    pub(super) options: Vec<String>,
    pub(super) is_signed: bool,
    capabilities: Vec<String>,
}

impl Advertisement {
    pub(super) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut lines = section(from, MAX_ADVERTISEMENT).await?;
        if lines.first().is_some_and(|line| line.starts_with("# service=")) {
            lines = section(from, MAX_ADVERTISEMENT).await?;
        }
        let capabilities = take_capabilities(&mut lines);
        let is_sha256 = capabilities.iter().any(|name| name == "object-format=sha256");
        let (mut refs, mut borrowed) = (BTreeMap::new(), BTreeSet::new());
        for (id, name) in lines.iter().filter_map(|line| line.split_once(' ')) {
            match name {
                _ if !is_id(id) || name.ends_with("^{}") || name.contains('\0') => {}
                ".have" => drop(borrowed.insert(id.into())),
                _ => drop(refs.insert(name.into(), id.into())),
            }
        }
        Ok(Self { refs, borrowed, capabilities, format: if is_sha256 { "sha256" } else { "sha1" } })
    }

    /// The distinct ids of its own refs, which can be fetched.
    pub(super) fn tips(&self) -> Vec<String> {
        self.refs.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    pub(super) fn known(&self) -> Vec<String> {
        self.tips().into_iter().chain(self.borrowed.iter().cloned()).collect()
    }

    pub(super) fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    /// The same refs, with the gate's capabilities.
    pub(super) fn for_client(&self) -> Vec<u8> {
        let passed_on = |name: &&String| PASSED_ON.iter().any(|kept| name.starts_with(kept));
        let offered: String = self.capabilities.iter().filter(passed_on).map(|name| format!(" {name}")).collect();
        let mut lines: Vec<String> = (self.refs.iter().map(|(name, id)| format!("{id} {name}")))
            .chain(self.borrowed.iter().map(|id| format!("{id} .have")))
            .collect();
        if lines.is_empty() {
            lines.push(format!("{} capabilities^{{}}", self.no_id()));
        }
        lines[0] += &format!("\0{OWN}{offered}");
        packets::lines(lines.into_iter().map(|line| line + "\n"))
    }

    /// Everything before the pack. Several refs move together wherever the remote can do that.
    pub(super) fn commands(&self, order: &Order) -> Vec<u8> {
        let format = format!("object-format={}", self.format);
        let wanted = [
            ("report-status", true),
            ("side-band-64k", true),
            ("quiet", true),
            ("atomic", order.updates.len() > 1),
            ("push-options", !order.options.is_empty()),
            (&format, true),
        ];
        let wanted = wanted.iter().filter(|(name, is_wanted)| *is_wanted && self.can(name));
        let mut capabilities = Some(wanted.fold("\0".to_owned(), |all, (name, _)| all + " " + name));
        let id = |id: &Option<String>| id.clone().unwrap_or_else(|| self.no_id());
        let mut bytes = packets::lines(order.updates.iter().map(|update| {
            let end = capabilities.take().unwrap_or_default();
            format!("{} {} {}{end}", id(&update.old), id(&update.new), update.name)
        }));
        if !order.options.is_empty() {
            bytes.extend(packets::lines(order.options.iter().cloned()));
        }
        bytes
    }

    fn no_id(&self) -> String {
        "0".repeat(if self.format == "sha1" { 40 } else { 64 })
    }
}

impl Order {
    /// Leaves `from` at the pack. With no updates, it is git's probe, or there was nothing to push.
    pub(super) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut lines = section(from, MAX_ORDER).await?;
        let capabilities = take_capabilities(&mut lines);
        lines.retain(|line| !line.starts_with("shallow "));
        let is_signed = lines.first().is_some_and(|line| line == "push-cert");
        if is_signed {
            let listed = lines.into_iter().skip_while(|line| !line.is_empty()).skip(1);
            lines = listed.take_while(|line| !line.starts_with("-----BEGIN")).collect();
        }
        let updates = lines.iter().map(|line| update(line)).collect::<Option<Vec<_>>>();
        let updates = updates.ok_or_else(|| io::Error::other("a ref update is malformed"))?;
        let names: BTreeSet<_> = updates.iter().map(|update| &update.name).collect();
        if names.len() < updates.len() || updates.len() > MAX_REFS {
            return Err(io::Error::other(format!("it names a ref twice, or over {MAX_REFS} refs")));
        }
        let mut order = Self { updates, options: Vec::new(), is_signed, capabilities };
        if order.asks("push-options") {
            order.options = section(from, MAX_ORDER).await?;
        }
        if order.options.iter().any(|option| option.contains(char::is_control)) {
            return Err(io::Error::other("a push option holds a control character"));
        }
        Ok(order)
    }

    pub(super) fn asks(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    pub(super) fn tips(&self) -> Vec<String> {
        self.updates.iter().filter_map(|update| update.new.clone()).collect()
    }

    /// The status report that turns down every ref.
    pub(super) fn rejection(&self, why: &str) -> Vec<u8> {
        let refs = self.updates.iter().map(|update| format!("ng {} {why}\n", update.name));
        packets::lines(["unpack ok\n".into()].into_iter().chain(refs))
    }
}

fn take_capabilities(lines: &mut [String]) -> Vec<String> {
    let found = lines.iter_mut().find_map(|line| Some(line.split_off(line.find('\0')?)));
    found.unwrap_or_default().split(['\0', ' ']).map(Into::into).collect()
}

fn update(line: &str) -> Option<RefUpdate> {
    let mut words = line.splitn(3, ' ');
    let mut id = || {
        let id = words.next().filter(|id| is_id(id))?;
        Some(id.bytes().any(|digit| digit != b'0').then(|| id.to_owned()))
    };
    let (old, new) = (id()?, id()?);
    let name = words.next().filter(|name| is_ref_name(name))?.into();
    Some(RefUpdate { name, old, new, force: false })
}

pub(super) fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

/// The rules of `git check-ref-format`, so that no name matches one pattern and means another ref.
fn is_ref_name(name: &str) -> bool {
    let is_odd = |c: char| c.is_control() || " ~^:?*[\\\u{fffd}".contains(c);
    let is_part = |part: &str| !(part.is_empty() || part.starts_with('.') || part.ends_with(".lock"));
    name.starts_with("refs/")
        && name.len() <= 1024
        && name.split('/').all(is_part)
        && !(name.contains(is_odd) || name.contains("..") || name.contains("@{") || name.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(lines: &[&str]) -> io::Result<Order> {
        let ids = format!("{} {}", "0".repeat(40), "a".repeat(40));
        let bytes = packets::lines(lines.iter().map(|line| line.replace("IDS", &ids)));
        assent_authority::block_on(Order::read(&mut &bytes[..]))
    }

    #[test]
    fn updates_are_found_after_shallow_lines_and_inside_a_certificate() {
        let plain = order(&["shallow 1\n", "IDS refs/heads/x\0 atomic"]).unwrap();
        let signed = ["push-cert\0 atomic", "nonce 1\n", "\n", "IDS refs/heads/x\n", "-----BEGIN X\n"];
        let signed = order(&signed).unwrap();
        assert_eq!((&plain.updates, plain.is_signed), (&signed.updates, !signed.is_signed));
        assert_eq!((&plain.updates[0].old, plain.asks("atomic")), (&None, true));
    }

    #[test]
    fn names_that_could_mean_another_ref_are_refused() {
        for name in ["refs/heads/a/../main", "refs/heads//a", "HEAD", "refs/heads/a b", "refs/a\nb"] {
            assert!(order(&[&format!("IDS {name}")]).is_err(), "{name}");
        }
        assert!(order(&["IDS refs/heads/a", "IDS refs/heads/a"]).is_err());
        assert!(order(&["IDS refs/heads/a\0 atomic", "IDS refs/heads/b\0c"]).is_err());
    }
}
