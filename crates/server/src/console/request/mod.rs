//! One request for approval: what is asked, by whom, why it is held, and exactly what would happen.

mod action;
mod answer;
mod gates;

use std::collections::BTreeSet;

use assent_audit::Tone;
use assent_audit::trace::{Chain, Question};
use assent_core::{Action, Approval, ApprovalId, ApprovalStatus};
use maud::{Html, html};

pub use self::action::{arguments, title};
pub use self::gates::{output, tone_of};
use super::diff::{Diff, Shown};
use super::icons::Icon;
use super::text::{lines, notice, relative, safe};
use super::view::View;
use crate::api::approvals::held_diff;
use crate::problem::Result;

pub struct Request {
    pub question: Question,
    live: Option<Approval>,
    /// Unknown once the request is old.
    status: Option<ApprovalStatus>,
    /// Why the stored change could not be read. It can be rejected all the same.
    unreadable: Option<String>,
}

impl Request {
    pub fn read(view: &View, id: ApprovalId) -> Result<Self> {
        let (status, live) =
            view.read(|state| (state.approval_status(id, view.now), state.live_approval(id, view.now).cloned()));
        // The state can show a record just before it is committed.
        view.app.journal().get(id.0)?;
        let question = Question::read(&view.app.ledger()?, id, status.unwrap_or(ApprovalStatus::Void), live.as_ref())?;
        let (diff, unreadable) = match held_diff(&view.app, live.as_ref().filter(|_| !view.is_refresh)) {
            Ok(diff) => (diff, None),
            Err(problem) => (None, Some(problem.detail)),
        };
        Ok(Self { question: question.with_diff(diff, view.app.journal().redactor()), live, status, unreadable })
    }

    /// `page` is of the diff, `news` is what came of an answer just now, and `typed` its reason if it was refused.
    pub fn render(&self, view: &View, page: usize, news: Option<Html>, typed: &str) -> Result<Html> {
        let Question { id, action, chain, .. } = &self.question;
        let standing = answer::Standing::read(view, self)?;
        let text = self.question.diff.as_deref().filter(|_| !view.is_refresh);
        let shown = text.map(|text| Shown { diff: Diff::parse(text), page, base: view.link_to(&id.to_string()) });
        let is_partial = self.question.is_cut
            || self.unreadable.is_some()
            || shown.as_ref().is_some_and(|shown| shown.omission().is_some() || leaves_out(shown, action));
        let content = if view.is_refresh {
            html! {}
        } else {
            self.content(view, shown.as_ref())?
        };
        Ok(html! {
            article.request aria-labelledby="request-title" {
                div.request-body {
                    a.back href=(view.link("/")) { (Icon::Back) "Inbox" }
                    p #request-meta .meta data-live {
                        (standing.chip())
                        span.id { (id.to_string()) }
                        span { "asked " (relative(self.question.asked, view.now)) }
                        @match &self.live {
                            Some(live) if live.paused_since.is_some() => span { "does not expire while paused" },
                            Some(live) => span { "expires " (relative(live.expires, view.now)) },
                            None => {}
                        }
                        a href=(view.link(format_args!("/trace/{id}"))) { "Trace" }
                    }
                    h1 #request-title { (title(action)) }
                    (responsibility(view, chain, self.question.credential.as_deref()))
                    (content)
                }
                (standing.form(view, news, typed, is_partial))
            }
        })
    }

    fn content(&self, view: &View, shown: Option<&Shown>) -> Result<Html> {
        let Question { action, headers, is_cut, .. } = &self.question;
        let gates = gates::Gates::read(view, &self.question)?;
        let has_files = matches!(action, Action::Land(_) | Action::Push(_));
        Ok(html! {
            (gates.render(view, shown))
            @if let Some(why) = &self.unreadable {
                (notice(Tone::Bad, html! { strong { "The stored change cannot be read: " } (safe(why)) }))
            }
            @if *is_cut {
                (notice(Tone::Doubtful, html! {
                    strong { "The diff was too long to keep, so its end is missing." } " An approval covers all of it."
                }))
            }
            @match shown {
                Some(shown) => {
                    (shown.render(action::refs(action), &gates.located(shown)))
                    @if *is_cut || leaves_out(shown, action) { h2 { "Every path" } (action::paths(action.changes())) }
                }
                None => {
                    h2 { @if has_files { "The change" } @else { "Exactly what would be done" } }
                    @if has_files && self.live.is_some() {
                        (notice(Tone::Doubtful, html! { "This server does not have the diff, only the paths." }))
                    }
                    (arguments(action, headers))
                }
            }
        })
    }
}

/// Whether the diff lacks a file that the action changes. Another machine may have sent it.
fn leaves_out(shown: &Shown, action: &Action) -> bool {
    let files = BTreeSet::from_iter(shown.diff.parts.iter().filter(|part| part.is_file).map(|part| &*part.title));
    let moved = shown.diff.rows.iter().filter_map(|row| row.text.strip_prefix("rename from "));
    let named: BTreeSet<&str> = moved.chain(files).collect();
    action.changes().iter().any(|change| !named.contains(&*change.path))
}

/// From the person to the credential.
fn responsibility(view: &View, chain: &Chain, credential: Option<&str>) -> Html {
    let runner = view.read(|state| state.run(chain.run?)?.runner().map(String::from));
    let text = chain.instruction_text.as_deref().unwrap_or_default();
    html! {
        dl.chain.card {
            div {
                dt { "Person" }
                dd { strong { (safe(chain.responsible.as_deref().unwrap_or("nobody"))) } }
                @if let Some(source) = &chain.source { dd.quiet { "from " (safe(source)) } }
            }
            div.instruction {
                dt {
                    "Instruction " (view.cite(chain.instruction)) @if let Some(task) = &chain.task {
                        " · " (safe(task))
                    }
                }
                dd.prose { (lines(&assent_core::text::shorten(text, 240))) }
            }
            div {
                dt { "Agent" }
                dd { strong { (safe(&chain.agent)) } @if let Some(run) = chain.run { " in " (view.cite(run)) } }
                @if let Some(runner) = runner { dd.quiet { "as reported by the machine of " (safe(&runner)) } }
            }
            div {
                dt { "Credential" }
                dd { @match credential { Some(name) => strong { (safe(name)) }, None => span.quiet { "none" } } }
            }
        }
    }
}
