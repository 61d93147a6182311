//! `assent tools`: the MCP tools whose definitions are pinned, and those that have changed since.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use assent_authority::{Journal, block_on};
use assent_core::{Caller, Digest, Pin};
use assent_supervisor::Site;
use serde_json::json;
use similar::TextDiff;

use crate::ui::{self, WARN, safe};

/// List the MCP tools that have been seen, and accept those that changed
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Tools {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show how definitions have changed
    Diff {
        /// SERVER.tool, or a server's name [default: all]
        tool: Option<String>,
    },
    /// Show how definitions have changed, and let the tools be called again
    Accept {
        /// SERVER.tool, or a server's name for all of its tools
        tool: String,
    },
}

impl Tools {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let journal = site.existing_journal()?;
        let own = |(name, pin): (&str, &Pin)| (name.to_owned(), pin.clone());
        let pins: Vec<_> =
            journal.iter().flat_map(|it| it.read(|state| state.tools().map(own).collect::<Vec<_>>())).collect();
        let out = &mut anstream::stdout().lock();
        match self.command {
            None => list(out, &pins, self.json)?,
            Some(Command::Diff { tool }) => drop(show(out, &site, &pins, tool.as_deref())?),
            Some(Command::Accept { tool }) => {
                let shown = show(out, &site, &pins, Some(&tool))?;
                journal.iter().try_for_each(|journal| accept(&site, journal, &shown))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list(out: &mut dyn Write, pins: &[(String, Pin)], as_json: bool) -> Result<()> {
    if pins.is_empty() && !as_json {
        ui::say("no MCP server has listed a tool in this project");
    }
    for (name, Pin { accepted, changed }) in pins {
        match changed {
            _ if as_json => ui::write_json(out, &json!({"tool": name, "accepted": accepted, "changed": changed}))?,
            Some(_) => writeln!(out, "{WARN}changed {WARN:#} {}", safe(name))?,
            None => writeln!(out, "accepted {}", safe(name))?,
        }
    }
    Ok(())
}

/// Returns the new definitions that were shown.
fn show<'a>(
    out: &mut dyn Write,
    site: &Site,
    pins: &'a [(String, Pin)],
    wanted: Option<&str>,
) -> Result<Vec<(&'a str, Digest)>> {
    let is_wanted = |name: &str| wanted.is_none_or(|it| name == it || name.split('.').next() == Some(it));
    let pins: Vec<_> = pins.iter().filter(|(name, _)| is_wanted(name)).collect();
    if let Some(wanted) = wanted.filter(|_| pins.is_empty()) {
        bail!("no tool or server {wanted} has been seen in this project; `assent tools` lists them");
    }
    let text = |digest| {
        site.tool_definitions().get(digest).map(|definition| match definition.is_null() {
            true => "(the server does not list it)\n".into(),
            false => format!("{definition:#}\n"),
        })
    };
    let mut shown = Vec::new();
    for (name, pin) in pins {
        let Some(changed) = pin.changed else { continue };
        let new = text(changed)
            .with_context(|| format!("the new definition of {name} is lost; have a client list the tools again"))?;
        let (old, name_shown) = (text(pin.accepted).unwrap_or_default(), safe(name));
        let titles = (format!("{name_shown}, as accepted"), format!("{name_shown}, now"));
        let diff = TextDiff::from_lines(&old, &new).unified_diff().header(&titles.0, &titles.1).to_string();
        ui::write_diff(out, diff.as_bytes())?;
        shown.push((name.as_str(), changed));
    }
    if shown.is_empty() {
        ui::say("no definition has changed");
    }
    Ok(shown)
}

fn accept(site: &Site, journal: &Journal, shown: &[(&str, Digest)]) -> Result<()> {
    let is_sure = shown.is_empty() || !ui::has_terminal() || ui::confirm("Accept this?", false)?;
    ensure!(is_sure, "nothing was accepted");
    for (tool, definition) in shown {
        block_on(journal.accept_tool(&Caller::Local(site.user.clone()), tool, *definition))?;
        ui::say(format_args!("accepted {}", safe(tool)));
    }
    Ok(())
}
