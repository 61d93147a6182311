//! `may_push`: which refs of which repositories may move, and how.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Endpoint;
use super::globs::{self, NamePattern, Names};
use crate::RefUpdate;
use crate::text::shorten;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PushRule {
    repo: RepoPattern,
    #[serde(default)]
    branches: Vec<NamePattern>,
    #[serde(default)]
    tags: Vec<NamePattern>,
    /// Allows rewriting the history of those branches and moving those tags.
    #[serde(default)]
    force: bool,
    /// Allows deleting them.
    #[serde(default)]
    delete: bool,
    /// What `git push -o` may tell the remote, such as "ci.skip". An option can make a forge merge or skip its checks.
    #[serde(default)]
    options: Vec<NamePattern>,
}

/// "host[:port]/path", or any URL that git takes. The path can be a glob.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct RepoPattern {
    endpoint: Endpoint,
    name: String,
}

impl TryFrom<String> for RepoPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (endpoint, path) = split_repo(&text)?;
        if endpoint.host.contains('*') {
            return Err("a repository's host cannot have a wildcard".into());
        }
        // Brackets around an IPv6 address would otherwise read as a character class.
        Ok(Self { name: globs::check(&format!("{}/{path}", globset::escape(&endpoint.to_string())))?, endpoint })
    }
}

/// The one name of a repository, however its URL is spelled: `host[:port]/path`, without `.git`.
pub fn repo_name(url: &str) -> Result<String, String> {
    split_repo(url).map(|(endpoint, path)| format!("{endpoint}/{path}"))
}

fn split_repo(url: &str) -> Result<(Endpoint, &str), String> {
    let rest = url.trim().split_once("://").map_or(url.trim(), |(_, rest)| rest);
    let start = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@').map_or(0, |at| at + 1);
    let rest = &rest[start..];
    let mut end = rest.find('/').unwrap_or(rest.len());
    // `git@host:path` has no port; `host:8080/path` has one.
    if let Some(colon) = rest[..end].rfind(':').filter(|_| !rest[..end].ends_with(']'))
        && (rest[colon + 1..end].parse::<u16>().is_err() || (start > 0 && !url.contains("://")))
    {
        end = colon;
    }
    let mut endpoint = Endpoint::parse(&rest[..end])?;
    endpoint.port = endpoint.port.filter(|port| ![22, 80, 443].contains(port));
    let path = rest[end..].trim_start_matches(':').trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    if path.is_empty() || path.split(['/', '\\']).any(|part| ["", ".", ".."].contains(&part)) || path.contains('%') {
        return Err("a repository is written like \"git.example.com/acme/shop\"".into());
    }
    Ok((endpoint, path))
}

#[derive(Debug)]
pub struct PushRules(Vec<Compiled>);

#[derive(Debug)]
struct Compiled {
    endpoint: Endpoint,
    repo: Names,
    branches: Names,
    tags: Names,
    force: bool,
    delete: bool,
    options: Names,
}

impl PushRules {
    pub(super) fn new(rules: Vec<PushRule>) -> Self {
        let short = |patterns: Vec<NamePattern>, prefix: &str| {
            Names::new(patterns.iter().map(|p| NamePattern(p.0.trim_start_matches(prefix).into())).collect())
        };
        let compile = |rule: PushRule| Compiled {
            endpoint: rule.repo.endpoint,
            repo: Names::new(vec![NamePattern(rule.repo.name)]),
            branches: short(rule.branches, "refs/heads/"),
            tags: short(rule.tags, "refs/tags/"),
            force: rule.force,
            delete: rule.delete,
            options: Names::new(rule.options),
        };
        Self(rules.into_iter().map(compile).collect())
    }

    /// Whether anything may be pushed to a repository, named as by [`repo_name`]. If so, it may be fetched too.
    pub fn covers(&self, repo: &str) -> bool {
        self.0.iter().any(|rule| rule.repo.allows(repo))
    }

    /// What the contract lacks for this update, sent with these push options, if anything.
    pub fn lacks(&self, repo: &str, update: &RefUpdate, options: &[String]) -> Option<String> {
        let (key, name) = match (update.name.strip_prefix("refs/heads/"), update.name.strip_prefix("refs/tags/")) {
            (Some(branch), _) => ("branches", branch),
            (_, Some(tag)) => ("tags", tag),
            _ => return Some("only branches and tags can be pushed".into()),
        };
        let names = |rule: &'_ Compiled| {
            if key == "tags" { rule.tags.allows(name) } else { rule.branches.allows(name) }
        };
        let rules: Vec<&Compiled> = self.0.iter().filter(|rule| rule.repo.allows(repo) && names(rule)).collect();
        let moves_tag = key == "tags" && update.old.is_some() && update.old != update.new;
        // In an option, `*` goes past a slash. No option holds a tab, so that can stand in for it.
        let takes = |rule: &Compiled, option: &str| {
            rule.options.allows(option) || rule.options.allows(&option.replace('/', "\t"))
        };
        if rules.is_empty() {
            Some(format!("a person can add {{ repo = {repo:?}, {key} = [{name:?}] }} to may_push"))
        } else if let Some(option) = options.iter().find(|option| !rules.iter().any(|rule| takes(rule, option))) {
            let name = option.split_once('=').map_or(option.clone(), |(name, _)| format!("{name}=*"));
            Some(format!("push without -o, or a person can add `options = [{:?}]` to its rule", shorten(&name, 200)))
        } else if update.new.is_none() {
            (!rules.iter().any(|rule| rule.delete)).then(|| "deleting needs `delete = true` in may_push".into())
        } else {
            ((update.force || moves_tag) && !rules.iter().any(|rule| rule.force))
                .then(|| "a force push needs `force = true` in may_push; fetch and rebase instead".into())
        }
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.0.iter().map(|rule| &rule.endpoint)
    }

    /// Each rule in a few words.
    pub fn listed(&self) -> Vec<String> {
        let describe = |rule: &Compiled| {
            let tags = rule.tags.listed().iter().map(|tag| format!("tag {tag}"));
            let powers = [(rule.force, "force"), (rule.delete, "delete")].into_iter().filter(|(held, _)| *held);
            let parts = rule.branches.listed().iter().cloned().chain(tags).chain(powers.map(|(_, name)| name.into()));
            let parts = parts.chain(rule.options.listed().iter().map(|option| format!("option {option}")));
            format!("{} ({})", rule.repo.listed().concat(), parts.collect::<Vec<_>>().join(", "))
        };
        self.0.iter().map(describe).collect()
    }
}
