//! How much one client may ask for.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

/// How many clients a rate remembers.
const CLIENT_LIMIT: usize = 65_536;

/// `[limits]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub connections: NonZeroU32,
    /// For each member.
    pub requests_per_second: NonZeroU32,
    /// For each address.
    pub failed_sign_ins_per_minute: NonZeroU32,
    /// To send a request's head, to send its body, and to take more of an answer.
    client_timeout_seconds: NonZeroU16,
    /// From the signal to stop until the listener closes.
    drain_seconds: Option<u16>,
}

impl Default for Limits {
    fn default() -> Self {
        let number = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MAX);
        Self {
            connections: number(10_000),
            requests_per_second: number(250_000),
            failed_sign_ins_per_minute: number(120),
            // It also ends idle connections, so it outlasts the minute after which load balancers end theirs.
            client_timeout_seconds: NonZeroU16::new(75).unwrap_or(NonZeroU16::MAX),
            drain_seconds: None,
        }
    }
}

impl Limits {
    /// Only a proxy has other replicas to turn to.
    pub fn drain(&self, is_behind_proxy: bool) -> Duration {
        Duration::from_secs(self.drain_seconds.unwrap_or(if is_behind_proxy { 5 } else { 0 }).into())
    }

    pub fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.get().into())
    }
}

/// For each client, a number of uses that may come at once, and that fills up again over a period.
pub struct Rate<K> {
    period: Duration,
    cost: Duration,
    /// When each client's allowance will be whole again.
    whole_at: Mutex<HashMap<K, Instant>>,
}

impl<K: Hash + Eq> Rate<K> {
    pub fn new(uses: NonZeroU32, period: Duration) -> Self {
        Self { period, cost: period / uses.get(), whole_at: Mutex::default() }
    }

    /// Takes one use, or says how long it is until there is one.
    pub fn take(&self, client: K, now: Instant) -> Result<(), Duration> {
        let mut clients = self.whole_at.lock();
        if clients.len() >= CLIENT_LIMIT {
            clients.clear();
        }
        let whole_at = clients.entry(client).or_insert(now);
        *whole_at = self.after_use(*whole_at, now)?;
        Ok(())
    }

    /// The same, taking nothing.
    pub fn check(&self, client: &K, now: Instant) -> Result<(), Duration> {
        self.whole_at.lock().get(client).map_or(Ok(()), |whole_at| self.after_use(*whole_at, now).map(drop))
    }

    fn after_use(&self, whole_at: Instant, now: Instant) -> Result<Instant, Duration> {
        let whole_at = whole_at.max(now) + self.cost;
        match whole_at.saturating_duration_since(now + self.period) {
            Duration::ZERO => Ok(whole_at),
            wait => Err(wait),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_gives_its_uses_at_once_and_then_one_after_each_stated_wait() {
        for uses in [1, 2, 7, 120, 1000] {
            let (rate, mut now) = (Rate::new(NonZeroU32::new(uses).unwrap(), Duration::from_mins(1)), Instant::now());
            assert_eq!((0..2 * uses).filter(|_| rate.take("a", now).is_ok()).count(), uses as usize);
            assert!(rate.check(&"a", now).is_err() && rate.take("b", now).is_ok());
            for _ in 0..5 {
                now += rate.take("a", now).unwrap_err();
                assert!(rate.check(&"a", now - Duration::from_nanos(1)).is_err());
                rate.take("a", now).unwrap();
            }
            now += Duration::from_hours(1);
            assert_eq!((0..2 * uses).filter(|_| rate.take("a", now).is_ok()).count(), uses as usize);
        }
    }
}
