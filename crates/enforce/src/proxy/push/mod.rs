//! The push gate. `http` and `ssh` only carry bytes; `gate` receives, judges and forwards for both.

mod fetch;
#[cfg(test)]
mod fuzz;
mod gate;
mod held;
mod http;
mod inspect;
mod lfs;
mod packets;
mod protocol;
mod ssh;
mod ssh_client;
mod voice;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use assent_authority::{Permit, Witness};
use assent_core::{Action, Digest, Push};
use assent_workspace::Workspace;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

pub use held::HeldObjects;
pub(super) use http::Endpoint;
pub use inspect::Pushed;
pub use ssh::{SSH_PATH, SSH_PROTOCOL};
pub use ssh_client::{OwnSsh, SshCall, SshSettings};

pub(super) use ssh::answer as answer_ssh;

use super::Shared;
use super::reply::Refusal;
use super::upstream::Failure;

const MAX_PACK: u64 = 4 << 30;
/// How much of a remote's error is read. Far less is shown, so no secret is cut before it is masked.
const COMPLAINT_BYTES: u64 = 64 << 10;

/// Makes the witness for the content of one push.
pub type Examine = Box<dyn Fn(Arc<Pushed>) -> Arc<dyn Witness> + Send + Sync>;

pub struct PushConfig {
    pub workspace: Workspace,
    pub examine: Examine,
    /// Where packs wait, unlinked.
    pub spool_folder: PathBuf,
    pub ssh: SshSettings,
    pub held: Arc<HeldObjects>,
}

type Reader = Box<dyn AsyncRead + Send + Unpin>;

/// A repository elsewhere. Each method is one exchange, so no connection is held while a gate or a person takes time.
trait Remote: Send + Sync {
    /// As `may_push` names it.
    fn repo(&self) -> &str;
    /// In full, for an approval to cover.
    fn address(&self) -> String;
    fn credential(&self) -> Option<&str>;
    /// The opening words of `git-receive-pack`.
    fn advertise(&self) -> impl Future<Output = Result<Reader, Refusal>> + Send;
    /// The answer of `git-upload-pack` to a whole request.
    fn fetch(&self, request: Vec<u8>) -> impl Future<Output = Result<Reader, Refusal>> + Send;
    /// The answer of `git-receive-pack` to `size` bytes of commands and pack.
    fn push(&self, permit: &Permit, request: Reader, size: u64)
    -> impl Future<Output = Result<Reader, Failure>> + Send;
}

impl PushConfig {
    fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.spool_folder).map(Into::into)
    }

    async fn keep(&self, from: impl AsyncRead + Unpin) -> io::Result<std::fs::File> {
        let mut file = self.scratch_file()?;
        let mut from = tokio::io::BufReader::with_capacity(256 << 10, from.take(MAX_PACK + 1));
        if tokio::io::copy_buf(&mut from, &mut file).await? > MAX_PACK {
            let limit = MAX_PACK >> 30;
            return Err(io::Error::other(format!("it is over {limit} GiB; push fewer commits at once")));
        }
        rewound(file).await
    }
}

async fn rewound(mut file: File) -> io::Result<std::fs::File> {
    file.flush().await?;
    file.rewind().await?;
    Ok(file.into_std().await)
}

/// Says so before git has packed anything.
fn check_listed(shared: &Shared, repo: &str) -> Result<(), Refusal> {
    match shared.authority.contract().boundary.may_push.covers(repo) {
        true => Ok(()),
        false => Err(Refusal::forbidden(format!(
            "{repo} is outside may_push, and no other rule allows a push. A person can add {{ repo = {repo:?}, branches = [\"agent/**\"] }} to may_push."
        ))),
    }
}

/// For the record of a push whose content was never read.
fn unread(repo: &str, refs: Vec<assent_core::RefUpdate>) -> Action {
    Action::Push(Push { repo: repo.into(), refs, changes: Vec::new(), options: Vec::new(), change: Digest::of("") })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(unexaminable)?
}

fn unexaminable(why: impl std::fmt::Display) -> Refusal {
    Refusal::bad(format!("the push cannot be examined: {why}. Nothing was sent."))
}
