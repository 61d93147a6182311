//! A git-style diff, with its commits, as numbered rows.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Added,
    Removed,
    Context,
    Hunk,
    /// A mode, a rename, a commit's message.
    Note,
}

#[derive(Debug, PartialEq)]
pub struct Row<'a> {
    pub kind: Kind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: &'a str,
}

/// A file or a commit. It has at least one row.
#[derive(Debug, Default)]
pub struct Part {
    pub title: String,
    pub is_file: bool,
    pub is_binary: bool,
    pub added: u64,
    pub removed: u64,
    pub rows: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Diff<'a> {
    pub parts: Vec<Part>,
    pub rows: Vec<Row<'a>>,
}

enum Within {
    Prose,
    Header,
    /// With the numbers of the next old and new lines.
    Hunk(u32, u32),
    Binary,
}

impl<'a> Diff<'a> {
    /// Every line of a file starts with a mark, and of a message with spaces, so neither can pass for a header.
    pub fn parse(text: &'a str) -> Self {
        let (mut diff, mut within) = (Self::default(), Within::Prose);
        for line in text.split_terminator('\n') {
            within = diff.take(line, within);
        }
        diff.close();
        diff
    }

    fn take(&mut self, line: &'a str, within: Within) -> Within {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            // But for a rename, which names its target again, both halves are the same.
            self.open(path(paths.get(paths.len() / 2 + 1..).unwrap_or(paths), "b/"), true);
            return Within::Header;
        }
        if line.starts_with("commit ") {
            self.open(line.into(), false);
            return Within::Prose;
        }
        match (within, line.split_at_checked(1)) {
            (Within::Binary, _) => Within::Binary,
            (Within::Header | Within::Hunk(..), Some(("@", _))) => {
                self.push(Kind::Hunk, None, None, line);
                let start =
                    |mark| line.split(' ').find_map(|word| word.strip_prefix(mark)?.split(',').next()?.parse().ok());
                Within::Hunk(start('-').unwrap_or(0), start('+').unwrap_or(0))
            }
            (Within::Hunk(old, new), Some((mark @ ("+" | "-" | " "), text))) => {
                let (in_old, in_new) = (mark != "+", mark != "-");
                let kind = if !in_old {
                    Kind::Added
                } else if !in_new {
                    Kind::Removed
                } else {
                    Kind::Context
                };
                self.push(kind, in_old.then_some(old), in_new.then_some(new), text);
                Within::Hunk(old.saturating_add(in_old.into()), new.saturating_add(in_new.into()))
            }
            (Within::Header, _) if line == "GIT binary patch" => {
                self.push(Kind::Note, None, None, "Binary content, which is not shown");
                self.parts.last_mut().into_iter().for_each(|part| part.is_binary = true);
                Within::Binary
            }
            (Within::Header, _) if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => {
                Within::Header
            }
            (_, _) if line.is_empty() => Within::Prose,
            (within, _) => {
                if let (Within::Header, Some(target), Some(part)) =
                    (&within, line.strip_prefix("rename to "), self.parts.last_mut())
                {
                    part.title = path(target, "");
                }
                self.push(Kind::Note, None, None, line);
                within
            }
        }
    }

    fn open(&mut self, title: String, is_file: bool) {
        self.close();
        self.parts.push(Part { title, is_file, rows: self.rows.len()..self.rows.len(), ..Part::default() });
    }

    fn close(&mut self) {
        if self.parts.last().is_some_and(|part| part.rows.is_empty()) {
            self.push(Kind::Note, None, None, "No lines to show");
        }
    }

    fn push(&mut self, kind: Kind, old: Option<u32>, new: Option<u32>, text: &'a str) {
        if self.parts.is_empty() {
            self.open("Note".into(), false);
        }
        self.rows.push(Row { kind, old, new, text });
        if let Some(part) = self.parts.last_mut() {
            part.rows.end = self.rows.len();
            part.added += u64::from(kind == Kind::Added);
            part.removed += u64::from(kind == Kind::Removed);
        }
    }

    /// The row that a finding is about. It starts with `PATH:LINE`, or with `PATH` and a space.
    pub fn locate(&self, finding: &str) -> Option<usize> {
        let files = self.parts.iter().rev().filter(|part| part.is_file);
        let named = files.filter_map(|part| Some((part, finding.strip_prefix(&part.title)?)));
        let (part, rest) = named.filter(|(_, rest)| rest.starts_with([':', ' '])).min_by_key(|(_, rest)| rest.len())?;
        let digits = rest.strip_prefix(':').and_then(|rest| rest.split([':', ' ']).next());
        let Some(line) = digits.and_then(|digits| digits.parse().ok()) else { return Some(part.rows.start) };
        let find = |is_it: &dyn Fn(&Row) -> bool| part.rows.clone().find(|index| is_it(&self.rows[*index]));
        // What was taken away has only its old number.
        find(&|row| row.kind == Kind::Added && row.new == Some(line))
            .or_else(|| find(&|row| row.kind == Kind::Removed && row.old == Some(line)))
            .or_else(|| find(&|row| row.new == Some(line)))
            .or(Some(part.rows.start))
    }
}

