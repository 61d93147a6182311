//! A server that the contract binds, in a sandbox of its own, with its own network rules and placeholder.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use assent_core::Subject;
use assent_enforce::mcp::Server;
use assent_sandbox::Stdio;
use assent_workspace::Purpose;

use super::child::{self, GRACE};
use super::freezer::Freezer;
use crate::Supervisor;
use crate::cell::Cell;
use crate::examiner::Material;
use crate::profile::Fitting;

impl Supervisor {
    pub(super) fn sandboxed(&self, name: &str, command: &[String], subject: &Subject) -> Server {
        let (supervisor, name) = (self.clone(), name.to_owned());
        let subject = Arc::new(Subject { server: Some(name.clone()), ..subject.clone() });
        let command: Vec<OsString> = command.iter().map(Into::into).collect();
        child::program(move |stdin, stdout| {
            // In a run, the agent has the terminal.
            let stderr: OwnedFd = match subject.stands_by {
                true => io::stderr().as_fd().try_clone_to_owned()?,
                false => File::create(supervisor.server_log(&name))?.into(),
            };
            let stdio = Stdio::Given { stdin: Some(stdin), stdout: Some(stdout), stderr: Some(stderr) };
            let started = supervisor.start_server(&name, command.clone(), subject.clone(), stdio);
            started.with_context(|| format!("cannot start the server {name}"))
        })
    }

    pub(super) fn server_log(&self, name: &str) -> PathBuf {
        self.site.state(format!("mcp-{name}.log"))
    }

    /// It sees the user's tree, never the agent's, so an edit that has not landed cannot change what it runs.
    fn start_server(
        &self,
        name: &str,
        mut command: Vec<OsString>,
        subject: Arc<Subject>,
        stdio: Stdio,
    ) -> Result<Box<dyn FnOnce() + Send>> {
        let slot = self.workspace.checkout(Purpose::Server(name), None)?;
        let mut fitting = Fitting::default();
        self.locate(command.first_mut().context("it has no command")?, &slot, &mut fitting);
        let watch = (!subject.stands_by).then(|| self.watch(&subject)).transpose()?;
        let (prepared, mut wiring) = self.build(Cell {
            slot: &slot,
            subject: subject.clone(),
            witness: self.examiner(Material::None),
            command,
            cwd: self.site.root().into(),
            stdio,
            fitting,
            may_write: false,
        })?;
        let (running, freezer) = match watch {
            Some(watch) => (watch.start(prepared, &mut wiring)?, None),
            None => {
                let sandbox = prepared.handle();
                let freeze = move |on| _ = if on { sandbox.freeze() } else { sandbox.thaw() };
                (prepared.start()?, Some(Freezer::start(self.authority.clone(), subject, freeze)?))
            }
        };
        Ok(Box::new(move || {
            freezer.into_iter().for_each(Freezer::end);
            running.wait(Some(GRACE)).ok();
            drop((wiring, slot));
        }))
    }
}
