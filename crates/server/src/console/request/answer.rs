//! How a request stands, and the form that answers it.

use assent_audit::Tone;
use assent_core::{Approval, ApprovalStatus, OutcomeStatus, Review};
use maud::{Html, html};

use super::Request;
use crate::console::icons::Icon;
use crate::console::inbox::waiting;
use crate::console::text::{chip, class, safe};
use crate::console::view::View;
use crate::problem::Result;

pub struct Standing<'a> {
    request: &'a Request,
    tone: Tone,
    word: &'static str,
    /// What it needs, or what came of it.
    text: Html,
}

impl<'a> Standing<'a> {
    pub fn read(view: &View, request: &'a Request) -> Result<Self> {
        let standing = |tone, word, text| Ok(Self { request, tone, word, text });
        if let Some(Approval { panel, votes, approved_by, lands, .. }) = &request.live {
            let voters = safe(&votes.join(", "));
            let next = match lands.map(|run| (run, view.read(|state| state.run(run)?.runner().map(String::from)))) {
                Some((run, Some(runner))) => html! {
                    "The change lands on the machine of " (safe(&runner)) ", by itself if a run or worker waits there, \
                     or else with " code { "assent land " (run.to_string()) } "."
                },
                Some(_) => html! { "The change has not landed yet." },
                None => html! { "The agent has yet to use it." },
            };
            return match approved_by {
                Some(_) => standing(Tone::Good, "approved", html! { "Approved by " (voters) ". " (next) }),
                None => standing(
                    Tone::Doubtful,
                    "waiting",
                    html! {
                        "Needs " (safe(&panel.to_string())) "." @if !votes.is_empty() {
                            " Approved so far by " strong { (voters) } "."
                        }
                    },
                ),
            };
        }
        let trace = view.app.console.traces.of(&view.app.ledger()?, &request.question.id.to_string())?;
        let answers = html! {
            @for review in &trace.reviews {
                @if review.approved { "Approved by " } @else { "Rejected by " } (safe(&review.by))
                @if let Some(reason) = &review.reason { " (“" (safe(&reason.replace('\n', " "))) "”)" } ". "
            }
        };
        let then = |text: &str| html! { (answers) span.sentence { (safe(text)) } };
        let is_landing = request.question.action.landing().is_some();
        match (request.status, &trace.outcome) {
            (_, Some(outcome)) => {
                let (tone, word) = match outcome.status {
                    OutcomeStatus::Succeeded => (Tone::Good, if is_landing { "landed" } else { "done" }),
                    OutcomeStatus::Failed => (Tone::Bad, "failed"),
                    OutcomeStatus::Indeterminate => (Tone::Doubtful, "outcome unknown"),
                };
                let detail = outcome.detail.as_deref().filter(|detail| *detail != word);
                let detail = detail.map(|detail| assent_core::text::shorten(detail, 200));
                standing(tone, word, then(&detail.map_or(format!("{word}."), |detail| format!("{word}: {detail}"))))
            }
            _ if trace.verdict == Some(assent_core::Verdict::Act) => {
                standing(Tone::Good, "used", then("The action has gone ahead, and has no outcome yet."))
            }
            _ if trace.reviews.iter().any(|review| !review.approved) => standing(Tone::Bad, "rejected", answers),
            (Some(ApprovalStatus::Expired), _) => standing(Tone::Plain, "expired", then("It expired unused.")),
            (Some(_), _) => standing(Tone::Plain, "void", then("It is void: its action, run or contract has changed.")),
            (None, _) => standing(Tone::Plain, "closed", then("It was never used.")),
        }
    }

    pub fn chip(&self) -> Html {
        chip(self.tone, self.word)
    }

    /// The reason is a text area, so that Enter in it decides nothing. `is_partial` is of the diff on this page.
    pub fn form(&self, view: &View, news: Option<Html>, typed: &str, is_partial: bool) -> Html {
        let (id, live, name) = (self.request.question.id, self.request.live.as_ref(), &view.visitor.name);
        let may = |approved| {
            let review = Review { approval: id, approved, by: name.clone(), reason: None };
            live.is_some_and(|live| view.read(|state| state.may_review(live, &review)))
        };
        let is_open = live.is_some_and(|live| live.approved_by.is_none());
        let has_voted = live.is_some_and(|live| live.votes.contains(name));
        let is_stored =
            |run| view.read(|state| state.run(run).is_some_and(|run| run.holder.is_none() && run.via.is_none()));
        let can_land = !is_open && has_voted && live.and_then(|live| live.lands).is_some_and(is_stored);
        let next =
            waiting(view).into_iter().map(|one| one.id).filter(|other| *other != id).min_by_key(|other| *other < id);
        html! {
            form.answer method="post" action=(view.link_to(&id.to_string())) {
                (view.csrf())
                @if let Some(news) = news { div role="alert" { (news) } }
                div.answer-state {
                    p #standing class=(class(self.tone)) data-live role="status" {
                        @if !is_open { (Icon::Of(self.tone)) }
                        span { (self.text) @if is_open && !may(true) { strong { " Your approval would not count." } } }
                    }
                    @if is_partial && is_open { strong.doubtful { "Part of the change is not on this page." } }
                }
                div #choices .choices.closed[live.is_none()] data-live {
                    textarea #reason name="reason" rows="1" maxlength="1000" placeholder="Reason" aria-label="Reason"
                        data-key="r" readonly[live.is_none()] { (typed) }
                    button #reject .button.reject name="decision" value="reject" data-key="x" disabled[!may(false)] {
                        (Icon::Of(Tone::Bad)) "Reject" kbd aria-hidden="true" { "x" }
                    }
                    button #approve .button.approve name="decision" value="approve" data-key="a"
                        disabled[!(can_land || (is_open && may(true) && !has_voted))] {
                        (Icon::Of(Tone::Good)) @if can_land { "Try to land" } @else { "Approve" } kbd
                            aria-hidden="true" {
                            "a"
                        }
                    }
                    @if live.is_none() {
                        @match next {
                            Some(next) => a #next .button href=(view.link_to(&next.to_string())) autofocus {
                                "Next request"
                            },
                            None => a #next .button href=(view.link("/")) autofocus { "Go to the inbox" },
                        }
                    }
                }
            }
        }
    }
}