/// Git puts an unusual name in quotes, with the escapes of C.
fn path(written: &str, prefix: &str) -> String {
    let Some(quoted) = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return written.strip_prefix(prefix).unwrap_or(written).into();
    };
    let (mut bytes, mut name) = (quoted.strip_prefix(prefix).unwrap_or(quoted).bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        name.push(match if byte == b'\\' { bytes.next() } else { None } {
            Some(first @ b'0'..=b'3') => bytes.by_ref().take(2).fold(first & 7, |sum, digit| sum << 3 | digit & 7),
            Some(letter) => (7..).zip(*b"abtnvfr").find(|(_, one)| *one == letter).map_or(letter, |(code, _)| code),
            None => byte,
        });
    }
    String::from_utf8_lossy(&name).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"diff --git a/a b.txt b/a b.txt
index 1..2 100644
--- a/a b.txt
+++ b/a b.txt
@@ -7,2 +9,2 @@ fn f() -1 +2
 same
--- a/old
+++ b/new
diff --git "a/caf\303\251\n" "b/caf\303\251\n"
new file mode 100755
GIT binary patch
literal 3
KcmZQzWC8#H2LJ>B

diff --git a/short b/much longer
rename from short
rename to much longer

commit 12
Author: a

    diff --git a/x b/x
"#;

    #[test]
    fn content_cannot_pass_for_a_header() {
        let diff = Diff::parse(TEXT);
        let parts: Vec<_> = diff.parts.iter().map(|part| (part.title.as_str(), part.added, part.removed)).collect();
        assert_eq!(parts, [("a b.txt", 1, 1), ("café\n", 0, 0), ("much longer", 0, 0), ("commit 12", 0, 0)]);
        assert!(diff.parts[1].is_binary && !diff.parts[2].is_binary);
        assert_eq!(diff.rows[3], Row { kind: Kind::Added, old: None, new: Some(10), text: "++ b/new" });
        assert_eq!(diff.rows.last().unwrap().text, "    diff --git a/x b/x");
    }

    #[test]
    fn a_finding_leads_to_its_line_or_else_its_file() {
        let diff = Diff::parse(TEXT);
        let findings =
            ["a b.txt:10: new", "a b.txt:8 (commit 12): gone", "a b.txt:99: far", "much longer is odd", "a:1: no"];
        assert_eq!(findings.map(|finding| diff.locate(finding)), [Some(3), Some(2), Some(0), Some(6), None]);
    }

    #[test]
    fn whatever_is_cut_out_each_row_is_in_one_part() {
        for (start, length) in (0..TEXT.len()).flat_map(|start| [1, 7, 40, 1000].map(|length| (start, length))) {
            let text = format!("{}é{}", &TEXT[..start], TEXT.get(start + length..).unwrap_or_default());
            let diff = Diff::parse(&text);
            assert!(diff.parts.iter().all(|part| !part.rows.is_empty()), "{text}");
            assert!(diff.parts.iter().flat_map(|part| part.rows.clone()).eq(0..diff.rows.len()), "{text}");
        }
    }
}
