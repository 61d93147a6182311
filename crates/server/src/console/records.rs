//! Records as a timeline, and one record in full.

use assent_audit::{Cursor, Found, Line, decode, describe};
use assent_core::text::shorten;
use assent_core::{Event, Record};
use axum::extract::Path;
use axum::response::Response;
use maud::{Html, html};

use super::frame::Section;
use super::request::output;
use super::text::{chip, class, lines, number, safe, utc};
use super::view::{Page, View, id};
use crate::problem::Problem;

pub const PAGE: usize = 50;

pub fn timeline(view: &View, records: &[Record]) -> Html {
    let day = |record: &Record| record.time.strftime("%A, %-d %B %Y").to_string();
    html! {
        @for (index, records) in records.chunk_by(|a, b| day(a) == day(b)).enumerate() {
            h3.day { (records.first().map(day).unwrap_or_default()) " · UTC" }
            ol.timeline.card id={ "day-" (index) } { @for record in records { (row(view, record)) } }
        }
    }
}

fn row(view: &View, record: &Record) -> Html {
    let Line { id, tone, word, text, details } = describe(record);
    let target = if matches!(record.event, Event::Decision(_)) { id.clone() } else { record.seq.to_string() };
    html! {
        li id={ "record-" (record.seq) } class=(class(tone)) {
            a href=(view.link_to(&target)) data-row {
                time.quiet { (record.time.strftime("%T").to_string()) }
                span.id { (id) }
                span.word { (chip(tone, word)) }
                span.what {
                    span { (safe(&shorten(&text, 500))) }
                    @for detail in details.iter().take(3) { span.quiet { (safe(&shorten(detail, 300))) } }
                }
            }
        }
    }
}

/// Says what was read, and leads on. `path` ends so that a parameter can follow.
pub fn paging(view: &View, found: &Found, path: &str) -> Html {
    let next = found.next.map(|next| match next {
        Cursor::Before(position) => (format!("{path}before={position}"), "Older records"),
        Cursor::From(position) => (format!("{path}from={position}"), "Newer records"),
    });
    html! {
        div.paging {
            @if let Some(last) = found.searched.clone().next_back() {
                span.quiet { "Searched records " (number(found.searched.start)) " to " (number(last)) "." }
            }
            @if let Some((path, label)) = next { a #further .button href=(view.link(path)) data-row { (label) } }
        }
    }
}

pub async fn one(view: View, Path(position): Path<String>) -> Response {
    view.show(Section::Ledger, move |view| {
        let missing = || Problem::not_found(format!("there is no record {position}"));
        let position: u64 = id(&position).map_err(|_| missing())?;
        let bytes = view.app.ledger()?.get(position).map_err(Problem::unavailable)?.ok_or_else(missing)?;
        let record = decode(position, &bytes).map_err(Problem::unavailable)?;
        let stored: serde_json::Value = assent_core::json::stored(&bytes).map_err(Problem::unavailable)?;
        let Line { id, tone, word, text, .. } = describe(&record);
        let body = html! {
            div.page {
                p.meta { (chip(tone, word)) (view.cite(id)) span { (utc(record.time)) } }
                h1 { "Record " (number(position)) }
                p { (safe(&text)) }
                @match &record.event {
                    Event::Evidence { evidence, .. } => {
                        @if !evidence.findings.is_empty() {
                            h2 { "Findings" }
                            ul.paths.card {
                                @for finding in &evidence.findings { li { span { (safe(&finding.message)) } } }
                            }
                        }
                        @if !evidence.output.is_empty() { h2 { "Output" } (output(&evidence.output)) }
                    }
                    Event::Instructed(given) => { h2 { "Text" } pre.output { (lines(&given.text)) } }
                    Event::ContractTrusted { text, .. } => { h2 { "Contract" } pre.output { (lines(text)) } }
                    _ => {}
                }
                h2 { "All its fields" }
                pre.output { (lines(&format!("{stored:#}"))) }
            }
        };
        Ok(Page::new(format!("Record {position}"), body))
    })
    .await
}
