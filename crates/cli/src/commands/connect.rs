//! `connect` and `disconnect`, and what commands do only under a server.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_authority::{Journal, block_on};
use assent_core::{ApprovalId, ApprovalStatus, RUNNER, Review, RunId};
use assent_supervisor::{Choice, Server, Site, Source, Standing, TOKEN_VARIABLE};
use jiff::Timestamp;

use super::contract;
use crate::ui::{self, ACCENT, safe};

const TOKEN_LIMIT: u64 = 4096;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Put this checkout under a server's contract, ledger and brake
    #[command(after_help = "The token comes from ASSENT_TOKEN, or else from standard input.")]
    Connect {
        /// The server: https://HOST, or https://HOST/p/NAME for one of several projects
        url: String,
        /// Do not store the token; every command then needs ASSENT_TOKEN
        #[arg(long)]
        forget_token: bool,
    },
    /// Go back to this machine's own ledger and contract
    Disconnect,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        site.check_project()?;
        match self {
            Self::Connect { url, forget_token } => connect(site, &url, forget_token)?,
            Self::Disconnect if site.disconnect()? => {
                ui::say("disconnected; changes that are held for the server stay, for when you connect again");
            }
            Self::Disconnect => ui::say("this project was not connected"),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn connect(mut site: Site, url: &str, forget_token: bool) -> Result<()> {
    let mut server = Server::new(url, Choice::made().project.as_deref(), None)?;
    let token = match site.environment.get(TOKEN_VARIABLE) {
        Some(token) => token.clone(),
        None if io::stdin().is_terminal() => String::new(),
        None => io::read_to_string(io::stdin().take(TOKEN_LIMIT))?,
    };
    server = Server::new(&server.url, None, Some(&token))?;
    site.server = Some(server.clone());
    let journal = site.journal()?;
    site.connect(&Server { token: server.token.filter(|_| !forget_token), url: server.url.clone() })?;
    let member = journal.member().unwrap_or_default();
    ui::say(format_args!("connected to {} as {}", safe(&server.url), safe(member)));
    if !journal.read(|state| state.is_runner(member)) {
        ui::say(format_args!("to run agents here, you also need the role {RUNNER} from an admin"));
        return Ok(journal.close()?);
    }
    let source = Source::in_force(&site, &journal, None)?;
    contract::ask_for_trust(&site, &journal, &source)?;
    if !journal.lacks_consent(&source.contract).is_empty() {
        ui::field(
            "next",
            format_args!("{ACCENT}assent trust{ACCENT:#} agrees to what its contract opens of this machine"),
        );
    }
    Ok(journal.close()?)
}

pub fn publish(site: &Site, given: Option<&Path>) -> Result<()> {
    let server = site.server.as_ref().context("this project has no server; see `assent connect`")?;
    let (source, journal) = (Source::find(site, given)?, site.journal()?);
    // The built-in one would silently replace the team's.
    ensure!(source.path.is_some(), "this project has no contract file; name one with --contract");
    let before = Source::in_force(site, &journal, None)?.contract;
    if before.digest != source.contract.digest {
        contract::show_what_is_new(&source, &Standing::Changed(before.text.clone()))?;
    }
    block_on(journal.publish(&source.contract))?;
    journal.consent(&source.contract)?;
    ui::say(format_args!("{} is in force on {}", safe(&source.name(site)), safe(&server.url)));
    Ok(journal.close()?)
}

/// Whether this is a server's request that the person here cannot approve.
pub fn is_for_others(journal: &Journal, approval: ApprovalId) -> bool {
    let Some(member) = journal.member() else { return false };
    let review = Review { approval, approved: true, by: member.into(), reason: None };
    journal.read(|state| {
        state.live_approval(approval, Timestamp::now()).is_some_and(|live| !state.may_review(live, &review))
    })
}

/// Says whether it was approved.
pub fn await_approval(journal: &Journal, run: RunId, id: ApprovalId) -> bool {
    ui::say(format_args!(
        "waiting for a reviewer; after Ctrl-C the change stays, for {ACCENT}assent land {run}{ACCENT:#}"
    ));
    let mut status = None;
    block_on(journal.until(|state| {
        status = state.approval_status(id, Timestamp::now());
        status != Some(ApprovalStatus::Open)
    }));
    let is_approved = status == Some(ApprovalStatus::Approved);
    if !is_approved {
        ui::say(format_args!("{id} no longer waits; {ACCENT}assent trace {id}{ACCENT:#} says why"));
    }
    is_approved
}
