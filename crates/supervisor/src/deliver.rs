//! From a stored change to the user's tree, and back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use assent_authority::{Journal, Ruling, block_on};
use assent_core::{Action, ApprovalId, ChangeStatus, Decision, Event, Outcome, Request, Run, RunId, Subject};
use assent_enforce::landing;
use assent_workspace::{
    Change, Conflict, Entry, Error, Landing, Moved, Prepared, Recovered, RefUpdate, RelPath, Selection, Workspace,
};

use crate::examiner::Material;
use crate::{Observer, Supervisor};

/// How often to start again when the user edits a file between the gates and the landing.
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Wanted {
    /// From the project's root. Empty means the whole change.
    pub paths: Vec<PathBuf>,
    pub approval: Option<ApprovalId>,
    pub recheck: bool,
}

pub enum Delivery {
    Landed(Delivered),
    Held(Decision),
    Conflicts(Vec<Conflict>),
}

pub struct Delivered {
    pub landing: Arc<Landing>,
    /// Files that are still held.
    pub remaining: usize,
}

/// What several landings did together.
#[derive(Default)]
pub struct Landed {
    pub turns: usize,
    pub entries: BTreeMap<RelPath, Entry>,
    pub commits: usize,
    pub refs: BTreeMap<String, RefUpdate>,
}

impl Landed {
    pub fn add(&mut self, landing: &Landing) {
        self.turns += 1;
        self.commits += landing.commits().len();
        self.refs.extend(landing.refs().iter().map(|update| (update.name.clone(), update.clone())));
        for entry in landing.entries() {
            self.entries.entry(entry.path.clone()).or_insert(entry.clone()).after = entry.after;
        }
    }
}

impl Supervisor {
    /// Merges a run's change with the user's tree, has the result judged, and lands it if it may.
    pub fn deliver(&self, run: RunId, wanted: &Wanted) -> Result<Delivery> {
        self.deliver_from(run, wanted, true, || self.stored(run, !wanted.paths.is_empty() || wanted.approval.is_some()))
    }

    /// The same for a run that is still going, whose agent can be asked to try again.
    pub(crate) fn deliver_turn(&self, subject: Arc<Subject>, run: RunId, change: &Change) -> Result<Delivery> {
        self.deliver_from(run, &Wanted::default(), false, || Ok((subject.clone(), change.clone())))
    }

    fn deliver_from(
        &self,
        run: RunId,
        wanted: &Wanted,
        last_try: bool,
        load: impl Fn() -> Result<(Arc<Subject>, Change)>,
    ) -> Result<Delivery> {
        let mut approval = wanted.approval;
        for _ in 0..ATTEMPTS {
            let (subject, change) = load()?;
            let watch = self.watch(&subject)?;
            let landing: Arc<Landing> = match self.prepare(&change, wanted)? {
                Prepared::Ready(landing) => landing.into(),
                Prepared::Conflicts(conflicts) => return Ok(Delivery::Conflicts(conflicts)),
            };
            // Fetching a file that was left out opens a finished run again.
            if self.journal().read(|state| state.run(run).is_some_and(|run| !run.is_open())) {
                record(self.journal(), run, ChangeStatus::Held, landing.entries().len(), Some(&self.site.user))?;
            }
            let request = Request::new(subject, landing::action_of(&landing, self.workspace.blobs())?);
            let request = Request {
                approval: approval.take(),
                recheck: wanted.recheck,
                last_try,
                done_apart: self.is_reported_done(run, &landing),
                ..request
            };
            let permit = match block_on(
                self.authority.authorize(request, &self.examiner(Material::Landing(landing.clone()))),
            )? {
                Ruling::Permit(permit) => permit,
                Ruling::Refusal(decision) => {
                    watch.check()?;
                    return Ok(Delivery::Held(decision));
                }
            };
            let _moving = match watch.proceed() {
                Ok(moving) => moving,
                Err(halted) => {
                    permit.finish(Outcome::failed(&halted));
                    return Err(halted.into());
                }
            };
            match landing::land(permit, &self.workspace, &run.to_string(), &landing) {
                Err(Error::Stale(_)) => continue,
                landed => landed?,
            }
            record_moves(self.journal(), &self.workspace, None)?;
            return Ok(Delivery::Landed(Delivered { remaining: landing.remainder().entries().len(), landing }));
        }
        bail!("the files kept changing while the gates ran, so nothing landed; try `assent land {run}` again")
    }

    /// A finished run's identity and stored change. Unless `may_be_empty`, there is something to land.
    pub(crate) fn stored(&self, id: RunId, may_be_empty: bool) -> Result<(Arc<Subject>, Change)> {
        let run = self
            .journal()
            .read(|state| state.run(id).cloned())
            .with_context(|| format!("there is no recent run {id}"))?;
        ensure!(run.holder.is_none(), "{id} is still running");
        let change = self.workspace.load(&id.to_string())?.filter(|change| may_be_empty || !change.is_empty());
        ensure!(change.is_some() || self.journal().is_here(&run), elsewhere(&run));
        Ok((run.subject.clone(), change.with_context(|| holds_nothing(&run))?))
    }

