//! Entries as a patch that `git apply` takes.

use std::io::{self, BufWriter, Seek, Write};

use crate::error::{At, Result};
use crate::git::Scratch;
use crate::path::as_path;
use crate::{Blobs, Entry, Kind, RelPath, Version, Workspace};

#[derive(Clone, Debug, Default)]
pub struct Diff {
    /// The lines are the files' own bytes: escape control characters before showing them.
    pub text: Vec<u8>,
    pub files: Vec<FileDiff>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDiff {
    pub path: RelPath,
    pub renamed_from: Option<RelPath>,
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
}

impl Workspace {
    /// A git-style diff of the entries of a change, landing or commit, with renames, modes and
    /// binary patches. No setting or `.gitattributes` file affects it.
    pub fn diff(&self, entries: &[Entry]) -> Result<Diff> {
        if entries.is_empty() {
            return Ok(Diff::default());
        }
        let scratch = Scratch::new(self)?;
        let mut stream = tempfile::tempfile_in(scratch.path("")).at(scratch.path(""))?;
        write_trees(&mut BufWriter::new(&stream), self.blobs(), entries).at(scratch.path(""))?;
        stream.rewind().at(scratch.path(""))?;
        // The pack is read twice and dropped, and making it small would take most of the time.
        let import = scratch.git(&["fast-import", "--quiet", "--depth=0"]).env("GIT_CONFIG_COUNT", "1");
        import
            .env("GIT_CONFIG_KEY_0", "pack.compression")
            .env("GIT_CONFIG_VALUE_0", "0")
            .input_file(stream)
            .output()?;
        let diff = |format: [&str; 2]| {
            scratch.git(&["diff-tree", "-r", "-M", format[0], format[1], "before", "after"]).output()
        };
        Ok(Diff { text: diff(["--patch", "--binary"])?, files: counts(&diff(["--numstat", "-z"])?) })
    }
}

/// A `fast-import` stream of two commits, `before` and `after`.
fn write_trees(stream: &mut impl Write, blobs: &Blobs, entries: &[Entry]) -> io::Result<()> {
    for branch in ["before", "after"] {
        write!(stream, "commit refs/heads/{branch}\ncommitter Assent <> 0 +0000\ndata 0\n")?;
        for entry in entries {
            let Some(Version { blob, kind }) = (if branch == "before" { entry.before } else { entry.after }) else {
                continue;
            };
            let path: String = entry.path.as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
            let mut content = blobs.open(&blob).map_err(io::Error::other)?;
            if kind == Kind::Submodule {
                writeln!(stream, "M {} {} \"{path}\"", kind.git_mode(), io::read_to_string(content)?)?;
            } else {
                writeln!(stream, "M {} inline \"{path}\"\ndata {}", kind.git_mode(), content.metadata()?.len())?;
                io::copy(&mut content, stream)?;
            }
        }
    }
    stream.flush()
}

/// Each record is two counts and a path, or two counts and then the paths of a rename.
fn counts(numstat: &[u8]) -> Vec<FileDiff> {
    let mut fields = numstat.split(|&byte| byte == 0);
    let path = |bytes: &[u8]| RelPath::new(as_path(bytes));
    let count = |bytes: &[u8]| std::str::from_utf8(bytes).ok()?.parse::<usize>().ok();
    let next = || {
        let mut parts = fields.next()?.splitn(3, |&byte| byte == b'\t');
        let (added, removed) = (count(parts.next()?), count(parts.next()?));
        let (renamed_from, path) = match parts.next()? {
            b"" => (path(fields.next()?), path(fields.next()?)?),
            name => (None, path(name)?),
        };
        Some(FileDiff {
            path,
            renamed_from,
            added: added.unwrap_or(0),
            removed: removed.unwrap_or(0),
            binary: added.is_none(),
        })
    };
    std::iter::from_fn(next).collect()
}
