//! From a person's instruction to an action's outcome, as a picture and in words.

mod picture;
mod recent;

use std::collections::BTreeMap;

use assent_audit::Tone;
use assent_audit::trace::Trace;
use assent_core::OutcomeStatus;
use assent_core::text::shorten;
use axum::extract::Path;
use axum::response::Response;
use maud::{Html, html};

use self::picture::{Step, picture};
pub use self::recent::Traces;
use super::frame::Section;
use super::request::{arguments, title, tone_of};
use super::text::{chip, lines, safe, utc};
use super::view::{Page, View};

pub async fn page(view: View, Path(id): Path<String>) -> Response {
    view.show(Section::Ledger, move |view| {
        let trace = view.app.console.traces.of(&view.app.ledger()?, &id)?;
        let stages = stages(view, &trace);
        let position = trace.id.trim_start_matches(char::is_alphabetic);
        let headers = match view.app.journal().get(super::view::id(position)?)?.map(|record| record.event) {
            Some(assent_core::Event::Decision(decided)) => decided.request.headers,
            _ => BTreeMap::new(),
        };
        let body = html! {
            div #trace .page.broad data-live {
                p.meta {
                    @if let Some(verdict) = trace.verdict { (chip(verdict.into(), verdict)) }
                    span.id { (trace.id) }
                    span { (utc(trace.time)) }
                    a href=(view.link_to(position)) { "Record" }
                }
                h1 { (title(&trace.action)) }
                figure.card {
                    (picture(&stages))
                    @if stages.iter().flatten().any(|step| step.is_hearsay) {
                        figcaption.quiet { "A dashed step rests only on what the agent said." }
                    }
                }
                h2 { "In words" }
                (in_words(&stages, &trace))
                h2 { "The action" }
                (arguments(&trace.action, &headers))
            }
        };
        Ok(Page::new(format!("Trace of {}", trace.id), body))
    })
    .await
}

fn stages(view: &View, trace: &Trace) -> Vec<Vec<Step>> {
    let chain = &trace.chain;
    let step = |kind: &'static str, name: &str, note: &str, tone, id: Option<String>| Step {
        kind,
        name: name.into(),
        note: note.into(),
        tone,
        link: id.map(|id| view.link_to(&id)),
        is_hearsay: trace.agents_word.iter().any(|field| field.eq_ignore_ascii_case(kind)),
    };
    let source = chain.source.as_ref().map_or("responsible".into(), |source| format!("from {source}"));
    let person = step("Person", chain.responsible.as_deref().unwrap_or("nobody"), &source, Tone::Plain, None);
    let (id, text) = (chain.instruction.to_string(), chain.instruction_text.as_deref().unwrap_or_default());
    let task = chain.task.as_ref().map_or(id.clone(), |task| format!("{id} · {task}"));
    let instruction = step("Instruction", &task, &text.replace('\n', " "), Tone::Plain, Some(id));
    let run = chain.run.map(|run| run.to_string());
    let place = run.as_ref().map_or("over the API".into(), |run| format!("in the run {run}"));
    let agent = step("Agent", &chain.agent, &place, Tone::Plain, run);
    let credential = trace.credential.iter().map(|name| step("Credential", name, "added by Assent", Tone::Plain, None));
    let summary = trace.action.to_string();
    let action = step("Action", summary.split(" {").next().unwrap_or_default(), &trace.id, Tone::Plain, None);
    let gates = trace.evidence.iter().map(|gate| {
        let (tone, word) = tone_of(gate);
        let note = gate.summary.as_ref().map_or(word.into(), |summary| format!("{word}, {summary}"));
        step("Gate", &gate.gate, &note, tone, gate.id.map(|id| id.to_string()))
    });
    let approval = trace.approval.map(|id| {
        let names =
            |approved| Vec::from_iter(trace.reviews.iter().filter(|one| one.approved == approved).map(|one| &*one.by));
        let (note, tone) = match (names(true), names(false)) {
            (_, against) if !against.is_empty() => (format!("rejected by {}", against.join(", ")), Tone::Bad),
            (backers, _) if backers.is_empty() => ("not answered".into(), Tone::Doubtful),
            (backers, _) => (format!("by {}", backers.join(", ")), Tone::Good),
        };
        step("Approval", &id.to_string(), &note, tone, Some(id.to_string()))
    });
    let why = trace.reasons.first().map_or("allowed", String::as_str);
    let verdict = trace.verdict.map(|verdict| step("Verdict", &verdict.to_string(), why, verdict.into(), None));
    let outcome = trace.outcome.iter().map(|outcome| {
        let tone = match outcome.status {
            OutcomeStatus::Succeeded => Tone::Good,
            OutcomeStatus::Failed => Tone::Bad,
            OutcomeStatus::Indeterminate => Tone::Doubtful,
        };
        step("Outcome", &outcome.status.to_string(), outcome.detail.as_deref().unwrap_or_default(), tone, None)
    });
    let mut stages = vec![vec![person, instruction], vec![agent], vec![action], gates.chain(approval).collect()];
    stages[1].extend(credential);
    stages.extend([verdict.into_iter().collect(), outcome.collect()]);
    stages.retain(|steps| !steps.is_empty());
    stages
}

fn in_words(stages: &[Vec<Step>], trace: &Trace) -> Html {
    html! {
        dl.fields.card {
            @for Step { kind, name, note, link, is_hearsay, .. } in stages.iter().flatten() {
                dt { (kind) }
                dd {
                    @match link { Some(link) => a href=(link) { (safe(name)) }, None => strong { (safe(name)) } }
                    span.quiet { @if !note.is_empty() { " · " } (safe(&shorten(note, 1000))) }
                    @if *is_hearsay { " " (chip(Tone::Doubtful, "the agent’s word")) }
                    @if *kind == "Verdict" {
                        @for reason in trace.reasons.iter().skip(1) { p.quiet { (safe(reason)) } }
                    }
                    @if *kind == "Approval" {
                        @for review in &trace.reviews {
                            p.quiet {
                                (safe(&review.by)) ", " (utc(review.time)) @if let Some(reason) = &review.reason {
                                    ": " (lines(reason))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
