//! Tokens that are known by their shape alone, also when reversed or rotated.

use std::ops::Range;
use std::sync::LazyLock;

use super::providers::{PROVIDERS, Provider};
use crate::noise::{is_pattern, is_random, odd_pairs};
use crate::search::{Hit, Search};
use crate::text::{has_any, head, is_digits, is_hex, is_url_safe, take, take_back};
use crate::unwrap::radix;
use crate::value::is_dummy;

/// Further into a run than this, a prefix is a coincidence in some blob.
const LATEST_START: usize = 96;
const LONGEST_DISGUISED: usize = 256;

type ByInitial = [Vec<(&'static str, &'static Provider)>; 128];

static BY_INITIAL: LazyLock<ByInitial> = LazyLock::new(|| {
    let mut index: ByInitial = std::array::from_fn(|_| Vec::new());
    for provider in PROVIDERS {
        for prefix in provider.prefixes.split(' ') {
            index[usize::from(prefix.as_bytes()[0])].push((prefix, provider));
        }
    }
    index
});

/// Looks at `run`, which is ASCII.
pub fn search(search: &mut Search, run: &str) {
    let span = search.span(run);
    if search.pass.place.is_record {
        in_path(search, run);
    } else if let Some(late) = run.get(LATEST_START - 1..)
        && memchr::memchr2(b'_', b'-', late.as_bytes()).is_some()
    {
        in_path(search, late);
    }
    if let Some(hit) = prefixed(run, search.pass.place.is_binary) {
        let is_web_config = hit.rule == "google-api-key" && search.is_near(run, 200, "authdomain");
        let is_digest = search.before(run, 7) == "sha256=";
        if !is_web_config && !is_digest && !run[hit.span.end..].starts_with("...") {
            let span = span.start + hit.span.start..span.start + hit.span.end;
            search.hits.push(Hit { span, ..hit });
        }
    } else if let Some((rule, token)) = unprefixed(search, run) {
        if !is_dummy(token) {
            search.report(rule, token);
        }
    } else if run.len() <= LONGEST_DISGUISED {
        let disguises: [String; 2] = [run.chars().rev().collect(), run.bytes().map(rot13).collect()];
        let is_whole = |hit: &Hit| hit.span.len() == run.len() && hit.public_prefix.len() >= 4;
        let found = disguises.iter().filter_map(|plain| prefixed(plain, false)).find(is_whole);
        search.hits.extend(found.map(|hit| Hit { span, ..hit }));
    }
}

/// A long path or URL is one run, and any of its parts may be a token. Letters alone could be a piece of base64.
pub fn in_path(search: &mut Search, run: &str) {
    for part in run.split('/').skip(1) {
        if let Some(hit) = prefixed(part, false).filter(|hit| hit.public_prefix.contains(['_', '-'])) {
            let span = search.span(&part[hit.span.clone()]);
            search.hits.push(Hit { span, ..hit });
        }
    }
}

fn prefixed(run: &str, is_binary: bool) -> Option<Hit> {
    let bytes = run.as_bytes();
    // In a binary file, whatever byte precedes a string may happen to be a letter.
    let can_start = |&at: &usize| at == 0 || !bytes[at - 1].is_ascii_alphanumeric() || (is_binary && at <= 8);
    (0..run.len().saturating_sub(15).min(LATEST_START)).filter(can_start).find_map(|at| {
        BY_INITIAL[usize::from(bytes[at])].iter().find_map(|&(prefix, provider)| {
            let span = token_at(run, at, prefix, provider)?;
            let secret = run[span.clone()].to_owned();
            Some(Hit { span, rule: provider.rule, public_prefix: prefix, secret })
        })
    })
}

