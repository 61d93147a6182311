//! Finding the project that a folder belongs to.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{At, Result};
use crate::path::as_path;

#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    pub(crate) git: Option<GitDirs>,
}

#[derive(Clone, Debug)]
pub(crate) struct GitDirs {
    /// Holds this work tree's `HEAD` and index.
    pub own: PathBuf,
    /// Holds the objects, refs and config. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl Project {
    /// The enclosing git work tree, else the folder itself. Starts no process.
    pub fn discover(cwd: &Path) -> Result<Self> {
        let cwd = cwd.canonicalize().at(cwd)?;
        let owner = cwd.metadata().at(&cwd)?.uid();
        // Anyone can plant a repository in a shared folder such as /tmp, to capture those beneath.
        let trusted = |folder: &&Path| {
            let ours = |uid| uid == owner || uid == rustix::process::geteuid().as_raw();
            *folder == cwd || folder.join(".git").symlink_metadata().is_ok_and(|meta| ours(meta.uid()))
        };
        let found = cwd.ancestors().filter(trusted).find_map(|folder| Some((folder.to_owned(), git_dirs(folder)?)));
        Ok(match found {
            Some((root, git)) => Self { root, git: Some(git) },
            None => Self { root: cwd, git: None },
        })
    }

    /// The folder itself, whatever encloses it.
    pub fn plain(folder: &Path) -> Result<Self> {
        Ok(Self { root: folder.canonicalize().at(folder)?, git: None })
    }

    /// Canonical and absolute.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_git(&self) -> bool {
        self.git.is_some()
    }
}

pub(crate) fn git_dirs(folder: &Path) -> Option<GitDirs> {
    let dot_git = folder.join(".git");
    let own = if dot_git.is_dir() { dot_git.canonicalize().ok()? } else { pointer(folder, ".git", b"gitdir:")? };
    let common = pointer(&own, "commondir", b"").unwrap_or_else(|| own.clone());
    (own.join("HEAD").is_file() && common.join("objects").is_dir()).then_some(GitDirs { own, common })
}

/// Follows a file that holds a path, which may be relative to the file's folder.
fn pointer(folder: &Path, name: &str, prefix: &[u8]) -> Option<PathBuf> {
    let text = crate::fs::read_text(crate::fs::open_root(folder).ok()?, name.as_bytes()).ok()?;
    folder.join(as_path(text.strip_prefix(prefix)?.trim_ascii())).canonicalize().ok()
}
