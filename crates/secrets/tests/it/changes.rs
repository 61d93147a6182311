//! What counts as added, file formats, findings and limits.

use std::io::{Cursor, Write};

use assent_secrets::{FileChange, Finding, Limit, scan};
use fastrand::Rng;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::scan_new;
use crate::template::{expand, gzip};

fn token(seed: u64) -> String {
    expand("gh{{}}p_{{alnum:36}}", seed)
}

/// An empty text is a file that does not exist.
fn findings(files: &[(&str, &str, &str)]) -> Vec<Finding> {
    fn content(text: &str) -> Option<&[u8]> {
        (!text.is_empty()).then_some(text.as_bytes())
    }
    let changes: Vec<_> = files
        .iter()
        .map(|&(path, before, after)| FileChange { path, before: content(before), after: content(after) })
        .collect();
    scan(&changes, b"salt").unwrap()
}

#[test]
fn an_old_secret_may_move_or_go() {
    let line = format!("x = '{}'\n", token(1));
    let moved = format!("def f():\n    y = \"{}\"\n", token(1));
    assert_eq!(findings(&[("a.py", &line, &moved)]), []);
    assert_eq!(findings(&[("a.py", &line, ""), ("b.py", "", &moved)]), []);
    assert_eq!(findings(&[("a.py", &line, ""), ("b.py", "", &line)]), []);
    assert_eq!(findings(&[("a.py", &line, "")]), []);
}

#[test]
fn an_old_key_may_be_indented_or_escaped() {
    let key = expand(
        "-----BEGIN PRIV{{}}ATE KEY-----⏎MIIEpAIB{{}}AAKCAQEA{{b64:48}}⏎{{b64:64}}⏎{{b64:6}}==⏎-----END PRIV{{}}ATE KEY-----",
        1,
    );
    for line_break in ["\n    ", "\\n", "\r\n"] {
        assert_eq!(findings(&[("a", &key, &key.replace('\n', line_break))]), []);
    }
    assert_eq!(findings(&[("a", "", &key)]).len(), 1);
}

#[test]
fn an_old_value_may_get_a_telling_name() {
    let value = expand("{{alnum:20}}", 1);
    assert_eq!(findings(&[("a.py", &format!("x = '{value}'"), &format!("password = '{value}'"))]), []);
}

#[test]
fn a_replaced_or_shortened_secret_is_new() {
    assert_eq!(findings(&[("a", &token(1), &token(2))]).len(), 1);
    let line = expand("password={{alnum:20}}", 1);
    assert_eq!(findings(&[("a", &line, &line[..line.len() - 2])]).len(), 1);
}

