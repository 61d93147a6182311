//! The requests that wait, beside the one that is being read. A page stays with its request whatever arrives.

use assent_audit::Tone;
use assent_core::{Approval, ApprovalId};
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use serde::Deserialize;

use super::frame::Section;
use super::icons::Icon;
use super::request::Request;
use super::text::{empty, notice, plain, relative, safe};
use super::view::{Page, View, id};
use crate::access::Posted;
use crate::api::approvals::{Choice, settle};
use crate::problem::{Problem, Result};
use crate::{App, Landed};

#[derive(Deserialize)]
struct Wanted {
    /// Of the diff.
    page: Option<usize>,
}

#[derive(Deserialize)]
pub struct Answer {
    decision: Choice,
    #[serde(default)]
    reason: String,
}

/// Opens the oldest request. A page that was made without one never gains one by itself.
pub async fn first(view: View) -> Response {
    view.show(Section::Inbox, |view| {
        let waiting = waiting(view);
        let Some(first) = waiting.first().filter(|_| !view.is_refresh) else {
            let hint = html! { "When a gate holds an action for a person, it appears here at once." };
            let pane = match waiting.is_empty() {
                true => empty(Icon::Of(Tone::Good), "Nothing waits for a person", hint),
                false => empty(
                    Icon::Inbox,
                    "Choose a request",
                    html! { "Press " kbd { "j" } " and then " kbd { "Enter" } "." },
                ),
            };
            return Ok(Page::new("Inbox", layout(view, None, "list", html! { div #unchosen data-live { (pane) } })));
        };
        let pane = Request::read(view, first.id)?.render(view, 1, None, "")?;
        let source = Some(format!("/approvals/{}", first.id));
        Ok(Page { source, ..Page::new("Inbox", layout(view, Some(first.id), "list", pane)) })
    })
    .await
}

pub async fn one(view: View, Path(request): Path<String>) -> Response {
    view.show(Section::Inbox, move |view| {
        let Wanted { page } = view.query()?;
        request_page(view, id(&request)?, page.unwrap_or(1), None, "")
    })
    .await
}

pub async fn whole_diff(view: View, Path(request): Path<String>) -> Response {
    view.respond(move |view| {
        let diff = id(&request).and_then(|id| Request::read(view, id)).and_then(|request| {
            let cut =
                if request.question.is_cut { "The diff was too long to keep, and is cut off here.\n" } else { "" };
            let diff = request.question.diff.ok_or_else(|| Problem::not_found("this request has no diff any more"))?;
            Ok(diff.lines().map(|line| plain(line) + "\n").collect::<String>() + cut)
        });
        diff.map_or_else(|problem| view.framed(Section::Inbox, Err(problem)), IntoResponse::into_response)
    })
    .await
}

/// What only this answer knows, such as a conflict, is shown at once. The rest is in the ledger.
pub async fn answer(State(app): State<App>, Path(request): Path<String>, posted: Posted<Answer>) -> Response {
    let Answer { decision, reason: typed } = posted.form;
    let work = move |view: &View| {
        let request = match id(&request) {
            Ok(request) => request,
            Err(problem) => return view.framed(Section::Inbox, Err(problem)),
        };
        let reason = Some(typed.trim().replace("\r\n", "\n")).filter(|reason| !reason.is_empty());
        let settled = settle(&view.app, &view.visitor.caller, request, decision == Choice::Approve, reason);
        let page = match settled.map(|answered| answered.landing.and_then(|landing| obstacle(view, landing))) {
            Ok(None) => return Redirect::to(&view.link(format_args!("/approvals/{request}"))).into_response(),
            Ok(Some(obstacle)) => request_page(view, request, 1, Some(notice(Tone::Bad, obstacle)), ""),
            Err(Problem { status, detail, .. }) => {
                let refusal =
                    notice(Tone::Bad, html! { strong { "Your answer was not recorded: " } (safe(&detail)) "." });
                request_page(view, request, 1, Some(refusal), &typed).map(|page| Page { status, ..page })
            }
        };
        view.framed(Section::Inbox, page)
    };
    View::new(app, posted.visitor).respond(work).await
}

fn obstacle(view: &View, landing: Landed) -> Option<Html> {
    let why = match landing {
        Landed::Landed { .. } => return None,
        Landed::Conflicts { paths } => html! {
            "It conflicts with edits to " (safe(&assent_core::text::some_of(&paths, 10)))
            ". Resolve that, then try again."
        },
        Landed::Held { decision } => html! {
            "It was judged again (" (view.cite(decision.id)) "). " (safe(&decision.reasons.join(" ")))
        },
        Landed::Failed { detail } => safe(&detail),
    };
    Some(html! { strong { "Approved, but nothing landed. " } (why) })
}

fn request_page(view: &View, id: ApprovalId, page: usize, news: Option<Html>, typed: &str) -> Result<Page> {
    let pane = Request::read(view, id)?.render(view, page, news, typed)?;
    let source = Some(format!("/approvals/{id}"));
    Ok(Page { source, ..Page::new(format!("Request {id}"), layout(view, Some(id), "pane", pane)) })
}

/// Oldest first, so that a new one moves no other.
pub fn waiting(view: &View) -> Vec<Approval> {
    view.read(|state| state.live_approvals(view.now).filter(|one| one.approved_by.is_none()).cloned().collect())
}

/// A phone shows only the side that is `in_front`.
fn layout(view: &View, chosen: Option<ApprovalId>, in_front: &str, pane: Html) -> Html {
    let waiting = waiting(view);
    html! {
        div class={ "inbox shows-" (in_front) } {
            nav.queue aria-label="Requests" {
                div #queue-title .queue-title data-live {
                    h1 { "Inbox" }
                    span.quiet {
                        @if waiting.is_empty() { "All clear" } @else { (waiting.len()) " waiting, oldest first" }
                    }
                }
                ul #queue data-live data-keeps-rows {
                    @for one in &waiting { (row(view, one, chosen == Some(one.id))) }
                }
            }
            div.pane { (pane) }
        }
    }
}

fn row(view: &View, approval: &Approval, is_chosen: bool) -> Html {
    let Approval { id, subject, .. } = approval;
    let instruction = view.read(|state| {
        let given = state.instruction(subject.instruction).map(|one| one.summary.clone());
        given.or_else(|| Some(state.run(subject.run?)?.command.clone()))
    });
    let title = approval.summary.split(" {").next().unwrap_or_default();
    html! {
        li id={ "row-" (id.to_string()) } {
            a href=(view.link_to(&id.to_string())) data-row aria-current=[is_chosen.then_some("true")] {
                span.row-head { strong.sentence { (safe(title)) } span.id { (id.to_string()) } }
                @if let Some(instruction) = instruction { span.clip { (safe(&instruction.replace('\n', " "))) } }
                span.row-gates { @for (gate, _) in &approval.gates { span.chip.doubtful { (safe(gate)) } } }
                span.quiet.clip {
                    (safe(&subject.agent)) " for " (safe(&subject.responsible)) " · "
                    @if approval.paused_since.is_some() { "paused" } @else {
                        "expires " (relative(approval.expires, view.now))
                    }
                }
            }
        }
    }
}
