//! Pause, resume and stop. Each order has a button of its own that never moves or changes its meaning.

use assent_audit::Tone;
use assent_authority::{Braked, block_on};
use assent_core::{Halt, Order, RunId, Scope};
use axum::extract::State;
use axum::http::header::REFERER;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use serde::Deserialize;

use super::frame::Section;
use super::icons::Icon;
use super::text::{notice, safe};
use super::view::{Page, View};
use crate::App;
use crate::access::{Posted, is_own_path};

#[derive(Deserialize)]
pub struct Given {
    order: Order,
    run: Option<RunId>,
    agent: Option<String>,
    reason: Option<String>,
}

pub async fn give(State(app): State<App>, headers: HeaderMap, Posted { visitor, form }: Posted<Given>) -> Response {
    let work = move |view: &View| {
        let scope = form.run.map(Scope::Run).or(form.agent.map(Scope::Agent)).unwrap_or(Scope::Project);
        let reason = form.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        let back = way_back(&headers).unwrap_or_else(|| view.link("/"));
        match block_on(view.app.journal().brake(&view.visitor.caller, form.order, scope, reason)) {
            Ok(braked) if braked.is_recorded && braked.unacknowledged.is_empty() => Redirect::to(&back).into_response(),
            braked => {
                view.framed(Section::Runs, braked.map(|braked| caveats(view, &braked, &back)).map_err(Into::into))
            }
        }
    };
    View::new(app, visitor).respond(work).await
}

/// The page that the order came from.
fn way_back(headers: &HeaderMap) -> Option<String> {
    let page = Uri::try_from(headers.get(REFERER)?.as_bytes()).ok()?;
    Some(page.path_and_query()?.to_string()).filter(|path| is_own_path(path) && !path.ends_with("/brake"))
}

fn caveats(view: &View, braked: &Braked, back: &str) -> Page {
    let body = html! {
        div.page.narrow {
            h1 { "The order holds" }
            @if !braked.is_recorded {
                (notice(Tone::Doubtful, html! { "The ledger cannot be written, so the order is not recorded yet." }))
            }
            @for run in &braked.unacknowledged {
                (notice(Tone::Doubtful, html! {
                    "The run " (view.cite(run))
                    " did not confirm it. It is allowed nothing, but its processes may be running."
                }))
            }
            p { a.button href=(back) { "Go back" } }
        }
    };
    Page::new("The order holds", body)
}

/// The project's are in the top bar, and a run's on its page.
pub fn controls(view: &View, scope: &Scope) -> Html {
    let (is_paused, is_going, is_tripped) = view.read(|state| {
        let is_paused = state.pauses().any(|pause| pause.scope == *scope);
        let going = state.going(scope).next();
        let halt = going.and_then(|run| state.halt(&run.subject));
        (is_paused, going.is_some(), matches!(halt, Some(Halt::Tripped(_))))
    });
    let is_project = *scope == Scope::Project;
    let (name, what) = if is_project { ("project", " all") } else { ("run", " run") };
    let is_over = !is_project && !is_going;
    let sheet = format!("stop-{name}");
    html! {
        form.brake id={ "brake-" (name) } method="post" action=(view.link("/brake")) data-live {
            (fields(view, scope))
            button.button.pause name="order" value="pause" disabled[is_paused || is_over]
                data-key=[is_project.then_some("p")] {
                (Icon::Pause) span { @if is_paused { "Paused" } @else { "Pause" span.scope { (what) } } }
            }
            @if !is_project {
                button.button name="order" value="resume" disabled[!is_paused && !is_tripped] { (Icon::Runs) "Resume" }
            }
            button.button.stop type="button" popovertarget=(sheet) disabled[is_over] {
                (Icon::Stop) span { "Stop" span.scope { (what) } }
            }
        }
        div.sheet id=(sheet) popover role="dialog" aria-labelledby={ (sheet) "-title" } {
            form method="post" action=(view.link("/brake")) {
                h2 id={ (sheet) "-title" } { "Stop " (scope.to_string()) "?" }
                p { "Its agents end at once. What they changed is kept, unlanded." }
                (fields(view, scope))
                label.field { "Reason (optional)" input name="reason" maxlength="200" autocomplete="off" autofocus; }
                div.actions {
                    button.button type="button" popovertarget=(sheet) popovertargetaction="hide" { "Cancel" }
                    button.button.danger name="order" value="stop" { "Stop now" }
                }
            }
        }
    }
}

/// One for each pause that is in force.
pub fn banners(view: &View) -> Html {
    let pauses: Vec<_> = view.read(|state| state.pauses().cloned().collect());
    html! {
        @for pause in pauses {
            @let key = assent_core::Digest::of(pause.scope.to_string());
            form.banner.doubtful id=(format!("pause-{key:.12}")) method="post" action=(view.link("/brake")) {
                (Icon::Pause)
                p { (safe(&pause.to_string())) "." }
                (fields(view, &pause.scope))
                button.button name="order" value="resume" { "Resume" }
            }
        }
    }
}

fn fields(view: &View, scope: &Scope) -> Html {
    html! {
        (view.csrf())
        @match scope {
            Scope::Project => {}
            Scope::Agent(name) => input type="hidden" name="agent" value=(name);
            Scope::Run(id) => input type="hidden" name="run" value=(id.to_string());
        }
    }
}
