//! One run, from the private copy to the stored change.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use assent_authority::{Error, Permit, Ruling, block_on};
use assent_core::contract::Component;
use assent_core::text::count;
use assent_core::{Action, ChangeStatus, Event, Halt, InstructionId, Outcome, Request, RunId, RunStart, Subject};
use assent_sandbox::{Exit, Running, Sandbox, Stdio};
use assent_workspace::{Change, Purpose, Slot};

use crate::cell::Cell;
use crate::examiner::Material;
use crate::groundwork::HeadStart;
use crate::hooks::Hooks;
use crate::network::Wiring;
use crate::profile::{Fitting, Profile, Role};
use crate::socket::{Desk, Socket};
use crate::turns::{Finish, Turns};
use crate::watch::{HALTED, Watch};
use crate::{Landed, Opening, Supervisor, Unfinished, enforced};

#[derive(Default)]
pub struct Order {
    pub command: Vec<OsString>,
    /// A run whose held change this one carries on.
    pub resume: Option<RunId>,
    /// Without one, the command is the local user's instruction.
    pub instruction: Option<InstructionId>,
    /// Nobody sits in front of the agent, so the instruction's text is its standard input.
    pub from_queue: bool,
    /// Nothing lands when a turn ends.
    pub no_land: bool,
}

/// An agent at work.
pub struct Started {
    supervisor: Supervisor,
    id: RunId,
    resumes: Option<RunId>,
    desk: Arc<Desk>,
    running: Running,
    wiring: Wiring,
    socket: Socket,
    watch: Arc<Watch>,
}

pub struct Ended {
    pub run: RunId,
    /// As a shell would report it.
    pub exit: i32,
    /// Stored, and held unless it is empty.
    pub change: Change,
    /// What landed while the agent was still there.
    pub landed: Landed,
    pub unfinished: Option<Unfinished>,
    /// What ended it, if the command did not end by itself.
    pub halt: Option<Halt>,
    /// A `stop` that comes before the change has landed still applies.
    _watch: Arc<Watch>,
}

impl Supervisor {
    /// On an error, the command has not run.
    pub fn run(&self, order: Order, head_start: HeadStart) -> Result<Started> {
        std::thread::scope(|scope| {
            // They are kept from their first use, so they can be found while the copy is made.
            std::thread::Builder::new().spawn_scoped(scope, || _ = self.toolchains())?;
            self.start(order, head_start)
        })
    }

