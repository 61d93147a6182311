//! Blocking work, for futures that may have no runtime.

use tokio::sync::oneshot;

/// Runs blocking work on a thread of its own.
pub(crate) fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = Option<T>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work()))).ok();
    async { receiver.await.ok() }
}
