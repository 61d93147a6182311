//! Is the action inside the declared boundary? Each objection names the rule and what would change it.

use std::collections::HashSet;

use url::Url;

use crate::contract::{Boundary, decode_path, repo_name};
use crate::text::shorten;
use crate::{Action, ChangeKind, LinkTarget, PathChange, Request, shell};

/// Past this many objections to one action, the rest are only counted.
const OBJECTION_LIMIT: usize = 20;

pub(super) const HOW_TO_ALLOW: &str = "A person can allow it with:";

/// Empty when the request is inside the boundary.
pub fn check_boundary(boundary: &Boundary, request: &Request) -> Vec<String> {
    if let Some(obstacle) = &request.obstacle {
        return vec![shorten(obstacle, 1000).into()];
    }
    let action = &request.action;
    let mut objections: Vec<String> = match action {
        Action::Tool { .. } if request.reported.as_ref().is_some_and(|call| call.local) => Vec::new(),
        Action::Tool { name, .. } if boundary.may_call.allows(name) => Vec::new(),
        Action::Tool { name, .. } => {
            vec![format!("The tool {} is not in may_call. {}", shorten(name, 200), allow("may_call", name))]
        }
        Action::Http { method, url, .. } => http(boundary, method, url, action.is_read()).into_iter().collect(),
        Action::Shell { command } => commands(boundary, command),
        Action::Write { path } => write(boundary, path).into_iter().collect(),
        Action::Tunnel { host, port } if boundary.may_network.tunnels(host, *port) => Vec::new(),
        Action::Tunnel { host, port } => {
            let rule = format!("TUNNEL {host}:{port}");
            vec![format!(
                "No may_network rule lets traffic reach {host}:{port} unread. {}",
                allow("may_network", &rule)
            )]
        }
        // The user named the program, and its profile names the only paths that count as a call to the model.
        Action::Start { .. } | Action::Model { .. } => Vec::new(),
        Action::Report(_) | Action::Consult { .. } => Vec::new(),
        Action::Land(landing) => changes(boundary, &landing.changes),
        Action::Push(push) if push.refs.is_empty() && !boundary.may_push.covers(&push.repo) => {
            vec![format!("{} is outside may_push.", push.repo)]
        }
        Action::Push(push) => {
            let refs = push.refs.iter().filter_map(|update| {
                let lack = boundary.may_push.lacks(&push.repo, update, &push.options)?;
                Some(format!("{} of {} is outside may_push: {lack}.", update.name, push.repo))
            });
            refs.chain(changes(boundary, &push.changes)).collect()
        }
    };
    if objections.len() > OBJECTION_LIMIT {
        let more = objections.split_off(OBJECTION_LIMIT).len();
        objections.push(format!("{more} more are outside the boundary."));
    }
    let may_use = |name: &String| boundary.may_use.allows(name) || boundary.lends(name, action);
    if let Some(name) = request.credential.as_ref().filter(|name| !may_use(name)) {
        objections.push(format!("The credential {name} is not in may_use. {}", allow("may_use", name)));
    }
    if let Some(server) = &request.subject.server {
        for text in &mut objections {
            if let Some((problem, _)) = text.split_once(HOW_TO_ALLOW) {
                *text = format!("{problem}A person can add it to the may_network of [mcp.{server}].");
            }
        }
    }
    if request.subject.gate.is_some() && !action.is_read() && !matches!(action, Action::Model { .. }) {
        objections.push(format!("A gate may only read, so it cannot {action}."));
    }
    objections
}

fn http(boundary: &Boundary, method: &str, url: &str, is_read: bool) -> Option<String> {
    if is_read && url.starts_with("ssh://") {
        return fetch_over_ssh(boundary, url);
    }
    let Some(url) = Url::parse(url).ok().filter(|url| ["http", "https", "ws", "wss"].contains(&url.scheme())) else {
        return Some(format!("{:?} is not an http or https URL.", shorten(url, 200)));
    };
    let path = decode_path(url.path());
    if !is_read && mentions_push(&path, url.query()) {
        return Some("A push goes only through the push gate, whatever may_network says; use git and may_push.".into());
    }
    let (method, is_read) = if url.scheme().starts_with("ws") { ("WEBSOCKET", false) } else { (method, is_read) };
    if boundary.may_network.allows(method, is_read, &url) {
        return None;
    }
    let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
    let fetched = ["/info/refs", "/git-upload-pack"]
        .iter()
        .find_map(|end| path.strip_suffix(end))
        .or_else(|| Some(path.split_once("/info/lfs/").filter(|(_, rest)| is_plain(rest))?.0))
        .filter(|_| is_read);
    if fetched.and_then(|repo| repo_name(&[host, repo].concat()).ok()).is_some_and(|r| boundary.may_push.covers(&r)) {
        return None;
    }
    let rule = if is_read { host.to_owned() } else { format!("{method} {host}{}", shorten(url.path(), 200)) };
    let what = if is_read { format!("reading from {host}") } else { rule.clone() };
    Some(format!("No may_network rule allows {what}. {}", allow("may_network", &rule)))
}

