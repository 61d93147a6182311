//! `assent serve`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use assent_server::{Listen, Projects, PublicUrl, Server, Settings};

use super::catalog::Served;
use super::{COULD_NOT_START, ContractChoice, console};
use crate::ui::{self, safe};

/// Serve the web console and the HTTP API, and print the address
#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    contract: ContractChoice,
    /// Where to listen; port 0 is any free one, and beyond loopback it needs --tls-cert or --behind-proxy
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
    /// The operator's settings: sign-in, limits, notices and metrics
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Serve {
    pub fn execute(self) -> Result<ExitCode> {
        let (server, catalog, settings) = match self.start() {
            Ok(started) => started,
            Err(error) => {
                ui::error(&error);
                return Ok(COULD_NOT_START.into());
            }
        };
        let (site, front, what) = (&catalog.site.clone(), server.front(), catalog.describe());
        let has_link = front.is_private() && catalog.has_own_project();
        let projects = Projects::new(Box::new(catalog), Some(site.storage.name.clone()), settings, front.clone());
        let link = has_link.then(|| projects.own_link(&site.user)).transpose()?;
        let _address = console::Address::publish(site, front.url())?;
        let served = server.run(&projects, |url| {
            writeln!(io::stdout(), "{url}").ok();
            ui::say(format_args!("listening on {url}, {}", safe(&what)));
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

    fn start(&self) -> Result<(Server, Served, Settings)> {
        let read = |path: &Path| Settings::read(path).map_err(|why| anyhow!("cannot use {}: {why}", path.display()));
        let settings = self.settings.as_deref().map(read).transpose()?.unwrap_or_default();
        let listen = Listen {
            address: self.listen,
            tls: self.tls_cert.clone().zip(self.tls_key.clone()),
            is_behind_proxy: self.behind_proxy,
            public_url: self.public_url.clone(),
        };
        let bound = Server::bind(&listen).map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => {
                anyhow!("it is in use, perhaps by another `assent serve`; choose another with --listen")
            }
            _ => error.into(),
        });
        let server = bound.with_context(|| format!("cannot listen on {}", self.listen))?;
        Ok((server, Served::find(self.contract.path.as_deref())?, settings))
    }
}

/// Also takes `localhost:PORT`, `:PORT` and `PORT`.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let on_loopback = |_| port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    text.parse().or_else(on_loopback).map_err(|_| "an address looks like 127.0.0.1:7411")
}
