//! `assent credential`: references to secrets, never the secrets.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_enforce::credentials::{Credential, HostPattern, Inject, Source};
use assent_supervisor::Site;

use crate::ui::{self, BOLD, safe};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say where a secret is, and which hosts may receive it
    Add {
        /// What a contract's may_use calls it
        name: String,
        /// Who may receive it: HOST, HOST:PORT or *.DOMAIN; repeat it for several
        #[arg(long = "host", value_name = "HOST", required = true)]
        hosts: Vec<HostPattern>,
        #[command(flatten)]
        source: From,
        /// Whose it is [default: yours]
        #[arg(long)]
        person: Option<String>,
        /// How it is sent: bearer, basic, header:NAME, aws-sigv4 or ssh-key
        #[arg(long, value_name = "HOW", default_value = "bearer")]
        inject: Inject,
        /// Set this variable to a placeholder inside, for tools that insist on a token
        #[arg(long, value_name = "VAR")]
        expose: Option<String>,
    },
    /// List everyone's credentials
    List {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Forget a credential; the secret itself is left where it is
    Remove {
        /// The credential's name
        name: String,
        /// Whose it is [default: yours]
        #[arg(long)]
        person: Option<String>,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct From {
    /// A variable of the shell that starts Assent
    #[arg(long, value_name = "VAR")]
    from_env: Option<String>,
    /// A file that holds the secret
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// A command that prints the secret, such as 'gh auth token'
    #[arg(long, value_name = "COMMAND")]
    from_command: Option<String>,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let store = site.credentials();
        match self {
            Self::Add { name, hosts, source, person, inject, expose } => {
                let file = source.from_file.map(|path| Source::File(site.cwd.join(path)));
                let source = file.or(source.from_env.map(Source::Env)).or(source.from_command.map(Source::Command));
                let (source, person) = (source.context("name a source")?, person.unwrap_or(site.user));
                let is_there = match &source {
                    Source::Env(name) => site.environment.contains_key(name),
                    Source::File(path) => path.exists(),
                    Source::Command(_) => true,
                };
                let warning = (!is_there)
                    .then(|| format!("there is no {source} now; requests that need it are refused until there is"));
                let replaced = store.add(Credential { name: name.clone(), person, hosts, source, inject, expose })?;
                let done = if replaced { "replaced" } else { "added" };
                ui::say(format_args!("{done} {name}. A project can use it after: assent allow may_use {name}"));
                warning.into_iter().for_each(|warning| ui::say(safe(&warning)));
            }
            Self::List { json } => {
                let out = &mut anstream::stdout();
                let listed = store.list()?;
                super::say_if_none(
                    listed.is_empty(),
                    json,
                    "there is no credential yet; see `assent credential add --help`",
                );
                listed
                    .iter()
                    .try_for_each(|stored| if json { ui::write_json(out, stored) } else { write(out, stored) })?;
            }
            Self::Remove { name, person } => {
                let person = person.unwrap_or(site.user);
                ensure!(
                    store.remove(&person, &name)?,
                    "{person} has no credential {name}; see `assent credential list`"
                );
                ui::say(format_args!("removed {}", safe(&name)));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write(out: &mut dyn Write, Credential { name, person, hosts, source, inject, .. }: &Credential) -> Result<()> {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let source = match source {
        Source::Env(variable) => format!("${variable}"),
        Source::File(path) => path.display().to_string(),
        Source::Command(command) => format!("`{command}`"),
    };
    let text = format!("{person}'s, from {source}, as {inject}, for {}", hosts.join(", "));
    Ok(writeln!(out, "{BOLD}{}{BOLD:#}  {}", safe(name), safe(&text))?)
}
