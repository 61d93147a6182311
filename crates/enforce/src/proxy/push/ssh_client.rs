//! Runs the real `ssh`, outside the sandbox. Nothing that the agent sent can become an option or a command.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use assent_core::text::shorten;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{COMPLAINT_BYTES, Refusal};
use crate::Environment;

const ALWAYS: &str = "BatchMode=yes StrictHostKeyChecking=yes ForwardAgent=no ForwardX11=no ClearAllForwardings=yes \
    PermitLocalCommand=no RemoteCommand=none RequestTTY=no ConnectTimeout=30 ServerAliveInterval=15 SendEnv=GIT_PROTOCOL";
const ONLY_THIS_KEY: &str = "IdentitiesOnly=yes IdentityAgent=none ControlPath=none PreferredAuthentications=publickey";

/// The local user's own way to run ssh, as a line for the shell.
pub type OwnSsh = Box<dyn Fn() -> String + Send + Sync>;

pub struct SshSettings {
    /// `None` when the run is for someone other than the local user.
    pub own: Option<OwnSsh>,
    pub known_hosts: PathBuf,
}

/// What git asked its ssh to do, as it travels from the sandbox to the proxy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SshCall {
    /// `host` or `user@host`.
    pub destination: String,
    pub port: Option<u16>,
    /// Such as `git-upload-pack`.
    pub service: String,
    pub path: String,
    /// The client would like version 2 of git's protocol.
    pub version_2: bool,
}

pub(super) enum Identity<'a> {
    Own(String),
    Key { file: &'a Path, known_hosts: &'a Path },
}

/// The remote's side of a connection. Dropping it ends ssh.
pub(super) struct Output {
    stdout: BufReader<ChildStdout>,
    _child: Child,
}

impl SshCall {
    pub(super) fn host(&self) -> &str {
        self.destination.rsplit('@').next().unwrap_or_default()
    }

    /// ssh may put the user and the host into a `ProxyCommand`, and the remote's shell reads the path.
    pub(super) fn check(&self) -> Result<(), Refusal> {
        let is_plain = |text: &str, punctuation: &str| {
            let fits = |c: char| c.is_alphanumeric() || punctuation.contains(c);
            (1..=1024).contains(&text.len()) && !text.starts_with('-') && text.chars().all(fits)
        };
        let user = self.destination.rsplit_once('@').map(|(user, _)| user);
        let is_address = self.host().parse::<std::net::IpAddr>().is_ok();
        let is_usable = self.destination.is_ascii()
            && user.is_none_or(|user| is_plain(user, "._-+@"))
            && (is_address || is_plain(self.host(), "._-"))
            && is_plain(&self.path, "._-+@/~ ");
        is_usable.then_some(()).ok_or_else(|| {
            Refusal::bad("the SSH address is not plain. Write it like git@git.example.com:acme/shop.git.")
        })
    }

    pub(super) fn url(&self) -> String {
        let user = self.destination.strip_suffix(self.host()).unwrap_or_default().replace('@', "%40");
        let user = user.strip_suffix("%40").map(|user| format!("{user}@")).unwrap_or_default();
        let host = if self.host().contains(':') { format!("[{}]", self.host()) } else { self.host().to_lowercase() };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("ssh://{user}{host}{port}/{}", self.path.trim_start_matches('/'))
    }

    /// Returns once the remote has begun to answer.
    pub(super) async fn connect(
        &self,
        identity: &Identity<'_>,
        environment: &Environment,
    ) -> Result<(ChildStdin, Output), Refusal> {
        let failed = |why: String| Refusal::upstream(format!("ssh to {} failed: {}", self.host(), why.trim()));
        let mut child = self.command(identity, environment).spawn().map_err(|error| failed(error.to_string()))?;
        let (Some(stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(failed("it has no streams".into()));
        };
        let complaint = tokio::spawn(async move {
            let mut text = Vec::new();
            (&mut stderr).take(COMPLAINT_BYTES).read_to_end(&mut text).await.ok();
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
            shorten(&String::from_utf8_lossy(&text), 4096).replace('\r', "")
        });
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        if stdout.fill_buf().await.is_ok_and(|first| !first.is_empty()) {
            return Ok((stdin, Output { stdout, _child: child }));
        }
        let complaint = tokio::time::timeout(std::time::Duration::from_secs(5), complaint).await;
        Err(failed(format!(
            "{}\nssh runs outside the sandbox and cannot ask anything. The user can connect to that host once themselves, to accept its key or unlock theirs.",
            complaint.ok().and_then(Result::ok).unwrap_or_default().trim()
        )))
    }

    fn command(&self, identity: &Identity, environment: &Environment) -> Command {
        let options = |list: &'static str| list.split_whitespace().flat_map(|option| ["-o", option]);
        let mut command = Command::new("/bin/sh");
        match identity {
            Identity::Own(line) => command.args(["-c", &format!("{line} \"$@\""), "ssh"]),
            // Unlike `-i`, a missing `IdentityFile` does not fall back to the user's keys.
            Identity::Key { file, known_hosts } => command
                .args(["-c", "exec ssh \"$@\"", "ssh", "-F", "/dev/null"])
                .args(["-o", &file_option("IdentityFile", file)])
                .args(["-o", &file_option("UserKnownHostsFile", known_hosts)])
                .args(options(ONLY_THIS_KEY)),
        };
        command.args(options(ALWAYS));
        command.args(self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        command.args(["--", &self.destination, &format!("{} '{}'", self.service, self.path)]);
        command.current_dir("/").env_clear().envs(environment).env_remove("GIT_PROTOCOL");
        command.envs(self.version_2.then_some(("GIT_PROTOCOL", "version=2")));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.process_group(0).kill_on_drop(true);
        command
    }
}

fn file_option(name: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("{name}=\"{path}\"")
}

impl AsyncRead for Output {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stdout).poll_read(cx, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(destination: &str, path: &str) -> SshCall {
        let (destination, path) = (destination.into(), path.into());
        SshCall { destination, port: None, service: "git-upload-pack".into(), path, version_2: false }
    }

    #[test]
    fn only_plain_addresses_reach_ssh() {
        for (destination, path, url) in [
            ("git@Example.com", "acme/shop.git", "ssh://git@example.com/acme/shop.git"),
            ("a@b@::1", "/~a/x", "ssh://a%40b@[::1]/~a/x"),
        ] {
            assert!(call(destination, path).check().is_ok());
            assert_eq!(call(destination, path).url(), url);
        }
        for destination in ["-oX=y", "-a@example.com", "a@-b", "a b", "$(a)@example.com", "a%h", "", "a:1"] {
            assert!(call(destination, "x").check().is_err(), "{destination}");
        }
        for path in ["--help", "a'b", "a;b", "a\nb", "a`b`", "a\\b", ""] {
            assert!(call("example.com", path).check().is_err(), "{path}");
        }
    }
}
