//! Where a pushed pack is checked, read and packed afresh. It borrows the project's objects, and writes to none.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Seek};

use super::command::{Git, failure};
use super::{Scratch, history, is_object_id};
use crate::error::{At, Result};
use crate::{Commit, Entry, Kind, RelPath, Version, Workspace};

/// Git's memory then depends on the largest object, not on the pack.
const SETTINGS: &str = "[core]\n\tbigFileThreshold = 16m\n\tdeltaBaseCacheLimit = 32m\n\
    \tpackedGitLimit = 128m\n\tpackedGitWindowSize = 16m\n[pack]\n\twindowMemory = 64m\n\tthreads = 2\n";
/// Just above the largest file, so that a small delta cannot unfold into anything bigger.
const LARGEST_ALLOCATION: &str = "1100m";
const TAG_DEPTH: usize = 16;

pub struct Quarantine {
    workspace: Workspace,
    scratch: Scratch,
    borrows: bool,
}

/// What an id leads to.
pub struct Peeled {
    /// `None` for a tree or a blob.
    pub commit: Option<String>,
    /// The whole text of each annotated tag on the way.
    pub tags: Vec<String>,
}

impl Workspace {
    /// `format` is `sha1` or `sha256`. The folder goes when the value is dropped.
    pub fn quarantine(&self, format: &str) -> Result<Quarantine> {
        let borrows = Scratch::format_of(self)?.is_some_and(|own| own == format);
        let scratch = Scratch::with_format(self, format, self.repo().filter(|_| borrows))?;
        let config = scratch.path("config");
        fs::write(&config, super::config::preamble(format) + SETTINGS).at(&config)?;
        Ok(Quarantine { workspace: self.clone(), scratch, borrows })
    }
}

impl Quarantine {
    /// Splits ids into those that are here and those that are not.
    pub fn sort_out(&self, ids: &[String]) -> Result<(Vec<String>, Vec<String>)> {
        let present: HashSet<String> = history::present(&self.scratch, ids)?.into_iter().collect();
        Ok(ids.iter().cloned().partition(|id| present.contains(id)))
    }

    /// The project's commits that a remote most likely has too, so that a fetch can leave them out.
    pub fn likely_shared(&self) -> Result<Vec<String>> {
        let Some(repo) = self.workspace.repo().filter(|_| self.borrows) else {
            return Ok(Vec::new());
        };
        let newest = ["--count=2048", "--sort=-committerdate", "--format=%(objectname)"];
        let tips = repo.git(&[&["for-each-ref"], &newest[..], &["refs/remotes"]].concat()).line()?;
        let recent = repo.git(&["rev-list", "--max-count=1024", "--branches", "--remotes"]).line()?;
        Ok(tips.lines().chain(recent.lines()).map(Into::into).collect())
    }

    /// The commits whose parents a shallow project lacks.
    pub fn shallow(&self) -> Vec<String> {
        let listed = fs::read_to_string(self.scratch.path("shallow")).unwrap_or_default();
        listed.lines().filter(|line| is_object_id(line)).map(Into::into).collect()
    }

    /// Old history may break rules that git has since adopted, so only its hashes are checked.
    pub fn add_fetched(&self, pack: File) -> Result<()> {
        self.git(&["index-pack", "--stdin", "--fix-thin"]).input_file(pack).output().map(drop)
    }

    pub fn add_pushed(&self, pack: File) -> Result<()> {
        let git = self.git(&["index-pack", "--stdin", "--fix-thin", "--strict"]);
        git.input_file(pack).output().map(drop)
    }

    pub fn peel(&self, ids: &[String]) -> Result<Vec<Peeled>> {
        history::check_ids(ids.iter().map(String::as_str))?;
        let mut peeled: Vec<_> = ids.iter().map(|_| Peeled { commit: None, tags: Vec::new() }).collect();
        let mut open: Vec<(usize, String)> = ids.iter().cloned().enumerate().collect();
        for _ in 0..TAG_DEPTH {
            if open.is_empty() {
                return Ok(peeled);
            }
            let input: String = open.iter().map(|(_, id)| format!("{id}\n")).collect();
            let kinds = self.git(&["cat-file", "--batch-check=%(objecttype)"]).input(input).line()?;
            let mut tags = Vec::new();
            for ((at, id), kind) in open.iter().zip(kinds.lines()) {
                match kind {
                    "commit" => peeled[*at].commit = Some(id.clone()),
                    "tag" => tags.push((*at, id.as_str())),
                    "tree" | "blob" => {}
                    _ => return Err(failure("cat-file", format!("object {id} was not sent"))),
                }
            }
            let ids: Vec<&str> = tags.iter().map(|(_, id)| *id).collect();
            let texts = history::read_texts(&self.scratch, &ids)?;
            let follow = |((at, _), (headers, message)): (&(usize, &str), (String, String))| {
                let first = headers.lines().next().and_then(|line| line.strip_prefix("object "));
                let target = first.unwrap_or_default().to_owned();
                peeled[*at].tags.push(format!("{headers}\n\n{message}"));
                (*at, target)
            };
            open = tags.iter().zip(texts).map(follow).collect();
        }
        Err(failure("cat-file", "tags are nested too deeply"))
    }

