//! Bounds the memory that an agent's messages hold between them. One that finds no room waits for it.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

/// Small messages have room of their own, so they never queue behind a large one.
const SMALL_KIB: usize = 256;
const ALL_SMALL_KIB: usize = 64 << 10;
const ALL_LARGE_KIB: usize = 512 << 10;

/// Hook events, MCP requests and calls to the model.
pub static REQUESTS: Pool = Pool::new();
/// Apart from the requests, which give their room back only when a reply has got through.
pub(crate) static REPLIES: Pool = Pool::new();

pub struct Pool {
    small: Semaphore,
    large: Semaphore,
}

/// Room that is given back when the last copy is dropped.
#[derive(Clone, Default)]
pub struct Claim(Option<Arc<SemaphorePermit<'static>>>);

impl Pool {
    const fn new() -> Self {
        Self { small: Semaphore::const_new(ALL_SMALL_KIB), large: Semaphore::const_new(ALL_LARGE_KIB) }
    }

    /// Room for the text, its parsed form and a copy. An object takes about 600 bytes, and any other value 32.
    pub async fn claim_json(&'static self, text: &[u8]) -> Claim {
        let count = |wanted: u8| text.iter().filter(|byte| **byte == wanted).count();
        self.claim(3 * text.len() + 64 * count(b',') + 1200 * count(b'{')).await
    }

    /// No message takes over half, so that one which waits for a person does not hold up all others.
    pub async fn claim(&'static self, bytes: usize) -> Claim {
        let kib = bytes.div_ceil(1024).min(ALL_LARGE_KIB / 2);
        let lane = if kib <= SMALL_KIB { &self.small } else { &self.large };
        Claim(lane.acquire_many(kib as u32).await.ok().map(Arc::new))
    }
}

impl Claim {
    pub(crate) fn is_large(&self) -> bool {
        self.0.as_ref().is_some_and(|permit| permit.num_permits() > SMALL_KIB / 4)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn large_messages_wait_for_room_and_small_ones_pass_them() {
        static POOL: Pool = Pool::new();
        let objects = b"{},".repeat(250_000);
        let first = POOL.claim(usize::MAX).now_or_never().unwrap();
        let _second = POOL.claim_json(&objects).now_or_never().unwrap();
        let mut third = Box::pin(POOL.claim(1 << 20));
        assert!((&mut third).now_or_never().is_none());
        assert!(POOL.claim_json(br#"{"a": 1}"#).now_or_never().is_some());
        drop(first);
        assert!(third.now_or_never().is_some());
    }
}