fn token_at(run: &str, at: usize, prefix: &str, provider: &Provider) -> Option<Range<usize>> {
    let rest = run[at..].strip_prefix(prefix)?;
    let body = take(rest, provider.alphabet).trim_end_matches('.');
    let next = rest.as_bytes().get(body.len());
    if !provider.length.contains(&body.len()) || next.is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    // Letters alone turn up in any base64, and a short prefix in any name.
    let is_letters = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_in_blob = is_letters
        && (run[..at].trim_start_matches('+').contains('+')
            || next == Some(&b'+')
            || (prefix.len() < 4 && run.len() > at + prefix.len() + body.len() + 1));
    // Dashes alone are no name: they start a removed line of a diff, or an option.
    let follows_word = run[..at].ends_with(['-', '_']) && run[..at].contains(char::is_alphanumeric);
    let is_in_name = follows_word && prefix.len() <= 4 && !is_letters;
    let sample = head(body, 128);
    let (odd, pairs) = odd_pairs(sample);
    let is_generated = match prefix.len() {
        ..4 => is_random(sample),
        _ => (odd >= 2 && odd * 5 >= pairs || is_hex(sample)) && !is_pattern(sample),
    };
    let is_cache_key = prefix == "key-" && !is_hex(body) && body.contains(char::is_uppercase);
    let is_blank = is_letters && body.contains("AAAA");
    (is_generated && !is_dummy(sample) && !(is_in_blob || is_in_name || is_cache_key || is_blank))
        .then_some(at..at + prefix.len() + body.len())
}

fn unprefixed<'a>(search: &Search<'a>, run: &str) -> Option<(&'static str, &'a str)> {
    let span = search.span(run);
    let run = search.text[span.clone()].trim_end_matches('.');
    if let Some(at) = head(run, LATEST_START).find("eyJ")
        && is_live_jwt(&run[at..])
        && !run.starts_with("pk.")
    {
        return Some(("jwt", take(&run[at..], |byte| is_url_safe(byte) || byte == b'.')));
    }
    let first = take(run, is_url_safe);
    if let Some(front) = search.before(run, 16).strip_suffix(':') {
        let bot = take_back(front, |byte| byte.is_ascii_digit());
        if bot.len() >= 8 && first.starts_with("AA") && (33..=36).contains(&first.len()) && is_random(first) {
            return Some(("telegram-token", &search.text[span.start - bot.len() - 1..span.start + first.len()]));
        }
    }
    if let Some(front) = search.before(run, 8).strip_suffix("Q~")
        && front.ends_with(['7', '8'])
    {
        let is_secret_char = |byte| is_url_safe(byte) || b".~".contains(&byte);
        let start = span.start - take_back(search.before(run, 8), is_secret_char).len();
        return Some(("azure-secret", take(head(&search.text[start..], 64), is_secret_char)));
    }
    let lengths: Vec<_> = run.split('.').take(4).map(str::len).collect();
    let rule = match lengths[..] {
        [24..=28, 6, 27..=40] if run.starts_with(['M', 'N', 'O']) => "discord-token",
        [14, 7, 60..=90] if run.contains(".atlasv1.") => "terraform-token",
        [1, 24] if run.starts_with("s.") && odd_pairs(run).0 >= 10 => "vault-token",
        [36 | 37] if run.split_once("-us").is_some_and(|(key, zone)| is_hex(key) && is_digits(zone)) => "mailchimp-key",
        [36] if run.starts_with("re_") && run.split('_').map(str::len).eq([2, 8, 24]) => "resend-key",
        [140..=200] if run.starts_with("APA91b") && search.before(run, 12).starts_with("AAAA") => "firebase-key",
        _ => return None,
    };
    is_random(run).then_some((rule, run))
}

/// A signed token that is neither a tutorial's nor meant for browsers.
fn is_live_jwt(run: &str) -> bool {
    let mut parts = run.split('.');
    let (Some(_), Some(claims), Some(signature)) = (parts.next(), parts.next(), parts.next()) else {
        return false;
    };
    let signature = take(signature, is_url_safe);
    let is_public = || {
        let claims = radix::base64(claims).unwrap_or_default();
        has_any(&String::from_utf8_lossy(&claims), "\"1234567890\" \"anon\" supabase-demo \"joe\"")
    };
    signature.len() >= 20 && is_random(signature) && radix::base64_text(signature).is_none() && !is_public()
}

fn rot13(byte: u8) -> char {
    char::from(match byte | 32 {
        b'a'..=b'm' => byte + 13,
        b'n'..=b'z' => byte - 13,
        _ => byte,
    })
}
