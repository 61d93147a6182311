use assent_core::json;
use assent_fuzz::{fuzz, pieces};

use super::events::Events;
use super::repetition::Repetition;
use super::usage::Count;
use super::{Api, Reasoning, Retries, api, text_bytes};
use crate::proxy::server_tools;

#[test]
fn an_answer_passes_unchanged_and_counts_the_same_however_it_is_cut() {
    let seeds = [
        "event: a\ndata: {\"message\":{\"usage\":{\"input_tokens\":9,\"cache_read_input_tokens\":4}}}\n\n\
         data: {\"delta\":{\"thinking\":\"é\"}}\n\ndata: {\"usage\":{\"output_tokens\":7,\"iterations\":[{\"input_tokens\":20}]}}\n\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\r\n\r\ndata: {\"usage\":{\"prompt_tokens\":3,\"completion_tokens\":5,\r\n\
         data: \"total_tokens\":9,\"completion_tokens_details\":{\"reasoning_tokens\":2}}}\r\n\r\ndata: [DONE]\r\n\r\n",
        r#"[{"candidates":[{"content":{"parts":[{"text":"a","thought":true}]}}],"usageMetadata":{"promptTokenCount":3,"thoughtsTokenCount":1}}]"#,
    ];
    let read = |pieces: &[&[u8]], is_stream| {
        let (mut events, mut count, mut loops) = (Events::new(is_stream), Count::new(Some(0)), Repetition::in_output());
        let (mut passed, mut has_looped) = (Vec::new(), false);
        for (index, piece) in pieces.iter().enumerate() {
            events.push(piece, index + 1 == pieces.len(), |raw, event| {
                passed.extend_from_slice(raw);
                for (part, text) in api::texts(event) {
                    count.add_text(part, text);
                    has_looped |= loops.push(text);
                }
                count.read(event);
            });
        }
        (passed, count.usage(), has_looped)
    };
    fuzz(1500, &seeds, move |bytes| {
        let [stream, document] = [true, false].map(|is_stream| {
            let whole = read(&[bytes], is_stream);
            assert_eq!(read(&pieces(bytes), is_stream), whole);
            whole
        });
        assert_eq!(stream.0, bytes);
        stream.1.total() > 0 || document.1.total() > 0
    });
}

#[test]
fn a_prompt_that_is_rewritten_offers_the_tools_that_were_judged() {
    let seeds = [
        r#"{"model":"a","stream":true,"stream_options":{},"messages":[{"content":[{"source":{"type":"url","url":"https://example.com"}}]}],
        "tools":[{"type":"web_search"}],"context_management":{"edits":[{"type":"clear_thinking"}]},"output_config":{"effort":"max"}}"#,
        r#"{"contents":{"parts":[{"fileUri":"a"}]},"input":"é","tools":{"googleSearch":{}},"generationConfig":null}"#,
    ];
    fuzz(1500, &seeds, |bytes| {
        let Ok(prompt) = json::parse_loosely(bytes) else { return false };
        for api in [Api::Anthropic, Api::Responses, Api::Chat, Api::Gemini] {
            let mut prompt = prompt.clone();
            assert!(!Retries::default().turn(api, &prompt).unwrap().is_retry);
            assert!(text_bytes(&prompt) <= bytes.len() as u64);
            api.ask_for_usage(&mut prompt);
            api.set_reasoning(&mut prompt, Reasoning::Off);
            let sent = serde_json::from_str(&prompt.to_string()).unwrap();
            assert_eq!(server_tools::find(&sent), server_tools::find(&prompt));
        }
        true
    });
}
