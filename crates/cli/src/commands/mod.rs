//! One module for each group of commands.

mod agent;
mod allow;
mod brake;
mod catalog;
mod changes;
mod connect;
mod console;
mod contract;
mod credential;
mod doctor;
mod git_ssh;
mod init;
mod instruct;
mod ledger;
mod manuals;
mod mcp;
mod people;
mod projects;
mod review;
mod run;
mod serve;
mod status;
mod test_notice;
mod tools;
mod trace;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use assent_authority::Journal;
use assent_supervisor::{Choice, HALTED, PROJECT_VARIABLE, Site, Verb};

/// The change is held, or the work was reported blocked.
const HELD: u8 = 75;
const COULD_NOT_START: u8 = 78;
const NOTHING_HAS_RUN: &str = "nothing has run in this project; start with `assent run -- claude`";
const ON_THE_SERVER: &str = "run this on the server, or leave it with `assent disconnect`";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    Run(run::Run),
    Status(status::Status),
    #[command(flatten)]
    Changes(changes::Command),
    Init(init::Init),
    #[command(flatten)]
    Contract(contract::Command),
    Allow(allow::Allow),
    Doctor(doctor::Doctor),
    #[command(flatten)]
    Review(review::Command),
    #[command(flatten)]
    Brake(brake::Command),
    #[command(flatten)]
    Ledger(ledger::Command),
    Trace(trace::Trace),
    Serve(serve::Serve),
    Console(console::Console),
    Projects(projects::Projects),
    TestNotice(test_notice::TestNotice),
    #[command(flatten)]
    Connect(connect::Command),
    Work(work::Work),
    #[command(flatten)]
    Instruct(instruct::Command),
    #[command(flatten)]
    People(people::Command),
    /// Manage credentials that agents use but never hold
    #[command(subcommand)]
    Credential(credential::Command),
    #[command(hide = true)]
    GitSsh(git_ssh::GitSsh),
    Mcp(mcp::Mcp),
    Tools(tools::Tools),
    #[command(flatten)]
    ForAgents(agent::Command),
    #[command(flatten)]
    Manuals(manuals::Command),
}

#[derive(clap::Args)]
pub struct ContractChoice {
    /// Use this file instead of the project's assent.toml or assent.json
    #[arg(long = "contract", value_name = "FILE")]
    path: Option<PathBuf>,
}

/// A project in a database begins with its first record, and its name may be a slip.
fn project_journal(site: &Site) -> Result<Journal> {
    let is_new = site.server.is_none() && site.location().is_shared() && !site.location().exists()?;
    let journal = site.project_journal()?;
    if is_new {
        let place = site.location().to_string();
        crate::ui::say(format_args!("created {}; `assent projects` lists the others", crate::ui::safe(&place)));
    }
    Ok(journal)
}

/// Reports an error, and gives the brake's exit code if that is the cause.
pub fn fail(error: &anyhow::Error, usual: ExitCode) -> ExitCode {
    crate::ui::error(error);
    match error.downcast_ref() {
        Some(assent_authority::Error::Halted(_)) => HALTED.into(),
        _ => usual,
    }
}

/// Adds to the error for an unknown id where the known ones are.
fn listed_by(command: &str) -> impl Fn(assent_authority::Error) -> anyhow::Error {
    move |error| match error {
        assent_authority::Error::NotFound(what) => anyhow!("{what}; see `assent {command}`"),
        error => error.into(),
    }
}

/// An empty list prints no row, so a person is told why.
fn say_if_none(is_empty: bool, json: bool, text: &str) {
    if is_empty && !json {
        crate::ui::say(text);
    }
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        // With a state folder of its own, a program in the sandbox is using Assent for itself.
        ensure!(
            !(self.is_for_people() && Verb::is_inside_run() && std::env::var_os("ASSENT_HOME").is_none()),
            "this command has no effect inside a run; ask the user to run it in their own terminal"
        );
        if let Some(advice) = self.advice_under_server()
            && let Some(server) = Site::here()?.server
        {
            bail!("this project is under {}; {advice}", server.url);
        }
        let ends_runs = matches!(self, Self::Run(_) | Self::Work(_) | Self::Serve(_));
        if let Err(error) = self.check_choice_of_project() {
            return Ok(fail(&error, if ends_runs { COULD_NOT_START.into() } else { ExitCode::FAILURE }));
        }
        let code = self.dispatch();
        if ends_runs {
            ledger::publish_in_background();
        }
        code
    }

    /// An order or a run that is meant for a team's project must not go to this checkout's ledger unnoticed.
    fn check_choice_of_project(&self) -> Result<()> {
        let uses_ledger = match self {
            Self::Contract(command) => matches!(command, contract::Command::Trust { .. }),
            Self::Connect(_) | Self::Credential(_) | Self::Doctor(_) | Self::ForAgents(_) | Self::GitSsh(_) => false,
            Self::Manuals(_) | Self::TestNotice(_) => false,
            _ => true,
        };
        let Some(name) = Choice::made().project.filter(|_| uses_ledger) else { return Ok(()) };
        let site = Site::here()?;
        ensure!(
            site.server.is_some() || site.location().is_shared() || name == site.with_local_ledger().storage.name,
            "nothing says where the project {name} is; give --database or --server, or drop --project and {PROJECT_VARIABLE}"
        );
        Ok(())
    }

    /// For the commands that need the ledger's own store or the contract's file.
    fn advice_under_server(&self) -> Option<&'static str> {
        match self {
            Self::Init(_) | Self::Allow(_) | Self::Ledger(ledger::Command::Suggest(_)) => Some(
                "run this on the server, or edit a contract and have an admin put it in force with `assent trust --publish`",
            ),
            Self::Console(_) => Some("its console is at that address"),
            Self::Serve(_) => Some(ON_THE_SERVER),
            Self::Ledger(command) => command.needs_store().then_some(ON_THE_SERVER),
            _ => None,
        }
    }

    /// Refusals name these, so agents try them.
    fn is_for_people(&self) -> bool {
        matches!(
            self,
            Self::Allow(_)
                | Self::Contract(contract::Command::Trust { .. })
                | Self::Review(_)
                | Self::Changes(_)
                | Self::Brake(_)
                | Self::Credential(_)
                | Self::Connect(_)
                | Self::Console(_)
        )
    }

    fn dispatch(self) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Status(command) => command.execute(),
            Self::Changes(command) => command.execute(),
            Self::Init(command) => command.execute(),
            Self::Contract(command) => command.execute(),
            Self::Allow(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::Review(command) => command.execute(),
            Self::Brake(command) => command.execute(),
            Self::Ledger(command) => command.execute(),
            Self::Trace(command) => command.execute(),
            Self::Serve(command) => command.execute(),
            Self::Console(command) => command.execute(),
            Self::Projects(command) => command.execute(),
            Self::TestNotice(command) => command.execute(),
            Self::Connect(command) => command.execute(),
            Self::Work(command) => command.execute(),
            Self::Instruct(command) => command.execute(),
            Self::People(command) => command.execute(),
            Self::Mcp(command) => command.execute(),
            Self::Tools(command) => command.execute(),
            Self::Credential(command) => command.execute(),
            Self::GitSsh(command) => command.execute(),
            Self::ForAgents(command) => command.execute(),
            Self::Manuals(command) => command.execute(),
        }
    }
}
