use std::thread;
use std::time::Duration;

use assent_ledger::{Ledger, Wake};

use crate::support::*;

assent_testing::also_on_postgres!(a_watch_sees_commits_and_wake_ups_when_polling_and_with_inotify,);

#[test]
fn a_watch_sees_commits_and_wake_ups_when_polling_and_with_inotify() {
    let dir = anywhere(1);
    let (reader, mut writer) = (Ledger::open(&dir).unwrap(), Ledger::open(&dir).unwrap());
    let mut watch = reader.watch().unwrap();
    let waker = watch.waker();
    let (soon, long) = (Duration::from_millis(10), Duration::from_secs(60));
    for idle in [Duration::ZERO, Duration::from_millis(600)] {
        assert_eq!(watch.wait(idle).unwrap(), Wake::TimedOut);
        commit(&mut writer, ["before"]);
        waker.wake();
        assert_eq!(watch.wait(long).unwrap(), Wake::Woken);
        assert_eq!(watch.wait(long).unwrap(), Wake::Grown);
        let size = reader.size().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(soon);
                commit(&mut writer, ["during"]);
            });
            assert_eq!(watch.wait(long).unwrap(), Wake::Grown);
            assert_eq!(reader.size().unwrap(), size + 1);
            scope.spawn(|| {
                thread::sleep(soon);
                waker.wake();
            });
            assert_eq!(watch.wait(Duration::MAX).unwrap(), Wake::Woken);
        });
    }
}
