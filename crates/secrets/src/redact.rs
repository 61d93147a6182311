//! Masks secrets in text that is about to be stored or shown.

use std::borrow::Cow;

use crate::place::Place;
use crate::search::{Budget, Pass};

const MASK: &str = "[redacted]";
/// How far past a cut the rest of a secret is looked for, in bytes. The longest are private keys.
const LOOKAHEAD: usize = 8 << 10;

/// `text` with each secret replaced by `[redacted]`; borrowed if it holds none. A secret of several lines
/// gets a mask on each, so that lines keep their numbers.
///
/// A needless mask costs little here, so weak and dummy passwords are masked too. So is any encoded
/// part that cannot be examined.
pub fn redact(text: &str) -> Cow<'_, str> {
    let budget = Budget::new((1 << 20) + 32 * text.len());
    let hits = Pass::first(Place::record(), &budget).search(text);
    if hits.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for hit in hits {
        if hit.span.start >= done {
            masked.push_str(&text[done..hit.span.start]);
            masked.push_str(MASK);
        }
        for line in text.get(done.max(hit.span.start)..hit.span.end).unwrap_or_default().split('\n').skip(1) {
            masked.extend(["\n", if line.is_empty() { "" } else { MASK }]);
        }
        done = done.max(hit.span.end);
    }
    masked.push_str(&text[done..]);
    Cow::Owned(masked)
}

/// At most `limit` characters, ending in an ellipsis when some were cut.
///
/// Text is masked before it is cut, since nobody could recognise half a secret later. Text that fits is left as it is.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    let end = |text: &str| text.char_indices().nth(limit).map(|(end, _)| end);
    let Some(cut) = end(text) else { return text.into() };
    let near = &text[..text.floor_char_boundary(cut + LOOKAHEAD)];
    // Masks make room for what lies further on, so then all of it is masked.
    let masked = match redact(near) {
        Cow::Owned(_) if near.len() < text.len() => redact(text),
        masked => masked,
    };
    match end(&masked) {
        Some(end) => format!("{}…", &masked[..end]).into(),
        None => masked,
    }
}
