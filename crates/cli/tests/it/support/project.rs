use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const ORDINARY_USER: u32 = 4242;

pub struct Project {
    pub scratch: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub binary: PathBuf,
    /// Added to the otherwise empty environment of every command.
    pub env: Vec<(String, String)>,
    drops_root: bool,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A folder with these files and no git.
    pub fn plain(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::Builder::new().prefix("assent-").tempdir().unwrap();
        let [root, home, state] =
            ["project", "home", "state"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        [&root, &home].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::write(home.join(".gitconfig"), "[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n")
            .unwrap();
        let binary = env!("CARGO_BIN_EXE_assent").into();
        let env = Vec::from_iter(assent_testing::database_for_this_test().map(|url| ("ASSENT_DATABASE".into(), url)));
        let project = Self { scratch, root, home, state, binary, env, drops_root: false };
        files.iter().for_each(|(path, content)| project.write(path, content));
        project
    }

    /// A repository with these files committed on `main`.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self::plain(files);
        project.sh("git init -q && git add -A && git commit -q --allow-empty -m base");
        project
    }

    /// Writes `assent.toml` and trusts it.
    pub fn with_contract(self, text: &str) -> Self {
        self.write("assent.toml", text);
        self.assent(&["trust"]).exits(0);
        self
    }

    /// When the tests run as root, makes every later command run as an ordinary user.
    pub fn unprivileged(mut self) -> Self {
        self.drops_root = rustix::process::geteuid().is_root();
        let reachable = self.scratch.path().join("assent");
        install(&self.binary, &reachable);
        self.binary = reachable;
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    /// Any program, in the project, with the scratch home and state.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env_clear().stdin(Stdio::null());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", &self.home).env("ASSENT_HOME", &self.state);
        command.envs(self.env.iter().cloned());
        if self.drops_root {
            let owner = format!("{ORDINARY_USER}:{ORDINARY_USER}");
            Command::new("chown").args(["-R", &owner]).arg(self.scratch.path()).output().unwrap();
            command.uid(ORDINARY_USER).gid(ORDINARY_USER);
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub fn assent(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn assent_with_input(&self, args: &[&str], input: &str) -> Ran {
        let mut child =
            self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        child.wait_with_output().unwrap().into()
    }

    /// `assent run` with a shell script as the agent.
    pub fn run(&self, script: &str) -> Ran {
        self.assent(&["run", "--", "sh", "-c", script])
    }

    /// The rows of a command that takes `--json`.
    #[track_caller]
    pub fn rows(&self, args: &[&str]) -> Vec<Value> {
        self.assent(&[args, &["--json"]].concat()).exits(0).rows()
    }

    /// The id of the only open request for approval.
    #[track_caller]
    pub fn request(&self) -> String {
        let rows = self.rows(&["approvals"]);
        assert_eq!(rows.len(), 1, "{rows:?}");
        rows[0]["id"].as_str().unwrap().into()
    }

    /// Runs a script as the user, outside Assent, and gives its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::from(self.program("sh").args(["-ec", script]).output().unwrap()).exits(0).stdout
    }
}

/// A copy made by this process could leak its descriptor into another test's child, and be too busy to execute.
pub fn install(program: &Path, at: &Path) {
    assert!(Command::new("install").arg("-D").arg(program).arg(at).status().unwrap().success());
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert!(stdout.contains(text) || stderr.contains(text), "no {text:?} in\nstdout:\n{stdout}\nstderr:\n{stderr}");
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
