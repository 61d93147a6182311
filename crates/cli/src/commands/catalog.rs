//! What `assent serve` serves: the project in this folder, and every other project of its database.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use assent_authority::Journal;
use assent_core::{ApprovalId, RunId};
use assent_ledger::{Ledger, Location};
use assent_server::{Catalog, Host, HostError, Landed, Project};
use assent_supervisor::{Delivery, Site, Source, Standing, Supervisor, Wanted};

use super::{changes, contract, ledger, review};
use crate::ui::{self, Screen, safe};

pub struct Served {
    pub site: Site,
    /// The project in this folder, if there is one.
    own: Option<Files>,
}

impl Served {
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let site = Site::here()?;
        let Some(database) = &site.storage.database else {
            site.check_project()?;
            let (source, journal) = (Source::find(&site, given)?, site.journal()?);
            let source = source.or_shared(&site, &journal)?;
            contract::ask_for_trust(&site, &journal, &source)?;
            // Machines get it from the ledger's folder, so it has to be there by now.
            site.salt()?;
            return Ok(Self { own: Some(Files::open(site.clone(), journal, source, true)?), site });
        };
        // A wrong address or secret should stop the start, not each request.
        database.projects()?;
        let found = Source::find(&site, given)?;
        let has_history = site.with_local_ledger().location().exists()?;
        let is_checkout =
            site.check_project().is_ok() && (site.project.is_git() || found.path.is_some() || has_history);
        if !is_checkout && given.is_none() {
            return Ok(Self { site, own: None });
        }
        ledger::move_if_new(&site)?;
        let site = if is_checkout { Site::here()? } else { site.without_files(&site.storage.name)? };
        let journal = site.journal()?;
        let source = shared_contract(&site, &journal, found, given.is_some())?;
        Ok(Self { own: Some(Files::open(site.clone(), journal, source, is_checkout)?), site })
    }

    pub fn has_own_project(&self) -> bool {
        self.own.is_some()
    }

    pub fn describe(&self) -> String {
        let own = self.own.iter().map(|own| format!("under {}", own.supervisor.source.name(&self.site)));
        let others = self.site.storage.database.iter().map(|database| format!("for every project in {database}"));
        own.chain(others).collect::<Vec<_>>().join(", and ")
    }
}

/// All replicas follow the contract in the ledger, so a checkout that is out of date changes nothing.
fn shared_contract(site: &Site, journal: &Journal, found: Source, is_given: bool) -> Result<Source> {
    let trusted = Source::in_ledger(site, journal)?;
    if is_given || trusted.path.is_none() {
        contract::ask_for_trust(site, journal, &found)?;
        return Ok(found.for_project());
    }
    if found.path.is_some() && found.standing(journal)? != Standing::Trusted {
        let name = found.name(site);
        ui::say(format_args!("{} is not the contract in force; `assent trust` makes it so", safe(&name)));
    }
    Ok(trusted)
}

impl Catalog for Served {
    fn list(&self) -> Result<Vec<String>, HostError> {
        let own = || Ok(vec![self.site.storage.name.clone()]);
        Ok(self.site.storage.database.as_ref().map_or_else(own, |database| database.projects())?)
    }

    fn open(&self, name: &str) -> Result<Option<Project>, HostError> {
        if let Some(own) = self.own.as_ref().filter(|_| name == self.site.storage.name) {
            return Ok(Some(own.clone().into()));
        }
        if Location::check_name(name).is_err() || !self.site.location().is_shared() {
            return Ok(None);
        }
        let site = self.site.without_files(name)?;
        // One with no records is still being set up, and its contract is about to come.
        let is_ready = |ledger: Ledger| Ok::<_, HostError>(ledger.seal()?.is_none() && ledger.size()? > 0);
        if !site.location().exists()? || !is_ready(site.ledger()?)? {
            return Ok(None);
        }
        let journal = site.journal()?;
        let source = Source::in_ledger(&site, &journal)?;
        Ok(Some(Files::open(site, journal, source, false)?.into()))
    }
}

#[derive(Clone)]
struct Files {
    supervisor: Supervisor,
    /// Otherwise gates see an empty folder, and nothing can land.
    is_checkout: bool,
}

impl Files {
    fn open(site: Site, journal: Journal, source: Source, is_checkout: bool) -> Result<Self> {
        let supervisor = Supervisor::open(site, journal, source, Arc::new(Screen::default()), Duration::ZERO)?;
        Ok(Self { supervisor, is_checkout })
    }
}

impl From<Files> for Project {
    fn from(files: Files) -> Self {
        let Files { supervisor, .. } = &files;
        Self { authority: supervisor.authority.clone(), witness: supervisor.witness(), host: Box::new(files) }
    }
}

impl Host for Files {
    fn close(&self) -> Result<(), HostError> {
        Ok(self.supervisor.clone().close()?)
    }

    fn publish_checkpoint(&self) -> Result<(), HostError> {
        Ok(ledger::publish_if_grown(&self.supervisor.site)?)
    }

    fn diff(&self, run: RunId) -> Result<Option<String>, HostError> {
        let diff = review::held_diff(&self.supervisor.workspace, run)?;
        Ok(diff.map(|diff| String::from_utf8_lossy(&diff).into()))
    }

    fn land(&self, run: RunId, approval: ApprovalId) -> Result<Landed, HostError> {
        if !self.is_checkout {
            return Err(format!("the change is on the machine where {run} ran; use `assent land {run}` there").into());
        }
        let (site, journal) = (self.supervisor.site.clone(), self.supervisor.journal().clone());
        let source = Source::of_origin(&site, &journal, &changes::find_run(&journal, run)?.origin)?;
        let source = source.or_shared(&site, &journal)?;
        let Self { supervisor, .. } = Self::open(site, journal, source, true)?;
        let wanted = &mut Wanted { approval: Some(approval), ..Wanted::default() };
        Ok(match changes::try_to_land(&supervisor, run, wanted)? {
            Delivery::Landed(done) => Landed::Landed { files: done.landing.entries().len() },
            Delivery::Held(decision) => Landed::Held { decision: decision.into() },
            Delivery::Conflicts(conflicts) => {
                Landed::Conflicts { paths: conflicts.iter().map(|one| one.path.to_string()).collect() }
            }
        })
    }
}
