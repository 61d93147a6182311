//! Small pieces that every page uses. Text from agents and people goes through [`safe`] or [`lines`].

use std::fmt::Display;
use std::time::Duration;

use assent_audit::Tone;
use assent_core::text::is_invisible;
use jiff::Timestamp;
use maud::{Html, html};

use super::icons::Icon;

/// One line of text, with each character that a browser would hide or obey shown by its number.
pub fn safe(text: &str) -> Html {
    html! {
        @for piece in text.split_inclusive(is_hidden) {
            @match piece.chars().next_back().filter(|last| is_hidden(*last)) {
                Some(last) => {
                    (piece[..piece.len() - last.len_utf8()])
                    span.hidden-character { (format!("U+{:04X}", u32::from(last))) }
                }
                None => (piece),
            }
        }
    }
}

/// The same for several lines, inside an element that keeps line breaks.
pub fn lines(text: &str) -> Html {
    html! { @for (index, line) in text.lines().enumerate() { @if index > 0 { "\n" } (safe(line)) } }
}

/// The same for one of Assent's own sentences, in which code stands between backticks.
pub fn with_code(text: &str) -> Html {
    if !text.matches('`').count().is_multiple_of(2) {
        return safe(text);
    }
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code.inline { (safe(part)) } } @else { (safe(part)) }
        }
    }
}

/// The same where there can be no markup: in a title, a picture or a text file.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hidden(character) {
            true => shown += &format!("<U+{:04X}>", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown
}

/// A browser draws nothing for Unicode's default-ignorable characters.
fn is_hidden(character: char) -> bool {
    let is_ignorable = matches!(
        character,
        '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}'
    );
    is_ignorable || is_invisible(character)
}

pub fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Doubtful => "doubtful",
        Tone::Bad => "bad",
    }
}

pub fn chip(tone: Tone, word: impl Display) -> Html {
    html! { span class={ "chip " (class(tone)) } { (word.to_string()) } }
}

pub fn notice(tone: Tone, text: Html) -> Html {
    html! { div class={ "notice " (class(tone)) } { (Icon::Of(tone)) div { (text) } } }
}

pub fn empty(picture: Icon, title: &str, hint: Html) -> Html {
    html! { div.empty { (picture) h2 { (title) } p { (hint) } } }
}

/// "1,234".
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// "1 record", "1,234 records".
pub fn count(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// In the largest unit that fits.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 60..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 43_200) / 86_400),
    }
}

/// "3 min ago", "in 2 h".
pub fn relative(time: Timestamp, now: Timestamp) -> Html {
    let age = now.duration_since(time);
    let words = match span(age.unsigned_abs()) {
        length if age.as_secs() < 0 => format!("in {length}"),
        _ if age.as_secs() < 60 => "just now".into(),
        length => format!("{length} ago"),
    };
    html! { time datetime=(time.strftime("%FT%TZ").to_string()) title=(utc(time)) { (words) } }
}

pub fn utc(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_hidden_characters_stay_text() {
        let mark = |code| format!(r#"<span class="hidden-character">U+{code}</span>"#);
        let expected = format!("&lt;b&gt;{}é{}{}\t", mark("202E"), mark("200D"), mark("E0041"));
        assert_eq!(safe("<b>\u{202e}é\u{200d}\u{e0041}\t").into_string(), expected);
        assert_eq!(lines("a\r\nb\rc").into_string(), format!("a\nb{}c", mark("000D")));
        assert_eq!(plain("a\u{1b}\u{feff}"), "a<U+001B><U+FEFF>");
    }

    #[test]
    fn numbers_are_grouped() {
        assert_eq!([0, 999, 1000, 10_000_000].map(number), ["0", "999", "1,000", "10,000,000"]);
    }
}
