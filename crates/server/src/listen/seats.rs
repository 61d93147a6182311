//! How many connections are open, in all and from each address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Descriptors that are kept for ledgers, gates and notices.
const RESERVED_FILES: u64 = 512;

pub struct Seats {
    limit: u64,
    is_behind_proxy: bool,
    taken: Mutex<(u64, HashMap<IpAddr, u64>)>,
}

pub struct Seat(Arc<Seats>, IpAddr);

impl Seats {
    /// Raises the process's limit on open files to fit, or else takes fewer connections.
    pub fn new(wanted: u32, is_behind_proxy: bool) -> Arc<Self> {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let files = (u64::from(wanted) + RESERVED_FILES).min(maximum.unwrap_or(u64::MAX));
        if current.is_some_and(|current| current < files) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(files), maximum }).ok();
        }
        let limit = files.saturating_sub(RESERVED_FILES).max(files / 2).min(wanted.into());
        Arc::new(Self { limit, is_behind_proxy, taken: Mutex::default() })
    }

    /// Another machine gets half of them at most, so that it cannot keep people from the brake.
    pub fn take(self: &Arc<Self>, address: IpAddr) -> Option<Seat> {
        let (all, each) = &mut *self.taken.lock();
        let share = if self.is_behind_proxy || address.is_loopback() { self.limit } else { self.limit.div_ceil(2) };
        if *all >= self.limit || each.get(&address).is_some_and(|own| *own >= share) {
            return None;
        }
        *all += 1;
        *each.entry(address).or_default() += 1;
        Some(Seat(self.clone(), address))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (all, each) = &mut *self.0.taken.lock();
        *all -= 1;
        if let Some(own) = each.remove(&self.1).filter(|own| *own > 1) {
            each.insert(self.1, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_machine_leaves_seats_for_others_and_a_closed_connection_frees_its_own() {
        let seats = Seats::new(4, false);
        let fill = |address: [u8; 4]| Vec::from_iter((0..9).filter_map(|_| seats.take(address.into())));
        let (first, second) = (fill([192, 0, 2, 1]), fill([192, 0, 2, 2]));
        assert_eq!((first.len(), second.len(), fill([192, 0, 2, 3]).len()), (2, 2, 0));
        drop((first, second));
        assert_eq!(fill([127, 0, 0, 1]).len(), 4);
        assert!(seats.taken.lock().1.is_empty());
    }
}
