//! `assent status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use assent_authority::Journal;
use assent_core::text::count;
use assent_core::{Account, ApprovalId, Brake, ChangeStatus, Event, Halt, Run, RunId, Spend, State};
use assent_supervisor::Site;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::changes::find_run;
use super::{NOTHING_HAS_RUN, say_if_none};
use crate::ui::{self, ACCENT, DIM, GOOD, Screen, WARN, safe};

/// Show the latest run, open runs, held changes, spending and pauses
#[derive(clap::Args)]
pub struct Status {
    /// Show only this run
    run: Option<RunId>,
    /// Include recent runs that are finished
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Print JSON Lines, newest first
    #[arg(long)]
    json: bool,
}

struct Row {
    run: Run,
    status: String,
    paths: Vec<String>,
    reasons: Vec<String>,
    approval: Option<ApprovalId>,
    spent: Spend,
    /// What holds the run now, or what ended it.
    halt: Option<Halt>,
}

/// What is true of the whole project.
#[derive(Default)]
struct Overall {
    pauses: Vec<Brake>,
    today: Spend,
}

impl Status {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let journal = site.existing_journal()?;
        let rows = journal.as_ref().map(|journal| self.rows(&site, journal));
        let rows = rows.transpose()?.unwrap_or_default();
        let overall = journal.map(|journal| journal.read(Overall::of)).unwrap_or_default();
        say_if_none(rows.is_empty(), self.json, NOTHING_HAS_RUN);
        let out = &mut anstream::stdout();
        if !self.json {
            rows.iter().try_for_each(|row| row.write(out))?;
            overall.write(out)?;
        } else if rows.is_empty() && !overall.pauses.is_empty() {
            ui::write_json(out, &json!({"id": null, "status": "paused", "pauses": overall.pauses}))?;
        } else {
            rows.iter().try_for_each(|row| row.write_json(out, &overall))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn rows(&self, site: &Site, journal: &Journal) -> Result<Vec<Row>> {
        let workspace = site.workspace(journal, &Screen::default())?;
        let runs: Vec<Run> = match self.run {
            Some(id) => vec![find_run(journal, id)?],
            None => journal.read(|state| {
                let newest_first = state.runs().rev().enumerate();
                newest_first
                    .filter(|(age, run)| self.all || *age == 0 || run.is_open())
                    .map(|(_, run)| run.clone())
                    .collect()
            }),
        };
        let row = |run: Run| {
            let is_held = run.change == Some(ChangeStatus::Held);
            let change = workspace.load(&run.id.to_string())?.unwrap_or_default();
            let decision = run.landing.filter(|_| is_held).map(|id| journal.get(id.0)).transpose()?.flatten();
            let (status, halt) = journal.read(|state| assent_audit::run_status(state, &run));
            Ok(Row {
                status,
                paths: change.entries().iter().map(|entry| safe(&entry.path.to_string()).into()).collect(),
                reasons: match decision.map(|record| record.event) {
                    Some(Event::Decision(decided)) => decided.decision.reasons,
                    _ => Vec::new(),
                },
                approval: journal.read(|state| {
                    state.live_approvals(Timestamp::now()).find(|live| live.lands == Some(run.id)).map(|live| live.id)
                }),
                spent: journal.read(|state| state.spent(Account::Run(run.id), Timestamp::now())),
                halt,
                run,
            })
        };
        runs.into_iter().map(row).collect()
    }
}

impl Overall {
    fn of(state: &State) -> Self {
        let today = state.spent(Account::Day, Timestamp::now());
        Self { pauses: state.pauses().cloned().collect(), today }
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        if self.today != Spend::default() {
            writeln!(out, "{DIM}today (UTC): {}{DIM:#}", describe(&self.today))?;
        }
        for pause in &self.pauses {
            writeln!(out, "{WARN}{}{WARN:#}", safe(&Halt::Paused(pause.clone()).to_string()))?;
        }
        Ok(())
    }
}

impl Row {
    fn write(&self, out: &mut dyn Write) -> Result<()> {
        let Self { run, status, .. } = self;
        let style = if run.is_open() { WARN } else { GOOD };
        let files = run.change.map(|_| format!(" {}", count(run.files, "file"))).unwrap_or_default();
        let (id, time, command) = (run.id, ui::local_time(run.started), safe(&run.command));
        writeln!(out, "{ACCENT}{id}{ACCENT:#} {style}{status}{style:#}{files}  {DIM}{time}{DIM:#}  {command}")?;
        if !self.paths.is_empty() {
            writeln!(out, "    {}", assent_core::text::some_of(&self.paths, 10))?;
        }
        self.reasons.iter().try_for_each(|reason| writeln!(out, "    - {}", safe(reason)))?;
        // A pause has its own line, once.
        if let Some(halt) = self.halt.as_ref().filter(|halt| !matches!(halt, Halt::Paused(_))) {
            writeln!(out, "    {WARN}{}{WARN:#}", safe(&halt.to_string()))?;
        }
        writeln!(out, "    {DIM}spent {}{DIM:#}", describe(&self.spent))?;
        if run.refused > 0 {
            writeln!(out, "    {} refused: assent log {id}", count(run.refused as usize, "action"))?;
        }
        Ok(())
    }

    fn write_json(&self, out: &mut dyn Write, overall: &Overall) -> Result<()> {
        let Self { run, status, paths, reasons, approval, spent, halt } = self;
        let row = json!({
            "id": run.id, "status": status, "command": run.command, "agent": run.subject.agent,
            "responsible": run.subject.responsible, "instruction": run.subject.instruction, "started": run.started,
            "exit": run.exit, "files": run.files, "paths": paths, "reasons": reasons, "approval": approval,
            "refused": run.refused, "spent": figures(spent), "halt": halt.as_ref().map(Halt::to_string),
            "today": figures(&overall.today), "pauses": overall.pauses,
        });
        ui::write_json(out, &row)
    }
}

fn describe(Spend { actions, wall_time, tokens, money }: &Spend) -> String {
    let time = SignedDuration::from_secs(wall_time.as_secs().cast_signed());
    let mut text = format!("{time:#}, {}", count(*actions as usize, "action"));
    if *tokens > 0 {
        text += &format!(", {}", count(*tokens as usize, "token"));
    }
    if money.0 > 0 {
        text += &format!(", {money}");
    }
    text
}

/// Under the contract's names, in seconds and US dollars.
fn figures(spend: &Spend) -> Value {
    json!({
        "actions": spend.actions, "wall_time": spend.wall_time.as_secs_f64(),
        "tokens": spend.tokens, "money": spend.money.0 as f64 / 1e6,
    })
}
