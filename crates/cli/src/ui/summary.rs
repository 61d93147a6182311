//! The closing summary: what landed, what was held or left out, what was refused, and the next command.

use anyhow::Result;
use assent_authority::Journal;
use assent_core::text::{count, shorten, some_of};
use assent_core::{Code, Decision, Event, RunId, Verdict};
use assent_supervisor::{Delivered, Delivery, Landed, Unfinished};
use assent_workspace::{Change, Conflict, ConflictKind, Entry, Why};

use super::{ACCENT, BAD, DIM, GOOD, WARN, detail, field, safe, safe_lines, say};

const FILES_SHOWN: usize = 15;
const OUTPUT_LINES_SHOWN: usize = 20;

pub fn report_delivery(journal: &Journal, run: RunId, delivery: &Delivery) -> Result<()> {
    match delivery {
        Delivery::Landed(Delivered { landing, remaining }) => {
            let mut landed = Landed::default();
            landed.add(landing);
            report_landed(run, &landed, *remaining);
        }
        Delivery::Held(decision) => held(journal, run, decision)?,
        Delivery::Conflicts(conflicts) => {
            say(format_args!("{run} is {WARN}held{WARN:#}: it conflicts with your own edits. Both versions are kept."));
            conflicts.iter().take(FILES_SHOWN).for_each(conflict);
            next(&[
                format!("assent diff {run}"),
                format!("assent run --resume {run} -- …"),
                format!("assent discard {run}"),
            ]);
        }
    }
    Ok(())
}

fn conflict(conflict: &Conflict) {
    let why = match conflict.kind {
        ConflictKind::BothChanged => "you both changed the same lines",
        ConflictKind::ChangedAndDeleted => "one of you changed it and the other deleted it",
        ConflictKind::Hidden => "you have a file there that the agent could not see",
        ConflictKind::Blocked => "a file is where a folder is needed, or the reverse",
    };
    field("conflict", safe(&format!("{}: {why}", conflict.path)));
}

pub fn report_landed(run: RunId, landed: &Landed, remaining: usize) {
    let commits = (landed.commits > 0).then(|| format!(" and {}", count(landed.commits, "commit")));
    let turns = (landed.turns > 1).then(|| format!(", in {} turns", landed.turns));
    let (files, more) = (landed.entries.len(), commits.into_iter().chain(turns).collect::<String>());
    say(format_args!("{run} {GOOD}landed{GOOD:#} {}{more}", count(files, "file")));
    landed.entries.values().take(FILES_SHOWN).for_each(file);
    if files > FILES_SHOWN {
        field("", format_args!("and {} more", files - FILES_SHOWN));
    }
    for update in landed.refs.values() {
        let why = update.instead_of.as_ref().map(|yours| format!(", because your {yours} has moved or is in use"));
        field("moved", safe(&format!("{} to {:.10}{}", update.name, update.new, why.unwrap_or_default())));
    }
    if remaining > 0 {
        field("held", format_args!("{} more; `assent land {run}` lands them", count(remaining, "file")));
    }
    let extent = if landed.turns > 1 { " takes back the last turn" } else { "" };
    field("to undo", format_args!("{ACCENT}assent undo {run}{ACCENT:#}{extent}"));
}

pub fn report_unfinished(run: RunId, unfinished: &Unfinished, change: &Change) {
    match unfinished {
        Unfinished::Blocked { limitation, next_action } => {
            say(format_args!("{run} is {WARN}blocked{WARN:#}, says the agent"));
            limitation.iter().for_each(|text| field("because", shorten(&safe(text), 1000)));
            next_action.iter().for_each(|text| field("advises", shorten(&safe(text), 1000)));
        }
        Unfinished::Unproven(reasons) => {
            say(format_args!("{run} was reported complete, but that is {WARN}unproven{WARN:#}"));
            reasons.iter().for_each(|reason| detail(format_args!("  - {}", safe(reason))));
        }
    }
    if !change.is_empty() {
        field("held", count(change.entries().len(), "file"));
        next(&[format!("assent diff {run}"), format!("assent run --resume {run} -- …"), format!("assent land {run}")]);
    }
}

fn file(entry: &Entry) {
    let label = match (entry.before, entry.after) {
        (None, _) => "added",
        (_, None) => "deleted",
        _ => "changed",
    };
    field(label, safe(&entry.path.to_string()));
}

fn held(journal: &Journal, run: RunId, decision: &Decision) -> Result<()> {
    let unmet = decision.gates.iter().filter(|gate| gate.verdict != Verdict::Act);
    for (gate, id) in unmet.filter_map(|gate| Some((&gate.gate, gate.evidence?))) {
        if let Some(Event::Evidence { evidence, .. }) = journal.get(id.0)?.map(|record| record.event)
            && !evidence.output.trim().is_empty()
        {
            say(format_args!("the end of what {gate} printed {DIM}(all of it: assent log {id}){DIM:#}"));
            let last: Vec<String> = safe_lines(evidence.output.trim_end()).rev().take(OUTPUT_LINES_SHOWN).collect();
            last.iter().rev().for_each(|line| detail(format_args!("  {DIM}│{DIM:#} {line}")));
        }
    }
    say(format_args!("{run} is {WARN}held{WARN:#} ({}); nothing landed", decision.verdict));
    decision.reasons.iter().for_each(|reason| detail(format_args!("  - {}", safe(reason))));
    let onwards = match (decision.approval, decision.code) {
        (Some(id), _) => format!("assent approve {id}"),
        // The whole would only be refused again.
        (None, Some(Code::OutsideBoundary)) => format!("assent land {run} PATH…"),
        (None, _) => format!("assent land {run}"),
    };
    next(&[
        format!("assent diff {run}"),
        onwards,
        format!("assent run --resume {run} -- …"),
        format!("assent discard {run}"),
    ]);
    Ok(())
}

pub fn report_left_out(run: RunId, change: &Change) {
    let paths = |kept: bool| {
        let left = change.left_out().iter().filter(|left| left.why != Why::Generated && left.entry.is_some() == kept);
        let reason = |why: Why| match why {
            _ if kept => String::new(),
            Why::TooLarge => " (too large)".into(),
            Why::TooDeep => " (nested too deeply)".into(),
            _ => format!(" ({why:?})").to_lowercase(),
        };
        left.map(|left| format!("{}{}", safe(&left.path.to_string()), reason(left.why))).collect::<Vec<_>>()
    };
    let (kept, lost) = (paths(true), paths(false));
    if !kept.is_empty() {
        field(
            "left out",
            format_args!("{} {DIM}(ignored; to fetch: assent land {run} PATH){DIM:#}", some_of(&kept, 8)),
        );
    }
    if !lost.is_empty() {
        field("not kept", some_of(&lost, 8));
    }
    if let Some(problem) = change.git_problem() {
        field("commits", format_args!("{BAD}could not be read{BAD:#}: {}", safe(problem)));
    }
}

pub fn report_refusals(journal: &Journal, run: RunId) {
    let Some(run) = journal.read(|state| state.run(run).filter(|run| run.refused > 0).cloned()) else {
        return;
    };
    say(format_args!(
        "{} {BAD}refused{BAD:#} {DIM}(assent log {}){DIM:#}",
        count(run.refused as usize, "action"),
        run.id
    ));
    run.refusals.iter().for_each(|(_, reason)| detail(format_args!("  - {}", safe(reason))));
}

fn next(commands: &[String]) {
    for (index, command) in commands.iter().enumerate() {
        field(if index == 0 { "next" } else { "" }, format_args!("{ACCENT}{command}{ACCENT:#}"));
    }
}
