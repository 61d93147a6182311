//! Answers an agent's hooks. What they tell is the agent's own word: it earns early refusals and a record, no trust.

mod actions;
mod dialect;
#[cfg(test)]
mod fuzz;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};
use assent_authority::Ruling;
use assent_core::text::shorten;
use assent_core::{Action, ActionId, Digest, Outcome, OutcomeStatus, Reported, Request};
use assent_enforce::memory::{Claim, REQUESTS};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Mutex, Semaphore, watch};

pub use self::dialect::Dialect;
pub(crate) use self::dialect::Reply;
use self::dialect::{Call, Happening, Purpose};
use crate::examiner::Material;
use crate::turns::Turns;

const INPUT_LIMIT: u64 = 64 << 20;
/// Only so many inputs are read at a time past their first bytes.
const READER_LIMIT: usize = 4;
const FIRST_BYTES: u64 = 64 << 10;
const OPEN_CALL_LIMIT: usize = 256;
const CITABLE_LIMIT: usize = 30;

const BRIEFING: &str = "You are running inside Assent, on a private copy of the project. When you end a turn with \
    changes, that claims the work is complete: Assent runs the project's gates itself, and lands the change if they \
    pass or sends you the failure. A refusal names its rule; do not work around it. If you cannot finish, say so with \
    the command: assent report blocked --limitation 'what is missing' --next-action 'what a person should do'. \
    `assent report complete` runs the gates at once; see `assent report --help`.";

/// What was allowed under one id. It is locked while the call is judged.
type Allowed = Arc<Mutex<Vec<Action>>>;

pub(crate) struct Hooks {
    turns: Arc<Turns>,
    own_servers: BTreeSet<String>,
    /// The MCP servers whose calls a gateway judges and records.
    gateways: Mutex<BTreeSet<String>>,
    /// Present when hooks were installed.
    fired: Option<watch::Sender<bool>>,
    keeps_transcript: AtomicBool,
    readers: Semaphore,
    owes_briefing: AtomicBool,
    open: Mutex<VecDeque<(String, Allowed)>>,
    /// The id and session of a running command that may start another agent, which would have the same hooks.
    command: Mutex<Option<(String, Option<String>)>>,
    /// Locked while an outcome is recorded, so that whatever comes next is judged after it.
    outcomes: Arc<Mutex<Outcomes>>,
}

#[derive(Default)]
pub(crate) struct Outcomes {
    /// Changes when the agent's files do.
    workspace: Option<Digest>,
    /// The latest calls that succeeded.
    citable: VecDeque<(ActionId, String)>,
}

impl Outcomes {
    /// Adds a call that succeeded.
    pub fn offer(&mut self, id: ActionId, call: &str) {
        self.citable.truncate(CITABLE_LIMIT - 1);
        self.citable.push_front((id, shorten(call, 160).into()));
    }

    pub fn list(&self, as_json: bool) -> String {
        let line = |(id, call): &(ActionId, String)| match as_json {
            true => format!("{}\n", serde_json::json!({"id": id, "call": call})),
            false => format!("{id}  {call}\n"),
        };
        self.citable.iter().rev().map(line).collect()
    }
}

impl Hooks {
    pub fn new(turns: Arc<Turns>, own_servers: BTreeSet<String>, fired: Option<watch::Sender<bool>>) -> Self {
        let (keeps_transcript, open, command, outcomes) = Default::default();
        Self {
            turns,
            own_servers,
            gateways: Mutex::new([crate::mcp::BUILT_IN_SERVER.into()].into()),
            fired,
            readers: Semaphore::new(READER_LIMIT),
            keeps_transcript,
            open,
            command,
            outcomes,
            owes_briefing: AtomicBool::new(false),
        }
    }

    /// What the hook is to print.
    pub async fn answer(&self, dialect: Dialect, input: impl AsyncRead + Unpin) -> Result<String> {
        self.fired.iter().for_each(|fired| _ = fired.send_replace(true));
        let (event, room) = self.read(input).await?;
        let reply = match dialect.read(&event).map_err(|problem| anyhow!(problem))? {
            // Gemini CLI would put it before the prompt, and then leave that whole message out when it resumes.
            Happening::SessionStarts if dialect == Dialect::Gemini => {
                self.owes_briefing.store(true, Ordering::Relaxed);
                Reply::Nothing
            }
            Happening::SessionStarts => Reply::Context(BRIEFING.into()),
            Happening::TurnStarts | Happening::TurnEnds if self.is_aside(&event).await => Reply::Nothing,
            Happening::TurnStarts => match self.between_turns(Turns::start).await? {
                Reply::Nothing if self.owes_briefing.swap(false, Ordering::Relaxed) => Reply::Context(BRIEFING.into()),
                reply => reply,
            },
            Happening::Before(call) => self.before(dialect, &call).await?,
            Happening::After(call, status, result) => self.after(call, status, result, room.clone()).await,
            Happening::TurnEnds => self.between_turns(Turns::end).await?,
            Happening::Other => Reply::Nothing,
        };
        Ok(dialect.write(&event, reply))
    }

    pub async fn leave_to_gateway(&self, server: &str) {
        let mut gateways = self.gateways.lock().await;
        if gateways.len() < OPEN_CALL_LIMIT {
            gateways.insert(server.replace('-', "_"));
        }
    }

