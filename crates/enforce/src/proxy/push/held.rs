//! LFS objects that wait for their push. git-lfs sends them first, and an upload cannot be taken back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use assent_authority::Permit;
use assent_workspace::{BlobId, Blobs};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::lfs::{self, Upload};
use super::{Failure, PushConfig, Pushed, Refusal, Shared, blocking, unexaminable};

const MAX_HELD: usize = 50_000;
/// git-lfs takes no larger file for a pointer.
const MAX_POINTER: u64 = 1024;
const AT_ONCE: usize = 8;

/// An object's id is its SHA-256, so its content is the blob of that id.
#[derive(Default)]
pub struct HeldObjects(Mutex<HashMap<BlobId, Upload>>);

impl HeldObjects {
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub(super) fn keep(&self, id: BlobId, upload: Upload) -> Result<(), Refusal> {
        let mut held = self.0.lock();
        if held.len() >= MAX_HELD && !held.contains_key(&id) {
            return Err(Refusal::bad(format!("{MAX_HELD} LFS objects wait for a push already. Push fewer at once.")));
        }
        held.insert(id, upload);
        Ok(())
    }
}

/// Uploads the objects that the push's new commits point to. No ref has moved when this fails.
pub(super) async fn release(
    shared: &Shared,
    config: &PushConfig,
    permit: &Permit,
    pushed: Arc<Pushed>,
) -> Result<(), Failure> {
    let (HeldObjects(held), blobs) = (&*config.held, config.workspace.blobs());
    if held.lock().is_empty() {
        return Ok(());
    }
    let store = blobs.clone();
    let ids = blocking(move || pointed_to(&pushed, &store).map_err(unexaminable)).await.map_err(Failure::NotSent)?;
    let send = |id: BlobId| async move {
        let Some(upload) = held.lock().get(&id).cloned() else { return Ok(()) };
        let content = blobs.open(&id).map_err(|error| Failure::NotSent(unexaminable(error)))?;
        lfs::send(shared, permit, &upload, content.into()).await?;
        held.lock().remove(&id);
        Ok(())
    };
    let sent = stream::iter(ids).map(Ok).try_for_each_concurrent(AT_ONCE, send).await;
    sent.map_err(|failure| match failure {
        Failure::Interrupted(cause) => Failure::Interrupted(format!("to an LFS upload, before any ref moved: {cause}")),
        not_sent => not_sent,
    })
}

fn pointed_to(pushed: &Pushed, blobs: &Blobs) -> assent_workspace::Result<BTreeSet<BlobId>> {
    let mut ids = BTreeSet::new();
    for version in pushed.commits.iter().flat_map(|commit| &commit.entries).filter_map(|entry| entry.after) {
        if blobs.size(&version.blob)? <= MAX_POINTER {
            ids.extend(pointer(&String::from_utf8_lossy(&blobs.read(&version.blob)?)));
        }
    }
    Ok(ids)
}

fn pointer(text: &str) -> Option<BlobId> {
    let mut lines = text.trim().lines();
    lines.next()?.strip_prefix("version ")?;
    let id = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
    hex::FromHex::from_hex(id).ok().map(BlobId)
}
