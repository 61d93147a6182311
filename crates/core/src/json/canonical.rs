//! Writes JSON with sorted keys. Every record goes through here, so no tree of values is built on the way.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::stored::READABLE_DEPTH;

/// Sorted keys, no white space, and 64-bit integers kept exact.
pub fn canonical(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let text = RefCell::new(Vec::with_capacity(1024));
    let sorter = Sorter { text: &text, members: Vec::with_capacity(32), open: Vec::new() };
    value.serialize(&mut Serializer::with_formatter(Text(&text), sorter))?;
    Ok(text.into_inner())
}

struct Text<'a>(&'a RefCell<Vec<u8>>);

/// Notes where the members of each object are written, and puts them in order when it ends.
struct Sorter<'a> {
    text: &'a RefCell<Vec<u8>>,
    members: Vec<Member>,
    /// For each open object or array, how many members there were before it.
    open: Vec<usize>,
}

/// Both ranges start at the key's opening quote.
struct Member {
    key: Range<usize>,
    whole: Range<usize>,
}

impl Formatter for Sorter<'_> {
    fn begin_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| out.write_all(b"["))
    }

    fn end_array<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.open.pop();
        out.write_all(b"]")
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| out.write_all(b"{"))
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        out.write_all(if is_first { b"" } else { b"," })?;
        let at = self.text.borrow().len();
        self.members.push(Member { key: at..at, whole: at..at });
        Ok(())
    }

    fn end_object_key<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.members.last_mut().into_iter().for_each(|member| member.key.end = self.text.borrow().len());
        Ok(())
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.members.last_mut().into_iter().for_each(|member| member.whole.end = self.text.borrow().len());
        Ok(())
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        let first = self.open.pop().unwrap_or_default();
        sort(&mut self.text.borrow_mut(), &self.members[first..]);
        self.members.truncate(first);
        out.write_all(b"}")
    }
}

impl Sorter<'_> {
    fn descend(&mut self) -> io::Result<()> {
        if self.open.len() == READABLE_DEPTH {
            return Err(io::Error::other("it is nested too deeply to be read back"));
        }
        self.open.push(self.members.len());
        Ok(())
    }
}

/// The members are the end of `text`. Of two with one key the later stays.
fn sort(text: &mut Vec<u8>, members: &[Member]) {
    let key = |member: &Member| unquoted(&text[member.key.clone()]);
    if members.is_sorted_by(|a, b| key(a) < key(b)) {
        return;
    }
    let mut sorted: Vec<_> = members.iter().rev().map(|member| (key(member), &text[member.whole.clone()])).collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    sorted.dedup_by(|a, b| a.0 == b.0);
    let sorted = sorted.into_iter().map(|(_, whole)| whole).collect::<Vec<_>>().join(&b',');
    text.truncate(members[0].whole.start);
    text.extend(sorted);
}

fn unquoted(key: &[u8]) -> Cow<'_, [u8]> {
    let unescaped = key.contains(&b'\\').then(|| serde_json::from_slice::<String>(key).ok()).flatten();
    unescaped.map_or(Cow::Borrowed(&key[1..key.len() - 1]), |key| key.into_bytes().into())
}

impl Write for Text<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    /// Keeps its keys as they come, repeats included.
    #[derive(Clone, Debug, Serialize)]
    #[serde(untagged)]
    enum Tree {
        Number(u64),
        Text(String),
        List(Vec<Tree>),
        Object(#[serde(serialize_with = "as_map")] Vec<(String, Tree)>),
    }

    fn as_map<S: serde::Serializer>(members: &[(String, Tree)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(members.iter().map(|(key, value)| (key, value)))
    }

    fn tree() -> impl Strategy<Value = Tree> {
        let text = || vec(proptest::sample::select(&['a', 'Z', '!', '"', '\\', '\n', ',', 'é'][..]), 0..3);
        let text = move || text().prop_map(String::from_iter);
        let leaf = prop_oneof![any::<u64>().prop_map(Tree::Number), text().prop_map(Tree::Text)];
        leaf.prop_recursive(4, 64, 8, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Tree::List),
                vec((text(), inner), 0..8).prop_map(Tree::Object)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn it_spells_what_a_sorted_value_would(tree in tree()) {
            let mut value = serde_json::to_value(&tree).unwrap();
            value.sort_all_objects();
            prop_assert_eq!(String::from_utf8(canonical(&tree).unwrap()).unwrap(), value.to_string());
        }
    }

    #[test]
    fn it_writes_exactly_as_deep_as_can_be_read() {
        let nested = |depth| (0..depth).fold(Tree::Number(1), |inner, _| Tree::List(vec![inner]));
        let deepest = canonical(&nested(READABLE_DEPTH)).unwrap();
        assert_eq!(canonical(&crate::json::stored::<Value>(&deepest).unwrap()).unwrap(), deepest);
        assert!(crate::json::stored::<Value>(&[*b"[", *b"]"].map(|end| end.repeat(100_000)).concat()).is_err());
        assert!(canonical(&nested(READABLE_DEPTH + 1)).is_err());
    }
}
