//! `assent trace`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use assent_audit::trace::{self, Chain, Examined, Reviewed};
use assent_core::{GateResult, Verdict};
use assent_supervisor::Site;

use crate::ui::{self, ACCENT, BOLD, DIM, WARN, safe};

const AGENTS_WORD: &str = " (the agent's word)";

/// Follow an action back to its evidence, approval and instruction
#[derive(clap::Args)]
pub struct Trace {
    /// An action, a request for approval or a run
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Trace {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let ledger = site.ledger()?;
        let mut trace = match trace::Trace::of(&ledger, &self.id) {
            Err(error @ trace::Error::NotFound(_)) => bail!("{error}; see `assent log`"),
            traced => traced?,
        };
        // Opening the journal closes what a crash left open. A ledger that cannot be written can still be read.
        if trace.outcome.is_none() && site.journal().is_ok() {
            trace = trace::Trace::of(&ledger, &self.id)?;
        }
        match self.json {
            true => ui::write_json(&mut io::stdout(), &trace)?,
            false => write(&mut anstream::stdout(), &trace)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write(out: &mut dyn Write, trace: &trace::Trace) -> io::Result<()> {
    let mark = |field| if trace.agents_word.contains(&field) { AGENTS_WORD } else { "" };
    let (id, action, stated) = (&trace.id, trace.action.to_string(), mark("action"));
    writeln!(out, "{ACCENT}{id}{ACCENT:#} {BOLD}{}{BOLD:#}{WARN}{stated}{WARN:#}", safe(&action))?;
    write_hop(out, "time", &ui::local_time(trace.time).to_string())?;
    if let Some(verdict) = trace.verdict {
        write_hop(out, "verdict", &format!("{verdict}\n{}", trace.reasons.join("\n")))?;
    }
    if let Some(outcome) = &trace.outcome {
        let detail = outcome.detail.as_deref().unwrap_or_default();
        let detail = assent_core::text::shorten(detail, 200);
        write_hop(out, "outcome", &format!("{}{}\n{detail}", outcome.status, mark("outcome")))?;
    }
    write_gates(out, &trace.evidence)?;
    if let Some(id) = trace.approval {
        let reviews: String = trace.reviews.iter().map(describe_review).collect();
        let none = if reviews.is_empty() { ", which nobody has answered" } else { "" };
        write_hop(out, "approval", &format!("{id}{none}{reviews}"))?;
    }
    write_hop(out, "credential", trace.credential.as_deref().unwrap_or("none"))?;
    if let Some(session) = &trace.session {
        write_hop(out, "session", &format!("{}{}", safe(session), mark("session")))?;
    }
    write_chain(out, &trace.chain, mark("instruction"))
}

fn describe_review(Reviewed { by, approved, reason, time }: &Reviewed) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {}", safe(reason))).unwrap_or_default();
    let word = if *approved { "approved" } else { "rejected" };
    format!("\n{word} by {by} at {}{reason}", ui::local_time(*time))
}

pub fn write_gates(out: &mut dyn Write, gates: &[Examined]) -> io::Result<()> {
    gates.iter().try_for_each(|Examined { gate, result, verdict, id, summary, attester }| {
        let is_settled = *result != GateResult::Pass && *verdict == Verdict::Act;
        let parts = [
            Some(format!("{gate}: {result}")),
            is_settled.then(|| ", settled by a person".into()),
            summary.as_ref().map(|summary| format!(", {summary}")),
            attester.as_ref().map(|by| format!(", says {by}")),
            id.map(|id| format!(" ({id})")),
        ];
        write_hop(out, "gate", &parts.into_iter().flatten().collect::<String>())
    })
}

/// `mark` follows the instruction's id.
pub fn write_chain(out: &mut dyn Write, chain: &Chain, mark: &str) -> io::Result<()> {
    let run = chain.run.map(|run| format!(", in {run}")).unwrap_or_default();
    write_hop(out, "agent", &format!("{}{run}", safe(&chain.agent)))?;
    write_hop(out, "responsible", chain.responsible.as_deref().unwrap_or("nobody"))?;
    let task = chain.task.as_ref().zip(chain.owner.as_ref());
    let task = task.map(|(task, owner)| format!(", in the task {} of {owner}", safe(task)));
    let text = chain.instruction_text.iter().flat_map(|text| text.lines());
    let quoted: String = text.map(|line| format!("\n> {line}")).collect();
    let (id, task) = (chain.instruction, task.unwrap_or_default());
    write_hop(out, "instruction", &format!("{id}{mark}{task}{quoted}"))?;
    chain.source.iter().try_for_each(|source| write_hop(out, "source", &safe(source)))
}

/// Later lines are indented past the labels, so that no text can pass for one.
pub fn write_hop(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(text.lines()).try_for_each(|(label, line)| writeln!(out, "  {DIM}{label:<12}{DIM:#}{}", safe(line)))
}
