//! The ledger's page: its verification state, and a search.

use assent_audit::{Cursor, Filter, Tone};
use assent_core::Verdict;
use axum::response::Response;
use jiff::Timestamp;
use maud::{Html, html};
use serde::Deserialize;

use super::frame::Section;
use super::icons::Icon;
use super::records::{PAGE, paging, timeline};
use super::text::{empty, notice, safe};
use super::view::{Page, View};
use crate::problem::{Problem, Result};

const WORD_LIMIT: usize = 20;
pub const VERDICTS: [Verdict; 6] =
    [Verdict::Act, Verdict::Escalate, Verdict::Defer, Verdict::Retry, Verdict::Switch, Verdict::Stop];

/// As it was typed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    text: String,
    verdict: String,
    agent: String,
    person: String,
    run: String,
    since: String,
    until: String,
    before: Option<u64>,
}

pub async fn page(view: View) -> Response {
    view.show(Section::Ledger, |view| {
        let form: Form = view.query()?;
        let results = results(view, &form);
        let status = results.as_ref().map_or_else(|problem| problem.status, |_| axum::http::StatusCode::OK);
        if status.is_server_error() {
            view.app.console.integrity.doubt();
        }
        let body = html! {
            div.page {
                h1 { "Ledger" }
                (view.app.console.integrity.card(view, view.read(|state| state.size())))
                (form.render(view))
                h2.unseen { "Records" }
                div #results data-live { (results.unwrap_or_else(|problem| notice(Tone::Bad, safe(&problem.detail)))) }
            }
        };
        Ok(Page { status, ..Page::new("Ledger", body) })
    })
    .await
}

fn results(view: &View, form: &Form) -> Result<Html> {
    let filter = form.filter().map_err(Problem::invalid)?;
    let cursor = Cursor::Before(form.before.unwrap_or(u64::MAX));
    let found = filter.search(&view.app.ledger()?, cursor, PAGE).map_err(Problem::unavailable)?;
    let query = view.here().split_once('?').map_or("", |(_, query)| query).split('&');
    let kept: String =
        query.filter(|pair| !pair.is_empty() && !pair.starts_with("before=")).flat_map(|pair| [pair, "&"]).collect();
    Ok(html! {
        @match (found.records.is_empty(), found.next) {
            (false, _) => (timeline(view, &found.records)),
            (_, Some(_)) =>
                (empty(Icon::Ledger, "Nothing in this stretch", html! { "Older records have not been searched yet." })),
            (_, None) if form.before.is_some() =>
                (empty(Icon::Ledger, "No older record matches", html! { "That was the start." })),
            (_, None) =>
                (empty(Icon::Ledger, "No record matches", html! { "Try fewer words, or a wider span of time." })),
        }
        (paging(view, &found, &format!("/ledger?{kept}")))
    })
}

impl Form {
    fn filter(&self) -> Result<Filter, String> {
        if self.text.split_whitespace().count() > WORD_LIMIT {
            return Err(format!("A search takes at most {WORD_LIMIT} words."));
        }
        let verdict = |word: String| {
            VERDICTS.into_iter().find(|one| one.to_string() == word).ok_or(format!("There is no verdict {word:?}."))
        };
        Ok(Filter {
            text: self.text.clone(),
            verdict: given(&self.verdict).map(verdict).transpose()?,
            agent: given(&self.agent),
            person: given(&self.person),
            run: given(&self.run).map(|run| run.to_lowercase().parse()).transpose()?,
            since: given(&self.since).map(time).transpose()?,
            until: given(&self.until).map(time).transpose()?,
        })
    }

    fn render(&self, view: &View) -> Html {
        let narrowing = [
            ("Agent", "agent", "text", &self.agent),
            ("Person", "person", "text", &self.person),
            ("Run", "run", "text", &self.run),
            ("From (UTC)", "since", "datetime-local", &self.since),
            ("Until (UTC)", "until", "datetime-local", &self.until),
        ];
        let is_narrowed = narrowing.iter().any(|field| !field.3.is_empty());
        html! {
            form.search method="get" action=(view.link("/ledger")) role="search" {
                div.search-line {
                    input #text type="search" name="text" value=(self.text) placeholder="Search the records"
                        aria-label="Words" data-key="/";
                    select name="verdict" aria-label="Verdict" {
                        option value="" { "Any verdict" }
                        @for verdict in VERDICTS.map(|one| one.to_string()) {
                            option selected[verdict == self.verdict] { (verdict) }
                        }
                    }
                    button.button.primary { "Search" }
                }
                details open[is_narrowed] {
                    summary { "Agent, person, run and time" }
                    div.filters {
                        @for (label, name, kind, value) in narrowing {
                            label.field { (label) input type=(kind) name=(name) value=(value) autocapitalize="off"; }
                        }
                    }
                }
            }
        }
    }
}

fn given(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn time(text: String) -> Result<Timestamp, String> {
    let in_utc = || [":00Z", "Z", "T00:00:00Z"].iter().find_map(|end| format!("{text}{end}").parse().ok());
    text.parse().ok().or_else(in_utc).ok_or(format!("{text:?} is not a time like 2030-01-31T09:30."))
}
