//! A git-style diff, made fit for a record or a reviewer.

use std::borrow::Cow;

const BINARY: &str = "GIT binary patch\n";

/// Nobody can review encoded content, and no mask would find a secret in it.
pub fn without_binary(diff: &str) -> String {
    let mut is_encoded = false;
    let is_kept = |line: &&str| {
        // Encoded lines have no space.
        let is_kept = !is_encoded || line.starts_with("diff --git ") || line.starts_with("commit ");
        is_encoded = !is_kept || *line == BINARY;
        is_kept
    };
    diff.split_inclusive('\n').filter(is_kept).collect()
}

/// The diff with its secrets masked, if it has any. Each line keeps its place and its sign.
///
/// `redact` must keep line ends. It sees the lines without their signs too, which would pass for part of a secret.
pub fn masked(diff: &str, redact: impl Fn(&str) -> Option<String>) -> Option<String> {
    let bare: String = diff.split_inclusive('\n').map(|line| split_sign(line).1).collect();
    let first = redact(&bare).map(|masked| restore(diff, &masked, &redact, |line| line));
    let so_far = first.as_deref().unwrap_or(diff);
    let second = redact(so_far).map(|masked| restore(so_far, &masked, &redact, |line| split_sign(line).1));
    second.or(first).map(|masked| format!("Possible secrets are masked in this diff.\n{masked}"))
}

/// Gives each masked line its sign back. A header is masked by itself, so that no secret around it can hide a file.
fn restore(diff: &str, masked: &str, redact: impl Fn(&str) -> Option<String>, unsigned: fn(&str) -> &str) -> String {
    let lines = diff.split_inclusive('\n').zip(masked.split_inclusive('\n'));
    let parts = lines.flat_map(|(line, masked)| match split_sign(line).0 {
        "" if masked != line => [Cow::Borrowed(""), redact(line).map_or(line.into(), Cow::Owned)],
        sign => [sign.into(), unsigned(masked).into()],
    });
    parts.collect()
}

fn split_sign(line: &str) -> (&str, &str) {
    line.split_at(line.starts_with(['+', '-', ' ']).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Masks each line from `<` to `>`, and `token` at the start of a line.
    fn redact(text: &str) -> Option<String> {
        let mut is_inside = false;
        let lines = text.split_inclusive('\n').map(|line| {
            let is_secret = is_inside || line.contains('<') || line.starts_with("token");
            is_inside = (is_inside || line.contains('<')) && !line.contains('>');
            if is_secret { "*\n" } else { line }
        });
        Some(lines.collect()).filter(|masked| masked != text)
    }

    #[test]
    fn a_mask_leaves_every_line_its_place_and_sign_and_hides_no_file() {
        let diff = "@@ -1 +1,2 @@\n-token\n+<a\n+b\ndiff --git a/x b/x\n@@ -1 +1 @@\n-c>\n+d\n";
        let expected = "@@ -1 +1,2 @@\n-*\n+*\n+*\ndiff --git a/x b/x\n@@ -1 +1 @@\n-*\n+d\n";
        assert_eq!(masked(diff, redact).unwrap().split_once('\n').unwrap().1, expected);
        assert_eq!(masked("+a\n", redact), None);
    }

    #[test]
    fn only_encoded_content_is_dropped() {
        let rest = "diff --git a/b b/b\n+GIT binary patch\n+b\n";
        let diff = format!("diff --git a/a b/a\n{BINARY}literal 3\nKcmZQz\n\nliteral 0\nHcmV?d\n\n{rest}");
        assert_eq!(without_binary(&diff), format!("diff --git a/a b/a\n{BINARY}{rest}"));
    }
}
