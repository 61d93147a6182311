//! One sandbox around one private copy, with its proxy. Agents and gates get the same kind.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use assent_authority::Witness;
use assent_core::{Contract, Subject};
use assent_enforce::credentials::{Keyring, Source};
use assent_enforce::proxy::{self, Proxy};
use assent_sandbox::{Limits, Mount, Plan, Prepared, Programs, Stdio};
use assent_workspace::Slot;

use crate::groundwork::Groundwork;
use crate::network::{self, Wiring};
use crate::profile::Fitting;
use crate::site::private_folder;
use crate::supervisor::secret_files;
use crate::{Supervisor, front, reads};

/// Where Assent's own files appear inside.
pub(crate) const OWN_FOLDER: &str = "/run/assent";

pub(crate) struct Cell<'a> {
    pub slot: &'a Slot,
    pub subject: Arc<Subject>,
    pub witness: Arc<dyn Witness>,
    pub command: Vec<OsString>,
    pub cwd: PathBuf,
    pub stdio: Stdio,
    pub fitting: Fitting,
    pub may_write: bool,
}

impl Supervisor {
    /// Nothing runs yet. The network lasts as long as the returned wiring.
    pub(crate) fn build(&self, cell: Cell) -> Result<(Prepared, Wiring)> {
        self.build_on(Groundwork::lay()?, cell)
    }

    pub(crate) fn build_on(
        &self,
        Groundwork { sandbox, ca, trust }: Groundwork,
        mut cell: Cell,
    ) -> Result<(Prepared, Wiring)> {
        let (site, contract) = (&self.site, self.authority.contract());
        let keyring = Keyring::new(self.credentials.clone(), &cell.subject.responsible, &site.environment, site.root());
        if let Some(endpoint) = &mut cell.fitting.endpoint {
            self.choose_model_key(&cell.subject, &keyring, endpoint)?;
        }
        let placeholders = keyring.placeholders(|name| contract.boundary_of(&cell.subject).may_use.allows(name));
        let model_url = cell.fitting.endpoint.as_ref().map(|endpoint| endpoint.base_url.clone());
        let is_agent = cell.subject.gate.is_none() && cell.subject.server.is_none();
        let proxy = Proxy::new(proxy::Config {
            authority: self.authority.clone(),
            witness: cell.witness.clone(),
            subject: cell.subject.clone(),
            ca,
            keyring,
            models: cell.fitting.endpoint.take().into_iter().collect(),
            subscription_hosts: std::mem::take(&mut cell.fitting.login_hosts),
            environment: site.environment.clone(),
            spool_folder: site.state(""),
        })?;
        let pushes = self.push_config(&cell.subject);
        let held = pushes.held.clone();
        proxy.gate_pushes(pushes);
        let mut plan = self.plan(cell.slot, cell.command, &cell.fitting, cell.may_write)?;
        let variables = trust
            .into_iter()
            .chain(network::variables())
            .chain(crate::pushes::variables(own_program()))
            .chain(placeholders)
            .chain(self.author_of(&cell.subject.responsible))
            .chain(cell.fitting.env);
        let mut env: BTreeMap<OsString, OsString> = plan.env.into_iter().collect();
        env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        plan.env = env.into_iter().collect();
        plan.mounts.push(network::resolver());
        (plan.cwd, plan.stdio) = (cell.cwd, cell.stdio);
        if is_agent {
            plan.programs = self.programs(&contract, &plan, cell.fitting.programs);
        }
        let prepared = sandbox.build(plan)?;
        let wiring =
            Wiring::connect(self, cell.subject, proxy, held, prepared.network(), model_url.as_deref(), is_agent)?;
        Ok((prepared, wiring))
    }

    /// A sandbox with no network and no streams.
    pub(crate) fn plan(&self, slot: &Slot, command: Vec<OsString>, fitting: &Fitting, may_write: bool) -> Result<Plan> {
        let (site, contract, toolchains) = (&self.site, self.authority.contract(), self.toolchains());
        let mut words = command.into_iter();
        let mut plan = Plan::new(words.next().context("there is no command to run")?, words);
        let (from, at) = (slot.tree().to_owned(), site.root().to_owned());
        let home = private_folder(slot.private_dir().join("home"))?;

        // Of two mounts at one path the later counts, so the cleaned settings of toolchains cover what may_read shows.
        plan.mounts.extend(reads::outside(site, &contract)?.into_iter().map(read_only));
        plan.mounts.extend(toolchains.mounts.iter().map(|mount| mount_of(mount.clone(), slot)));
        plan.mounts.extend(slot.borrowed().into_iter().map(|mount| Mount::ReadOnly { from: mount.from, at: mount.at }));
        plan.mounts.extend(fitting.mounts.iter().cloned());
        plan.mounts.push(Mount::ReadWrite { from: home, at: site.user_home.clone() });
        plan.mounts.push(if may_write { Mount::ReadWrite { from, at } } else { Mount::ReadOnly { from, at } });
        plan.mounts.push(Mount::ReadOnly { from: std::env::current_exe()?, at: own_program() });
        plan.mounts.extend(self.hidden(&plan.mounts).into_iter().map(|at| Mount::Hide { at }));

        let is_withheld = |name: &String| {
            let holds_credential = |source: &Source| matches!(source, Source::Env(variable) if variable == name);
            fitting.withheld.contains(name)
                || name == crate::TOKEN_VARIABLE
                || self.credentials.iter().any(|stored| holds_credential(&stored.source))
        };
        let passed = site.environment.iter().filter(|(name, _)| contract.boundary.pass_env.allows(name));
        let mut env: BTreeMap<String, String> = toolchains.env.iter().cloned().collect();
        env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
        env.retain(|name, _| !is_withheld(name));
        env.insert("PATH".into(), format!("{OWN_FOLDER}/bin:{}", toolchains.path));
        env.insert("HOME".into(), site.user_home.to_string_lossy().into());
        plan.env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();

        let (wanted, usual) = (&contract.limits, plan.limits);
        plan.limits = Limits {
            processes: wanted.processes.unwrap_or(usual.processes),
            memory: wanted.memory.unwrap_or(usual.memory),
            disk: wanted.disk.unwrap_or(usual.disk),
        };
        (plan.cwd, plan.home) = (site.root().into(), site.user_home.clone());
        plan.stdio = Stdio::Given { stdin: None, stdout: None, stderr: None };
        Ok(plan)
    }

