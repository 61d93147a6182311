//! `assent audit`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use assent_audit::{Answer, Claim, Points, Remote, Scope, Standing};
use assent_core::text::count;
use assent_supervisor::Site;
use jiff::Timestamp;
use serde_json::json;

use super::{Records, cite, parse_file, proofs, recovered};
use crate::ui::{self, BAD, BOLD, DIM, GOOD, WARN, safe};

const REFUTED: u8 = 3;
const UNDECIDABLE: u8 = 4;
/// `--json` has more.
const POINTS_SHOWN: usize = 20;

/// Check claims about what agents were allowed to do
#[derive(clap::Args)]
#[command(after_help = "Exit code: 0 if every claim is supported; 3 if one is refuted; else 4 if one is undecidable.")]
pub struct Audit {
    /// Built-in claims by name, or TOML files [default: those marked in --list]
    #[arg(value_name = "CLAIM")]
    claims: Vec<String>,
    /// List the built-in claims, or print the named ones as TOML
    #[arg(long)]
    list: bool,
    /// The first day (UTC) or instant to cover
    #[arg(long, value_name = "DATE", value_parser = |text: &str| Scope::time(text, false))]
    from: Option<Timestamp>,
    /// The last day (UTC) to cover, or the first instant to leave out
    #[arg(long, value_name = "DATE", value_parser = |text: &str| Scope::time(text, true))]
    until: Option<Timestamp>,
    /// Also compare the ledger's pushes with the refs of this git remote, by name or URL
    #[arg(long)]
    remote: Option<String>,
    /// Take that remote's refs from saved output of `git ls-remote`
    #[arg(long, value_name = "FILE", requires = "remote")]
    refs: Option<PathBuf>,
    #[command(flatten)]
    records: Records,
    /// Print JSON Lines, a claim a line
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub fn execute(self) -> Result<ExitCode> {
        if self.list {
            return self.write_list(&mut io::stdout()).map(|()| ExitCode::SUCCESS);
        }
        let (claims, remote) = (self.claims()?, self.remote.as_deref().map(|name| self.listing(name)).transpose()?);
        if self.records.bundle.is_none() {
            // Signs what a live or killed writer has not. If that is refused, verifying says why.
            recovered(&Site::here()?)?.checkpoint().ok();
        }
        let (history, pins) = self.records.open()?;
        let audit = assent_audit::audit(&history, &pins, &claims, remote, assent_supervisor::redact)?;
        // The exit code is the answer, so a closed pipe must not change it.
        self.write_report(&mut anstream::stdout(), &audit).ok();
        Ok(match audit.answers.iter().map(Answer::standing).max() {
            Some(Standing::Refuted) => REFUTED.into(),
            Some(Standing::Undecidable) => UNDECIDABLE.into(),
            _ => ExitCode::SUCCESS,
        })
    }

    fn claims(&self) -> Result<Vec<Claim>> {
        // A file in the project may be an agent's, so it cannot stand in for a built-in claim.
        let load = |name: &String| match Claim::built_in_text(name) {
            Err(_) if Path::new(name).exists() => parse_file(name.as_ref(), |text| Ok(Claim::parse(name, text)?)),
            text => Ok(Claim::parse(name, text?)?),
        };
        let mut claims: Vec<Claim> = self.claims.iter().map(load).collect::<Result<_>>()?;
        if claims.is_empty() {
            claims = Claim::built_in()?.into_iter().filter(|claim| claim.is_default).collect();
        }
        for Claim { terms, name, .. } in &mut claims {
            let scope = &mut terms.scope;
            (scope.from, scope.until) = (self.from.or(scope.from), self.until.or(scope.until));
            let is_empty = scope.from.zip(scope.until).is_some_and(|(from, until)| until <= from);
            ensure!(!is_empty, "the period of {name} ends before it starts");
        }
        Ok(claims)
    }

