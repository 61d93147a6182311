//! One request for approval: what is asked, by whom, why it is held, and exactly what would happen.

mod action;
mod answer;
mod gates;

use assent_audit::Tone;
use assent_audit::trace::{Chain, Question};
use assent_core::{Action, Approval, ApprovalId, ApprovalStatus};
use maud::{Markup, html};

pub use self::action::{arguments, title};
pub use self::gates::{output, tone_of};
use super::diff::{Diff, Shown};
use super::icons::Icon;
use super::text::{lines, notice, relative, safe};
use super::view::View;
use crate::api::approvals::with_change;
use crate::problem::Result;

pub struct Request {
    pub question: Question,
    live: Option<Approval>,
    /// Unknown once the request is old.
    status: Option<ApprovalStatus>,
}

impl Request {
    pub fn read(view: &View, id: ApprovalId) -> Result<Self> {
        let (status, live) =
            view.read(|state| (state.approval_status(id, view.now), state.live_approval(id, view.now).cloned()));
        // The state can show a record just before it is committed.
        view.app.journal().get(id.0)?;
        let question = Question::read(&view.app.ledger()?, id, status.unwrap_or(ApprovalStatus::Void), live.as_ref())?;
        let question = if view.is_refresh { question } else { with_change(&view.app, question, live.as_ref())? };
        Ok(Self { question, live, status })
    }

    /// `page` is of the diff, `news` is what came of an answer just now, and `typed` its reason if it was refused.
    pub fn render(&self, view: &View, page: usize, news: Option<Markup>, typed: &str) -> Result<Markup> {
        let Question { id, action, chain, .. } = &self.question;
        let standing = answer::Standing::read(view, self)?;
        let text = self.question.diff.as_deref().filter(|_| !view.is_refresh);
        let shown = text.map(|text| Shown { diff: Diff::parse(text), page, base: view.link_to(&id.to_string()) });
        let is_partial = self.question.is_cut || shown.as_ref().is_some_and(|shown| shown.omission().is_some());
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

    fn content(&self, view: &View, shown: Option<&Shown>) -> Result<Markup> {
        let Question { action, headers, is_cut, .. } = &self.question;
        let gates = gates::Gates::read(view, &self.question)?;
        let has_files = matches!(action, Action::Land(_) | Action::Push(_));
        Ok(html! {
            (gates.render(view, shown))
            @if *is_cut {
                (notice(Tone::Doubtful, html! {
                    strong { "The diff was too long to keep, so its end is missing." } " An approval covers all of it."
                }))
            }
            @match shown {
                Some(shown) => {
                    (shown.render(action::refs(action), &gates.located(shown)))
                    @if *is_cut { h2 { "Every path" } (action::paths(action.changes())) }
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

/// From the person to the credential.
fn responsibility(view: &View, chain: &Chain, credential: Option<&str>) -> Markup {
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
            }
            div {
                dt { "Credential" }
                dd { @match credential { Some(name) => strong { (safe(name)) }, None => span.quiet { "none" } } }
            }
        }
    }
}
