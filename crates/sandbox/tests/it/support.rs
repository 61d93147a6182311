use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use assent_sandbox::{Plan, Stdio};
use tempfile::TempDir;

pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
pub const PATIENCE: Duration = Duration::from_secs(30);

/// One way of starting `confine`, with a private folder that belongs to whoever starts it.
pub struct Host {
    /// The `Identity` that a command with mounts must get.
    pub identity: &'static str,
    prefix: &'static str,
    folder: TempDir,
}

/// The current user or, for root: with ID-mapped mounts, without, and an ordinary user.
pub fn hosts() -> Vec<Host> {
    let ways: &[_] = if is_root() {
        &[
            ("Stranger", "env"),
            ("MaskedRoot", "setpriv --bounding-set -sys_admin"),
            ("Caller", "setpriv --reuid 4242 --regid 4242 --clear-groups"),
        ]
    } else {
        &[("Caller", "env")]
    };
    ways.iter().map(|&(identity, prefix)| Host::new(identity, prefix)).collect()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Host {
    fn new(identity: &'static str, prefix: &'static str) -> Self {
        let host = Self { identity, prefix, folder: tempfile::tempdir().unwrap() };
        let this_test = std::env::current_exe().unwrap();
        let built = this_test.ancestors().map(|folder| folder.join("examples/confine")).find(|path| path.exists());
        let built = built.expect("name no single test target, so that Cargo builds the example");
        // The build folder may be closed to the other user. A copy made by this process could
        // leak its descriptor into another test's child, and then be too busy to execute.
        assert!(Command::new("install").arg(built).arg(host.path("")).status().unwrap().success());
        if prefix.contains("4242") {
            std::os::unix::fs::chown(host.path(""), Some(4242), Some(4242)).unwrap();
        }
        host
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `program` on the host, in the folder, with `confine` on its `PATH`.
    pub fn command(&self, program: &[&str]) -> Command {
        let mut words = self.prefix.split(' ').chain(program.iter().copied());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.path("")).env_clear().stdin(std::process::Stdio::null());
        command.env("PATH", format!("{}:{PATH}", self.path("").display())).env("LC_ALL", "C");
        command
    }

    /// Asserts that a host script succeeds and prints `expected`, with errors in line.
    #[track_caller]
    pub fn expect(&self, script: &str, expected: &str) {
        assert_eq!(self.run(script).trim_end(), expected, "started as {}", self.identity);
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let script = format!("exec 2>&1; set -e\n{script}");
        // Not the test runner's session, whose terminal a sandbox would take over.
        let Output { status, stdout, .. } = self.command(&["setsid", "-w", "bash", "-c", &script]).output().unwrap();
        let text = String::from_utf8_lossy(&stdout).into_owned();
        assert!(status.success(), "started as {}: {status}\n{text}", self.identity);
        text
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }
}

/// A plan for a shell script, and its output.
pub fn script(text: &str) -> (Plan, Lines) {
    let (reader, writer) = io::pipe().unwrap();
    let (stdout, stderr) = (Some(writer.try_clone().unwrap().into()), Some(writer.into()));
    let stdio = Stdio::Given { stdin: None, stdout, stderr };
    let env = vec![("PATH".into(), PATH.into())];
    (Plan { stdio, env, ..Plan::new("bash", ["-c", text]) }, Lines(BufReader::new(reader)))
}

pub struct Lines(pub BufReader<PipeReader>);

impl Lines {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn rest(self) -> String {
        io::read_to_string(self.0).unwrap().trim_end().into()
    }
}

/// A variable, `NAME=value`, by which to tell a sandbox's processes from all others.
pub fn new_mark() -> String {
    format!("MARK={}", fs::read_to_string("/proc/sys/kernel/random/uuid").unwrap().trim())
}

/// The state letter of each process that has `mark` in its environment.
pub fn states_of(mark: &str) -> Vec<char> {
    let state = |process: PathBuf| {
        fs::read_to_string(process.join("environ")).ok().filter(|all| all.contains(mark))?;
        let status = fs::read_to_string(process.join("status")).ok()?;
        status.split_once("State:\t")?.1.chars().next()
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| state(entry.path())).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
