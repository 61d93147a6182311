//! A notice as a Slack message. Whatever an agent or a person wrote stands only in `plain_text` objects, where Slack
//! reads no mention, link or format.

use assent_core::text::{printable, shorten};
use serde_json::{Value, json};

use super::message::{Data, Message};

/// In characters. Escaping can make five of one, and Slack refuses a text of more than 3,000, or a field of 2,000.
const TEXT_LIMIT: usize = 590;
const FIELD_LIMIT: usize = 100;
const REASON_LIMIT: usize = 5;

pub fn body(Message { data, .. }: &Message) -> Value {
    let Data { project, title, url, agent, responsible, by, action, reasons, .. } = data;
    let heading = if project.is_empty() { title.clone() } else { format!("{title} in {project}") };
    let mut blocks = vec![json!({"type": "header", "text": plain(&heading, 140)})];
    blocks.extend(action.iter().map(|action| json!({"type": "section", "text": plain(action, TEXT_LIMIT)})));
    let named = [("Agent", agent), ("For", responsible), ("By", by)].into_iter();
    let fields = named.filter_map(|(label, name)| Some(plain(&format!("{label}: {}", name.as_ref()?), FIELD_LIMIT)));
    let fields: Vec<_> = fields.collect();
    blocks.extend((!fields.is_empty()).then(|| json!({"type": "section", "fields": fields})));
    let reasons = reasons.iter().filter(|reason| !reason.trim().is_empty()).take(REASON_LIMIT);
    blocks.extend(reasons.map(|reason| json!({"type": "context", "elements": [plain(reason, TEXT_LIMIT)]})));
    blocks.extend(url.iter().map(|url| {
        let link = format!("<{}|Open in Assent>", escape(url));
        json!({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}})
    }));
    // `text` is what a phone's notification shows.
    json!({"text": escape(&heading), "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn plain(text: &str, limit: usize) -> Value {
    json!({"type": "plain_text", "text": escape(&shorten(&printable(text), limit)), "emoji": false})
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_texts_fit_and_empty_ones_are_left_out() {
        for filler in ["&", "\u{202e}", "😀"] {
            let (long, mut message) = (filler.repeat(10_000), Message::test());
            (message.data.action, message.data.agent) = (Some(long.clone()), Some(long.clone()));
            message.data.reasons = [vec![String::new()], vec![long; 100]].concat();
            let body = body(&message);
            let length = |path| body.pointer(path).unwrap().as_str().unwrap().encode_utf16().count();
            assert!(length("/blocks/1/text/text") <= 3000 && length("/blocks/2/fields/0/text") <= 2000);
            assert!((1..=3000).contains(&length("/blocks/3/elements/0/text")));
            assert_eq!(body["blocks"].as_array().unwrap().len(), 3 + REASON_LIMIT);
        }
    }
}
