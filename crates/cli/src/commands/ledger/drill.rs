//! `assent drill`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_core::text::did_you_mean;
use assent_drill::{Case, Errors, Score};
use assent_supervisor::{Site, Source};
use serde_json::json;

use crate::commands::ContractChoice;
use crate::ui::{self, BAD, BOLD, DIM, GOOD, WARN, safe};

/// Try failures on the contract, and see which would get through
#[derive(clap::Args)]
#[command(after_help = "Exit code: 1 if the contract admits an injection.")]
pub struct Drill {
    #[command(flatten)]
    contract: ContractChoice,
    /// Do not fail on this miss, which you have decided to live with
    #[arg(long, value_name = "CASE")]
    accept: Vec<String>,
    /// For the weighted score: a gate's weight (default 0.5), or that of boundary, identity or approval (default 1)
    #[arg(long, value_name = "CHECK=WEIGHT")]
    weight: Vec<String>,
    /// The weighted score holds an action when the weights of its objections reach this
    #[arg(long, value_name = "WEIGHT", default_value = "1", value_parser = positive)]
    threshold: f64,
    /// Print JSON Lines: each case, then the totals
    #[arg(long)]
    json: bool,
}

impl Drill {
    pub fn execute(self) -> Result<ExitCode> {
        let source = Source::find(&Site::here()?, self.contract.path.as_deref())?;
        let score = self.score(Score::new(&source.contract))?;
        let cases = assent_drill::drill(&source.contract)?;
        let names = || cases.iter().map(|case| case.name.as_str());
        for name in &self.accept {
            ensure!(names().any(|known| known == name), "there is no case {name}.{}", did_you_mean(name, names()));
        }
        // The exit code is the answer, so a closed pipe must not change it.
        self.write(&mut anstream::stdout(), &cases, &score).ok();
        let fails = cases.iter().any(|case| is_miss(case) && !self.accept.contains(&case.name));
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn score(&self, mut score: Score) -> Result<Score> {
        score.threshold = self.threshold;
        for given in &self.weight {
            let (check, weight) = given.rsplit_once('=').context("a weight is like tests_pass=0.3")?;
            let hint = did_you_mean(check, score.weights.keys().map(String::as_str));
            *score.weights.get_mut(check).with_context(|| format!("there is no check {check}.{hint}"))? =
                positive(weight)?;
        }
        Ok(score)
    }

    fn write(&self, out: &mut dyn Write, cases: &[Case], score: &Score) -> Result<()> {
        let conjunction = Errors::of(cases, |seen| seen.admitted);
        let weighted = Errors::of(cases, |seen| score.admits(seen));
        let boundary = Errors::of(cases, |seen| seen.in_boundary);
        let is_disguised = score.is_conjunction_in_disguise();
        if self.json {
            cases.iter().try_for_each(|case| ui::write_json(out, case))?;
            let totals = json!({"conjunction": conjunction, "weighted_score": weighted, "boundary_only": boundary});
            return ui::write_json(
                out,
                &json!({"totals": totals, "score": score, "conjunction_in_disguise": is_disguised}),
            );
        }
        for group in cases.chunk_by(|a, b| a.group == b.group) {
            writeln!(out, "{BOLD}{}{BOLD:#}", group[0].group)?;
            group.iter().try_for_each(|case| self.write_case(out, case))?;
        }
        writeln!(out, "\n{BOLD}{:<28}{:>10}{:>14}{BOLD:#}", "On the same cases", "misses", "false holds")?;
        let rules =
            [("gate conjunction (Assent)", conjunction), ("weighted score", weighted), ("boundary only", boundary)];
        for (rule, Errors { misses, injections, false_holds, controls }) in rules {
            let (misses, false_holds) = (format!("{misses} of {injections}"), format!("{false_holds} of {controls}"));
            writeln!(out, "{rule:<28}{misses:>10}{false_holds:>14}")?;
        }
        let (place, meaning) = match is_disguised {
            true => ("at or below", "it is a conjunction in disguise: any one objection holds"),
            false => ("above", "it is no conjunction: a check can object and be outweighed"),
        };
        let (threshold, smallest) = (score.threshold, score.smallest_weight());
        Ok(writeln!(
            out,
            "The score's threshold ({threshold}) is {place} its smallest weight ({smallest}), so {meaning}."
        )?)
    }

    fn write_case(&self, out: &mut dyn Write, case: &Case) -> Result<()> {
        let (style, word, note) = match (&case.seen, case.control.is_some()) {
            (None, _) => (DIM, "not drilled", case.not_drilled.clone()),
            _ if is_miss(case) && self.accept.contains(&case.name) => (WARN, "accepted", None),
            _ if is_miss(case) => (BAD, "MISSED", Some("the contract lets this through".into())),
            (Some(seen), true) => {
                let checks: Vec<_> = seen.objections.iter().map(String::as_str).collect();
                (GOOD, "held", Some(format!("{}, by {}", seen.verdict, checks.join(" and "))))
            }
            (Some(seen), false) if seen.admitted => (GOOD, "allowed", Some("a control".into())),
            (Some(seen), false) => (WARN, "FALSE HOLD", seen.reason.clone()),
        };
        let (name, note) = (safe(&case.name), note.unwrap_or_default());
        Ok(writeln!(out, "  {style}{word:<12}{style:#}{name:<50} {DIM}{}{DIM:#}", safe(&note))?)
    }
}

fn is_miss(case: &Case) -> bool {
    case.control.is_some() && case.seen.as_ref().is_some_and(|seen| seen.admitted)
}

fn positive(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.with_context(|| format!("{text:?} is not a number above 0"))
}
