//! `assent suggest`: prints a diff, and changes nothing.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use assent_audit::{Edit, History, Replay, Replayed, Scope, Suggestion, Survey};
use assent_core::Contract;
use assent_supervisor::{Site, Source};
use jiff::Timestamp;
use serde_json::json;

use super::{cite, recovered, replay};
use crate::commands::{ContractChoice, allow::edit};
use crate::ui::{self, safe};

const PERIOD: Duration = Duration::from_hours(30 * 24);
const EFFECTS_SHOWN: usize = 20;

/// Propose rules to add and to remove, as a diff
#[derive(clap::Args)]
pub struct Suggest {
    #[command(flatten)]
    contract: ContractChoice,
    /// Look at the records from this day (UTC) or instant on [default: the last 30 days]
    #[arg(long, value_name = "DATE", value_parser = |text: &str| Scope::time(text, false))]
    from: Option<Timestamp>,
    /// How many refusals make a repeated one
    #[arg(long, value_name = "N", default_value_t = 2)]
    least: usize,
    /// Print JSON Lines: each suggestion, then the diff with its effect
    #[arg(long)]
    json: bool,
}

impl Suggest {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let source = Source::find(&site, self.contract.path.as_deref())?;
        let (history, now) = (History::Ledger(recovered(&site)?.into()), Timestamp::now());
        let package_hosts = || {
            let hosts = assent_toolchains::survey(site.root(), &site.toolchain_env(), &site.user_home).hosts;
            hosts.into_iter().map(|host| (host.rule, host.why)).collect()
        };
        let (contract, origin, since) =
            (&*source.contract, &*source.origin, self.from.map_or(now.checked_sub(PERIOD), Ok)?);
        let survey = Survey { contract, origin, since, now, least: self.least, package_hosts: &package_hosts };
        let suggestions = survey.suggest(&history)?;
        if suggestions.is_empty() {
            ui::say("nothing to suggest: no refusal keeps recurring, and no rule is unused or expired");
            return Ok(ExitCode::SUCCESS);
        }
        // From the back, so that each removal leaves the places of the others as they were.
        let (removals, additions): (Vec<_>, Vec<_>) = suggestions.iter().partition(|one| one.edit != Edit::Add);
        let text =
            removals.into_iter().rev().chain(additions).try_fold(contract.text.clone(), |text, one| {
                match one.edit {
                    Edit::Add => edit::add(&text, one.key, std::slice::from_ref(&one.rule)),
                    Edit::Remove { index } => edit::remove(&text, one.key, index),
                }
            })?;
        let proposed =
            Contract::parse(&text).map_err(|error| anyhow!("the rules do not fit together: {}", error.message))?;
        let effects = effects(&history, contract, &proposed)?;
        let diff = diff(&site, &source, &text);
        let out = &mut io::stdout();
        if self.json {
            suggestions.iter().try_for_each(|one| ui::write_json(out, one))?;
            ui::write_json(out, &json!({"diff": diff, "effects": effects}))?;
            return Ok(ExitCode::SUCCESS);
        }
        write_reasons(&mut anstream::stdout(), &suggestions, &effects)?;
        // Elsewhere it must stay byte for byte what `git apply` needs.
        if out.is_terminal() {
            ui::write_diff(&mut anstream::stdout(), diff.as_bytes())
        } else {
            out.write_all(diff.as_bytes())
        }?;
        ui::say(safe(&format!(
            "nothing was changed. A refusal shows only that an agent asked, so read each rule; \
             then save this output, `git apply` it and run `{}`",
            source.trust_command()
        )));
        Ok(ExitCode::SUCCESS)
    }
}

/// The past decisions that come out differently under the two contracts.
fn effects(history: &History, current: &Contract, proposed: &Contract) -> Result<Vec<Replayed>> {
    let changed = |contract| {
        let (mut rows, redact) = (std::collections::BTreeMap::new(), assent_supervisor::redact);
        let replay = Replay { end: u64::MAX, proposed: Some(contract), redact };
        replay.run(history, &mut |row| drop(rows.insert(row.id, row))).map(|_| rows)
    };
    let (before, after) = (changed(current)?, changed(proposed)?);
    let is_new = |row: &Replayed| before.get(&row.id).is_none_or(|old| old.derived != row.derived);
    Ok(after.into_values().filter(is_new).collect())
}

fn diff(site: &Site, source: &Source, text: &str) -> String {
    let (old, from, name) = match source.path {
        Some(_) => (&*source.contract.text, format!("a/{}", source.name(site)), source.name(site)),
        None => ("", "/dev/null".into(), "assent.toml".into()),
    };
    similar::TextDiff::from_lines(old, text).unified_diff().header(&from, &format!("b/{name}")).to_string()
}

fn write_reasons(out: &mut dyn Write, suggestions: &[Suggestion], effects: &[Replayed]) -> io::Result<()> {
    for Suggestion { edit, key, rule, why, records } in suggestions {
        let (verb, cited) = if *edit == Edit::Add {
            ("Add to", format!(" ({})", cite(records)))
        } else {
            ("Remove from", String::new())
        };
        writeln!(out, "{}", safe(&format!("{verb} {key} {rule}: {why}{cited}")))?;
    }
    writeln!(out, "\nReplayed, this changes {}.", assent_core::text::count(effects.len(), "past decision"))?;
    effects.iter().rev().take(EFFECTS_SHOWN).rev().try_for_each(|row| replay::write_row(out, row))?;
    if effects.len() > EFFECTS_SHOWN {
        writeln!(out, "Those are the latest; --json lists all.")?;
    }
    writeln!(out)
}
