//! `assent serve`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use assent_core::{ApprovalId, RunId};
use assent_server::{App, Host, HostError, Landed, Server};
use assent_supervisor::{Delivery, Site, Source, Supervisor, Wanted};

use super::{COULD_NOT_START, ContractChoice, changes, contract, review};
use crate::ui::{self, Screen, safe};

/// Serve the HTTP API, and print its address
#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    contract: ContractChoice,
    /// A loopback address; with port 0, any free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7411", value_parser = address)]
    listen: SocketAddr,
}

impl Serve {
    pub fn execute(self) -> Result<ExitCode> {
        let (server, supervisor) = match self.start() {
            Ok(started) => started,
            Err(error) => {
                ui::error(&error);
                return Ok(COULD_NOT_START.into());
            }
        };
        let (site, host) = (&supervisor.site, Box::new(Files(supervisor.clone())));
        let app = App::new(supervisor.authority.clone(), supervisor.witness(), host);
        server.run(app, |address| {
            writeln!(io::stdout(), "http://{address}").ok();
            let contract = supervisor.source.name(site);
            ui::say(format_args!("listening on http://{address}, under {}", safe(&contract)));
        })?;
        supervisor.close()?;
        ui::say("stopped; the ledger is signed");
        Ok(ExitCode::SUCCESS)
    }

    fn start(&self) -> Result<(Server, Supervisor)> {
        let server = Server::bind(self.listen).with_context(|| format!("cannot listen on {}", self.listen))?;
        let site = Site::here()?;
        site.check_project()?;
        let (journal, source) = (site.journal()?, Source::find(&site, self.contract.path.as_deref())?);
        contract::ask_for_trust(&site, &journal, &source)?;
        let screen = Arc::new(Screen::default());
        Ok((server, Supervisor::open(site, journal, source, screen, Duration::ZERO)?))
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
