//! A client on standard input and output.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use assent_core::Digest;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Gateway;
use super::lines::{CLIENT_TURNS, Line, Reader, Writer};
use super::link::{Down, Link, Out};
use super::message::{CLIENT_LIMIT, Failure, Message};
use super::pipe::Clients;
use super::session::Session;

/// How long requests may still take once the client has closed its end.
const FINISH_WITHIN: Duration = Duration::from_secs(30);
const FLUSH_WITHIN: Duration = Duration::from_secs(2);
const OPEN_REQUESTS: usize = 1024;

impl Gateway {
    /// Serves one client, on pipes or sockets, until it leaves. It is an error if the server goes first.
    pub async fn serve(&self, input: OwnedFd, output: OwnedFd) -> Result<(), String> {
        let streams = Reader::new(input, CLIENT_LIMIT, &CLIENT_TURNS).and_then(|it| Ok((it, Writer::new(output)?)));
        let (reader, writer) = streams.map_err(|error| format!("cannot talk to the client: {error}"))?;
        let (out, downs) = Out::channel();
        let session = Session::open(&self.0, Clients::Stdio, Some(out.clone())).await?;
        let writing = tokio::spawn(write(writer, downs));
        let mut requests = JoinSet::new();
        let converse = async {
            read(reader, &session, &out, &mut requests).await;
            session.leaving.cancel();
            timeout(FINISH_WITHIN, drain(&mut requests)).await.ok();
        };
        let has_died = tokio::select! {
            // The server's death also ends the last request.
            () = converse => session.link.has_ended(),
            () = self.0.ending.cancelled() => false,
            () = out.0.closed() => false,
            () = session.link.ended() => true,
        };
        if has_died {
            session.leaving.cancel();
            timeout(FLUSH_WITHIN, drain(&mut requests)).await.ok();
        }
        requests.shutdown().await;
        session.link.close().await;
        drop((session, out));
        timeout(FLUSH_WITHIN, writing).await.ok();
        if has_died { Err(format!("the server {} has ended", self.0.name)) } else { Ok(()) }
    }
}

async fn read(mut reader: Reader, session: &Arc<Session>, out: &Out, requests: &mut JoinSet<()>) {
    let mut announcer = JoinSet::new();
    while let Some(line) = reader.next().await {
        let message = match parse(line).await {
            Ok(message) => message,
            Err((id, failure)) => {
                out.fail(&id, failure).await;
                continue;
            }
        };
        if message.method == "notifications/initialized" && announcer.is_empty() {
            announcer.spawn(announce_changes(session.clone(), out.clone()));
        }
        while requests.try_join_next().is_some() {}
        if requests.len() >= OPEN_REQUESTS {
            requests.join_next().await;
        }
        // Separate POSTs keep no order, and the first opens the session that the others need.
        let opens = message.method == "initialize" && matches!(session.link, Link::Remote(_));
        let goes_first = opens || !message.is_request();
        let mut handled = Box::pin(session.clone().handle(message, out.clone()));
        if goes_first {
            handled.await;
        } else if handled.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            // That first poll has taken the request's place in every queue, before the next is read.
            requests.spawn(handled);
        }
    }
}

async fn parse(line: Line) -> Result<Message, (Value, Failure)> {
    match line {
        Line::Whole(line) => Message::admit(line, None).await,
        Line::TooLong => Err((Value::Null, Failure::too_large())),
    }
}

async fn drain(requests: &mut JoinSet<()>) {
    while requests.join_next().await.is_some() {}
}

async fn write(mut writer: Writer, mut downs: Receiver<Down>) {
    while let Some(down) = downs.recv().await {
        if let Down::Aside(text) | Down::Response(text, _) = down
            && writer.write(text).await.is_err()
        {
            return;
        }
    }
    writer.close().await;
}

/// Has the client list the tools again when a person accepts one or changes the contract.
async fn announce_changes(session: Arc<Session>, out: Out) {
    let authority = &session.shared.authority;
    let mut contract = authority.contract().digest;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let is_accepted =
            |name: &String, digest: &mut Digest| authority.journal().read(|state| state.accepts_tool(name, *digest));
        let accepted = session.withheld.lock().extract_if(is_accepted).count();
        let before = std::mem::replace(&mut contract, authority.contract().digest);
        if accepted > 0 || before != contract {
            let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
            out.send(Down::Aside(notice.to_string())).await;
        }
    }
}
