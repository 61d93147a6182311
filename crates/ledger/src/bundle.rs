//! The export bundle: plain files that a stranger can verify without a database.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sha2::Digest;

use crate::error::{At, refuse_newer};
use crate::files::{self, CHECKPOINT};
use crate::merkle::{self, GROUP, Groups, Hash, Tree};
use crate::store::Direction;
use crate::verify::Milestones;
use crate::{Checkpoint, Damage, DamageKind, Error, FORMAT, Ledger, Lineage, Pins, Report, Result, VerifierKey};

/// The file in a bundle that holds one record a line.
pub const BUNDLE_RECORDS: &str = "records.jsonl";
/// Present once the key has been rotated.
const KEYS: &str = "keys";
const KEY: &str = "verifier.key";
/// A version line, then the hash of each group of records. They combine to the signed root.
const GROUPS: &str = "groups";
const VERSION_PREFIX: &str = "assent-bundle ";
const FILES: [&str; 5] = [BUNDLE_RECORDS, GROUPS, KEY, KEYS, CHECKPOINT];

const BUFFER_BYTES: usize = 128 << 10;

impl Ledger {
    /// Signs the ledger and writes all that the checkpoint covers to `dir`.
    ///
    /// An earlier bundle is evidence, so it is never overwritten.
    pub fn export(&self, dir: impl AsRef<Path>) -> Result<Checkpoint> {
        self.export_signed(dir.as_ref(), self.durable_checkpoint()?)
    }

    /// The same for a copy of another ledger's records, under that ledger's keys and signature.
    pub fn export_signed(&self, dir: &Path, (keys, checkpoint): (Lineage, Checkpoint)) -> Result<Checkpoint> {
        let paths = FILES.map(|name| dir.join(name));
        if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::BundleExists(path.clone()));
        }
        files::create_dir(dir)?;
        // Of two exports that race, only the one that creates this file goes on.
        let records = Output::create(dir, BUNDLE_RECORDS)?;
        if let Err(error) = self.write_bundle(dir, records, &keys, &checkpoint) {
            paths.iter().for_each(|path| drop(fs::remove_file(path)));
            return Err(error);
        }
        Ok(checkpoint)
    }

    fn write_bundle(&self, dir: &Path, mut records: Output, keys: &Lineage, checkpoint: &Checkpoint) -> Result<()> {
        let mut groups = Output::create(dir, GROUPS)?;
        groups.line(format!("{VERSION_PREFIX}{FORMAT}"))?;
        let mut write_group = |hash: Option<Hash>| hash.map_or(Ok(()), |hash| groups.line(merkle::encode(&hash)));
        let mut tree = Groups::default();
        self.reader().walk(0..checkpoint.size(), Direction::Forward, |_, record| {
            records.line(record.bytes)?;
            write_group(tree.push(record.leaf)).map(ControlFlow::Continue)
        })?;
        write_group(tree.partial())?;
        if tree.root() != checkpoint.root() {
            return Err(Damage::rewritten(checkpoint.size()).into());
        }
        records.finish()?;
        groups.finish()?;
        let rotated = (!keys.handovers.is_empty()).then(|| (KEYS, keys.to_string()));
        let signed = [(KEY, keys.current().to_string()), (CHECKPOINT, checkpoint.to_string())];
        for (name, text) in rotated.into_iter().chain(signed) {
            let mut file = Output::create(dir, name)?;
            file.line(text.trim_end())?;
            file.finish()?;
        }
        files::sync(dir)
    }
}

struct Output {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Output {
    fn create(dir: &Path, name: &str) -> Result<Self> {
        let path = dir.join(name);
        let file = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&path).at(&path)?);
        Ok(Self { path, file })
    }

    fn line(&mut self, line: impl AsRef<[u8]>) -> Result<()> {
        self.file.write_all(line.as_ref()).and_then(|()| self.file.write_all(b"\n")).at(&self.path)
    }

    fn finish(mut self) -> Result<()> {
        self.file.flush().and_then(|()| self.file.get_ref().sync_all()).at(&self.path)
    }
}