    fn start(&self, order: Order, head_start: HeadStart) -> Result<Started> {
        let assignment = self.assignment(&order)?;
        let Order { mut command, resume, from_queue, no_land, .. } = order;
        let resume = resume.or(assignment.as_ref().and_then(|given| given.carries));
        let typed = shlex::try_join(command.iter().filter_map(|word| word.to_str())).unwrap_or_default();
        let resumed = resume.map(|run| self.stored(run, false)).transpose()?;
        let mut slot = self.workspace.checkout(Purpose::Agent, resumed.as_ref().map(|(_, change)| change))?;

        let profile = Profile::recognise(command.first().context("there is no command to run")?)?;
        let added = profile.iter().flat_map(|known| known.arguments(&command)).collect::<Vec<_>>();
        command.splice(1..1, added.into_iter().map(Into::into));
        let keep = assignment.as_ref().map_or(self.site.state(""), |one| one.folder.clone());
        let keep = keep.join("agents");
        if let Some(known) = profile.as_ref().filter(|_| from_queue) {
            known.carry_on(&mut command, &keep)?;
        }
        let program = &mut command[0];
        let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (agent, title) =
            profile.as_ref().map_or((name.clone(), name), |known| (known.name.clone(), known.title.clone()));
        let mut fitting = profile
            .map(|known| {
                known.fit(&self.site_for(assignment.as_ref(), &known)?, &keep, Role::Worker, self.offered_servers())
            })
            .transpose()?
            .unwrap_or_default();
        let stdio = match &assignment {
            Some(assignment) => assignment.fit(&mut fitting, from_queue)?,
            None => Stdio::Inherit,
        };
        self.locate(program, &slot, &mut fitting);
        self.check_enforceable(&fitting)?;

        let contract = self.authority.contract();
        let start = RunStart {
            agent: assignment.as_ref().map_or(agent, |one| one.given.agent.clone()),
            agent_version: self.version_of(program, &slot, &fitting)?,
            responsible: self.site.user.clone(),
            instruction: assignment.map(|one| one.id).or(resumed.map(|(of, _)| of.instruction)),
            command: typed,
            origin: self.source.origin.clone(),
            contract: contract.digest,
            holder: self.journal().holder(),
        };
        let subject = match from_queue {
            true => block_on(self.authority.start_from_queue(start))?,
            false => block_on(self.authority.start_run(start))?,
        };
        let id = subject.run.context("the run has no id")?;
        let watch = self.watch(&subject)?;
        let permit = self
            .permit_to_start(&subject, program)
            .map_err(|refusal| watch.ended_by(true).map_or(refusal, |halt| Error::Halted(halt.into()).into()))?;
        slot.assign(&id.to_string())?;

        let names = |paths: Vec<assent_workspace::RelPath>| paths.iter().map(ToString::to_string).collect();
        let opening = Opening {
            run: id,
            agent: &title,
            contract: &contract,
            contract_name: self.source.name(&self.site),
            model: fitting.describe(),
            notes: fitting.notes(&contract),
            hidden: names(slot.hidden()),
            cold: names(slot.cold()),
            conflicts: names(slot.conflicts()),
        };
        // The folder that the user stands in may be one that is hidden.
        let below_root =
            self.site.cwd.strip_prefix(self.site.root()).ok().filter(|below| slot.tree().join(below).is_dir());
        let cwd = self.site.root().join(below_root.unwrap_or(Path::new(""))).components().collect();
        let (listener, mount) = Socket::bind(slot.private_dir())?;
        let (own_servers, fired) = (fitting.own_servers.clone(), fitting.await_hooks());
        fitting.mounts.push(mount);
        let witness = self.examiner(Material::None);
        let cell =
            Cell { slot: &slot, subject: subject.clone(), witness, command, cwd, stdio, fitting, may_write: true };
        let (running, wiring) = self.launch(permit, head_start, cell, &opening)?;
        let turns = Turns::new(self.clone(), subject.clone(), id, !no_land, slot, running.handle());
        let hooks = Hooks::new(turns.clone(), own_servers, fired);
        let desk = Arc::new(Desk { supervisor: self.clone(), subject, turns, hooks });
        let socket = Socket::serve(listener, desk.clone())?;
        Ok(Started { supervisor: self.clone(), id, resumes: resume, desk, running, wiring, socket, watch })
    }

    fn permit_to_start(&self, subject: &Arc<Subject>, program: &OsString) -> Result<Permit> {
        let request = Request::new(subject.clone(), Action::Start { program: program.to_string_lossy().into() });
        match block_on(self.authority.authorize(request, &self.examiner(Material::None)))? {
            Ruling::Permit(permit) => Ok(permit),
            Ruling::Refusal(decision) => bail!("{}", decision.reasons.join("\n")),
        }
    }

    /// The outcome of the permit records what the sandbox enforces.
    fn launch(
        &self,
        permit: Permit,
        head_start: HeadStart,
        cell: Cell,
        opening: &Opening,
    ) -> Result<(Running, Wiring)> {
        let watch = self.watch(&cell.subject)?;
        let built = head_start.finish().and_then(|groundwork| self.build_on(groundwork, cell));
        let launched = built.and_then(|(prepared, mut wiring)| {
            let enforced = prepared.enforced().clone();
            self.observer.opened(opening);
            Ok((watch.start(prepared, &mut wiring)?, wiring, enforced))
        });
        match launched {
            Ok((running, wiring, enforced)) => {
                permit.finish(Outcome::succeeded(enforced::describe(&enforced)));
                Ok((running, wiring))
            }
            Err(error) => {
                self.observer.closed();
                permit.finish(Outcome::failed(format!("{error:#}")));
                Err(error)
            }
        }
    }

