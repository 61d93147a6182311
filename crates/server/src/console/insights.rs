//! Verdicts, review load and gate health over a span of time.

use std::sync::PoisonError;
use std::time::Duration;

use assent_audit::{GateTally, Tally, Tone};
use assent_core::Verdict;
use axum::response::Response;
use jiff::Timestamp;
use maud::{Html, html};
use serde::Deserialize;

use super::charts::{Arrangement, Column, bar, columns, meter, tile};
use super::frame::Section;
use super::icons::Icon;
use super::inbox::waiting;
use super::search::VERDICTS;
use super::text::{count, empty, notice, number, safe, span};
use super::view::{Page, View};
use crate::problem::{Problem, Result};

/// Each span's days and name, the hours in one of its columns, and how a column is labelled.
const SPANS: [(i64, &str, i64, &str); 3] =
    [(1, "24 hours", 1, "%H:%M"), (7, "7 days", 6, "%a %H:%M"), (30, "30 days", 24, "%-d %b")];

#[derive(Deserialize)]
struct Wanted {
    days: Option<i64>,
}

pub async fn page(view: View) -> Response {
    view.show(Section::Insights, |view| {
        let chosen = view.query::<Wanted>()?.days.unwrap_or(1);
        let found = SPANS.into_iter().find(|span| span.0 == chosen);
        let (days, _, hours, format) = found.ok_or_else(|| Problem::invalid("days is 1, 7 or 30"))?;
        let (steps, whole, uncounted) = tallies(view, days * 24 / hours, hours * 3600)?;
        let chart = |values: &dyn Fn(&Tally) -> Vec<u64>| -> Vec<Column> {
            steps.iter().map(|(start, tally)| (start.strftime(format).to_string(), values(tally))).collect()
        };
        let verdicts = chart(&|tally| VERDICTS.map(|verdict| decided(tally, verdict)).into());
        let reviews = chart(&|tally| vec![tally.asked, tally.approvals, tally.rejections]);
        let names = VERDICTS.map(|verdict| verdict.to_string());
        let body = html! {
            div.page {
                div.page-head {
                    h1 { "Insights" }
                    nav.segments aria-label="Span of time" {
                        @for (one, name, ..) in SPANS {
                            a href=(view.link(format_args!("/insights?days={one}")))
                                aria-current=[(one == days).then_some("true")] {
                                (name)
                            }
                        }
                    }
                }
                div #insights data-live data-unfinished[uncounted > 0] {
                    @if uncounted > 0 {
                        (notice(Tone::Doubtful, html! { "These figures still leave out " (count(uncounted, "record"))
                            ". Each load of this page counts more." }))
                    }
                    (headlines(view, &whole))
                    @if whole == Tally::default() {
                        (empty(Icon::Insights, "Nothing was decided in this time",
                            html! { "Charts appear with the first decision." }))
                    } @else {
                        div #charts .charts {
                            section.card {
                                h2 { "Verdicts" }
                                (columns(&names.each_ref().map(String::as_str), &verdicts, Arrangement::Stacked))
                            }
                            section.card {
                                h2 { "Review load" }
                                (columns(&["asked", "approved", "rejected"], &reviews, Arrangement::SideBySide))
                            }
                            section.card.wide { h2 { "Gate health" } (gates(&whole)) }
                        }
                    }
                }
            }
        };
        Ok(Page::new("Insights", body))
    })
    .await
}

/// Each column's start and tally, their sum, and how many records they leave out.
type Tallies = (Vec<(Timestamp, Tally)>, Tally, u64);

fn tallies(view: &View, columns: i64, seconds: i64) -> Result<Tallies> {
    let last = view.now.as_second().div_euclid(seconds);
    let start = |column: i64| Timestamp::from_second(column * seconds).unwrap_or(view.now);
    let first = last + 1 - columns;
    let mut activity = view.app.console.activity.lock().unwrap_or_else(PoisonError::into_inner);
    let uncounted = activity.advance(&view.app.ledger()?, start(first)).map_err(Problem::unavailable)?;
    let steps = (first..=last).map(|column| (start(column), activity.during(start(column)..start(column + 1))));
    Ok((steps.collect(), activity.during(start(first)..start(last + 1)), uncounted))
}

fn decided(tally: &Tally, verdict: Verdict) -> u64 {
    tally.verdicts.get(&verdict).copied().unwrap_or(0)
}

fn headlines(view: &View, whole: &Tally) -> Html {
    let total: u64 = whole.verdicts.values().sum();
    let capacity: usize = view.app.authority.contract().review.tiers.iter().map(|tier| tier.capacity).sum();
    let wait = whole.median_wait().map_or("–".into(), span);
    html! {
        dl.tiles {
            (tile("Decisions", &number(total), html! { (number(decided(whole, Verdict::Act))) " allowed" }))
            (tile("Held for a person", &number(whole.asked),
                html! { (number(whole.approvals)) " approved, " (number(whole.rejections)) " rejected" }))
            (tile("Time to an answer", &wait, html! { "median" }))
            (meter("Waiting now", waiting(view).len() as u64, Some(capacity as u64), number))
        }
    }
}

fn gates(whole: &Tally) -> Html {
    if whole.gates.is_empty() {
        return html! { p.quiet { "No gate has run in this time." } };
    }
    let mean = |gate: &GateTally| match gate.millis / gate.total().max(1) {
        millis @ 0..10_000 => format!("{} ms", number(millis)),
        millis => span(Duration::from_millis(millis)),
    };
    html! {
        div.scrolls tabindex="0" {
            table.health {
                thead {
                    tr {
                        @for name in ["Gate", "Results", "Pass", "Fail", "Unknown", "Mean time"] {
                            th scope="col" { (name) }
                        }
                    }
                }
                tbody {
                    @for (name, gate) in &whole.gates {
                        tr {
                            th scope="row" { (safe(name)) }
                            td {
                                (bar(&[("act", gate.passed), ("stop", gate.failed), ("escalate", gate.unknown)],
                                    gate.total()))
                            }
                            @for results in [gate.passed, gate.failed, gate.unknown] { td { (number(results)) } }
                            td { (mean(gate)) }
                        }
                    }
                }
            }
        }
    }
}
