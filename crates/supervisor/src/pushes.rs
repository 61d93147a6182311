//! Gives a sandbox's proxy its push gate, and keeps the diff of a push that waits for a person.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use assent_core::{Action, Push, RefUpdate, Subject};
use assent_enforce::proxy::{OwnSsh, PushConfig, Pushed, SshSettings};
use assent_gates::Changes;
use assent_workspace::{Blobs, Slot};

use crate::examiner::Material;
use crate::site::private_folder;
use crate::{Site, Supervisor};

const KEEP_DIFFS: Duration = Duration::from_hours(30 * 24);

/// Makes git use `program` in place of ssh.
pub(crate) fn variables(program: PathBuf) -> [(String, String); 2] {
    let command = format!("{} git-ssh", program.display());
    [("GIT_SSH_COMMAND".into(), command), ("GIT_SSH_VARIANT".into(), "ssh".into())]
}

impl Supervisor {
    pub(crate) fn push_config(&self, subject: &Subject) -> PushConfig {
        let (supervisor, site) = (self.clone(), self.site.clone());
        let own: OwnSsh = Box::new(move || site.own_ssh());
        PushConfig {
            workspace: self.workspace.clone(),
            examine: Box::new(move |pushed| supervisor.examiner(Material::Push(pushed))),
            spool_folder: self.site.state(""),
            held: Arc::default(),
            ssh: SshSettings {
                own: (subject.responsible == self.site.user).then_some(own),
                known_hosts: self.site.user_home.join(".ssh/known_hosts"),
            },
        }
    }

    /// The quarantine goes with the push, but the request may stay open for long.
    pub(crate) fn keep_diff(&self, push: &Push, pushed: &Pushed) -> Result<()> {
        let folder = private_folder(self.site.state("pushes"))?;
        for old in fs::read_dir(&folder)?.flatten() {
            if old.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP_DIFFS) {
                fs::remove_file(old.path())?;
            }
        }
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        fs::write(&file, self.push_diff(push, pushed)?)?;
        Ok(file.persist(self.site.diff_path(push)).map(drop)?)
    }

    pub(crate) fn push_diff(&self, push: &Push, pushed: &Pushed) -> Result<Vec<u8>> {
        let describe = |update: &RefUpdate| {
            let [old, new] = [&update.old, &update.new].map(|id| id.as_deref().unwrap_or("nothing"));
            let how = if update.force { ", by force" } else { "" };
            format!("{}: {old:.10} to {new:.10}{how}\n", update.name).into_bytes()
        };
        let diff = changes(pushed, self.workspace.blobs()).diff(&self.workspace)?;
        Ok(push.refs.iter().flat_map(describe).chain(diff).collect())
    }
}

impl Site {
    /// The refs of a push that has waited for a person, then each commit with its diff.
    pub fn diff_of_push(&self, action: &Action) -> Option<Vec<u8>> {
        let Action::Push(push) = action else { return None };
        fs::read(self.diff_path(push)).ok()
    }

    fn diff_path(&self, push: &Push) -> PathBuf {
        self.state("pushes").join(format!("{}.diff", push.change))
    }

    /// In git's own order. The user's repository is the one that no agent can configure.
    fn own_ssh(&self) -> String {
        let configured = || {
            let mut git = Command::new("git");
            git.args(["-c", "safe.bareRepository=explicit", "config", "core.sshCommand"]);
            git.current_dir(self.root()).stdin(Stdio::null());
            let line = String::from_utf8(git.output().ok()?.stdout).ok()?;
            Some(line.trim().to_owned()).filter(|line| !line.is_empty())
        };
        let variable = |name| self.environment.get(name).filter(|value| !value.is_empty());
        let program = || Some(shlex::try_quote(variable("GIT_SSH")?).ok()?.into_owned());
        (variable("GIT_SSH_COMMAND").cloned().or_else(configured).or_else(program)).unwrap_or_else(|| "exec ssh".into())
    }
}

pub(crate) fn changes<'a>(pushed: &'a Pushed, blobs: &'a Blobs) -> Changes<'a> {
    Changes { blobs, entries: &pushed.extras, commits: &pushed.commits, refs: &[] }
}

/// A reviewer's content is the push as a whole, and its copy holds the last new commit.
pub(crate) fn lay_out(pushed: &Pushed, slot: &mut Slot, content: &str) -> Result<()> {
    let last = pushed.commits.last().map(|commit| commit.id.as_str());
    let Some(commit) = pushed.tips.contains_key(content).then_some(content).or(last) else {
        return Ok(slot.lay_out_project()?);
    };
    lay_out_commit(pushed, slot, commit)
}

/// Says whether there is a tree without the change.
pub(crate) fn lay_out_base(pushed: &Pushed, slot: &mut Slot, tip: &str) -> Result<bool> {
    let Some(Some(base)) = pushed.tips.get(tip) else { return Ok(false) };
    lay_out_commit(pushed, slot, base).map(|()| true)
}

fn lay_out_commit(pushed: &Pushed, slot: &mut Slot, commit: &str) -> Result<()> {
    let quarantine = pushed.quarantine.as_ref().context("the push has no commits")?;
    Ok(slot.lay_out_commit(quarantine, commit).map(drop)?)
}
