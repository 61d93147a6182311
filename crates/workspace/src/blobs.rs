//! File contents, stored once each under their SHA-256.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::error::{At, Error, Result};

/// Content up to this size is handled in memory.
const SMALL: u64 = 1 << 20;

/// The SHA-256 of a file's content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobId(pub [u8; 32]);

impl BlobId {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn of_stream(content: impl Read) -> io::Result<Self> {
        Self::while_copying(content, io::sink())
    }

    fn while_copying(mut from: impl Read, mut to: impl Write) -> io::Result<Self> {
        let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
        loop {
            let length = from.read(&mut buffer)?;
            if length == 0 {
                return Ok(Self(hasher.finalize().into()));
            }
            hasher.update(&buffer[..length]);
            to.write_all(&buffer[..length])?;
        }
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
    thrift: Option<Arc<Thrift>>,
}

/// What has been stored so far, and the free space that must stay.
#[derive(Debug, Default)]
struct Thrift {
    stored: AtomicU64,
    floor: OnceLock<u64>,
}

impl Blobs {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, thrift: None }
    }

    /// The same store for one pass over an agent's files. It reports a full disk before it makes one.
    pub(crate) fn thrifty(&self) -> Self {
        Self { folder: self.folder.clone(), thrift: Some(Arc::default()) }
    }

    fn check_room(&self, size: u64) -> io::Result<()> {
        let is_much = |thrift: &&Thrift| thrift.stored.fetch_add(size, Ordering::Relaxed) + size > SMALL;
        let Some(thrift) = self.thrift.as_deref().filter(is_much) else { return Ok(()) };
        let disk = rustix::fs::statvfs(&self.folder)?;
        let [free, total] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        // Half of what there was, but not ever less with each new try. Some file systems state no size.
        let floor = thrift.floor.get_or_init(|| (free / 2).clamp((total / 16).min(16 << 20), 256 << 20));
        if total > 0 && free < floor + size { Err(rustix::io::Errno::NOSPC.into()) } else { Ok(()) }
    }

    /// The whole content, checked against its id. A blob can be 1 GiB: see [`Self::size`].
    pub fn read(&self, id: &BlobId) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_checked(id, &mut bytes)?;
        Ok(bytes)
    }

    pub fn open(&self, id: &BlobId) -> Result<File> {
        File::open(self.path(id)).at(self.path(id))
    }

    pub fn size(&self, id: &BlobId) -> Result<u64> {
        Ok(self.path(id).metadata().at(self.path(id))?.len())
    }

    pub(crate) fn copy_checked(&self, id: &BlobId, to: impl Write) -> Result<()> {
        let found = BlobId::while_copying(self.open(id)?, to).at(self.path(id))?;
        if found == *id { Ok(()) } else { Err(Error::Damaged(self.path(id))) }
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let id = BlobId::of(bytes);
        // Comparing sizes replaces a blob that a power cut left short.
        if !self.size(&id).is_ok_and(|size| size == bytes.len() as u64) {
            self.check_room(bytes.len() as u64)?;
            let mut staged = NamedTempFile::new_in(self.shelf(&id)?)?;
            staged.write_all(bytes)?;
            staged.persist(self.path(&id))?;
        }
        Ok(id)
    }

    /// Stores the next `size` bytes. Between files, `io::copy` shares extents where it can.
    pub(crate) fn put_stream(&self, content: impl Read, size: u64) -> io::Result<BlobId> {
        let mut content = content.take(size);
        if size <= SMALL {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes)?;
            return self.put(&bytes);
        }
        self.check_room(size)?;
        let mut staged = NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut content, staged.as_file_mut())?;
        staged.rewind()?;
        let id = BlobId::of_stream(&mut staged)?;
        self.shelf(&id)?;
        staged.persist(self.path(&id))?;
        Ok(id)
    }

    /// Makes blobs outlast a power cut.
    pub(crate) fn flush(&self, ids: impl Iterator<Item = BlobId>) -> Result<()> {
        let paths = ids.map(|id| self.path(&id)).flat_map(|path| [path.with_file_name("."), path]);
        crate::fs::flush(&self.folder, paths.collect())
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn shelf(&self, id: &BlobId) -> io::Result<PathBuf> {
        let shelf = self.folder.join(hex::encode(&id.0[..1]));
        if !shelf.exists() {
            std::fs::create_dir_all(&shelf)?;
        }
        Ok(shelf)
    }

    fn path(&self, id: &BlobId) -> PathBuf {
        let name = id.to_string();
        self.folder.join(&name[..2]).join(name)
    }
}
