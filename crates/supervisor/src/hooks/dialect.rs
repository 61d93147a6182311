//! Each client's hook events, read into one form; and answers, written in the client's own.

use std::path::PathBuf;

use assent_core::text::shorten;
use assent_core::{Digest, OutcomeStatus};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Claude,
    Codex,
    Gemini,
}

pub(super) enum Happening {
    SessionStarts,
    TurnStarts,
    Before(Call),
    After(Call, OutcomeStatus, Digest),
    TurnEnds,
    Other,
}

pub(super) struct Call {
    pub id: String,
    pub session: Option<String>,
    pub cwd: PathBuf,
    pub tool: String,
    pub input: Value,
    pub purpose: Purpose,
}

pub(super) enum Purpose {
    Shell(String),
    Edit {
        written: Vec<String>,
        deleted: Vec<String>,
    },
    Mcp {
        server: String,
        tool: String,
    },
    /// Any other tool of the client's own.
    Local,
}

pub(crate) enum Reply {
    Nothing,
    Refuse(String),
    /// For the model to read.
    Context(String),
    /// The turn is not over.
    GoOn(String),
    /// For the person to read.
    Notice(String),
}

impl Dialect {
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub(super) fn read(self, event: &Value) -> Result<Happening, String> {
        Ok(match text(event, "hook_event_name")? {
            "SessionStart" => Happening::SessionStarts,
            "UserPromptSubmit" | "BeforeAgent" => Happening::TurnStarts,
            "PreToolUse" | "BeforeTool" => Happening::Before(self.call(event)?),
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => {
                let (call, (status, result)) = (self.call(event)?, self.result(event));
                Happening::After(call, status, Digest::of(result.to_string()))
            }
            "Stop" | "AfterAgent" if !has_helpers_at_work(event) => Happening::TurnEnds,
            _ => Happening::Other,
        })
    }

    pub(super) fn write(self, event: &Value, reply: Reply) -> String {
        let name = &event["hook_event_name"];
        let answer = match reply {
            // To Codex, a spoken "allow" is a failure of the hook.
            Reply::Nothing => return String::new(),
            Reply::Refuse(reason) if self == Self::Gemini => {
                json!({"decision": "deny", "reason": reason})
            }
            Reply::Refuse(reason) => json!({"hookSpecificOutput": {
                "hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reason,
            }}),
            Reply::Context(text) => {
                json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}})
            }
            Reply::GoOn(reason) => json!({"decision": "block", "reason": reason}),
            Reply::Notice(text) => json!({"systemMessage": text}),
        };
        format!("{answer}\n")
    }

    fn call(self, event: &Value) -> Result<Call, String> {
        let (tool, input) = (text(event, "tool_name")?, &event["tool_input"]);
        let one_file =
            |key| Ok::<_, String>(Purpose::Edit { written: vec![text(input, key)?.into()], deleted: Vec::new() });
        let purpose = match (self, tool) {
            (Self::Claude | Self::Codex, "Bash") | (Self::Gemini, "run_shell_command") => {
                Purpose::Shell(text(input, "command")?.into())
            }
            (Self::Claude, "Monitor") if let Ok(command) = text(input, "command") => Purpose::Shell(command.into()),
            (Self::Claude, "Write" | "Edit" | "MultiEdit") | (Self::Gemini, "write_file" | "replace") => {
                one_file("file_path")?
            }
            (Self::Claude, "NotebookEdit") => one_file("notebook_path")?,
            (Self::Codex, "apply_patch") => patch(text(input, "command")?),
            (Self::Gemini, _) if let Some(mcp) = event.get("mcp_context") => {
                Purpose::Mcp { server: text(mcp, "server_name")?.into(), tool: text(mcp, "tool_name")?.into() }
            }
            _ if let Some((server, tool)) = tool.strip_prefix("mcp__").and_then(|name| name.split_once("__")) => {
                let server = event["mcp_server"]["name"].as_str().unwrap_or(server);
                Purpose::Mcp { server: server.into(), tool: tool.into() }
            }
            _ => Purpose::Local,
        };
        // Gemini CLI gives its calls no id.
        let id = text(event, "tool_use_id").map_or_else(|_| Digest::of(format!("{tool}{input}")), Digest::of);
        Ok(Call {
            id: format!("{id:.16}"),
            session: text(event, "session_id").ok().map(|id| shorten(id, 100).into()),
            cwd: text(event, "cwd").unwrap_or_default().into(),
            tool: tool.into(),
            input: input.clone(),
            purpose,
        })
    }

    /// How the call went, and the part of its result that is the same when the call is repeated.
    fn result(self, event: &Value) -> (OutcomeStatus, &Value) {
        let response = &event["tool_response"];
        let (has_failed, is_unknown, result) = match self {
            Self::Claude => (
                event["hook_event_name"] == "PostToolUseFailure" || response["interrupted"] == true,
                response.get("backgroundTaskId").is_some(),
                event.get("error").unwrap_or(response),
            ),
            // Codex does not tell its hooks a command's exit code.
            Self::Codex => (response["isError"] == true, event["tool_name"] == "Bash", response),
            Self::Gemini => {
                let mut lines = response["llmContent"].as_str().unwrap_or_default().lines();
                let is_bad_end = |line: &str| line.starts_with("Exit Code: ") || line.starts_with("Signal: ");
                let is_shell = event["tool_name"] == "run_shell_command";
                (
                    !response["error"].is_null() || is_shell && lines.any(is_bad_end),
                    event["tool_input"]["is_background"] == true,
                    &response[if is_shell { "returnDisplay" } else { "llmContent" }],
                )
            }
        };
        let status = match (has_failed, is_unknown) {
            (true, _) => OutcomeStatus::Failed,
            (_, true) => OutcomeStatus::Indeterminate,
            _ => OutcomeStatus::Succeeded,
        };
        (status, result)
    }
}

/// Claude Code stops again when they have finished. A command may be a server that never does.
fn has_helpers_at_work(event: &Value) -> bool {
    let is_helper = |task: &Value| task["type"].as_str().is_some_and(|kind| kind.contains("agent"));
    let mut tasks = event["background_tasks"].as_array().into_iter().flatten();
    tasks.any(|task| task["status"] == "running" && is_helper(task))
}

fn patch(text: &str) -> Purpose {
    let named = |headings: &[&str]| {
        let path = |line: &str| headings.iter().find_map(|heading| Some(line.strip_prefix(heading)?.trim().to_owned()));
        text.lines().filter_map(path).collect()
    };
    Purpose::Edit {
        written: named(&["*** Add File: ", "*** Update File: ", "*** Move to: "]),
        deleted: named(&["*** Delete File: "]),
    }
}

fn text<'a>(table: &'a Value, key: &str) -> Result<&'a str, String> {
    table[key].as_str().ok_or_else(|| format!("the hook's input has no text under {key:?}"))
}
