//! `assent serve`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use assent_core::{ApprovalId, RunId};
use assent_server::{Catalog, Host, HostError, Landed, Listen, Project, Projects, PublicUrl, Server, Settings};
use assent_supervisor::{Delivery, Site, Source, Supervisor, Wanted};

use super::{COULD_NOT_START, ContractChoice, changes, console, contract, review};
use crate::ui::{self, Screen, safe};

/// Serve the web console and the HTTP API, and print the address
#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    contract: ContractChoice,
    /// With port 0, any free port. Beyond loopback it needs --tls-cert or --behind-proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411", value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, in PEM; a renewed file is picked up
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// State that every request comes through a proxy that adds TLS
    #[arg(long, requires = "public_url")]
    behind_proxy: bool,
    /// Where people reach the server, such as https://assent.example.com
    #[arg(long, value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// The operator's settings: sign-in, limits and notices
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Serve {
    pub fn execute(self) -> Result<ExitCode> {
        let (server, supervisor, settings) = match self.start() {
            Ok(started) => started,
            Err(error) => {
                ui::error(&error);
                return Ok(COULD_NOT_START.into());
            }
        };
        let (site, front) = (&supervisor.site, server.front());
        let name = project_name(site);
        let catalog = Box::new(OneProject(name.clone(), supervisor.clone()));
        let projects = Projects::new(catalog, Some(name), settings, front.clone());
        let link = front.is_private().then(|| projects.own_link(&site.user)).transpose()?;
        let _address = console::Address::publish(site, front.url())?;
        let served = server.run(&projects, |url| {
            writeln!(io::stdout(), "{url}").ok();
            ui::say(format_args!("listening on {url}, under {}", safe(&supervisor.source.name(site))));
            match link {
                Some(link) => ui::say(format_args!("open the console with this one-time link: {link}")),
                // A server's log is read by more people than should be its admin.
                None => ui::say(format_args!("the console is at {}; `assent console` prints a link", front.url())),
            }
        });
        projects.close().map_err(anyhow::Error::from_boxed)?;
        served?;
        ui::say("stopped; the ledger is signed");
        Ok(ExitCode::SUCCESS)
    }

    fn start(&self) -> Result<(Server, Supervisor, Settings)> {
        let read = |path: &Path| Settings::read(path).map_err(|why| anyhow!("cannot use {}: {why}", path.display()));
        let settings = self.settings.as_deref().map(read).transpose()?.unwrap_or_default();
        let listen = Listen {
            address: self.listen,
            tls: self.tls_cert.clone().zip(self.tls_key.clone()),
            is_behind_proxy: self.behind_proxy,
            public_url: self.public_url.clone(),
        };
        let server = Server::bind(&listen).with_context(|| format!("cannot listen on {}", self.listen))?;
        let site = Site::here()?;
        site.check_project()?;
        let (journal, source) = (site.journal()?, Source::find(&site, self.contract.path.as_deref())?);
        contract::ask_for_trust(&site, &journal, &source)?;
        let screen = Arc::new(Screen::default());
        Ok((server, Supervisor::open(site, journal, source, screen, Duration::ZERO)?, settings))
    }
}

/// The folder's name, as far as it can stand in a URL.
fn project_name(site: &Site) -> String {
    let folder = site.root().file_name().unwrap_or_default().to_string_lossy();
    folder.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-")
}

struct OneProject(String, Supervisor);

impl Catalog for OneProject {
    fn list(&self) -> Result<Vec<String>, HostError> {
        Ok(vec![self.0.clone()])
    }

    fn open(&self, name: &str) -> Result<Option<Project>, HostError> {
        let Self(own, supervisor) = self;
        let (authority, host) = (supervisor.authority.clone(), Box::new(Files(supervisor.clone())));
        Ok((name == own).then(|| Project { authority, witness: supervisor.witness(), host }))
    }
}

/// Also takes `localhost:PORT`, `:PORT` and `PORT`.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let on_loopback = |_| port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    text.parse().or_else(on_loopback).map_err(|_| "an address looks like 127.0.0.1:7411")
}

struct Files(Supervisor);

impl Host for Files {
    fn close(&self) -> Result<(), HostError> {
        Ok(self.0.clone().close()?)
    }

    fn diff(&self, run: RunId) -> Result<Option<String>, HostError> {
        let diff = review::held_diff(&self.0.workspace, run)?;
        Ok(diff.map(|diff| String::from_utf8_lossy(&diff).into()))
    }

    fn land(&self, run: RunId, approval: ApprovalId) -> Result<Landed, HostError> {
        let (site, journal) = (self.0.site.clone(), self.0.journal().clone());
        let source = Source::of_origin(&site, &journal, &changes::find_run(&journal, run)?.origin)?;
        let screen = Arc::new(Screen::default());
        let supervisor = Supervisor::open(site, journal, source, screen, Duration::ZERO)?;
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