    fn prepare(&self, change: &Change, wanted: &Wanted) -> Result<Prepared> {
        if !wanted.paths.is_empty() {
            let inside = |path: &PathBuf| {
                RelPath::new(path).with_context(|| format!("{} is outside the project", path.display()))
            };
            let paths = wanted.paths.iter().map(inside).collect::<Result<_>>()?;
            return Ok(self.workspace.prepare(change, &Selection::Paths(paths))?);
        }
        let whole = self.workspace.prepare(change, &Selection::All)?;
        let asked = wanted.approval.map(|id| self.journal().get(id.0)).transpose()?.flatten();
        let Some(Event::Decision(asked)) = asked.map(|record| record.event) else {
            return Ok(whole);
        };
        let Action::Land(asked) = asked.request.action else { return Ok(whole) };
        let is_asked =
            |prepared: &Prepared| matches!(prepared, Prepared::Ready(ready) if ready.change_digest() == asked.change.0);
        if is_asked(&whole) {
            return Ok(whole);
        }
        // The request may have been for some paths only.
        let paths = asked.changes.iter().filter_map(|change| RelPath::new(&change.path)).collect();
        Ok(self.workspace.prepare(change, &Selection::Paths(paths)).ok().filter(is_asked).unwrap_or(whole))
    }
}

pub fn discard(journal: &Journal, workspace: &Workspace, run: &Run, by: &str) -> Result<()> {
    ensure!(run.holder.is_none(), "{} is still running", run.id);
    ensure!(run.change == Some(ChangeStatus::Held), holds_nothing(run));
    record(journal, run.id, ChangeStatus::Discarded, run.files, Some(by))?;
    Ok(workspace.discard(&run.id.to_string()).map(drop)?)
}

/// Takes back the landing of the named run, else the latest landing. Returns the run and how many files it restored.
pub fn undo(journal: &Journal, workspace: &Workspace, named: Option<RunId>, by: &str) -> Result<(RunId, usize)> {
    let mut runs: Vec<_> = journal.read(|state| state.runs().filter_map(|run| Some((run.landing?, run.id))).collect());
    runs.sort();
    for run in named.map_or_else(|| runs.into_iter().rev().map(|(_, run)| run).collect(), |run| vec![run]) {
        match workspace.undo(&run.to_string()) {
            Err(Error::NothingToUndo(_)) if named.is_none() => {}
            undone => {
                let files = undone?.entries.len();
                return record_moves(journal, workspace, Some(by)).map(|()| (run, files));
            }
        }
    }
    bail!("no run has a landing to undo")
}

/// Brings the ledger into line with a landing or undo that was interrupted and has now been settled.
pub(crate) fn record_recovery(journal: &Journal, workspace: &Workspace, observer: &dyn Observer) -> Result<()> {
    if let Some(Recovered { label, undo, completed }) = workspace.recovered() {
        let (what, how) =
            (if *undo { "undo" } else { "landing" }, if *completed { "completed" } else { "rolled back" });
        observer.note(&format!("an interrupted {what} of {label} has been {how}"));
    }
    record_moves(journal, workspace, None)
}

/// Records what each landing or undo has left stored, whichever process made it. `by` asked for an undo.
fn record_moves(journal: &Journal, workspace: &Workspace, by: Option<&str>) -> Result<()> {
    workspace.record_moves(|Moved { label, undo, files }| {
        let (run, rest) = (label.parse().map_err(anyhow::Error::msg)?, workspace.load(&label)?.unwrap_or_default());
        let is_landed =
            journal.read(|state| state.run(run).is_some_and(|run| run.change == Some(ChangeStatus::Landed)));
        if undo {
            record(journal, run, ChangeStatus::Undone, rest.entries().len(), by)?;
        }
        match undo || !rest.is_empty() {
            true => record(journal, run, ChangeStatus::Held, rest.entries().len(), by),
            false if is_landed => Ok(()),
            false => record(journal, run, ChangeStatus::Landed, files, None),
        }
    })
}

fn record(journal: &Journal, run: RunId, status: ChangeStatus, files: usize, by: Option<&str>) -> Result<()> {
    Ok(block_on(journal.record(Event::Change { run, status, files, by: by.map(Into::into) })).map(drop)?)
}

/// For a run whose files are not in this checkout.
pub fn elsewhere(run: &Run) -> String {
    let place = run.runner().map_or("the server".into(), |member| format!("{member}'s machine"));
    format!(
        "the change of {0} is on {place}; a run or worker that waits there lands it, or else `assent land {0}`",
        run.id
    )
}

fn holds_nothing(run: &Run) -> String {
    let why = run.change.filter(|status| *status != ChangeStatus::Held).map(|status| format!(": it was {status}"));
    format!("{} holds no change{}; `assent status` lists the runs that do", run.id, why.unwrap_or_default())
}
