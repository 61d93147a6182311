//! The parts of a sandbox that depend on neither its run nor its files, and so can be made meanwhile.

use std::path::Path;
use std::thread::{Builder, JoinHandle};

use anyhow::{Result, anyhow};
use assent_enforce::proxy::Ca;
use assent_sandbox::{Mount, Sandbox};
use assent_toolchains::trust_store;

use crate::cell::OWN_FOLDER;
use crate::supervisor::runtime;
use crate::{Supervisor, front};

pub(crate) struct Groundwork {
    /// It already holds the front program, and the files that make tools trust `ca`.
    pub sandbox: Sandbox,
    pub ca: Ca,
    /// The variables that name those files.
    pub trust: Vec<(String, String)>,
}

/// A run's groundwork, being laid on another thread.
pub struct HeadStart(JoinHandle<Result<Groundwork>>);

impl Groundwork {
    pub fn lay() -> Result<Self> {
        // The launcher must inherit the limit on open files that this raises.
        runtime()?;
        let (mut sandbox, ca) = (Sandbox::launch()?, Ca::new()?);
        // The rules that mask each record are kept from their first use.
        crate::redact("");
        let store = trust_store(&Path::new(OWN_FOLDER).join("ca.pem"), ca.der());
        store.files.into_iter().for_each(|(at, content)| sandbox.preload(Mount::File { at, content }));
        sandbox.preload(Mount::File { at: front::PLACE.into(), content: front::PROGRAM.into() });
        Ok(Self { sandbox, ca, trust: store.env })
    }
}

impl Supervisor {
    /// Call this as soon as a run is likely: it needs no ledger and no contract.
    pub fn head_start() -> Result<HeadStart> {
        Ok(HeadStart(Builder::new().name("groundwork".into()).spawn(Groundwork::lay)?))
    }
}

impl HeadStart {
    pub(crate) fn finish(self) -> Result<Groundwork> {
        self.0.join().map_err(|_| anyhow!("cannot prepare the sandbox"))?
    }
}
