use std::io::Write;
use std::os::unix::net::UnixStream;

use assent_core::json;
use assent_fuzz::{fuzz, pieces};
use serde_json::{Value, json};

use super::events::Events;
use super::lines::{Line, Reader};
use super::message::{Message, Reply};
use super::{answer_locally, headers, span};

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"é","arguments":{"to":"a\n","n":[1.50,{"id":2}]},
"_meta":{"progressToken":"p","io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#;

#[test]
fn a_server_reads_the_message_that_was_judged() {
    let seeds = [
        CALL,
        r#" { "method" : "resources/read", "\u0069d" : "a", "params" : {"uri": "file:///a"} } "#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#,
        r#"{"jsonrpc":"2.0","id":-1,"result":{"action":"accept"}}"#,
    ];
    fuzz(3000, &seeds, |bytes| {
        let answer = answer_locally(bytes.into(), &json!([]), |name, _| Ok(name.into()));
        assert!(answer.is_none_or(|text| !text.contains('\n') && serde_json::from_str::<Value>(&text).is_ok()));
        let Ok(mut message) = Message::parse(bytes.into(), None) else { return false };
        assert!(!message.text.contains(['\r', '\n']));
        let mut sent: Value = serde_json::from_str(&message.text).unwrap();
        assert_eq!(sent["method"].as_str().unwrap_or_default(), message.method);
        assert_eq!((&sent["id"], &sent["params"]), (&message.id, &message.params));
        assert!(message.method != "tools/call" || message.is_request());

        message.headers = Some(headers::mirror(&message, &[]));
        headers::check(&message).unwrap();
        span::replace(&mut message.text, &["id"], 7);
        sent.get_mut("id").into_iter().for_each(|id| *id = 7.into());
        assert_eq!(json::parse(message.text.as_bytes()).unwrap(), sent);
        true
    });
}

#[test]
fn a_client_reads_the_reply_that_was_filtered() {
    let seeds = [
        r#"{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"a,]","inputSchema":{"properties":{"b":{"x-mcp-header":"B"}}}}, 1e3],"nextCursor":"c"}}"#,
        r#"{"id":"a","error":{"code":-32601,"message":"é"}}"#,
        r#"{"method":"notifications/progress","params":{"progressToken":1}}"#,
    ];
    fuzz(3000, &seeds, |bytes| {
        let Ok(reply) = Reply::parse(bytes.into()) else { return false };
        assert!(!reply.text.contains(['\r', '\n']));
        let items = span::find(&reply.text, &["result", "tools"]).map(|list| span::parts(&reply.text, list));
        let Ok(read) = serde_json::from_str::<Value>(&reply.text) else { return false };
        assert_eq!((&read["id"], read["method"].as_str()), (&reply.id, reply.method.as_deref()));
        if let Some(tools) = read["result"]["tools"].as_array() {
            let items = items.unwrap().into_iter().map(|item| serde_json::from_str(&reply.text[item]).unwrap());
            assert_eq!(&items.collect::<Vec<Value>>(), tools);
            tools.iter().for_each(|tool| drop(headers::Param::all_in(&tool["inputSchema"])));
        }
        true
    });
}

#[test]
fn events_are_the_same_however_a_stream_is_cut() {
    let read = |pieces: &[&[u8]]| {
        let mut events = Events::default();
        pieces.iter().for_each(|piece| events.push(piece));
        (events.held(), events.ready, events.last_id, events.retry)
    };
    let seed = "\u{feff}data: {\"a\":\r\ndata:1}\r\n\r\n: note\nid: 1\nretry: 5\n\nevent: message\rdata: é\r\rdata: {";
    fuzz(2000, &[seed], move |bytes| {
        let whole = read(&[bytes]);
        assert_eq!(read(&pieces(bytes)), whole);
        assert!(whole.0 <= bytes.len());
        !whole.1.is_empty()
    });
}

#[test]
fn a_line_arrives_whole_or_is_too_long() {
    const LIMIT: usize = 150;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    fuzz(300, &[format!("{CALL}\r\n \n{{}}")], move |bytes| {
        let lines = bytes.split(|byte| *byte == b'\n');
        let lines = lines.filter(|line| line.len() > LIMIT || !line.trim_ascii().is_empty());
        let mut expected = lines.map(|line| (line.len() <= LIMIT).then(|| line.to_vec()));
        let (mut to, from) = UnixStream::pair().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || pieces(bytes).iter().try_for_each(|piece| to.write_all(piece)));
            runtime.block_on(async {
                let mut reader = Reader::new(from.into(), LIMIT, &super::lines::CLIENT_TURNS).unwrap();
                while let Some(line) = reader.next().await {
                    let line = if let Line::Whole(line) = line { Some(line) } else { None };
                    assert_eq!(Some(line), expected.next());
                }
            });
        });
        assert_eq!(expected.next(), None);
        true
    });
}
