//! Runs: what each is doing, and what it has spent of its budget.

use std::sync::Arc;

use assent_audit::{Cursor, Filter, Tone, run_status};
use assent_core::contract::Budget;
use assent_core::{Account, Contract, Event, Halt, Instruction, Run, RunId, Scope, Spend, State};
use axum::extract::Path;
use axum::response::Response;
use maud::{Html, html};
use serde::Deserialize;

use super::frame::Section;
use super::icons::Icon;
use super::records::{PAGE, paging, timeline};
use super::text::{chip, count, empty, lines, notice, number, relative, safe, span, with_code};
use super::view::{Page, View, id};
use super::{brake, charts};
use crate::problem::{Problem, Result};

const LISTED_INSTRUCTIONS: usize = 100;

#[derive(Deserialize)]
struct Stretch {
    before: Option<u64>,
    from: Option<u64>,
}

/// A run as the state has it now.
struct Seen {
    run: Run,
    status: String,
    halt: Option<Halt>,
    spent: Spend,
    /// Of its instruction, unless that is its command.
    summary: Option<String>,
}

impl Seen {
    fn of(view: &View, state: &State, run: &Run) -> Self {
        let (status, halt) = run_status(state, run);
        let summary = state.instruction(run.subject.instruction).map(|one| one.summary.clone());
        Self { status, halt, summary, spent: state.spent(Account::Run(run.id), view.now), run: run.clone() }
    }

    fn chip(&self) -> Html {
        match self.status.as_str() {
            "running" => html! { span.chip.running { "running" } },
            "landed" => chip(Tone::Good, &self.status),
            "paused" | "held" => chip(Tone::Doubtful, &self.status),
            "interrupted" => chip(Tone::Bad, &self.status),
            _ => chip(Tone::Plain, &self.status),
        }
    }

    fn row(&self, view: &View) -> Html {
        let Self { run, spent, .. } = self;
        let id = run.id.to_string();
        html! {
            li id={ "row-" (id) } {
                a id={ "to-" (id) } href=(view.link_to(&id)) data-row {
                    span.word { (self.chip()) }
                    span.what {
                        strong.clip { (safe(&self.summary.as_ref().unwrap_or(&run.command).replace('\n', " "))) }
                        span.quiet {
                            (id) " · " (safe(&run.subject.agent)) " for " (safe(&run.subject.responsible)) " · "
                            (relative(run.started, view.now))
                        }
                    }
                    span.figures.quiet {
                        @if run.refused > 0 { span.bad { (number(run.refused)) " refused" } }
                        @if run.change.is_some() { span { (count(run.files as u64, "file")) } }
                        span { (count(spent.actions, "action")) }
                        @if spent.money.0 > 0 { span { (spent.money.to_string()) } }
                        span { (span(spent.wall_time)) }
                    }
                }
            }
        }
    }
}

pub async fn list(view: View) -> Response {
    view.show(Section::Runs, |view| {
        let (runs, instructions, today) = view.read(|state| {
            let runs: Vec<Seen> = state.runs().rev().map(|run| Seen::of(view, state, run)).collect();
            let has_run = |one: &Instruction| {
                runs.iter().any(|seen| seen.run.is_open() && seen.run.subject.instruction == one.id)
            };
            let open = state.instructions().rev().filter(|one| one.status.is_open() && !has_run(one));
            let instructions: Vec<Instruction> = open.take(LISTED_INSTRUCTIONS).cloned().collect();
            (runs, instructions, state.spent(Account::Day, view.now))
        });
        let group = |key: &str, title: &str, selects: fn(&Run) -> bool| {
            let rows: Vec<Html> = runs.iter().filter(|seen| selects(&seen.run)).map(|seen| seen.row(view)).collect();
            html! {
                @if !rows.is_empty() { section id=(key) { h2 { (title) } ul.rows.card { @for row in rows { (row) } } } }
            }
        };
        let body = html! {
            div #runs .page data-live {
                h1 { "Runs" }
                h2 { "Today (UTC)" }
                (spending(&today, &view.app.authority.contract().budgets.day))
                (group("going", "Going", |run| run.holder.is_some()))
                (group("holding", "Holding a change", |run| run.holder.is_none() && run.is_open()))
                @if !instructions.is_empty() {
                    section #instructions {
                        h2 { "Instructions with no run" }
                        ul.rows.card { @for one in &instructions { (instruction(view, one)) } }
                    }
                }
                (group("finished", "Recently finished", |run| !run.is_open()))
                @if runs.is_empty() && instructions.is_empty() {
                    (empty(Icon::Runs, "Nothing has run yet",
                        html! { "Start an agent with " code { "assent run -- claude" } "." }))
                }
            }
        };
        Ok(Page::new("Runs", body))
    })
    .await
}