/// It uses a person's own identity and no address is checked, so the host must be listed by its exact name.
fn fetch_over_ssh(boundary: &Boundary, url: &str) -> Option<String> {
    let Ok(repo) = repo_name(&decode_path(url)) else {
        return Some(format!("{:?} does not name a repository.", shorten(url, 200)));
    };
    let is_readable = |end: &str| {
        Url::parse(&format!("https://{repo}{end}/info/refs")).is_ok_and(|url| {
            boundary.names_host(url.host_str().unwrap_or_default()) && boundary.may_network.allows("GET", true, &url)
        })
    };
    let host = repo.split('/').next().unwrap_or_default();
    (!boundary.may_push.covers(&repo) && !is_readable("") && !is_readable(".git"))
        .then(|| format!("No rule allows fetching {repo} over SSH. {}", allow("may_network", host)))
}

/// No server could read it as climbing out of the repository.
fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_ascii_alphanumeric() || c == '/')
}

/// Servers differ in how they treat case, trailing slashes and parameters, so any mention counts.
fn mentions_push(path: &str, query: Option<&str>) -> bool {
    let query = decode_path(query.unwrap_or_default());
    [path, &query]
        .iter()
        .map(|part| decode_path(part).to_ascii_lowercase())
        .any(|part| part.contains("git-receive-pack") || part.contains("lfs/objects"))
}

fn commands(boundary: &Boundary, text: &str) -> Vec<String> {
    if boundary.may_run.allows_any() && boundary.never_run.is_empty() {
        return Vec::new();
    }
    let commands = match shell::commands(text) {
        Ok(commands) => commands,
        Err(error) => {
            return vec![format!("The command cannot be checked against may_run and never_run: {error}.")];
        }
    };
    let objection = |command: &shell::Command| {
        if let Some((rule, _)) = boundary.never_run.iter().find(|(_, prefix)| prefix.matches(command)) {
            return Some(format!("`{rule}` is in never_run; leave that step to a person."));
        }
        match command.program() {
            _ if boundary.may_run.allows_any() || command.is_builtin() => None,
            // The agent reports through it.
            Some("assent") => None,
            Some(program) if boundary.may_run.allows_program(program) => None,
            Some(program) => Some(format!("The program {program} is not in may_run. {}", allow("may_run", program))),
            None => Some("A program's name is computed, so may_run cannot be checked; write the name out.".into()),
        }
    };
    unique(commands.iter().filter_map(objection))
}

fn changes(boundary: &Boundary, changes: &[PathChange]) -> Vec<String> {
    let mut seen = HashSet::new();
    let objection = |change: &PathChange| {
        let written = (change.change != ChangeKind::Redirected).then(|| write(boundary, &change.path)).flatten();
        let text = written.or_else(|| link(boundary, &change.path, change.link.as_ref()?))?;
        seen.insert(text.clone()).then(|| match &change.commit {
            Some(commit) => format!("In commit {commit:.10}: {text}"),
            None => text,
        })
    };
    changes.iter().filter_map(objection).collect()
}

fn write(boundary: &Boundary, path: &str) -> Option<String> {
    let shown = || shorten(path, 300);
    let Some(path) = within_project(path) else {
        return Some(format!("{} is outside the project.", shown()));
    };
    if is_git(&path) {
        Some(format!("{} is inside .git, which never lands; commit instead.", shown()))
    } else if let Some(rule) = boundary.never.matching(&path) {
        Some(format!("{} matches {rule:?} in `never`; leave that file as it was.", shown()))
    } else if boundary.may_write.matching(&path).is_none() {
        Some(format!("{} is outside may_write. {}", shown(), allow("may_write", &globset::escape(&path))))
    } else {
        None
    }
}

fn link(boundary: &Boundary, path: &str, target: &LinkTarget) -> Option<String> {
    let problem = match target {
        LinkTarget::Outside => "leads out of the project".into(),
        LinkTarget::Hidden(target) => format!("points at {target}, which is hidden from the agent"),
        LinkTarget::Inside(target) if is_git(target) => "points into .git".into(),
        LinkTarget::Inside(target) if within_project(target).is_none() => "points at the whole project".into(),
        LinkTarget::Inside(target) => {
            format!("points at {target}, which matches {:?} in `never`", boundary.never.matching(target)?)
        }
    };
    Some(format!("The symlink {path} {problem}; remove it or use a copy."))
}

/// The path with `.` and `..` worked out, if it names something below the project's root.
fn within_project(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    (!parts.is_empty() && !path.starts_with('/') && !path.starts_with("~/")).then(|| parts.join("/"))
}

/// Some file systems ignore case and trailing dots.
fn is_git(path: &str) -> bool {
    path.split('/').any(|part| part.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(".git"))
}

fn allow(key: &str, rule: &str) -> String {
    format!("{HOW_TO_ALLOW} assent allow {key} {}", quoted(rule))
}

/// People paste advice into a shell, so the agent's text is quoted.
pub(super) fn quoted(rule: &str) -> String {
    let rule = shorten(rule, 300);
    let is_plain = rule.chars().all(|c| c.is_alphanumeric() || "._-/:@".contains(c)) && !rule.starts_with('-');
    if is_plain { rule.into_owned() } else { format!("'{}'", rule.replace('\'', r"'\''")) }
}

fn unique(objections: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    objections.filter(|objection| seen.insert(objection.clone())).collect()
}
