//! Finds and replaces one value in JSON text, so that every other byte stays as its sender wrote it.

use std::ops::Range;

use serde::de::IgnoredAny;

/// Where the value under these keys lies in `text`, which is valid JSON.
pub(super) fn find(text: &str, path: &[&str]) -> Option<Range<usize>> {
    path.iter().try_fold(0..text.len(), |within, wanted| {
        let is_object = text[within.clone()].trim_start().starts_with('{');
        let parts = parts(text, within);
        let is_wanted =
            |key: &Range<usize>| serde_json::from_str::<String>(&text[key.clone()]).is_ok_and(|key| key == *wanted);
        // Of two equal keys, readers take the later.
        let member = parts.as_chunks().0.iter().rfind(|[key, _]| is_object && is_wanted(key));
        Some(member?[1].clone())
    })
}

/// The items of the array at `within`, or the keys and values of the object there.
pub(super) fn parts(text: &str, within: Range<usize>) -> Vec<Range<usize>> {
    let inside = text[within.clone()].trim_start().strip_prefix(['{', '[']).unwrap_or_default();
    let mut at = within.end - inside.len();
    let next = || {
        let rest = text[at..within.end].trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let start = within.end - rest.len();
        at = start + values.byte_offset();
        Some(start..at)
    };
    std::iter::from_fn(next).collect()
}

/// Does nothing if there is no such value.
pub(super) fn replace(text: &mut String, path: &[&str], value: impl ToString) {
    if let Some(span) = find(text, path) {
        text.replace_range(span, &value.to_string());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            "[a\"\\\\,:{}\\[\\] é]{0,6}".prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("id|a|\"", inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn only_the_named_value_changes(a in values(), old in values(), z in values(), pretty: bool) {
            let mut whole = json!({"a": a, "b": {"id": old, "z": z}, "c": ["id", 1]});
            let mut text = if pretty { format!("{whole:#}") } else { whole.to_string() };
            replace(&mut text, &["b", "id"], "7");
            replace(&mut text, &["c", "id"], "8");
            whole["b"]["id"] = 7.into();
            prop_assert_eq!(serde_json::from_str::<Value>(&text).ok(), Some(whole));
        }
    }
}