    /// The fitting for a command, and the path of its program when that has to be mounted.
    pub(crate) fn locate(&self, program: &mut OsString, slot: &Slot, fitting: &mut Fitting) {
        let site = &self.site;
        let locate = |name| assent_toolchains::locate(name, &site.toolchain_env(), &site.user_home, site.root());
        let named =
            if Path::new(program).iter().count() > 1 { site.cwd.join(&program) } else { PathBuf::from(&program) };
        if let Some(located) = named.to_str().and_then(locate) {
            let is_new = |mount: &assent_toolchains::Mount| !self.toolchains().mounts.contains(mount);
            fitting.mounts.extend(located.mounts.into_iter().filter(is_new).map(|mount| mount_of(mount, slot)));
            // An agent from npm starts a native program from a package of the same scope.
            let real = located.path.canonicalize().unwrap_or_default();
            let is_scope =
                |folder: &&Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
            fitting.programs.extend(real.ancestors().find(is_scope).filter(|_| fitting.has_hooks).map(Into::into));
            if !located.path.starts_with(site.root()) {
                *program = located.path.into();
            }
        }
    }

    /// Assent's state and the files that hold credentials, at every path where a mount would show them.
    fn hidden(&self, mounts: &[Mount]) -> Vec<PathBuf> {
        let secrets: Vec<PathBuf> =
            secret_files(&self.credentials).chain(self.site.state_home.canonicalize()).collect();
        let mut places: Vec<PathBuf> =
            secrets.iter().filter(|path| !path.starts_with(self.site.root())).cloned().collect();
        for mount in mounts {
            if let Mount::ReadOnly { from, at } | Mount::Layered { lower: from, at, .. } = mount
                && let Ok(real) = from.canonicalize()
                && real != *at
            {
                places.extend(secrets.iter().filter_map(|secret| Some(at.join(secret.strip_prefix(&real).ok()?))));
            }
        }
        places
    }

    /// The user named the command itself, so it needs no entry in `may_run`.
    fn programs(&self, contract: &Contract, plan: &Plan, needed: Vec<PathBuf>) -> Programs {
        let may_run = &contract.boundary.may_run;
        if may_run.allows_any() {
            return Programs::Any;
        }
        let mut names: Vec<String> = may_run.literals().map(Into::into).collect();
        if names.len() < may_run.listed().len() {
            let folders = std::env::split_paths(&self.toolchains().path).filter_map(|folder| folder.read_dir().ok());
            let found = folders.flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
            names.extend(found.filter(|name| may_run.allows(name)));
        }
        names.push(plan.program.to_string_lossy().into());
        let env = self.site.toolchain_env();
        let files = names.iter().flat_map(|name| assent_toolchains::executables(name, &env));
        let in_project = names.iter().filter(|name| name.contains('/')).map(|name| self.site.root().join(name));
        let globs = may_run.listed().iter().filter(|rule| rule.contains('/') && rule.contains('*'));
        let folders = globs.filter_map(|rule| rule.strip_suffix("/**").or(rule.strip_suffix("/*")));
        let folders = folders.map(|folder| self.site.root().join(folder));
        Programs::Only(
            files
                .chain(in_project)
                .chain(folders)
                .chain(names.iter().map(Into::into))
                .chain(needed)
                .chain([front::PLACE.into(), own_program()])
                .collect(),
        )
    }
}

/// Where the whole of this program is inside a sandbox.
pub fn own_program() -> PathBuf {
    front::call::WHOLE_PROGRAM.into()
}

fn read_only(path: PathBuf) -> Mount {
    Mount::ReadOnly { from: path.clone(), at: path }
}

fn mount_of(mount: assent_toolchains::Mount, slot: &Slot) -> Mount {
    match mount {
        assent_toolchains::Mount::ReadOnly(path) => read_only(path),
        assent_toolchains::Mount::Cache { path, name } => {
            let layer = slot.private_dir().join("caches").join(name);
            Mount::Layered { lower: path.clone(), upper: layer.join("upper"), work: layer.join("work"), at: path }
        }
        // `git config --global` replaces it.
        assent_toolchains::Mount::File { at, content } if at.ends_with(".gitconfig") => Mount::Editable { at, content },
        assent_toolchains::Mount::File { at, content } => Mount::File { at, content },
        assent_toolchains::Mount::Hide(at) => Mount::Hide { at },
    }
}
