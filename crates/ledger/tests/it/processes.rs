//! Real processes: races, kills and failing disks. Each test re-runs itself as the child.

use std::assert_matches;
use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use assent_ledger::{Error, Ledger, Location, Pins};
use assent_testing::{database_for_this_test, locate};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::support::*;

assent_testing::also_on_postgres!(
    processes_race_to_create_append_sign_and_verify,
    kill_9_loses_no_acknowledged_commit_and_leaves_no_partial_one,
    a_busy_writer_starves_no_one,
);

/// The current test, as a child that `wrapper` starts.
fn child(dir: &Path, wrapper: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(env::current_exe().unwrap());
    command.args(["--exact", &thread::current().name().unwrap().replace("on_postgres::", ""), "--nocapture"]);
    command.env("CHILD_LEDGER", dir).stdout(Stdio::null());
    command
}

fn as_child() -> Option<PathBuf> {
    env::var_os("CHILD_LEDGER").map(PathBuf::from)
}

/// For a test that runs on both stores.
fn child_at(url: Option<&str>, dir: &Path) -> Command {
    let mut command = child(dir, &[]);
    command.envs(url.map(|url| ("CHILD_DATABASE", url)));
    command
}

fn as_child_at() -> Option<Location> {
    Some(locate(env::var("CHILD_DATABASE").ok().as_deref(), &as_child()?))
}

/// Appends the next `count` numbered records, which is right only under an exclusive lock.
fn append_next(ledger: &mut Ledger, count: u64) -> Result<u64, Error> {
    let mut append = ledger.begin()?;
    for _ in 0..count {
        append.push(&record(append.size()))?;
    }
    let size = append.size();
    append.commit().map(|()| size)
}

fn assert_numbered(dir: impl Into<Location> + Copy) -> u64 {
    let report = verify(dir);
    assert_eq!(report.damage, None);
    let records = read(&Ledger::open(dir).unwrap(), ..);
    assert!(records.into_iter().eq((0..report.size).map(record)));
    report.size
}

#[test]
fn processes_race_to_create_append_sign_and_verify() {
    if let Some(dir) = as_child_at() {
        let mut seen = 0;
        for _ in 0..10 {
            let mut ledger = Ledger::open(&dir).unwrap();
            for count in 1..=4 {
                append_next(&mut ledger, count).unwrap();
            }
            let append = ledger.begin().unwrap();
            let caught_up = append.scan(seen, |index, _| {
                assert_eq!(index, seen);
                seen += 1;
                ControlFlow::Continue(())
            });
            caught_up.unwrap();
            assert_eq!(seen, append.size());
            drop(append);
            let pins = Pins { key: None, checkpoints: vec![ledger.checkpoint().unwrap()] };
            assert_eq!(ledger.verify(&pins).unwrap().damage, None);
        }
        return;
    }
    let home = TempDir::new().unwrap();
    let (url, dir) = (database_for_this_test(), home.path().join("new/ledger"));
    let children: Vec<_> = (0..12).map(|_| child_at(url.as_deref(), &dir).spawn().unwrap()).collect();
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    assert_eq!(assert_numbered(&locate(url.as_deref(), &dir)), 12 * 10 * 10);
}

#[test]
fn kill_9_loses_no_acknowledged_commit_and_leaves_no_partial_one() {
    const BATCH: u64 = 45;
    if let Some(dir) = as_child_at() {
        println!("\nacknowledged 0");
        let mut ledger = Ledger::open(dir).unwrap();
        loop {
            println!("acknowledged {}", append_next(&mut ledger, BATCH).unwrap());
            ledger.checkpoint().unwrap();
        }
    }
    let mut random = fastrand::Rng::with_seed(5);
    let home = TempDir::new().unwrap();
    let mut url = None;
    for round in 0..40 {
        if round % 4 == 0 {
            url = database_for_this_test();
        }
        // The first round in each folder kills the child while it creates the ledger.
        let dir = home.path().join((round / 4).to_string());
        let mut child = child_at(url.as_deref(), &dir).stdout(Stdio::piped()).spawn().unwrap();
        let mut acknowledged = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .filter_map(|line| line.unwrap().strip_prefix("acknowledged ")?.parse::<u64>().ok());
        let first = acknowledged.nth(round % 4).unwrap();
        thread::sleep(Duration::from_micros(random.u64(..4000)));
        child.kill().unwrap();
        child.wait().unwrap();
        let last = acknowledged.last().unwrap_or(first);
        let place = locate(url.as_deref(), &dir);
        // The lock settles a commit that was on its way.
        Ledger::open(&place).unwrap().begin().unwrap();
        let size = assert_numbered(&place);
        assert!(size >= last && size.is_multiple_of(BATCH), "{size} after {last}");
    }
}

