use assent_core::{Action, json};
use assent_fuzz::fuzz;
use serde_json::Value;

use super::actions;
use super::dialect::{Dialect, Happening, Reply};

#[test]
fn a_hook_s_call_can_be_recorded_and_its_refusal_read() {
    let seeds = [
        r#"{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls \\ud83d \ud83d\ude00"},"tool_use_id":"a","cwd":"/é"}"#,
        r#"{"hook_event_name":"PreToolUse","tool_name":"apply_patch","tool_input":{"command":"*** Add File: a\n*** Delete File: b"}}"#,
        r#"{"hook_event_name":"PostToolUse","tool_name":"mcp__a__b","tool_input":{"a":[[[1e30]]]},"tool_response":{"isError":"\ud83d"}}"#,
        r#"{"hook_event_name":"AfterTool","tool_name":"a","mcp_context":{"server_name":"b","tool_name":"c"},"tool_response":{"llmContent":""}}"#,
        r#"{"hook_event_name":"Stop","session_id":"a","background_tasks":[{"type":"agent","status":"running"}]}"#,
    ];
    fuzz(2000, &seeds, |bytes| {
        let Ok(event) = actions::parse(bytes) else { return false };
        assert!(serde_json::from_slice::<Value>(bytes).ok().is_none_or(|strict| strict == event));
        // Half a character elsewhere changes nothing else.
        let spoilt = actions::parse(&[b"[\"\\ud83d\",", bytes, b"]"].concat());
        assert!(spoilt.ok().is_none_or(|spoilt| spoilt[1] == event));
        let read = |dialect: Dialect| {
            if let Happening::Before(call) | Happening::After(call, ..) = dialect.read(&event).ok()? {
                let refusal: Value =
                    serde_json::from_str(&dialect.write(&event, Reply::Refuse(call.tool.clone()))).unwrap();
                assert!(refusal["decision"] == "deny" || refusal["hookSpecificOutput"]["permissionDecision"] == "deny");
                let action = [[[Action::Tool { name: call.tool, args: call.input, version: None }]]];
                let stored = json::canonical(&action).unwrap();
                assert_eq!(serde_json::from_slice::<[[[Action; 1]; 1]; 1]>(&stored).unwrap(), action);
            }
            Some(())
        };
        [Dialect::Claude, Dialect::Codex, Dialect::Gemini].map(read).iter().any(Option::is_some)
    });
}
