//! The pages that need no session.

use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{self, IntoResponse, Response};
use maud::{Html, html};

use super::oidc;
use crate::console::with_code;
use crate::problem::Problem;
use crate::{Projects, routes};

/// Where a sign-in form posts to, and where it leads.
pub struct Door {
    pub action: String,
    pub next: String,
    /// The provider's host, and the link that starts a sign-in there.
    provider: Option<(String, String)>,
}

/// A [`Problem`], shown as a page.
pub struct Refusal(Problem);

impl Door {
    pub fn new(projects: &Projects, parts: &Parts, next: &str) -> Self {
        let base = routes::split(parts.uri.path()).0.map(|name| format!("/p/{name}")).unwrap_or_default();
        let next: String = if is_own_path(next) { next.into() } else { format!("{base}/") };
        let start = format!("{}{}?{}", projects.url(), oidc::START, next_query(&next));
        let provider = projects.settings().oidc.as_ref().map(|provider| (provider.host().into(), start));
        Self { action: format!("{base}/sign-in"), next, provider }
    }
}

pub fn next_query(path: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("next", path).finish()
}

/// Browsers read `//host` and `/\host` as another site, and drop tabs and line ends first.
pub fn is_own_path(text: &str) -> bool {
    text.starts_with('/')
        && !text.starts_with("//")
        && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

pub fn sign_in(door: &Door, failure: Option<&str>) -> response::Html<String> {
    page(
        "Sign in",
        html! {
            @if let Some(failure) = failure { p role="alert" { (with_code(failure)) } }
            @if let Some((host, start)) = &door.provider { p { a.button href=(start) { "Sign in with " (host) } } }
            form method="post" action=(door.action) {
                input type="hidden" name="next" value=(door.next);
                label for="token" { "Your token" }
                input #token type="password" name="token" autocomplete="current-password" required;
                button type="submit" { "Sign in" }
            }
            p { "Or run " code { "assent console" } " in the project's folder for a link." }
        },
    )
}

pub fn confirm(door: &Door, code: &str) -> response::Html<String> {
    page(
        "Sign in",
        html! {
            p { "This link signs you in to Assent. It works once." }
            form method="post" action=(door.action) {
                input type="hidden" name="next" value=(door.next);
                input type="hidden" name="code" value=(code);
                button type="submit" autofocus { "Sign in" }
            }
        },
    )
}

fn page(title: &str, content: Html) -> response::Html<String> {
    response::Html(crate::console::frame(title, html! { h1 { (title) } (content) }).into_string())
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl ToString) -> Self {
        Self(Problem::new(status, "refused", why))
    }

    pub fn no_such_page() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such page.")
    }
}

impl<T: Into<Problem>> From<T> for Refusal {
    fn from(problem: T) -> Self {
        Self(problem.into())
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        refusal.into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        let content = html! { p role="alert" { (with_code(&problem.detail)) } p { a href="/" { "Back to Assent" } } };
        let page = page(problem.status.canonical_reason().unwrap_or("Refused"), content);
        (problem.status, problem.retry_after(), page).into_response()
    }
}