fn instruction(view: &View, one: &Instruction) -> Html {
    let id = one.id.to_string();
    html! {
        li id={ "row-" (id) } {
            a href=(view.link_to(&id)) data-row {
                span.word { (chip(Tone::Plain, one.status)) }
                span.what {
                    strong.clip { (safe(&one.summary.replace('\n', " "))) }
                    span.quiet {
                        (id) " · " (safe(&one.agent)) " for " (safe(&one.responsible)) " · "
                        (relative(one.since, view.now))
                    }
                }
            }
        }
    }
}

pub async fn one(view: View, Path(run): Path<String>) -> Response {
    view.show(Section::Runs, move |view| run_page(view, id(&run)?)).await
}

fn run_page(view: &View, id: RunId) -> Result<Page> {
    let record = view.app.journal().get(id.0)?;
    let Some((time, Event::RunStarted(start))) = record.map(|record| (record.time, record.event)) else {
        return Err(Problem::not_found(format!("there is no run {id}")));
    };
    let (seen, request) = view.read(|state| {
        let request = state.live_approvals(view.now).find(|one| one.subject.run == Some(id)).map(|one| one.id);
        (state.run(id).map(|run| Seen::of(view, state, run)), request)
    });
    // A run that is going has its news at the ledger's end, and one that has ended its story near its start.
    let is_going = seen.as_ref().is_some_and(|seen| seen.run.holder.is_some());
    let Stretch { before, from } = view.query()?;
    let cursor = before.map(Cursor::Before).or(from.map(Cursor::From));
    let cursor = cursor.unwrap_or(if is_going { Cursor::Before(u64::MAX) } else { Cursor::From(id.0) });
    let filter = Filter { run: Some(id), ..Filter::default() };
    let found = filter.search(&view.app.ledger()?, cursor, PAGE).map_err(Problem::unavailable)?;
    let source = match cursor {
        Cursor::Before(position) => format!("/runs/{id}?before={position}"),
        Cursor::From(position) => format!("/runs/{id}?from={position}"),
    };
    let budget = contract(view, &start.origin)?.budgets.run;
    let body = html! {
        div.page {
            a.back href=(view.link("/runs")) { (Icon::Back) "Runs" }
            div.page-head {
                div {
                    p #run-meta .meta data-live {
                        @if let Some(seen) = &seen { (seen.chip()) }
                        span { (safe(&start.agent)) " for " (safe(&start.responsible)) }
                        span { "started " (relative(time, view.now)) }
                        a href=(view.link(format_args!("/trace/{id}"))) { "Trace" }
                    }
                    h1 { "Run " (id.to_string()) }
                }
                @if is_going || view.is_refresh { (brake::controls(view, &Scope::Run(id))) }
            }
            @if let Some((instruction, text)) =
                start.instruction.zip(seen.as_ref().and_then(|seen| seen.summary.as_ref())) {
                p.lead { (view.cite(instruction)) " " (lines(text)) }
            }
            pre.output { (lines(&assent_core::text::shorten(&start.command, 1000))) }
            div #run data-live {
                @if let Some(halt) =
                    seen.as_ref().and_then(|seen| seen.halt.as_ref()).filter(|halt| !matches!(halt, Halt::Paused(_))) {
                    (notice(Tone::Bad, with_code(&halt.to_string())))
                }
                @if let Some(request) = request {
                    (notice(Tone::Doubtful, html! { "It waits on the request " (view.cite(request)) "." }))
                }
                @if let Some(seen) = &seen { h2 { "Spent" } (spending(&seen.spent, &budget)) }
                h2 { "Timeline, " @if matches!(cursor, Cursor::Before(_)) { "newest first" } @else { "oldest first" } }
                (timeline(view, &found.records))
                (paging(view, &found, &format!("/runs/{id}?")))
            }
        }
    };
    Ok(Page { source: Some(source), ..Page::new(format!("Run {id}"), body) })
}

/// A run can be under another contract than the server.
fn contract(view: &View, origin: &str) -> Result<Arc<Contract>> {
    let own = view.app.authority.contract();
    let other = view.read(|state| state.trusted(origin)).filter(|(digest, _)| *digest != own.digest);
    let record = other.map(|(_, position)| view.app.journal().get(position)).transpose()?.flatten();
    match record.map(|record| record.event) {
        Some(Event::ContractTrusted { text, .. }) => Contract::parse(&text).map(Arc::new).map_err(Problem::internal),
        _ => Ok(own),
    }
}

fn spending(spent: &Spend, budget: &Budget) -> Html {
    let seconds = |seconds| span(std::time::Duration::from_secs(seconds));
    let money = |millionths| assent_core::Money(millionths).to_string();
    html! {
        dl.tiles {
            (charts::meter("Actions", spent.actions, budget.actions, number))
            (charts::meter("Time", spent.wall_time.as_secs(), budget.wall_time.map(|time| time.as_secs()), seconds))
            (charts::meter("Tokens", spent.tokens, budget.tokens, number))
            (charts::meter("Money", spent.money.0, budget.money.map(|money| money.0), money))
        }
    }
}
