//! Running the system's git.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

use crate::error::{Error, Result};

/// The user's other `GIT_` variables could point at another repository or index.
const KEPT_VARIABLES: [&str; 4] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];

pub struct Git {
    pub command: Command,
    name: String,
    input: io::Result<Stdio>,
}

impl Git {
    /// Naming the repository outright also spares it git's `safe.directory` search.
    pub fn new(git_dir: &Path, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"GIT_") && !KEPT_VARIABLES.iter().any(|kept| name == *kept) {
                command.env_remove(name);
            }
        }
        command.env("GIT_DIR", git_dir).current_dir(git_dir);
        command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_OPTIONAL_LOCKS", "0")]);
        command.env("LC_ALL", "C");
        command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).args(args);
        // Ctrl-C must not stop git while it holds a lock in the user's repository.
        command.process_group(0);
        Self { command, name: args.first().copied().unwrap_or_default().into(), input: Ok(Stdio::null()) }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, bytes: impl AsRef<[u8]>) -> Self {
        let filled = memory_file().and_then(|mut file| {
            file.write_all(bytes.as_ref())?;
            file.rewind().map(|()| file.into())
        });
        Self { input: filled, ..self }
    }

    pub fn input_file(self, file: File) -> Self {
        Self { input: Ok(file.into()), ..self }
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.read(|output| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    pub fn line(self) -> Result<String> {
        self.output().map(|output| super::text(&output))
    }

    /// Hands the output to `consume` as it comes.
    pub fn read<T>(self, consume: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> Result<T> {
        self.run(Stdio::piped(), consume)
    }

    pub fn write_to(self, file: &File) -> Result<()> {
        let file = file.try_clone().map_err(|error| failure(&self.name, error))?;
        self.run(file.into(), |_| Ok(()))
    }

    fn run<T>(mut self, stdout: Stdio, consume: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> Result<T> {
        let attempt = || {
            let mut errors = memory_file()?;
            self.command.stdin(self.input?).stdout(stdout).stderr(errors.try_clone()?);
            let unstarted = |error| io::Error::other(format!("{error}; is git installed and on PATH?"));
            let mut child = self.command.spawn().map_err(unstarted)?;
            let value = match child.stdout.take() {
                Some(output) => consume(&mut BufReader::new(output)),
                None => consume(&mut io::empty()),
            };
            let (status, mut message) = (child.wait()?, Vec::new());
            errors.rewind()?;
            errors.take(2048).read_to_end(&mut message)?;
            // Git quotes names that an agent chose.
            let message = super::text(&message).replace(char::is_control, " ");
            match value {
                Ok(value) if status.success() => Ok(value),
                Err(error) if message.is_empty() => Err(error),
                _ => Err(io::Error::other(if message.is_empty() { status.to_string() } else { message })),
            }
        };
        attempt().map_err(|error| failure(&self.name, error))
    }
}

pub fn failure(command: &str, message: impl ToString) -> Error {
    Error::Git { command: command.into(), message: message.to_string() }
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("git", MemfdFlags::CLOEXEC)?.into())
}
