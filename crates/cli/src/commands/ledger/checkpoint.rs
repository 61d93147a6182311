//! `assent checkpoint`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use assent_supervisor::Site;
use serde_json::json;

use super::published::{Destination, Published};
use super::recovered;
use crate::ui::{self, safe};

const NOWHERE: &str = "there is nowhere to publish; see `assent checkpoint add --help`";

/// Print a signed checkpoint, or publish checkpoints elsewhere
#[derive(clap::Args)]
pub struct Checkpoint {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Action {
    /// Publish to a place now, after every run, and regularly from a server
    Add {
        #[command(flatten)]
        place: Place,
        /// A command that prints what --command has published, for `verify` to check against
        #[arg(long, value_name = "COMMAND", requires = "command")]
        fetch: Option<String>,
    },
    /// List the places
    List {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Stop publishing to a place
    Remove {
        /// Its number in `assent checkpoint list`
        #[arg(value_name = "N")]
        number: usize,
    },
    /// Publish now
    Publish,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Place {
    /// Append to this file, which is best on another machine's disk
    #[arg(long)]
    file: Option<PathBuf>,
    /// Run this in your home folder, with the checkpoint on standard input
    #[arg(long)]
    command: Option<String>,
    /// POST to this address, and GET it to check against
    #[arg(long)]
    url: Option<String>,
}

impl Checkpoint {
    pub fn execute(self) -> Result<ExitCode> {
        let (site, out) = (Site::here()?, &mut io::stdout());
        let mut published = Published::of(&site)?;
        match self.action {
            None => write!(out, "{}", recovered(&site)?.durable_checkpoint()?.1)?,
            Some(Action::Add { place, fetch }) => {
                let destination = place.destination(&site, fetch)?;
                site.journal()?.close()?;
                published.destinations.retain(|known| *known != destination);
                published.destinations.push(destination.clone());
                published.publish(std::slice::from_ref(&destination)).context("nothing was added")?;
                published.save()?;
                ui::say(safe(&format!("checkpoints now go to {destination} at the end of every run")));
            }
            Some(Action::List { json }) => {
                crate::commands::say_if_none(published.destinations.is_empty(), json, NOWHERE);
                for (number, destination) in (1..).zip(&published.destinations) {
                    match json {
                        true => ui::write_json(out, &json!({"number": number, "to": destination}))?,
                        false => writeln!(out, "{number}  {}", safe(&destination.to_string()))?,
                    }
                }
            }
            Some(Action::Remove { number }) => {
                let is_listed = (1..=published.destinations.len()).contains(&number);
                ensure!(is_listed, "there is no place {number}; see `assent checkpoint list`");
                let removed = published.destinations.remove(number - 1);
                published.save()?;
                ui::say(safe(&format!("checkpoints no longer go to {removed}")));
            }
            Some(Action::Publish) => {
                let is_set_up = !published.destinations.is_empty();
                ensure!(is_set_up, NOWHERE);
                let size = published.publish_everywhere()?;
                ui::say(format_args!("published a checkpoint of size {size}"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Place {
    fn destination(self, site: &Site, fetch: Option<String>) -> Result<Destination> {
        Ok(match (self.file, self.command, &self.url) {
            (Some(file), ..) => {
                let is_outside = site.path_from_root(&file).is_absolute();
                ensure!(is_outside, "an agent's change could rewrite a file in the project; choose one elsewhere");
                Destination::File { file: site.path_from_root(&file) }
            }
            (_, Some(command), _) => Destination::Command { command, fetch },
            (.., Some(url)) if let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) => {
                let has_login = rest.split('/').next().is_some_and(|host| host.contains('@'));
                ensure!(!has_login, "Assent stores no password; put the login in ~/.netrc");
                Destination::Url { url: url.clone() }
            }
            _ => bail!("the URL must start with https:// or http://"),
        })
    }
}
