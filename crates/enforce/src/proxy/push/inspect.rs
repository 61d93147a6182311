//! From a pack to what it would bring to the remote.

use std::collections::HashMap;
use std::fs::File;

use assent_core::{Digest, Push, RefUpdate};
use assent_workspace::{Commit, Entry, Quarantine, Workspace};

use super::protocol::{Advertisement, Order};
use super::{Refusal, unexaminable};

/// The content of a push, for its gates.
#[derive(Default)]
pub struct Pushed {
    /// `None` for an LFS object.
    pub quarantine: Option<Quarantine>,
    /// Those that the remote lacks, parents first.
    pub commits: Vec<Commit>,
    /// What leaves beside the commits, each as a new file: tags, push options, an LFS object.
    pub extras: Vec<Entry>,
    /// Text that only the secret scan needs: names, and the commits' headers.
    pub fine_print: Vec<Entry>,
    /// For each pushed id, the commit that stands for the tree without the change, if there is one.
    pub tips: HashMap<String, Option<String>>,
}

pub(super) struct Inspection<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) quarantine: Quarantine,
    pub(super) repo: String,
    pub(super) address: String,
    pub(super) order: &'a Order,
    pub(super) remote: &'a Advertisement,
}

impl Inspection<'_> {
    pub(super) fn run(self, pack: Option<File>) -> Result<(Push, Pushed), Refusal> {
        let Self { workspace, quarantine, repo, address, order, remote } = self;
        if let Some(pack) = pack {
            quarantine.add_pushed(pack).map_err(unexaminable)?;
        }
        let tips = order.tips();
        let peeled = quarantine.peel(&tips).map_err(unexaminable)?;
        let moved = order.updates.iter().filter(|update| update.new.is_some());
        if let Some((update, _)) = moved.zip(&peeled).find(|(_, found)| found.commit.is_none()) {
            return Err(Refusal::forbidden(format!(
                "{} would point at a tree or a file, which no gate can judge. Push a commit, or a tag of one.",
                update.name
            )));
        }
        let commits = quarantine.new_commits(&tips, &remote.known()).map_err(unexaminable)?;
        let shallow = quarantine.shallow();
        if let Some(cut) = commits.iter().find(|commit| shallow.contains(&commit.id)) {
            return Err(unexaminable(format!(
                "the project is a shallow clone that ends at {:.10}, which the remote lacks; ask the user to run `git fetch --unshallow`",
                cut.id
            )));
        }

        let with_force = |update: &RefUpdate| {
            let ends = update.old.as_ref().zip(update.new.as_ref());
            let force = ends.is_some_and(|(old, new)| !quarantine.is_ancestor(old, new));
            RefUpdate { force, ..update.clone() }
        };
        let refs: Vec<RefUpdate> = order.updates.iter().map(with_force).collect();
        let first_parents: HashMap<&String, Option<&String>> =
            commits.iter().map(|commit| (&commit.id, commit.parents.first())).collect();
        let base = |(update, tip): (&RefUpdate, &assent_workspace::Peeled)| {
            let mut base = update.old.as_ref().filter(|_| !update.force).or(tip.commit.as_ref())?;
            while let Some(parent) = first_parents.get(base) {
                base = (*parent)?;
            }
            Some(base.clone())
        };
        let moved = refs.iter().filter(|update| update.new.is_some());
        let tips = tips.into_iter().zip(moved.zip(&peeled).map(base)).collect();

        let changes = crate::landing::committed(&commits, workspace.blobs()).map_err(unexaminable)?;
        let names = refs.iter().map(|update| &update.name).chain(changes.iter().map(|c| &c.path));
        let keep = |texts: [(&str, String); 2]| {
            let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
            (texts.map(|(name, text)| workspace.loose_entry(name, text.as_bytes(), text.len() as u64)))
                .collect::<Result<Vec<_>, _>>()
                .map_err(unexaminable)
        };
        let extras = keep([
            ("(push options)", as_lines(&order.options)),
            ("(tags)", as_lines(peeled.iter().flat_map(|found| &found.tags))),
        ])?;
        let fine_print = keep([
            ("(commit headers)", quarantine.headers(&commits).map_err(unexaminable)?),
            ("(ref and file names)", as_lines(names)),
        ])?;

        let ids: Vec<&String> = commits.iter().map(|commit| &commit.id).collect();
        let covered = serde_json::to_vec(&("push", address, &refs, ids, &order.options));
        let push = Push {
            repo,
            refs,
            changes,
            options: order.options.clone(),
            change: Digest::of(covered.map_err(unexaminable)?),
        };
        Ok((push, Pushed { quarantine: Some(quarantine), commits, extras, fine_print, tips }))
    }
}

fn as_lines<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().flat_map(|text| [text, "\n"]).collect()
}
