//! A server's tools as it defines them now: which are shown, and which definition a call is judged under.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_core::{Digest, json};
use http::StatusCode;
use serde_json::{Value, json};

use super::headers::{self, Param};
use super::link::Out;
use super::message::{Failure, Message, Reply};
use super::session::Session;
use super::{Shared, span};

/// A server need not announce a change.
const FRESH_FOR: Duration = Duration::from_secs(60);
const PAGE_LIMIT: usize = 1000;
/// Parts of a definition that no model reads, and that vary with the client.
const UNPINNED: [&str; 3] = ["_meta", "icons", "execution"];

pub(super) struct Tool {
    pub params: Vec<Param>,
    pub is_read_only: bool,
    name: String,
    definition: Value,
    digest: Digest,
}

#[derive(Default)]
pub(super) struct Catalog {
    tools: HashMap<String, Arc<Tool>>,
    /// When the list was begun, and how many changes had been announced by then.
    listed: Option<(Instant, u64)>,
}

/// The text behind each digest that the ledger pins, so that a person can be shown what changed.
#[derive(Clone)]
pub struct Definitions(pub PathBuf);

impl Session {
    /// Leaves only the tools that may be called.
    pub async fn filter(&self, message: &Message, reply: &mut Reply) -> Result<(), Failure> {
        let Some(list) = span::find(&reply.text, &["result", "tools"]) else { return Ok(()) };
        let mut listed: Vec<_> = tools_in(&reply.text).collect();
        // Whoever holds the catalog is listing too, and waits for the link, which waits for this reply.
        if let Ok(mut catalog) = self.catalog.try_lock() {
            if message.params["cursor"].is_null() {
                *catalog = Catalog::begin(self.link.changes());
            }
            catalog.add(listed.iter().map(|(_, tool)| tool.clone()));
        }
        let (shared, contract) = (&self.shared, self.shared.authority.contract());
        listed.retain(|(_, tool)| contract.boundary.may_call.allows(&shared.full_name(tool)));
        let changed = shared.pin(listed.iter().map(|(_, tool)| tool.clone()).collect()).await?;
        for (_, tool) in listed.extract_if(.., |(_, tool)| changed.contains(&shared.full_name(tool))) {
            let name = shared.full_name(&tool);
            (shared.note)(&format!(
                "{name} has changed, and is hidden until a person accepts it: assent tools accept {name}"
            ));
            self.withheld.lock().insert(name, tool.digest);
        }
        let kept: Vec<&str> = listed.iter().map(|(text, _)| *text).collect();
        let kept = format!("[{}]", kept.join(","));
        reply.text.replace_range(list, &kept);
        Ok(())
    }

    /// Asks the server unless it has listed the tool lately, so that a client gains nothing by never listing.
    pub async fn tool(&self, name: &str, call: &Message, out: &Out) -> Result<Option<Arc<Tool>>, Failure> {
        let mut catalog = self.catalog.lock().await;
        let changes = self.link.changes();
        let is_fresh = catalog.listed.is_some_and(|(at, seen)| seen == changes && at.elapsed() < FRESH_FOR);
        if !is_fresh || !catalog.tools.contains_key(name) {
            *catalog = Box::pin(self.list(call, out)).await?;
        }
        Ok(catalog.tools.get(name).cloned())
    }

    async fn list(&self, call: &Message, out: &Out) -> Result<Catalog, Failure> {
        let (mut catalog, mut params) = (Catalog::begin(self.link.changes()), json!({}));
        if let Some(meta) = call.params["_meta"].as_object().filter(|_| call.version().is_some()) {
            let own = meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/"));
            params["_meta"] = own.map(|(key, value)| (key, value.clone())).collect();
        }
        for _ in 0..PAGE_LIMIT {
            let id = json!(format!("assent-{}", jiff::Timestamp::now().as_nanosecond()));
            let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params});
            let request = Message {
                room: Default::default(),
                text: request.to_string(),
                id,
                method: "tools/list".into(),
                params: params.clone(),
                headers: call.headers.as_ref().map(headers::for_listing),
            };
            let mut replies = self.link.send(&request).await.map_err(before_the_call)?;
            let status = replies.head().map_or(StatusCode::OK, |head| head.status);
            let reply = replies.response(out).await.map_err(before_the_call)?;
            if let Some(error) = reply.error {
                return Err(Failure { status, error, ..Failure::unsent("") });
            }
            catalog.add(tools_in(&reply.text).map(|(_, tool)| tool));
            match reply.result.map(|result| result.next_cursor) {
                Some(Value::String(cursor)) if !cursor.is_empty() => params["cursor"] = cursor.into(),
                _ => return Ok(catalog),
            }
        }
        Err(Failure::unsent("the server's list of tools has no end."))
    }
}