    fn listing(&self, remote: &str) -> Result<Remote> {
        let ask = |option: &str| {
            let output = Command::new("git").args(["ls-remote", option, "--", remote]).output();
            let output = output.context("cannot run git")?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let url = ask("--get-url")?;
        match &self.refs {
            Some(path) => parse_file(path, |text| Ok(Remote::parse(&url, text)?)),
            None => Ok(Remote::parse(&url, &ask("--refs")?)?),
        }
    }

    fn write_list(&self, out: &mut dyn Write) -> Result<()> {
        if !self.claims.is_empty() {
            return self.claims.iter().try_for_each(|name| Ok(write!(out, "{}", Claim::built_in_text(name)?)?));
        }
        for Claim { name, is_default, terms, .. } in Claim::built_in()? {
            match self.json {
                true => ui::write_json(out, &json!({"claim": name, "default": is_default, "terms": terms}))?,
                false => writeln!(out, "{name:<22}{:<8}{}", if is_default { "default" } else { "" }, terms.statement)?,
            }
        }
        Ok(())
    }

    fn write_report(&self, out: &mut dyn Write, audit: &assent_audit::Audit) -> Result<()> {
        if self.json {
            return audit.answers.iter().try_for_each(|answer| {
                let mut row = json!(answer);
                (row["answer"], row["ledger"]) = (json!(answer.standing()), proofs::integrity(&audit.integrity));
                ui::write_json(out, &row)
            });
        }
        writeln!(out, "{BOLD}The ledger{BOLD:#} is {}", audit.integrity)?;
        if let Some((first, last)) = audit.span {
            writeln!(out, "Its records run from {first:.0} to {last:.0}. What bypassed Assent is not in them.")?;
        }
        audit.answers.iter().try_for_each(|answer| Ok(write_answer(out, answer)?))
    }
}

fn write_answer(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let (style, word) = match answer.standing() {
        Standing::Supported => (GOOD, "SUPPORTED"),
        Standing::Undecidable => (WARN, "UNDECIDABLE"),
        Standing::Refuted => (BAD, "REFUTED"),
    };
    writeln!(
        out,
        "\n{style}{word}{style:#} {BOLD}{}{BOLD:#}: {}.",
        safe(&answer.claim),
        safe(answer.statement.trim_end_matches('.'))
    )?;
    let mut field = |label: &str, text: String| writeln!(out, "  {DIM}{label:<11}{DIM:#}{}", safe(&text));
    if let Some(terms) = &answer.terms {
        let Scope { actions, condition, from, until } = &terms.scope;
        let scope = [
            Some(format!("allowed actions{}{}", if actions.is_empty() { "" } else { ": " }, actions.join(", "))),
            condition.as_ref().map(|condition| format!("if {condition}")),
            from.map(|from| format!("from {from}")),
            until.map(|until| format!("before {until}")),
        ];
        let writers = terms.settled_by.iter().map(|(kind, writers)| format!("{kind} by {}", writers.join(" or ")));
        field("policy", terms.policy.split_whitespace().collect::<Vec<_>>().join(" "))?;
        field("scope", scope.into_iter().flatten().collect::<Vec<_>>().join("; "))?;
        field("settled by", writers.collect::<Vec<_>>().join("; "))?;
    }
    let covered = count(answer.covered as usize, if answer.terms.is_some() { "action" } else { "ref" });
    let is_vacuous = answer.covered == 0 && answer.standing() == Standing::Supported;
    field(
        "covered",
        if is_vacuous { format!("{covered}, so it holds only because nothing was in scope") } else { covered },
    )?;
    for (label, Points { count, first }) in [("refuted by", &answer.refuted_by), ("missing", &answer.missing)] {
        for point in first.iter().take(POINTS_SHOWN) {
            let cited = if point.records.is_empty() { String::new() } else { format!(" [{}]", cite(&point.records)) };
            field(label, format!("{}{cited}", point.text))?;
        }
        if *count > POINTS_SHOWN {
            field(label, format!("{} more; see --json", count - POINTS_SHOWN))?;
        }
    }
    Ok(())
}
