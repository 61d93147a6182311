//! Answers the authority's requests for evidence, each gate by its kind.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use assent_authority::Witness;
use assent_core::contract::{Gate, GateKind};
use assent_core::{Action, Decision, Evidence, Request};
use assent_enforce::proxy::Pushed;
use assent_gates::Changes;
use assent_workspace::{Change, Landing, Slot, Workspace};

use crate::{Supervisor, pushes};

/// The files behind an action.
#[derive(Clone)]
pub(crate) enum Material {
    /// The action is not about files, so a gate's command sees the project as it is.
    None,
    Landing(Arc<Landing>),
    Push(Arc<Pushed>),
}

pub(crate) struct Examiner {
    pub supervisor: Supervisor,
    pub material: Material,
}

impl Supervisor {
    pub(crate) fn examiner(&self, material: Material) -> Arc<dyn Witness> {
        Arc::new(Examiner { supervisor: self.clone(), material })
    }
}

/// A stored change as a reviewer sees it.
pub fn whole_diff(workspace: &Workspace, change: &Change) -> Result<Vec<u8>> {
    let changes =
        Changes { blobs: workspace.blobs(), entries: change.entries(), commits: change.commits(), refs: change.refs() };
    Ok(changes.diff(workspace)?)
}

impl Witness for Examiner {
    fn examine(&self, gate: &Gate, content: &str, request: &Request) -> Evidence {
        let started = Instant::now();
        let evidence =
            self.evidence(gate, content, request).unwrap_or_else(|error| Evidence::unknown(format!("{error:#}")));
        let evidence = Evidence { millis: started.elapsed().as_millis() as u64, ..evidence };
        self.supervisor.observer.gate_finished(&gate.name, &evidence);
        evidence
    }

    fn exhibit(&self, request: &Request) -> Option<String> {
        let diff = match (&request.action, &self.material) {
            (Action::Push(push), Material::Push(pushed)) => self.supervisor.push_diff(push, pushed),
            // Only a ledger that machines share has holders that name theirs.
            _ if self.supervisor.journal().holder().machine().is_some() => self.describe(request),
            _ => return None,
        };
        let unshown = |error| format!("The diff cannot be shown: {error:#}\n");
        Some(diff.map_or_else(unshown, |diff| String::from_utf8_lossy(&diff).into()))
    }

    fn waits(&self, request: &Request, decision: &Decision) {
        if let (Action::Push(push), Material::Push(pushed)) = (&request.action, &self.material)
            && let Err(error) = self.supervisor.keep_diff(push, pushed)
        {
            self.supervisor.observer.note(&format!("cannot keep the push's diff: {error:#}"));
        }
        self.supervisor.observer.waits(request, decision);
    }
}

impl Examiner {
    fn evidence(&self, gate: &Gate, content: &str, request: &Request) -> Result<Evidence> {
        let salt =
            || self.supervisor.journal().salt().map_or_else(|| self.supervisor.site.salt(), |salt| Ok(salt.into()));
        Ok(match (&gate.kind, self.changes()) {
            (GateKind::Command(command), _) => self.run_command(gate, command, content, request)?,
            (GateKind::Review(command), _) => self.run_review(gate, command, content, request)?,
            (GateKind::SecretScan, Some(changes)) => {
                let fine_print = match &self.material {
                    Material::Push(pushed) => &pushed.fine_print[..],
                    _ => &[],
                };
                let entries = &[changes.entries, fine_print].concat();
                assent_gates::secret_scan(Changes { entries, ..changes }, &salt()?)
            }
            (GateKind::SecretScan, None) => {
                let body = match &request.action {
                    Action::Http { body: Some(body), .. } if body.text.is_none() => {
                        bail!("the body is not short text")
                    }
                    Action::Http { body: Some(body), .. } => body.text.as_deref().unwrap_or_default(),
                    _ => "",
                };
                let text = format!("{}\n{body}", serde_json::to_string_pretty(&request.action)?);
                assent_gates::secret_scan_text("action.json", &text, &salt()?)
            }
            (GateKind::TestsNotWeakened, Some(changes)) => assent_gates::tests_not_weakened(changes),
            (GateKind::RoutineChange, Some(changes)) => {
                let also = [self.contract_paths(), self.supervisor.workspace.git_hooks()?].concat();
                // Committing a file of the user's, such as a new contract, starts nothing new.
                let commits = match &self.material {
                    Material::Landing(landing) => &landing.commits_beyond_tree(),
                    _ => changes.commits,
                };
                assent_gates::routine_change(Changes { commits, ..changes }, &also)
            }
            _ => bail!("it cannot examine this kind of action"),
        })
    }

    fn changes(&self) -> Option<Changes<'_>> {
        let blobs = self.supervisor.workspace.blobs();
        match &self.material {
            Material::None => None,
            Material::Push(pushed) => Some(pushes::changes(pushed, blobs)),
            Material::Landing(landing) => {
                Some(Changes { blobs, entries: landing.entries(), commits: landing.commits(), refs: landing.refs() })
            }
        }
    }

    /// Makes a gate's copy exactly the tree that is being judged.
    pub(crate) fn lay_out(&self, slot: &mut Slot, content: &str) -> Result<()> {
        match &self.material {
            Material::None => Ok(slot.lay_out_project()?),
            Material::Landing(landing) => Ok(slot.lay_out(landing)?),
            Material::Push(pushed) => pushes::lay_out(pushed, slot, content),
        }
    }

    /// Makes it the tree without the change, and says whether there is one.
    pub(crate) fn lay_out_base(&self, slot: &mut Slot, content: &str) -> Result<bool> {
        match &self.material {
            Material::None => Ok(false),
            Material::Landing(landing) => Ok(slot.lay_out_base(landing).map(|()| true)?),
            Material::Push(pushed) => pushes::lay_out_base(pushed, slot, content),
        }
    }

    /// What a gate reads on standard input: the whole diff, or else the action as JSON.
    pub(crate) fn describe(&self, request: &Request) -> Result<Vec<u8>> {
        match self.changes() {
            Some(changes) => Ok(changes.diff(&self.supervisor.workspace)?),
            None => Ok([assent_core::json::canonical(&request.action)?, b"\n".into()].concat()),
        }
    }

    /// A contract that was given under any name, or that is a symlink, may still lie in the project.
    fn contract_paths(&self) -> Vec<PathBuf> {
        let paths = self.supervisor.source.path.iter().flat_map(|path| [Some(path.clone()), path.canonicalize().ok()]);
        paths.flatten().filter_map(|path| Some(path.strip_prefix(self.supervisor.site.root()).ok()?.into())).collect()
    }
}