/// Appends until the disk refuses, then checks that nothing was lost and that work resumes.
fn outlast_a_failing_disk(dir: &Path, repair: impl FnOnce()) {
    let mut ledger = Ledger::open(dir).unwrap();
    let size = std::iter::from_fn(|| append_next(&mut ledger, 200).ok()).last().unwrap();
    assert_matches!(append_next(&mut ledger, 200), Err(Error::Storage(_)));
    assert!(ledger.save_snapshot(size, &[0; 1 << 20]).is_err());
    assert_eq!(ledger.size().unwrap(), size);
    // Whether or not it fits, the checkpoint must stay whole.
    let _ = ledger.checkpoint();
    assert_eq!(assert_numbered(dir), size);
    repair();
    assert_eq!(append_next(&mut ledger, 1).unwrap(), size + 1);
    assert_eq!(ledger.checkpoint().unwrap().size(), assert_numbered(dir));
}

#[test]
fn failing_writes_lose_nothing() {
    if let Some(dir) = as_child() {
        let before = getrlimit(Resource::Fsize);
        setrlimit(Resource::Fsize, Rlimit { current: Some(200_000), ..before }).unwrap();
        return outlast_a_failing_disk(&dir, || setrlimit(Resource::Fsize, before).unwrap());
    }
    let dir = TempDir::new().unwrap();
    let output = child(dir.path(), &["--ignore-signal=XFSZ"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(assert_numbered(dir.path()) > 200);
}

#[test]
fn a_full_disk_loses_nothing() {
    if let Some(dir) = as_child() {
        let ballast = dir.join("ballast");
        fs::write(&ballast, vec![1; 256 << 10]).unwrap();
        return outlast_a_failing_disk(&dir, || fs::remove_file(ballast).unwrap());
    }
    let dir = TempDir::new().unwrap();
    let mount = r#"mount -t tmpfs -o size=512k tmpfs "$CHILD_LEDGER" && exec "$@""#;
    let mut child = child(dir.path(), &["unshare", "-Urm", "sh", "-c", mount, "sh"]);
    let output = child.stdout(Stdio::piped()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
fn a_busy_writer_starves_no_one() {
    let dir = anywhere(0);
    let (mut busy, mut patient) = (Ledger::open(&dir).unwrap(), Ledger::open(&dir).unwrap());
    let done = &AtomicBool::new(false);
    let mut overtaken: Vec<_> = thread::scope(|scope| {
        scope.spawn(move || {
            while !done.load(Ordering::Relaxed) {
                let mut append = busy.begin().unwrap();
                append.push(b"busy").unwrap();
                thread::sleep(Duration::from_millis(3));
                append.commit().unwrap();
            }
        });
        let turns = (0..21).map(|_| {
            thread::sleep(Duration::from_millis(5));
            let before = patient.size().unwrap();
            patient.begin().unwrap().size() - before
        });
        let turns = turns.collect();
        done.store(true, Ordering::Relaxed);
        turns
    });
    overtaken.sort();
    assert!(overtaken[10] <= 2, "{overtaken:?}");
}

#[test]
fn a_process_suspended_in_the_queue_blocks_no_one() {
    let dir = signed(1);
    let turn = fs::File::open(dir.path().join("turn")).unwrap();
    turn.lock().unwrap();
    assert_eq!(append_next(&mut Ledger::open(&dir).unwrap(), 1).unwrap(), 2);
}
