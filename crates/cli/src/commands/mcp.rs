//! `assent mcp`. Standard output carries the protocol and nothing else.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use assent_supervisor::{McpChoice, Site, Source, Supervisor, Verb};

use super::{COULD_NOT_START, ContractChoice, HALTED};
use crate::ui::{self, Screen};

/// Clients give up on a call after a minute. Just before that, the model is told which request waits for whom.
const PATIENCE: Duration = Duration::from_secs(50);

/// Stand between an MCP client and a server, and judge each tool call
#[derive(clap::Args)]
#[command(after_help = "With no command and no --url, the contract's [mcp.NAME] says what the server is.")]
pub struct Mcp {
    /// The server's name in may_call, as in NAME.tool
    #[arg(long)]
    name: String,
    #[command(flatten)]
    contract: ContractChoice,
    /// Take clients over HTTP at this port or loopback address, instead of standard input
    #[arg(long, value_name = "ADDR", value_parser = loopback)]
    listen: Option<SocketAddr>,
    /// The server's streamable HTTP endpoint
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// The server's program and arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Mcp {
    pub fn execute(self) -> Result<ExitCode> {
        let choice = McpChoice { name: self.name.clone(), command: self.command.clone(), url: self.url.clone() };
        if Verb::is_inside_run() {
            ensure!(
                self.listen.is_none(),
                "inside a run the gateway speaks on standard input and output; leave out --listen"
            );
            if self.contract.path.is_some() {
                ui::say("inside a run, the run's own contract applies");
            }
            return choice.join_run().map(|()| ExitCode::SUCCESS);
        }
        let cwd = std::env::current_dir().context("cannot read the current folder")?;
        let (supervisor, listener) = match self.open() {
            Ok(opened) => opened,
            Err(error) => {
                ui::error(&error);
                return Ok(COULD_NOT_START.into());
            }
        };
        let served = supervisor.serve_mcp(&choice, &cwd, listener);
        supervisor.close()?;
        let Some(halt) = served? else { return Ok(ExitCode::SUCCESS) };
        ui::say(ui::safe(&halt.to_string()));
        Ok(HALTED.into())
    }

    fn open(&self) -> Result<(Supervisor, Option<TcpListener>)> {
        let mut site = Site::here()?;
        let given = self.contract.path.as_ref().map(|path| site.cwd.join(path));
        // A desktop client starts its servers in any folder, often the root or the home.
        if site.check_project().is_err() {
            let advice = "there is no project here; give --contract with a file in a folder of its own";
            let folder = given.as_ref().and_then(|path| path.parent()).context(advice)?;
            std::env::set_current_dir(folder).with_context(|| format!("cannot open {}", folder.display()))?;
            site = Site::here()?;
            site.check_project().ok().context(advice)?;
        }
        let journal = site.journal()?;
        let source = Source::in_force(&site, &journal, given.as_deref())?;
        let supervisor = Supervisor::open(site, journal, source, Arc::new(Screen::default()), PATIENCE)?;
        let Some(address) = self.listen else { return Ok((supervisor, None)) };
        let listener = TcpListener::bind(address).with_context(|| format!("cannot listen at {address}"))?;
        ui::say(format_args!("listening at http://{}/mcp", listener.local_addr()?));
        Ok((supervisor, Some(listener)))
    }
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    match address {
        Ok::<SocketAddr, _>(address) if address.ip().is_loopback() => Ok(address),
        Ok(_) => Err("the gateway asks for no password, so it listens on loopback only, such as 127.0.0.1:8931"),
        Err(_) => Err("write a port, or an address such as 127.0.0.1:8931"),
    }
}