    pub fn never_fired(&self) -> bool {
        self.fired.as_ref().is_some_and(|fired| !*fired.borrow())
    }

    /// Once every outcome that has been told is in the ledger.
    pub async fn outcomes(&self) -> tokio::sync::MutexGuard<'_, Outcomes> {
        self.outcomes.lock().await
    }

    async fn read(&self, mut input: impl AsyncRead + Unpin) -> Result<(Value, Claim)> {
        let mut bytes = Vec::new();
        let has_more = (&mut input).take(FIRST_BYTES).read_to_end(&mut bytes).await? as u64 == FIRST_BYTES;
        let _reading = if has_more { Some(self.readers.acquire().await?) } else { None };
        if has_more {
            input.take(INPUT_LIMIT + 1 - FIRST_BYTES).read_to_end(&mut bytes).await?;
        }
        ensure!(bytes.len() as u64 <= INPUT_LIMIT, "the call is over 64 MiB; do it in smaller steps");
        let room = REQUESTS.claim_json(&bytes).await;
        let event = actions::parse(&bytes).map_err(|error| anyhow!("the hook's input cannot be read as JSON: {error}"));
        Ok((event?, room))
    }

    /// Whether the turn is that of an agent which the agent started, or of an errand such as finding a title.
    /// Codex keeps no transcript of those.
    async fn is_aside(&self, event: &Value) -> bool {
        let is_unrecorded = event.get("transcript_path").is_some_and(Value::is_null);
        if self.keeps_transcript.fetch_or(!is_unrecorded, Ordering::SeqCst) && is_unrecorded {
            return true;
        }
        let mut command = self.command.lock().await;
        command.take_if(|(_, session)| session.as_deref() == event["session_id"].as_str());
        command.is_some()
    }

    async fn between_turns(&self, step: fn(&Arc<Turns>) -> Result<Reply>) -> Result<Reply> {
        self.outcomes().await.workspace = None;
        let turns = self.turns.clone();
        // The change is judged once more when the agent exits, so a fault here need not trap it in its turn.
        let reply = tokio::task::spawn_blocking(move || step(&turns)).await?;
        Ok(reply.unwrap_or_else(|error| Reply::Notice(format!("Assent: {error:#}"))))
    }

    async fn before(&self, dialect: Dialect, call: &Call) -> Result<Reply> {
        if let Purpose::Mcp { server, .. } = &call.purpose
            && self.gateways.lock().await.contains(&server.replace('-', "_"))
        {
            return Ok(Reply::Nothing);
        }
        let (supervisor, workspace) = (&self.turns.supervisor, self.outcomes().await.workspace);
        // Claude Code asks twice about a call whose input it tidies. Gemini CLI's ids are not those of single calls.
        let allowed = if dialect == Dialect::Gemini { Allowed::default() } else { self.allowed(&call.id).await };
        let mut allowed = allowed.lock().await;
        let (actions, local) = actions::of(call, &self.turns, &self.own_servers);
        let witness = supervisor.examiner(Material::None);
        for action in actions {
            if allowed.iter().any(|earlier| actions::is_tidied(earlier, &action, local)) {
                continue;
            }
            let request = Request {
                session: call.session.clone(),
                reported: Some(Reported { call: call.id.clone(), local }),
                workspace,
                ..Request::new(self.turns.subject.clone(), action.clone())
            };
            match supervisor.authority.authorize_waiting(request, &witness).await? {
                Ruling::Permit(_) => allowed.push(action),
                Ruling::Refusal(decision) => {
                    return Ok(Reply::Refuse(format!("Assent refused this. {}", self.turns.explain(&decision))));
                }
            }
        }
        if let Purpose::Shell(text) = &call.purpose
            && ["claude", "codex", "gemini"].iter().any(|agent| text.contains(agent))
        {
            self.command.lock().await.get_or_insert((call.id.clone(), call.session.clone()));
        }
        Ok(Reply::Nothing)
    }

    async fn allowed(&self, id: &str) -> Allowed {
        let mut open = self.open.lock().await;
        if let Some((_, allowed)) = open.iter().find(|(known, _)| known == id) {
            return allowed.clone();
        }
        let allowed = Allowed::default();
        open.truncate(OPEN_CALL_LIMIT - 1);
        open.push_front((id.into(), allowed.clone()));
        allowed
    }

    /// Looking for changed files takes a while in a large project, so the agent goes on meanwhile.
    async fn after(&self, call: Call, status: OutcomeStatus, result: Digest, room: Claim) -> Reply {
        self.open.lock().await.retain(|(id, _)| *id != call.id);
        self.command.lock().await.take_if(|(id, _)| *id == call.id);
        let (turns, mut outcomes) = (self.turns.clone(), self.outcomes.clone().lock_owned().await);
        tokio::task::spawn_blocking(move || {
            if outcomes.workspace.is_none() || !matches!(call.purpose, Purpose::Local) {
                outcomes.workspace = turns.copy.marker();
            }
            let outcome = Outcome { result: Some(result), workspace: outcomes.workspace, ..Outcome::new(status, None) };
            let recorded = turns.supervisor.journal().finish_call(turns.run, &call.id, outcome);
            if let (Ok(Some(id)), OutcomeStatus::Succeeded) = (assent_authority::block_on(recorded), status) {
                outcomes.offer(id, &format!("{} {}", call.tool, call.input));
            }
            drop(room);
        });
        Reply::Nothing
    }
}
