//! A site under one contract, with everything open that runs and landings share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use assent_authority::{Authority, Journal, Witness};
use assent_enforce::credentials::{self, Credential};
use assent_toolchains::Toolchains;
use assent_workspace::{Options, Reveal, Workspace};
use tokio::runtime::Runtime;

use crate::watch::Watches;
use crate::{Observer, Site, Source, reads};

/// Cheap to clone.
#[derive(Clone)]
pub struct Supervisor(pub(crate) Arc<Parts>);

pub struct Parts {
    pub site: Site,
    pub source: Source,
    pub authority: Authority,
    pub workspace: Workspace,
    pub(crate) observer: Arc<dyn Observer>,
    /// Everyone's references.
    pub(crate) credentials: Vec<Credential>,
    toolchains: OnceLock<Toolchains>,
    pub(crate) watches: Watches,
}

impl Supervisor {
    /// `patience` is how long an action waits for a person when the contract does not say.
    pub fn open(
        mut site: Site,
        journal: Journal,
        source: Source,
        observer: Arc<dyn Observer>,
        patience: Duration,
    ) -> Result<Self> {
        site.check_project()?;
        source.require_trust(&site, &journal)?;
        let mut credentials = site.credentials().list()?;
        // To a server, the person at this machine is the token's member.
        if let Some(member) = journal.member() {
            credentials.iter_mut().filter(|one| one.person == site.user).for_each(|one| one.person = member.into());
            site.user = member.into();
            let observer = observer.clone();
            journal.tell_of_outages(Some(Box::new(move |news| observer.note(news))));
        }
        let workspace = open_workspace(&site, &journal, reads::reveal(&site, &source.contract), &credentials)?;
        crate::deliver::record_recovery(&journal, &workspace, &*observer)?;
        crate::rescue::rescue(&journal, &workspace, &*observer)?;
        let authority = Authority::in_force(journal, &source.origin, source.contract.clone(), patience)?;
        let toolchains = OnceLock::new();
        Ok(Self(Arc::new(Parts {
            site,
            source,
            authority,
            workspace,
            observer,
            credentials,
            toolchains,
            watches: Watches::default(),
        })))
    }

    pub fn journal(&self) -> &Journal {
        self.authority.journal()
    }

    /// Runs the gates of actions that are not about files.
    pub fn witness(&self) -> Arc<dyn Witness> {
        self.examiner(crate::examiner::Material::None)
    }

    /// Signs the ledger, and now and then frees the space of old runs.
    pub fn close(self) -> Result<()> {
        let keep = self.journal().read(|state| state.runs().map(|run| run.id.to_string()).collect::<Vec<_>>());
        self.journal().close()?;
        self.workspace.reclaim(&keep.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(())
    }

    /// Closes also after an error, whose outcome would otherwise die with the process before it is written.
    pub fn close_after<T>(self, result: Result<T>) -> Result<T> {
        let closed = self.close();
        result.and_then(|value| closed.map(|()| value))
    }

    pub(crate) fn toolchains(&self) -> &Toolchains {
        let site = &self.site;
        self.toolchains.get_or_init(|| Toolchains::detect(&site.toolchain_env(), &site.user_home, site.root()))
    }
}

impl std::ops::Deref for Supervisor {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Site {
    /// For commands that handle stored changes and start no sandbox.
    pub fn workspace(&self, journal: &Journal, observer: &dyn Observer) -> Result<Workspace> {
        let workspace = open_workspace(self, journal, None, &self.credentials().list()?)?;
        crate::deliver::record_recovery(journal, &workspace, observer)?;
        crate::rescue::rescue(journal, &workspace, observer)?;
        Ok(workspace)
    }
}

fn open_workspace(
    site: &Site,
    journal: &Journal,
    reveal: Option<Reveal>,
    credentials: &[Credential],
) -> Result<Workspace> {
    let conceal = secret_files(credentials).chain([site.state_home.clone(), site.user_home.clone()]).collect();
    Ok(Workspace::open(site.project.clone(), &site.state_under(journal, "workspace"), Options { reveal, conceal })?)
}

pub(crate) fn secret_files(credentials: &[Credential]) -> impl Iterator<Item = std::path::PathBuf> {
    credentials.iter().filter_map(|credential| match &credential.source {
        credentials::Source::File(path) => path.canonicalize().ok(),
        _ => None,
    })
}

/// One for the process. It is never shut down, so no command waits for a connection to drain.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    raise_open_files();
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(4));
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| built))
}

/// The usual 1,024 is less than the proxy's connections need. Sandboxes inherit it, so it goes no higher than that need.
fn raise_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 16 << 10;
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|now| now.max(limit.maximum.unwrap_or(WANTED).min(WANTED)));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
}
