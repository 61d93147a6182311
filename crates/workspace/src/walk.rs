//! The parallel stat walk that brings a tree up to date with the disk.
//!
//! A folder whose stamp holds is not listed or matched against rules again, and a file whose stamp
//! holds is not read again.

use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;
use rustix::fd::OwnedFd;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::error::{At, Error, Result};
use crate::limits::{self, Meter};
use crate::rules::{self, Candidate, Inputs, Rules, Scope};
use crate::stamp::Stamp;
use crate::tree::{Class, Dir, Item, Node};
use crate::{BlobId, Blobs, Kind, RelPath, Reveal, Version, Why, fs};

#[derive(Clone, Copy)]
pub enum Side<'a> {
    /// The user's tree, under its own rules.
    Project { reveal: Option<&'a Reveal>, rules_changed: bool },
    /// A slot, under the rules of its base. With `keep` off, the walk only finds what is still intact.
    Slot { base: &'a Dir, keep: bool },
}

/// Updates `tree`, which was right at the time `taken`. Says whether it is worth saving.
pub fn walk(root: &OwnedFd, tree: &mut Dir, taken: i64, side: Side, inputs: &Inputs, blobs: &Blobs) -> Result<bool> {
    let walk = Walk {
        side,
        taken,
        blobs,
        rules: Rules::new(inputs, blobs),
        changed: AtomicBool::new(false),
        sources: Meter::new(limits::SOURCE),
        left_out: Meter::new(limits::LEFT_OUT),
    };
    let (base, rules_changed) = match side {
        Side::Project { rules_changed, .. } => (None, rules_changed),
        Side::Slot { base, .. } => (Some(base), false),
    };
    let (path, scope) = (RelPath::default(), walk.rules.outermost());
    let place = Place { path: &path, scope: &scope, base, depth: 0, rules_changed, ignored: false, revealed: false };
    walk.folder(root, tree, place)?;
    Ok(walk.changed.into_inner())
}

struct Walk<'a> {
    side: Side<'a>,
    taken: i64,
    blobs: &'a Blobs,
    rules: Rules<'a>,
    changed: AtomicBool,
    sources: Meter,
    left_out: Meter,
}

/// What a folder inherits from those above it.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a RelPath,
    scope: &'a Scope<'a>,
    base: Option<&'a Dir>,
    depth: usize,
    rules_changed: bool,
    ignored: bool,
    revealed: bool,
}

