//! `secret_scan_clean` and `tests_not_weakened`, over a change and each of its commits.

use std::borrow::Cow;
use std::collections::HashSet;

use assent_core::{Evidence, Finding};
use assent_workspace::Kind;

use crate::changes::{Changes, File, is_regular};

/// The text with its secrets masked, if it has any.
pub fn redact(text: &str) -> Option<String> {
    match assent_secrets::redact(text) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    }
}

/// `salt` keys the fingerprints, so that the ledger gives no way to guess a weak password.
pub fn secret_scan(changes: Changes, salt: &[u8]) -> Evidence {
    let _turn = changes.turn();
    let scan_all = || {
        let mut findings = Vec::new();
        for (place, entries) in changes.sets() {
            findings.extend(scan(&changes.load(entries, |kind| kind != Kind::Submodule)?, &place, salt)?);
        }
        let commits = changes.commits.iter().map(|commit| text("a commit message", &commit.message));
        let tags = changes.refs.iter().filter_map(|update| Some(text("a tag message", update.message.as_ref()?)));
        findings.extend(scan(&commits.chain(tags).collect::<Vec<_>>(), "", salt)?);
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(finding.fingerprint.clone()));
        Ok::<_, String>(findings)
    };
    scan_all().map_or_else(Evidence::unknown, Evidence::of_findings)
}

/// For an action that is not about files, such as a request or a tool call.
pub fn secret_scan_text(name: &str, content: &str, salt: &[u8]) -> Evidence {
    scan(&[text(name, content)], "", salt).map_or_else(Evidence::unknown, Evidence::of_findings)
}

pub fn tests_not_weakened(changes: Changes) -> Evidence {
    let _turn = changes.turn();
    let compare_all = || {
        let (mut findings, mut seen) = (Vec::new(), HashSet::new());
        for (place, entries) in changes.sets() {
            let relevant =
                entries.iter().filter(|e| assent_weakening::is_relevant(&e.path.as_path().to_string_lossy()));
            let files = changes.load(relevant, is_regular)?;
            let files: Vec<_> = files
                .iter()
                .map(|File { path, before, after }| assent_weakening::FileChange {
                    path,
                    before: before.as_deref(),
                    after: after.as_deref(),
                })
                .collect();
            for found in assent_weakening::compare(&files).map_err(|error| error.to_string())? {
                if seen.insert((found.path.clone(), found.message.clone())) {
                    findings.push(format!("{}:{}{place}: {}", found.path, found.line, found.message).into());
                }
            }
        }
        Ok::<_, String>(findings)
    };
    compare_all().map_or_else(Evidence::unknown, Evidence::of_findings)
}

fn scan(files: &[File], place: &str, salt: &[u8]) -> Result<Vec<Finding>, String> {
    let files: Vec<_> = files
        .iter()
        .map(|File { path, before, after }| assent_secrets::FileChange {
            path,
            before: before.as_deref(),
            after: after.as_deref(),
        })
        .collect();
    let describe = |found: assent_secrets::Finding| Finding {
        message: format!(
            "{}:{}{place}: {} {} (if it is no secret: assent accept {})",
            assent_secrets::redact(&found.path),
            found.line,
            found.rule,
            found.preview,
            found.fingerprint
        ),
        fingerprint: Some(found.fingerprint),
    };
    Ok(assent_secrets::scan(&files, salt).map_err(|error| error.to_string())?.into_iter().map(describe).collect())
}

fn text(name: &str, content: &str) -> File {
    File { path: name.into(), before: None, after: Some(content.into()) }
}