fn before_the_call(failure: Failure) -> Failure {
    match failure.was_sent {
        true => Failure::unsent("the server did not list its tools, so the call was not sent."),
        false => failure,
    }
}

/// Each with its text. One that cannot be read is neither shown nor known.
fn tools_in(response: &str) -> impl Iterator<Item = (&str, Arc<Tool>)> {
    let list = span::find(response, &["result", "tools"]);
    let items = list.into_iter().flat_map(|list| span::parts(response, list));
    items.filter_map(|item| Some((&response[item.clone()], Tool::parse(&response[item])?.into())))
}

impl Shared {
    /// The digest that a call to the tool is judged under.
    pub async fn definition_for(&self, name: &str, tool: Option<&Arc<Tool>>) -> Result<Option<Digest>, Failure> {
        let last =
            self.authority.journal().read(|state| state.tool(name).map(|pin| pin.changed.unwrap_or(pin.accepted)));
        let Some(tool) = tool else {
            // A server must not get a changed tool past its pin by no longer listing it.
            return Ok(last.map(|_| Digest::of("null")));
        };
        if last != Some(tool.digest) && self.authority.contract().boundary.may_call.allows(name) {
            self.pin(vec![tool.clone()]).await?;
        }
        Ok(Some(tool.digest))
    }

    /// Returns the names of those that differ from their pins.
    async fn pin(&self, tools: Vec<Arc<Tool>>) -> Result<Vec<String>, Failure> {
        let stored = tools.iter().try_for_each(|tool| self.definitions.store(tool));
        stored.map_err(Failure::unrecorded)?;
        let seen = tools.iter().map(|tool| (self.full_name(tool), tool.digest)).collect();
        self.authority.journal().see_tools(seen).await.map_err(Failure::unrecorded)
    }

    fn full_name(&self, tool: &Tool) -> String {
        format!("{}.{}", self.name, tool.name)
    }
}

impl Tool {
    fn parse(text: &str) -> Option<Self> {
        let mut definition = json::parse_loosely(text.as_bytes()).ok()?;
        definition.as_object_mut()?.retain(|key, _| !UNPINNED.contains(&key.as_str()));
        Some(Self {
            params: Param::all_in(&definition["inputSchema"]),
            is_read_only: definition["annotations"]["readOnlyHint"] == true,
            name: definition["name"].as_str()?.into(),
            digest: Digest::of(json::canonical(&definition).ok()?),
            definition,
        })
    }

    pub fn declares(&self, argument: &str) -> bool {
        self.definition["inputSchema"]["properties"].get(argument).is_some()
    }
}

impl Catalog {
    fn begin(changes: u64) -> Self {
        Self { tools: HashMap::new(), listed: Some((Instant::now(), changes)) }
    }

    fn add(&mut self, tools: impl Iterator<Item = Arc<Tool>>) {
        self.tools.extend(tools.map(|tool| (tool.name.clone(), tool)));
    }
}

impl Definitions {
    /// Null for a tool that is not listed. `None` if the text is lost, or is not what the digest says.
    pub fn get(&self, digest: Digest) -> Option<Value> {
        let text = std::fs::read(self.0.join(digest.to_string())).unwrap_or("null".into());
        serde_json::from_slice(&text).ok().filter(|_| Digest::of(&text) == digest)
    }

    fn store(&self, tool: &Tool) -> io::Result<()> {
        let path = self.0.join(tool.digest.to_string());
        if !path.exists() {
            std::fs::create_dir_all(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(&json::canonical(&tool.definition)?)?;
            file.persist(path)?;
        }
        Ok(())
    }
}
