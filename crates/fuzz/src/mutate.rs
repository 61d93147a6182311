//! Small edits to a seed.

use fastrand::Rng;

/// Above one packet of git's, and above any buffer that a parser reads through.
const LONGEST: usize = 100_000;

/// Separated by spaces.
const AWKWARD: &[u8] =
    b"\0 \r \n \r\n \t \xff \xc3 \xc3\xa9 \xef\xbb\xbf \xf0\x9f\x98\x80 \xe2\x80\xa8 \\ \" ' ` $( ) { } [ ] \
    , : = / .. @ % # - * \\ud83d \\u0000 0 -1 1e999 0.1 null 4294967296 9223372036854775808 18446744073709551615";

pub(crate) fn mutation(rng: &mut Rng, seeds: &[&[u8]]) -> Vec<u8> {
    let mut bytes = seeds[rng.usize(..seeds.len())].to_vec();
    for _ in 0..rng.usize(1..=3) {
        let other = seeds[rng.usize(..seeds.len())];
        let place = span(rng, &bytes);
        let awkward: Vec<_> = AWKWARD.split(|byte| *byte == b' ').collect();
        let awkward = awkward[rng.usize(..awkward.len())];
        // Repeats make input long and deep. Most are short, since long input is slow.
        let times = 1 << if rng.u8(..8) == 0 { rng.u8(8..16) } else { rng.u8(1..8) };
        let (place, with) = match rng.u8(..9) {
            0 => (place, Vec::new()),
            1 => (place.start..bytes.len(), Vec::new()),
            2 => (place, vec![rng.u8(..)]),
            3 => (place, awkward.into()),
            4 => (place.start..place.start, awkward.into()),
            5 => (place, other[span(rng, other)].into()),
            6 => (place.start..place.start, other[span(rng, other)].into()),
            7 => (place.start..place.start, awkward.repeat(times)),
            _ => (place.clone(), bytes[place].repeat(times)),
        };
        bytes.splice(place, with);
        bytes.truncate(LONGEST);
    }
    bytes
}

/// A whole word, or a few bytes.
fn span(rng: &mut Rng, bytes: &[u8]) -> std::ops::Range<usize> {
    let at = rng.usize(..=bytes.len());
    if rng.bool() {
        let is_word = |byte: &&u8| byte.is_ascii_alphanumeric();
        at - bytes[..at].iter().rev().take_while(is_word).count()..at + bytes[at..].iter().take_while(is_word).count()
    } else {
        at..bytes.len().min(at + (1 << rng.u8(..6)))
    }
}