    /// A rule that this run could not hold the agent to is refused, never ignored.
    fn check_enforceable(&self, fitting: &Fitting) -> Result<()> {
        if !fitting.login_hosts.is_empty() && self.authority.contract().eligibility.restricts(Component::Model) {
            bail!("the contract names eligible models, but a subscription login is tunnelled unread; use an API key");
        }
        if !fitting.login_hosts.is_empty() && self.authority.contract().demands_metering() {
            bail!(
                "the contract limits tokens, money or reasoning, but a subscription login is tunnelled unread; use an API key, or take those budgets out"
            );
        }
        Ok(())
    }

    /// Asks the program, in a sandbox with no network, and only when the contract cares.
    fn version_of(&self, program: &OsString, slot: &Slot, fitting: &Fitting) -> Result<Option<String>> {
        if !self.authority.contract().eligibility.needs_version(Component::Agent) {
            return Ok(None);
        }
        let (output, stdout) = std::io::pipe()?;
        let mut plan = self.plan(slot, vec![program.clone(), "--version".into()], fitting, false)?;
        plan.stdio = Stdio::Given { stdin: None, stdout: Some(stdout.into()), stderr: None };
        Sandbox::prepare(plan)?.start()?.wait(Some(Duration::from_secs(30)))?;
        let text = std::io::read_to_string(output).unwrap_or_default();
        let mut words = text.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.'));
        Ok(words.find(|word| word.contains('.')).map(Into::into))
    }
}

impl Started {
    /// Waits for the agent, and stores what it changed. Nothing lands here.
    pub fn wait(self) -> Result<Ended> {
        let (watch, run) = (self.watch.clone(), self.id);
        self.wind_up().map_err(|error| match watch.check() {
            Ok(()) => error,
            Err(halted) => anyhow::Error::from(halted).context(format!(
                "the work of {run} stays in its copy, and `assent status` stores it once it can ({error:#})"
            )),
        })
    }

    fn wind_up(self) -> Result<Ended> {
        let Self { supervisor, id: run, resumes, desk, running, wiring, socket, watch } = self;
        let exit = running.wait(None);
        let unsent = wiring.lfs_objects.count();
        drop((wiring, socket));
        supervisor.observer.closed();
        if unsent > 0 {
            let objects = count(unsent, "LFS object");
            supervisor
                .observer
                .note(&format!("{objects} stayed here: one is sent only with a push that adds its file"));
        }
        let halt = watch.ended_by(matches!(exit, Ok(Exit::Signal(9))));
        let exit = match exit? {
            _ if halt.is_some() => HALTED.into(),
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
            Exit::TimedOut => 124,
        };
        drop(block_on(desk.hooks.outcomes()));
        let Finish { change, landed, unfinished } = desk.turns.finish()?;
        if desk.hooks.never_fired() && !change.is_empty() {
            supervisor.observer.note("the agent's hooks never fired, so its tool calls are not in the ledger");
        }
        let files = change.entries().len();
        let held = (!change.is_empty()).then_some(Event::Change { run, status: ChangeStatus::Held, files, by: None });
        let carried = resumes.map(|run| Event::Change { run, status: ChangeStatus::Resumed, files, by: None });
        let events = held.into_iter().chain(carried).chain([Event::RunEnded { run, exit: Some(exit) }]);
        block_on(supervisor.journal().record_all(events.collect()))?;
        desk.turns.copy.release()?;
        if let Some(earlier) = resumes {
            supervisor.workspace.discard(&earlier.to_string())?;
        }
        Ok(Ended { run, exit, change, landed, unfinished, halt, _watch: watch })
    }
}
