//! The projects that one server serves, each opened when it is first needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use assent_authority::{Authority, Witness};
use axum::Router;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::access::Doors;
use crate::problem::{Problem, Result};
use crate::{App, Front, Host, HostError, Settings, operations, routes};

/// How old the list of projects behind a page may be.
const LISTING_LIFETIME: Duration = Duration::from_secs(30);

/// Where projects come from. Each call may block.
pub trait Catalog: Send + Sync {
    fn list(&self) -> Result<Vec<String>, HostError>;

    /// `None` if there is no such project. The name comes from a request, so this must create nothing.
    fn open(&self, name: &str) -> Result<Option<Project>, HostError>;
}

pub struct Project {
    pub authority: Authority,
    pub witness: Arc<dyn Witness>,
    pub host: Box<dyn Host>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Projects(Arc<Shared>);

struct Shared {
    catalog: Box<dyn Catalog>,
    default: Option<String>,
    settings: Settings,
    front: Front,
    doors: Doors,
    opened: RwLock<BTreeMap<String, (App, Router)>>,
    opening: Arc<tokio::sync::Mutex<()>>,
    listed: Mutex<Option<Instant>>,
    is_draining: AtomicBool,
    closing: watch::Sender<bool>,
}

impl Projects {
    /// The `default` project is served at `/` as well as at `/p/NAME`.
    pub fn new(catalog: Box<dyn Catalog>, default: Option<String>, settings: Settings, front: Front) -> Self {
        let (opened, opening, listed, is_draining, closing) = Default::default();
        let doors = Doors::new(&settings);
        Self(Arc::new(Shared {
            catalog,
            default,
            settings,
            front,
            doors,
            opened,
            opening,
            listed,
            is_draining,
            closing,
        }))
    }

    /// Signs every ledger, also when one of them fails.
    pub fn close(&self) -> Result<(), HostError> {
        self.opened().iter().map(|app| app.host.close()).fold(Ok(()), Result::and)
    }

    /// Where people reach the server, with no slash at the end.
    pub fn url(&self) -> &str {
        self.front().url()
    }

    pub(crate) async fn get(&self, name: &str) -> Result<App> {
        self.served(name).await.map(|(app, _)| app)
    }

    pub(crate) async fn served(&self, name: &str) -> Result<(App, Router)> {
        if let Some(served) = self.0.opened.read().get(name) {
            return Ok(served.clone());
        }
        let (projects, name) = (self.clone(), name.to_owned());
        // The turn goes with the work, so that a caller who hangs up cannot have a project opened twice.
        let turn = self.0.opening.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || (projects.open(&name), turn).0).await.map_err(Problem::internal)?
    }

    fn open(&self, name: &str) -> Result<(App, Router)> {
        if let Some(served) = self.0.opened.read().get(name) {
            return Ok(served.clone());
        }
        let project = self.0.catalog.open(name).map_err(|error| Problem::unavailable(format!("{error:#}")))?;
        let app = App::new(self.clone(), name, project.ok_or_else(|| Problem::not_found("there is no such project"))?);
        let served = (app.clone(), routes::of_project(app));
        self.0.opened.write().insert(name.to_owned(), served.clone());
        operations::watch(&served.0);
        crate::remote::watch(&served.0);
        Ok(served)
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let projects = self.clone();
        let listed = tokio::task::spawn_blocking(move || projects.0.catalog.list()).await;
        listed.map_err(Problem::internal)?.map_err(|error| Problem::unavailable(format!("{error:#}")))
    }

    /// Every project that can be opened.
    pub(crate) async fn all(&self) -> Result<Vec<App>> {
        *self.0.listed.lock() = Some(Instant::now());
        for name in self.names().await? {
            self.get(&name).await.ok();
        }
        Ok(self.opened())
    }

    /// The same, without the newest projects if the catalog was asked a moment ago or does not answer.
    pub(crate) async fn known(&self) -> Vec<App> {
        if self.0.listed.lock().is_none_or(|listed| listed.elapsed() > LISTING_LIFETIME) {
            self.all().await.ok();
        }
        self.opened()
    }

    pub(crate) fn opened(&self) -> Vec<App> {
        self.0.opened.read().values().map(|(app, _)| app.clone()).collect()
    }

    pub(crate) fn default_name(&self) -> Option<&str> {
        self.0.default.as_deref()
    }

    /// The prefix of a project's links.
    pub(crate) fn base_of(&self, name: &str) -> String {
        if self.default_name() == Some(name) { String::new() } else { format!("/p/{name}") }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn front(&self) -> &Front {
        &self.0.front
    }

    pub(crate) fn doors(&self) -> &Doors {
        &self.0.doors
    }

    pub(crate) fn begin_draining(&self) {
        self.0.is_draining.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.0.is_draining.load(Ordering::Relaxed)
    }

    pub(crate) fn begin_closing(&self) {
        self.0.closing.send_replace(true);
    }

    pub(crate) fn is_closing(&self) -> bool {
        *self.0.closing.borrow()
    }

    /// Resolves once the server has stopped listening.
    pub(crate) async fn closed(&self) {
        self.0.closing.subscribe().wait_for(|is_closing| *is_closing).await.ok();
    }
}
