//! The `assent` command: arguments, output and wiring.

mod commands;
mod help;
mod ui;

use std::process::ExitCode;

use assent_supervisor::{Choice, DATABASE_VARIABLE, PROJECT_VARIABLE, SERVER_VARIABLE};
use clap::Parser;

/// Run an AI agent in a sandbox, and let its work out only on evidence
#[derive(Parser)]
#[command(name = "assent", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Use the ledger in this PostgreSQL database: postgres://USER@HOST/NAME
    #[arg(long, global = true, value_name = "URL", env = DATABASE_VARIABLE, hide_env_values = true)]
    database: Option<String>,
    /// The project's name in the database or on the server [default: its folder's]
    #[arg(long, global = true, value_name = "NAME", env = PROJECT_VARIABLE, hide_env_values = true)]
    project: Option<String>,
    /// Use a team's server, with the token in ASSENT_TOKEN: https://HOST or https://HOST/p/NAME
    #[arg(long, global = true, value_name = "URL", env = SERVER_VARIABLE, hide_env_values = true)]
    server: Option<String>,
}

fn main() -> ExitCode {
    assent_sandbox::enter_if_init();
    let Cli { command, database, project, server } = Cli::try_parse().unwrap_or_else(|error| help::exit(error));
    Choice { database, project, server }.make();
    match command.execute() {
        Ok(code) => code,
        Err(error) if ui::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => commands::fail(&error, ExitCode::FAILURE),
    }
}