/// Checks every byte of an exported bundle, in constant memory.
pub fn verify_bundle(dir: impl AsRef<Path>, pins: &Pins) -> Result<Report> {
    let dir = dir.as_ref();
    fs::read_dir(dir).at(dir)?;
    pins.report(|report| {
        let mut listed = GroupList::open(dir)?;
        let key = parse_file(dir, KEY, |text| VerifierKey::parse(text.strip_suffix('\n')?))?;
        let checkpoint = parse_file(dir, CHECKPOINT, Checkpoint::parse)?;
        checkpoint.check(&key)?;
        let keys = match dir.join(KEYS).symlink_metadata() {
            Ok(_) => parse_file(dir, KEYS, |text| Lineage::parse(text).filter(|keys| *keys.current() == key))?,
            Err(_) => key.into(),
        };
        pins.check_identity(&keys, &checkpoint)?;

        let mut pinned = Milestones::new(&keys, &pins.checkpoints);
        let mut tree = Groups::default();
        let ends_cleanly = hash_lines(open(dir, BUNDLE_RECORDS)?, |leaf| {
            let group = tree.push(leaf);
            pinned.pass(tree.size(), || tree.root());
            group.inspect(|group| listed.compare(group));
        })
        .at(&dir.join(BUNDLE_RECORDS))?;
        tree.partial().inspect(|group| listed.compare(group));
        report.size = tree.size();

        let located = listed.finish(&checkpoint);
        if !ends_cleanly || tree.size() != checkpoint.size() || tree.root() != checkpoint.root() {
            let whole = tree.size() - u64::from(!ends_cleanly && tree.size() <= checkpoint.size());
            let sound = located.map(|sound| sound.min(whole));
            return Err(diagnose(whole, checkpoint.size(), sound).into());
        }
        located.ok_or_else(|| Damage::unreadable(GROUPS))?;
        Ok(pinned.check(tree.size())?)
    })
}

/// Names the damage, given how many leading records are known to be sound.
fn diagnose(size: u64, signed: u64, sound: Option<u64>) -> Damage {
    match sound {
        // The groups cannot tell a short cut from a deletion near the end: the range holds both.
        Some(sound) if size < signed && size < sound + GROUP => Damage::truncated(size, signed).within(sound..signed),
        Some(sound) => Damage::changed(sound..size.max(signed), size, signed),
        None => Damage::rewritten(signed),
    }
}

/// Hashes each line without holding it, and returns whether the last one ended with a newline.
fn hash_lines(mut input: impl BufRead, mut visit: impl FnMut(Hash)) -> io::Result<bool> {
    let mut hasher = merkle::leaf_hasher();
    let mut at_line_start = true;
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            if !at_line_start {
                visit(hasher.finalize().into());
            }
            return Ok(at_line_start);
        }
        let newline = memchr::memchr(b'\n', buffer);
        let length = newline.unwrap_or(buffer.len());
        hasher.update(&buffer[..length]);
        at_line_start = newline.is_some();
        if at_line_start {
            visit(std::mem::replace(&mut hasher, merkle::leaf_hasher()).finalize().into());
        }
        input.consume(length + usize::from(at_line_start));
    }
}

/// The side file, read in step with the records.
struct GroupList {
    file: BufReader<File>,
    /// The tree over the hashes read so far.
    tree: Tree,
    /// How many groups matched before the first that did not.
    matched: u64,
    malformed: bool,
}

impl GroupList {
    fn open(dir: &Path) -> Result<Self> {
        let file = open(dir, GROUPS)?;
        let mut list = Self { file, tree: Tree::default(), matched: 0, malformed: false };
        let version = list.line().and_then(|line| String::from_utf8(line).ok()).unwrap_or_default();
        if let Some(Ok(found)) = version.strip_prefix(VERSION_PREFIX).map(str::parse) {
            refuse_newer(dir, found)?;
        }
        list.malformed |= version != format!("{VERSION_PREFIX}{FORMAT}");
        Ok(list)
    }

    fn compare(&mut self, group: &Hash) {
        let in_step = self.matched == self.tree.size;
        if self.next().as_ref() == Some(group) && in_step {
            self.matched += 1;
        }
    }

    /// The number of leading records that are sound, if the list is the one that was signed.
    fn finish(mut self, checkpoint: &Checkpoint) -> Option<u64> {
        while self.next().is_some() {}
        let genuine = !self.malformed
            && self.tree.size == checkpoint.size().div_ceil(GROUP)
            && self.tree.root() == checkpoint.root();
        genuine.then_some((self.matched * GROUP).min(checkpoint.size()))
    }

    fn next(&mut self) -> Option<Hash> {
        let hash = merkle::decode(self.line()?);
        self.malformed |= hash.is_none();
        hash.inspect(|hash| self.tree.push(*hash))
    }

    fn line(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let read = self.file.by_ref().take(64).read_until(b'\n', &mut line);
        if matches!(read, Ok(0)) {
            return None;
        }
        self.malformed |= line.pop() != Some(b'\n');
        Some(line)
    }
}

fn open(dir: &Path, name: &str) -> Result<BufReader<File>> {
    let path = regular_file(dir, name)?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, File::open(&path).at(&path)?))
}

fn parse_file<T>(dir: &Path, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    let text = files::read_small(&regular_file(dir, name)?)?.unwrap_or_default();
    if text.ends_with("\r\n") {
        let detail = format!("`{name}` was given CRLF line endings; copy the bundle byte for byte");
        return Err(Damage::new(DamageKind::Unreadable, detail).into());
    }
    Ok(parse(&text).ok_or_else(|| Damage::unreadable(name))?)
}

/// A bundle comes from a stranger, and a pipe or device in it would never end.
fn regular_file(dir: &Path, name: &str) -> Result<PathBuf, Damage> {
    Some(dir.join(name)).filter(|path| path.is_file()).ok_or_else(|| Damage::unreadable(name))
}