impl Walk<'_> {
    fn folder(&self, fd: &OwnedFd, dir: &mut Dir, place: Place) -> Result<()> {
        let stamp = Stamp::of(fd).at(place.path)?;
        let relist = !self.holds(dir.stamp, stamp);
        if relist {
            dir.stamp = stamp;
            dir.nodes = relisted(std::mem::take(&mut dir.nodes), fs::list(fd).at(place.path)?);
        }
        let rules_changed =
            (self.in_project() && self.reread_ignore_file(fd, dir).at(place.path)?) || place.rules_changed;
        let ignore_file =
            if self.in_project() { dir.ignore_file } else { place.base.and_then(|base| base.ignore_file) };
        let scope = place.scope.enter(place.path, ignore_file.map(|(_, blob)| blob));
        let place = Place { scope: &scope, rules_changed, ..place };
        if relist || rules_changed {
            self.changed.store(true, Relaxed);
            dir.nodes.iter_mut().try_for_each(|node| self.classify(fd, node, place))?;
        }
        let batch = if dir.nodes.iter().any(|node| node.is_dir) { 1 } else { 256 };
        dir.nodes.par_iter_mut().with_min_len(batch).try_for_each(|node| self.node(fd, node, place))
    }

    fn reread_ignore_file(&self, fd: &OwnedFd, dir: &mut Dir) -> io::Result<bool> {
        const NAME: &[u8] = b".gitignore";
        let old = dir.ignore_file;
        let stamp = dir.child(NAME).and_then(|_| Stamp::at(fd, NAME).ok());
        dir.ignore_file = match (stamp.filter(|stamp| stamp.file_type() == FileType::RegularFile), old) {
            (None, _) => None,
            (Some(stamp), Some((known, _))) if self.holds(known, stamp) => old,
            (Some(stamp), _) => {
                self.changed.store(true, Relaxed);
                Some((stamp, self.blobs.put(&fs::read_text(fd, NAME)?)?))
            }
        };
        Ok(dir.ignore_file.map(|(_, blob)| blob) != old.map(|(_, blob)| blob))
    }

    fn classify(&self, fd: &OwnedFd, node: &mut Node, place: Place) -> Result<()> {
        let in_base = place.base.and_then(|base| base.child(&node.name)).filter(|base| base.is_dir == node.is_dir);
        if let Some(base) = in_base {
            (node.class, node.ignored) = (base.class, base.ignored);
            return Ok(());
        }
        let (path, exists) = (place.path.join(&node.name), |path: &[u8]| Stamp::at(fd, path).is_ok());
        let candidate = Candidate {
            path: &path,
            name: &node.name,
            is_dir: node.is_dir,
            in_ignored: place.ignored,
            exists: &exists,
        };
        let (mut class, ignored) = self.rules.classify(place.scope, &candidate)?;
        if self.in_project() && class == Class::Untracked && !node.is_dir && rules::is_secret_name(&node.name) {
            class = Class::Secret;
        }
        // A file that has become untracked must be read again, to see whether it is a key.
        if self.in_project() && class == Class::Untracked && node.class != class && !node.is_dir {
            node.item = Item::Unread(None);
        }
        (node.class, node.ignored) = (class, ignored);
        Ok(())
    }

    fn node(&self, fd: &OwnedFd, node: &mut Node, place: Place) -> Result<()> {
        // Files that a change or commit laid out must not stay on as a later run's dependencies.
        if node.class == Class::Warm && node.dir().is_some() && !self.in_project() {
            node.class = Class::Cache;
        }
        let hidden = matches!(node.class, Class::Ignored | Class::Secret);
        let revealed = hidden && self.reveals(node, place);
        let wanted = match (node.class, self.side) {
            (Class::Warm | Class::Cache | Class::Barred, _) => false,
            (_, Side::Project { reveal, .. }) => !hidden || revealed || (node.is_dir && reveal.is_some()),
            (_, Side::Slot { keep, .. }) => keep || !matches!(node.item, Item::Unread(_)),
        };
        let outcome = match (wanted, node.is_dir) {
            (false, _) => self.skip(node, None),
            (true, true) => self.subfolder(fd, node, Place { revealed, ..place }),
            (true, false) => self.file(fd, node, place),
        };
        // The user keeps working during a walk, and has files that belong to others.
        let Err(Error::Io { cause, .. }) = &outcome else { return outcome };
        match Errno::from_io_error(cause) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL) => self.skip(node, Some(Why::Special)),
            Some(Errno::ACCESS) => self.skip(node, Some(Why::Unreadable)),
            _ => outcome,
        }
    }

    fn subfolder(&self, fd: &OwnedFd, node: &mut Node, place: Place) -> Result<()> {
        if place.depth >= limits::DEPTH {
            return self.skip(node, Some(Why::TooDeep));
        }
        if node.dir().is_none() {
            if !self.admit(node, 0)? {
                return self.skip(node, Some(Why::TooLarge));
            }
            node.item = Item::Dir(Box::default());
        }
        let path = place.path.join(&node.name);
        let inner = if self.in_project() { fs::open_dir(fd, &node.name) } else { fs::force_dir(fd, &node.name) };
        let base = place.base.and_then(|base| base.child(&node.name)?.dir());
        let place = Place { path: &path, base, depth: place.depth + 1, ignored: node.ignored, ..place };
        let Item::Dir(dir) = &mut node.item else { return Ok(()) };
        self.folder(&inner.at(&path)?, dir, place)
    }

    fn file(&self, fd: &OwnedFd, node: &mut Node, place: Place) -> Result<()> {
        let stamp = Stamp::at(fd, &node.name).or_else(|error| Err(error).at(place.path.join(&node.name)))?;
        if matches!(node.item, Item::File(known, _) if self.holds(known, stamp)) {
            return Ok(());
        }
        if !matches!(stamp.file_type(), FileType::RegularFile | FileType::Symlink) {
            return self.skip(node, Some(Why::Special));
        }
        if stamp.size > limits::FILE_BYTES || !self.admit(node, stamp.size)? {
            return self.skip(node, Some(Why::TooLarge));
        }
        let version = self.read(fd, node, stamp, place).at(place.path.join(&node.name))?;
        node.item = version.map_or(Item::Unread(None), |version| Item::File(stamp, version));
        self.changed.store(true, Relaxed);
        Ok(())
    }

    /// `None` for a private key that stays hidden.
    fn read(&self, fd: &OwnedFd, node: &mut Node, stamp: Stamp, place: Place) -> io::Result<Option<Version>> {
        if stamp.file_type() == FileType::Symlink {
            return Ok(Some(Version { blob: self.blobs.put(&fs::read_link(fd, &node.name)?)?, kind: Kind::Symlink }));
        }
        if !self.in_project() && stamp.mode & 0o400 == 0 {
            fs::grant(fd, &node.name, FileType::RegularFile, 0o600)?;
        }
        let (mut file, _) = fs::open_file(fd, &node.name)?;
        if self.in_project() && node.class == Class::Untracked {
            let mut start = Vec::with_capacity(16 << 10);
            (&file).take(16 << 10).read_to_end(&mut start)?;
            if rules::is_private_key(&node.name, &start) {
                node.class = Class::Secret;
                if !self.reveals(node, place) {
                    return Ok(None);
                }
            }
            file.rewind()?;
        }
        let blob = match self.side {
            Side::Slot { keep: false, .. } => BlobId::of_stream(file.take(stamp.size))?,
            _ => self.blobs.put_stream(file, stamp.size)?,
        };
        Ok(Some(Version { blob, kind: Kind::of_file(stamp.mode) }))
    }

    /// Too much ignored output is only not kept; too many sources end the walk.
    fn admit(&self, node: &Node, bytes: u64) -> Result<bool> {
        if node.class == Class::Ignored && !self.in_project() {
            return Ok(self.left_out.admit(bytes));
        }
        if self.sources.admit(bytes) {
            return Ok(true);
        }
        let what = if self.in_project() { "the project" } else { "the change" };
        Err(Error::TooLarge(format!(
            "{what} has more than {}; list generated files and data in .gitignore",
            self.sources
        )))
    }

    fn skip(&self, node: &mut Node, why: Option<Why>) -> Result<()> {
        if !matches!(node.item, Item::Unread(known) if known == why) {
            node.item = Item::Unread(why);
            self.changed.store(true, Relaxed);
        }
        Ok(())
    }

    fn reveals(&self, node: &Node, place: Place) -> bool {
        let Side::Project { reveal: Some(reveal), .. } = self.side else { return false };
        place.revealed || reveal(place.path.join(&node.name).as_path())
    }

    fn holds(&self, known: Stamp, found: Stamp) -> bool {
        known == found && known.settled(self.taken)
    }

    fn in_project(&self) -> bool {
        matches!(self.side, Side::Project { .. })
    }
}

/// The nodes for a new listing, keeping what is known of the names that remain.
fn relisted(old: Vec<Node>, names: Vec<(Vec<u8>, bool)>) -> Vec<Node> {
    let mut old = old.into_iter().peekable();
    let node = |(name, is_dir): (Vec<u8>, bool)| {
        while old.next_if(|node| node.name < name).is_some() {}
        let known = old.next_if(|node| node.name == name && node.is_dir == is_dir);
        known.unwrap_or(Node { name, is_dir, class: Class::Untracked, ignored: false, item: Item::Unread(None) })
    };
    names.into_iter().map(node).collect()
}
