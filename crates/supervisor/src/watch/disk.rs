//! Ends a run before it fills the disk. Free space is cheap to ask for, so the run's own files are counted only
//! when much of it has gone.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use assent_sandbox::{Handle, Space};
use bytesize::ByteSize;

use super::usage::{Usage, folder_size};

const MAX_RESERVE: u64 = 1 << 30;
/// A run that has taken less is never blamed.
const TRIFLE: u64 = 1 << 20;
/// The next look comes before a writer this fast could reach the next mark.
const BYTES_PER_MILLISECOND: u64 = 4 << 20;

/// What one sandbox can write to.
pub(super) struct Disk {
    folders: Vec<PathBuf>,
    ledger: PathBuf,
    limit: u64,
    since: SystemTime,
}

/// The state of the disk when the run's files were last counted.
struct Mark {
    free: u64,
    written: u64,
    reserve: u64,
}

#[derive(Debug, PartialEq)]
enum Excess {
    Limit,
    Reserve,
}

impl Disk {
    pub fn new(Space { folders, limit }: Space, ledger: PathBuf) -> Self {
        Self { folders, ledger, limit, since: SystemTime::now() }
    }

    /// Returns with the reason why the run must end, and the sandbox frozen; or with none once `ended` is closed.
    pub fn guard(&self, sandbox: &Handle, ended: &Receiver<()>) -> Option<String> {
        let (mut free, ledger) = (self.free()?, folder_size(&self.ledger));
        let mut mark = Mark { free, written: 0, reserve: reserve_of(free) };
        loop {
            let pause = (free.saturating_sub(mark.next(self.limit)) / BYTES_PER_MILLISECOND).clamp(10, 1000);
            if ended.recv_timeout(Duration::from_millis(pause)) != Err(RecvTimeoutError::Timeout) {
                return None;
            }
            free = self.free().unwrap_or(free);
            mark.rise_to(free);
            if free >= mark.next(self.limit) {
                continue;
            }
            sandbox.hold_to_measure(true).ok()?;
            let usage = Usage::since(self.since, &self.folders);
            free = self.free().unwrap_or(free);
            let mut written = usage.bytes + folder_size(&self.ledger).saturating_sub(ledger);
            if usage.is_partial {
                written = written.max(mark.written + mark.free.saturating_sub(free));
            }
            if let Some(excess) = mark.judge(free, written, self.limit) {
                return Some(self.explain(&excess, free, written, &usage));
            }
            sandbox.hold_to_measure(false).ok()?;
        }
    }

    fn free(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.ledger).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn explain(&self, excess: &Excess, free: u64, written: u64, usage: &Usage) -> String {
        let why = match excess {
            Excess::Limit => format!("which is over limits.disk ({})", ByteSize(self.limit)),
            Excess::Reserve => format!("and the disk has only {} left", ByteSize(free)),
        };
        let place = usage.largest.as_ref().filter(|(bytes, _)| *bytes >= written / 4);
        let place = place.map(|(bytes, path)| format!(" {} of it is in {}", ByteSize(*bytes), path.display()));
        format!("The run has written {}, {why}.{}", ByteSize(written), place.unwrap_or_default())
    }
}

/// A share of what there is, so that a disk that is nearly full can still be worked on.
fn reserve_of(free: u64) -> u64 {
    (free / 8).min(MAX_RESERVE)
}

impl Mark {
    /// The free space below which to count again. A count just above the reserve keeps old writes out of the verdict.
    fn next(&self, limit: u64) -> u64 {
        let allowed = limit.saturating_sub(self.written).max(limit / 16);
        (self.free / 2).min(2 * self.reserve).max(self.free.saturating_sub(allowed))
    }

    fn rise_to(&mut self, free: u64) {
        (self.free, self.reserve) = (self.free.max(free), self.reserve.max(reserve_of(free)));
    }

    /// The run is blamed for a low disk if it took a quarter of what has gone since this mark, which then moves on.
    fn judge(&mut self, free: u64, written: u64, limit: u64) -> Option<Excess> {
        let (gone, taken) = (self.free.saturating_sub(free), written.saturating_sub(self.written));
        (self.free, self.written) = (free, written);
        let is_to_blame = taken >= TRIFLE.max(gone / 4);
        if free < self.reserve && is_to_blame {
            return Some(Excess::Reserve);
        }
        if free < self.reserve {
            self.reserve = reserve_of(free);
        }
        (written > limit).then_some(Excess::Limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// The free MiB at which the run ends, if each step is what it and others write, a MiB at a time.
    fn end_of(free: u64, limit: u64, steps: &[(bool, u64)]) -> Option<(Excess, u64)> {
        let (mut free, mut written) = (free * MIB, 0);
        let mut mark = Mark { free, written, reserve: reserve_of(free) };
        let mut writes = steps.iter().flat_map(|(is_own, count)| (0..*count).map(move |_| *is_own));
        writes.find_map(|is_own| {
            (free, written) = (free - MIB, written + u64::from(is_own) * MIB);
            let excess = (free < mark.next(limit * MIB)).then(|| mark.judge(free, written, limit * MIB));
            excess.flatten().map(|excess| (excess, free / MIB))
        })
    }

    #[test]
    fn only_a_run_that_is_filling_the_disk_is_ended() {
        let ample = 1 << 20;
        assert_eq!(end_of(50_000, ample, &[(true, 50_000)]), Some((Excess::Reserve, 1023)));
        assert_eq!(end_of(80, ample, &[(true, 69)]), None);
        assert_eq!(end_of(80, ample, &[(true, 80)]), Some((Excess::Reserve, 9)));
        assert_eq!(end_of(50_000, ample, &[(true, 30_000), (false, 20_000)]), None);
        assert_eq!(end_of(50_000, ample, &[(false, 49_500), (true, 300)]), None);
        assert_eq!(end_of(50_000, ample, &[(false, 49_500), (true, 500)]).unwrap().0, Excess::Reserve);
        assert_eq!(end_of(50_000, 100, &[(false, 5000), (true, 100)]), None);
        assert_eq!(end_of(50_000, 100, &[(true, 200)]), Some((Excess::Limit, 49_899)));
    }
}
