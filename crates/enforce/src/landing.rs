//! Landing as an action: what would change in the user's tree, and doing it with a permit.

use assent_authority::Permit;
use assent_core::{Action, ChangeKind, Digest, FileMode, LinkTarget, Outcome, PathChange, RefUpdate};
use assent_workspace::{Blobs, Commit, Entry, Error, Kind, Landing, RelPath, Result, Target, Workspace};

pub fn action_of(landing: &Landing, blobs: &Blobs) -> Result<Action> {
    let mut changes: Vec<PathChange> = landing.entries().iter().map(change_of).collect();
    for link in landing.links() {
        let target = Some(match &link.target {
            Target::Inside(path) => LinkTarget::Inside(text(path)),
            Target::Outside | Target::Loop => LinkTarget::Outside,
        });
        match landing.entries().binary_search_by(|entry| entry.path.cmp(&link.path)) {
            Ok(index) => changes[index].link = target,
            Err(_) => changes.push(PathChange { link: target, ..plain(text(&link.path), ChangeKind::Redirected) }),
        }
    }
    changes.extend(landing.new_folders().iter().map(|folder| plain(stand_in(folder), ChangeKind::Added)));
    changes.extend(committed(landing.commits(), blobs)?);
    for link in changes.iter_mut().filter_map(|change| change.link.as_mut()) {
        if let LinkTarget::Inside(target) = link
            && RelPath::new(&target).is_some_and(|path| landing.hides(&path))
        {
            *link = LinkTarget::Hidden(std::mem::take(target));
        }
    }
    let moved = |update: &assent_workspace::RefUpdate| RefUpdate {
        name: update.name.clone(),
        old: update.old.clone(),
        new: Some(update.new.clone()),
        force: false,
    };
    let (change, tree) = (Digest(landing.change_digest()), Digest(landing.tree_digest()));
    Ok(Action::Land(assent_core::Landing { changes, refs: landing.refs().iter().map(moved).collect(), change, tree }))
}

/// An empty folder is judged by what could be put into it.
pub fn stand_in(folder: &RelPath) -> String {
    format!("{}/(empty)", text(folder))
}

/// `permit` is for [`action_of`] this landing.
pub fn land(permit: Permit, workspace: &Workspace, label: &str, landing: &Landing) -> Result<()> {
    let landed = workspace.land(label, landing);
    permit.finish(match &landed {
        Ok(()) => Outcome::succeeded("landed"),
        Err(error @ Error::Unsettled(_)) => Outcome::indeterminate(error),
        Err(error) => Outcome::failed(error),
    });
    landed
}

/// What each commit changes.
pub(crate) fn committed(commits: &[Commit], blobs: &Blobs) -> Result<Vec<PathChange>> {
    let entries = commits.iter().flat_map(|commit| commit.entries.iter().map(move |entry| (commit, entry)));
    let describe = |(commit, entry): (&Commit, &Entry)| {
        let link = entry.after.filter(|version| version.kind == Kind::Symlink);
        let link = link.map(|version| blobs.read(&version.blob)).transpose()?;
        let link = link.map(|target| resolve(&text(&entry.path), &String::from_utf8_lossy(&target)));
        Ok(PathChange { link, commit: Some(commit.id.clone()), ..change_of(entry) })
    };
    entries.map(describe).collect()
}

/// The commit's other links are not at hand, so a step back out of a name, which may itself be a link, counts as leaving.
fn resolve(link: &str, target: &str) -> LinkTarget {
    let mut parts: Vec<&str> = link.split('/').collect();
    parts.pop();
    let mut has_descended = false;
    for part in target.split('/').filter(|part| !["", "."].contains(part)) {
        if part != ".." {
            has_descended = true;
            parts.push(part);
        } else if has_descended || parts.pop().is_none() {
            return LinkTarget::Outside;
        }
    }
    if target.starts_with('/') { LinkTarget::Outside } else { LinkTarget::Inside(parts.join("/")) }
}

fn change_of(entry: &Entry) -> PathChange {
    let change = match (entry.before, entry.after) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    };
    let mode = entry.after.map(|version| match version.kind {
        Kind::File => FileMode::File,
        Kind::Executable => FileMode::Executable,
        Kind::Symlink => FileMode::Symlink,
        Kind::Submodule => FileMode::Submodule,
    });
    PathChange { mode, ..plain(text(&entry.path), change) }
}

fn plain(path: String, change: ChangeKind) -> PathChange {
    PathChange { path, change, mode: None, link: None, commit: None }
}

fn text(path: &RelPath) -> String {
    path.as_path().to_string_lossy().into_owned()
}