    /// False too when that cannot be shown.
    pub fn is_ancestor(&self, old: &str, new: &str) -> bool {
        history::check_ids([old, new]).is_ok() && self.git(&["merge-base", "--is-ancestor", old, new]).output().is_ok()
    }

    /// The commits that `tips` reach and `known` do not, parents first, with their content in the blob store. Known ids
    /// may be absent.
    pub fn new_commits(&self, tips: &[String], known: &[String]) -> Result<Vec<Commit>> {
        let commits = history::new_commits(&self.scratch, self.workspace.blobs(), tips, known)?;
        self.refuse_empty_folders(&commits)?;
        Ok(commits)
    }

    /// The distinct lines above the commits' messages, such as their authors.
    pub fn headers(&self, commits: &[Commit]) -> Result<String> {
        let ids: Vec<&str> = commits.iter().map(|commit| commit.id.as_str()).collect();
        let texts = history::read_texts(&self.scratch, &ids)?;
        let is_link = |line: &str| matches!(line.split_once(' '), Some(("tree" | "parent", id)) if is_object_id(id));
        let mut seen = HashSet::new();
        let lines = texts.iter().flat_map(|(headers, _)| headers.split_inclusive('\n'));
        let lines = lines.map(str::trim_end).filter(|line| !is_link(line) && seen.insert(*line));
        Ok(lines.flat_map(|line| [line, "\n"]).collect())
    }

    /// Exactly what `tips` reach and `known` do not, compressed anew so that no byte of the pushed pack goes on.
    pub fn pack(&self, tips: &[String], known: &[String], thin: bool) -> Result<File> {
        let folder = self.scratch.path("objects");
        let mut file = tempfile::tempfile_in(&folder).at(&folder)?;
        let mut args = vec!["pack-objects", "--revs", "--stdout", "-q", "--no-reuse-object"];
        args.extend(thin.then_some("--thin"));
        self.git(&args).input(history::range(&self.scratch, tips, known)?).write_to(&file)?;
        file.rewind().at(&folder)?;
        Ok(file)
    }

    pub(crate) fn files_of(&self, commit: &str) -> Result<Vec<(RelPath, Version)>> {
        history::check_ids([commit])?;
        let changes = history::between(&self.scratch, &history::empty_tree(&self.scratch)?, commit)?;
        let entries = history::entries(&self.scratch, self.workspace.blobs(), changes)?;
        Ok(entries.into_iter().filter_map(|entry| Some((entry.path, entry.after?))).collect())
    }

    /// No diff shows one, so no rule would see its name.
    fn refuse_empty_folders(&self, commits: &[Commit]) -> Result<()> {
        let empty = history::empty_tree(&self.scratch)?;
        let input: String = commits.iter().map(|commit| format!("{}\n", commit.id)).collect();
        let args = ["diff-tree", "--stdin", "--root", "-r", "-t", "-c", "--raw", "--no-abbrev"];
        let is_empty_folder = |line: &str| {
            let (facts, _) = line.split_once('\t').unwrap_or_default();
            facts.rsplit(' ').nth(1) == Some(empty.as_str())
        };
        match self.git(&args).input(input).line()?.lines().any(is_empty_folder) {
            true => Err(failure("diff-tree", "a commit adds an empty folder; put a file in it")),
            false => Ok(()),
        }
    }

    fn git(&self, args: &[&str]) -> Git {
        self.scratch.git(args).env("GIT_ALLOC_LIMIT", LARGEST_ALLOCATION)
    }
}

impl Workspace {
    /// Keeps content that leaves beside the files, so that gates can read it as a new file of that name.
    pub fn loose_entry(&self, name: &str, content: impl Read, size: u64) -> Result<Entry> {
        let path = RelPath::new(name).ok_or_else(|| crate::Error::BadLabel(name.into()))?;
        let blob = self.blobs().thrifty().put_stream(content, size).at(self.blobs().folder())?;
        Ok(Entry { path, before: None, after: Some(Version { blob, kind: Kind::File }) })
    }
}
