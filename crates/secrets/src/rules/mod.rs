//! Finds the places worth a closer look, and hands each to its rule.

mod assigned;
mod commands;
mod expression;
mod named;
mod nearby;
pub mod private_keys;
mod providers;
mod tables;
mod tokens;
mod urls;

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};

use crate::noise::odd_pairs;
use crate::search::{Limit, MAX_KEYWORDS, Search};
use crate::text::{head, is_hex, is_token_char, take};
use crate::unwrap::radix;

/// The shortest run of characters that can be a token or an encoded secret.
const SHORTEST_RUN: usize = 16;

/// A rule gets the keyword where it stands in the text, and returns how far it has read.
type Rule = for<'a> fn(&mut Search<'a>, &'a str) -> usize;

const KEYWORDS: [(&str, Rule); 9] = [
    (
        "pass|pw|psk|secret|token|key|auth|cred|bearer|cookie|sessionid|pepper|identified|mnemonic\
         |login|connect|hmac|jwt|fernet|cipher|client|bind",
        assigned::search,
    ),
    ("private key|private-lines:", private_keys::armoured),
    ("kty|<modulus>", private_keys::structured),
    ("://", urls::url),
    ("sig=|signature=|code=|appid=", urls::signed),
    ("@tcp(|@unix(|oracle:thin:|sqlplus ", urls::dsn),
    ("basic ", urls::basic),
    (" -p| -u| -a | -k | -w | --user|\"-p|\"-u\"|'-p|'-u'", commands::flag),
    ("chpasswd|password-stdin|with-token|sudo -s", commands::piped),
];

struct Keywords {
    finder: AhoCorasick,
    rules: Vec<Rule>,
}

static FINDER: LazyLock<Result<Keywords, BuildError>> = LazyLock::new(|| {
    let each = KEYWORDS.iter().flat_map(|&(list, rule)| list.split('|').map(move |word| (word, rule)));
    let (keywords, rules): (Vec<_>, Vec<_>) = each.unzip();
    let mut builder = AhoCorasick::builder();
    builder.ascii_case_insensitive(true).prefilter(false).kind(Some(AhoCorasickKind::DFA));
    Ok(Keywords { finder: builder.build(keywords)?, rules })
});

/// Runs the rules that start from a keyword.
pub fn by_context(search: &mut Search) {
    let text = search.text;
    let Ok(Keywords { finder, rules }) = &*FINDER else {
        search.pass.budget.exceed(Limit::Rules);
        return search.report_unexamined(0..text.len());
    };
    if text.len() > MAX_KEYWORDS && finder.find_overlapping_iter(text).nth(MAX_KEYWORDS).is_some() {
        search.pass.budget.exceed(Limit::Keywords);
        return search.report_unexamined(0..text.len());
    }
    let mut read_to = [0; 64];
    for found in finder.find_overlapping_iter(text) {
        let keyword = found.pattern().as_usize();
        if found.start() >= read_to[keyword] {
            read_to[keyword] = rules[keyword](search, &text[found.range()]);
        }
    }
    tables::search(search);
}

/// Runs the rules that start from a long run of token characters.
pub fn by_shape(search: &mut Search) {
    let text = search.text;
    let is_run_char = |byte: u8| IS_RUN_CHAR[usize::from(byte)];
    let (mut from, mut decoded_to) = (0, 0);
    // Looks back from the end of each stretch that could be a run, so most bytes are never read.
    while let Some(stretch) = text.as_bytes().get(from..from + SHORTEST_RUN) {
        if let Some(gap) = stretch.iter().rposition(|&byte| !is_run_char(byte)) {
            from += gap + 1;
            continue;
        }
        let run = take(&text[from..], is_run_char);
        let sample = head(run, 256);
        if odd_pairs(sample).0 >= (sample.len() / 5).clamp(4, 7) || is_hex(sample) {
            tokens::search(search, run);
            nearby::search(search, run);
            if from >= decoded_to {
                decoded_to = radix::search(search, run);
            }
        } else {
            // A plain start says nothing of the later parts of a path.
            tokens::in_path(search, run);
        }
        from += run.len() + 1;
    }
}

const IS_RUN_CHAR: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        table[byte as usize] = is_token_char(byte) || byte == b'.';
        byte += 1;
    }
    table
};