#[test]
fn a_finding_names_the_place_and_hides_the_secret() {
    let found = scan_new("a.py", format!("\n\ntoken = '{}'\n", token(1))).unwrap();
    let [finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!((&*finding.path, finding.line, finding.rule), ("a.py", 3, "github-token"));
    assert_eq!(finding.preview, format!("{}********", &token(1)[..4]));
}

#[test]
fn a_fingerprint_follows_secret_path_and_salt_but_not_line() {
    let print = |path, text: String, salt: &[u8]| {
        let change = FileChange { path, before: None, after: Some(text.as_bytes()) };
        scan(&[change], salt).unwrap().remove(0).fingerprint
    };
    let first = print("a", token(1), b"one");
    assert_eq!(first.len(), 16);
    assert_eq!(first, print("a", format!("\n\n  {}", token(1)), b"one"));
    assert_ne!(first, print("b", token(1), b"one"));
    assert_ne!(first, print("a", token(2), b"one"));
    assert_ne!(first, print("a", token(1), b"two"));
}

#[test]
fn wide_and_binary_files_are_read() {
    let line = expand("# settings⏎password = \"{{alnum:20}}\"⏎", 1);
    let wide = |mark: &str, unit: fn(u16) -> [u8; 2]| format!("{mark}{line}").encode_utf16().flat_map(unit).collect();
    let files: [Vec<u8>; 7] = [
        wide("\u{feff}", u16::to_le_bytes),
        wide("\u{feff}", u16::to_be_bytes),
        wide("", u16::to_le_bytes),
        wide("", u16::to_be_bytes),
        format!("\u{feff}{line}").chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
        [b"\xe9t\xe9 ", line.as_bytes()].concat(),
        [b"\0\x01\xff", line.as_bytes(), b"\0\0"].concat(),
    ];
    for file in files {
        let lines: Vec<_> = scan_new("a", &file).unwrap().iter().map(|found| found.line).collect();
        assert_eq!(lines, [2], "{file:?}");
    }
    assert_eq!(scan_new("a", [b"\0\xffQ", token(1).as_bytes(), b"\x80"].concat()).unwrap().len(), 1);
}

#[test]
fn binary_keys_are_held_and_certificates_are_not() {
    let file = |start: &[u8]| scan_new("a", [start, &[7; 100]].concat()).unwrap().len();
    assert_eq!(file(b"\x30\x82\x04\xa4\x02\x01\x00\x02\x82\x01\x01"), 1);
    assert_eq!(file(b"\x30\x82\x09\x51\x02\x01\x03\x30\x82\x09\x17\x06\x09\x2a"), 1);
    assert_eq!(file(b"\x30\x82\x03\x77\x30\x82\x02\x5f\xa0\x03\x02\x01\x02"), 0);
}

fn zipped(contents: &[&[u8]]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (index, content) in contents.iter().enumerate() {
        writer.start_file(format!("{index}.txt"), SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn archives_are_opened() {
    let archive = zipped(&[token(1).as_bytes(), b"plain", &gzip(token(2).as_bytes())]);
    assert_eq!(scan_new("a.zip", archive).unwrap().len(), 2);
    assert_eq!(scan_new("a.zip", zipped(&[b"plain"])).unwrap(), []);
}

#[test]
fn what_cannot_be_examined_is_an_error() {
    let limit = |bytes: Vec<u8>| scan_new("a", bytes).unwrap_err().limit;
    assert_eq!(limit((0..20).fold(b"plain".to_vec(), |inner, _| gzip(&inner))), Limit::Depth);
    assert_eq!(limit(zipped(&[b"plain"])[..40].to_vec()), Limit::Archive);
    assert_eq!(limit(b"\xfd7zXZ\0\0".to_vec()), Limit::Archive);
    assert_eq!(limit(b"password=".repeat(1_000_001)), Limit::Keywords);
    assert_eq!(limit(vec![0; (256 << 20) + 1]), Limit::FileSize);
}

#[test]
fn a_large_change_keeps_its_order() {
    let contents: Vec<_> = (0..8).map(|seed| " \n".repeat(40_000) + &token(seed)).collect();
    let paths: Vec<_> = (0..8).map(|index| index.to_string()).collect();
    let files: Vec<_> = paths.iter().zip(&contents).map(|(path, text)| (&**path, "", &**text)).collect();
    assert_eq!(findings(&files).into_iter().map(|found| found.path).collect::<Vec<_>>(), paths);
}

#[test]
fn mangled_text_never_hides_a_token_on_its_own_line() {
    let lines = [include_str!("cases/held.txt"), include_str!("cases/lands.txt")].concat();
    let texts: Vec<Vec<char>> = lines.lines().map(|line| expand(line, 1).chars().collect()).collect();
    let odd: Vec<_> = "é密😀\"'`\\\n\r ={}()[]<>$%&:/@,|+.".chars().collect();
    let mut rng = Rng::with_seed(1);
    for round in 0..4000 {
        let mut chars = texts[round % texts.len()].clone();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..=chars.len());
            match rng.u8(..8) {
                0 => chars.truncate(at),
                1 => drop(chars.drain(..at)),
                _ => chars.insert(at, odd[rng.usize(..odd.len())]),
            }
        }
        let text = String::from_iter(chars);
        assent_secrets::redact(&text);
        let path = if rng.bool() { "a.py" } else { "a.yaml" };
        let found = scan_new(path, format!("{}\n{text}", token(1))).unwrap();
        assert_eq!((found[0].line, found[0].rule), (1, "github-token"), "{text}");
    }
}

#[test]
fn the_sign_of_a_diff_line_does_not_hide_a_token() {
    for template in ["gh{{}}p_{{alnum:36}}", "np{{}}m_{{alnum:36}}", "h{{}}f_{{alnum:34}}", "AI{{}}za{{alnum:35}}"] {
        for sign in ["-", "+", "--", "_"] {
            let line = format!("{sign}{}\n", expand(template, 1));
            assert_eq!(assent_secrets::redact(&line), format!("{sign}[redacted]\n"));
        }
    }
}

#[test]
fn a_token_is_found_once_wherever_it_stands_in_a_long_path() {
    for depth in 0..40 {
        let url = format!("https://a.example.com/{}{}", "folder/".repeat(depth), token(1));
        let found = scan_new("notes.txt", format!("{url}\n")).unwrap();
        assert_eq!(found.iter().map(|one| one.rule).collect::<Vec<_>>(), ["github-token"], "{url}");
    }
}
