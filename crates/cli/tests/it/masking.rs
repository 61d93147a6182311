//! Wherever an agent puts a secret, Assent neither prints nor records it.

use serde_json::json;

use crate::support::{Project, Ran, dummy_token};

/// The agent reads the token from `$T`, and its own output is thrown away.
fn run(project: &Project, script: &str) -> Ran {
    project.run(&format!("exec >/dev/null 2>&1; {script}"))
}

fn project() -> Project {
    let mut project = Project::new(&[("a", "1\n"), (".gitignore", "*.log\n")]);
    project.env.push(("T".into(), dummy_token()));
    project.with_contract("[autonomy_boundary]\nmay_write = ['**']\npass_env = ['T']\n")
}

#[track_caller]
fn assert_masked(project: &Project, first: Ran) {
    let mut outputs = vec![first.says("[redacted]")];
    for command in ["status", "approvals", "log", "suggest", "diagnose"] {
        outputs.extend([project.assent(&[command]), project.assent(&[command, "--json"])]);
    }
    for Ran { stdout, stderr, .. } in outputs {
        let text = stdout + &stderr;
        assert!(!text.contains(&dummy_token()[4..20]), "{text}");
    }
    project.assent(&["replay"]).exits(0);
}

#[test]
fn in_a_report() {
    let project = project();
    // The second token lies across the place where the text is cut.
    let report = "assent report blocked --limitation \"it refuses $T\" --next-action \"$(printf %975s) $T\"";
    assert_masked(&project, run(&project, &format!("touch $T; {report}")).exits(75));
}

#[test]
fn in_the_name_of_a_file_a_link_or_a_branch() {
    let names =
        "echo $T > $T; touch $T.log; mkfifo $T.pipe; ln -s $T link; git switch -c $T; git commit -m a --allow-empty";
    let project = project();
    assert_masked(&project, run(&project, &format!("{names}; assent report complete; true")).exits(75));
    assert_masked(&project, project.assent(&["land"]).exits(75));
    assert_masked(&project, project.assent(&["approve", &project.request()]).exits(0));
    project.write(&dummy_token(), "edited");
    assert_masked(&project, project.assent(&["undo"]).exits(1));
}

#[test]
fn in_any_part_of_a_tool_call() {
    let project = project();
    let call = json!({
        "hook_event_name": "PreToolUse", "tool_name": "mcp__server__TOKEN", "tool_input": {"TOKEN": {"a": "TOKEN"}},
        "tool_use_id": "TOKEN", "session_id": "TOKEN",
    });
    assert_masked(
        &project,
        run(&project, &format!("echo '{call}' | sed s/TOKEN/$T/g | assent hook claude; true")).exits(0),
    );
}

#[test]
fn across_the_place_where_a_reason_or_a_long_input_is_cut() {
    let project = project();
    let hook = |tool: &str, key: &str, start: String| {
        let call = json!({
            "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {key: format!("{start}/TOKEN/end")},
            "tool_use_id": tool, "session_id": format!("{} TOKEN", "s".repeat(77)),
        });
        format!("echo '{call}' | sed s/TOKEN/$T/g | assent hook claude")
    };
    let outside = hook("Write", "file_path", format!("/etc/{}", "a/".repeat(136)));
    let long = hook("Grep", "pattern", "a ".repeat(988));
    run(&project, &format!("{outside}; {long}; true")).exits(0);
    assert_masked(&project, project.assent(&["log", "--json"]).says("outside the project"));
}
