//! One look at a project, by one person at one time.

use std::fmt::Display;
use std::str::FromStr;

use assent_audit::Tone;
use assent_core::State;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{self, IntoResponse, Response};
use jiff::Timestamp;
use maud::{Html, html};
use serde::de::DeserializeOwned;

use super::frame::{self, Section};
use super::text::{notice, with_code};
use crate::App;
use crate::access::Visitor;
use crate::problem::{Problem, Result};

/// The script sends this header when it wants only the parts of a page that can change.
const REFRESH: &str = "assent-refresh";

pub struct View {
    pub app: App,
    pub visitor: Visitor,
    pub now: Timestamp,
    pub is_refresh: bool,
    /// Within the project.
    uri: Uri,
}

pub struct Page {
    pub title: String,
    pub body: Html,
    /// Where, within the project, to fetch the same page again. Without it, that is the address that was asked for.
    pub source: Option<String>,
    pub status: StatusCode,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Html) -> Self {
        Self { title: title.into(), body, source: None, status: StatusCode::OK }
    }
}

impl FromRequestParts<App> for View {
    type Rejection = <Visitor as FromRequestParts<App>>::Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        let view = Self::new(app.clone(), Visitor::from_request_parts(parts, app).await?);
        Ok(Self { uri: parts.uri.clone(), is_refresh: parts.headers.contains_key(REFRESH), ..view })
    }
}

impl View {
    pub fn new(app: App, visitor: Visitor) -> Self {
        Self { app, visitor, now: Timestamp::now(), is_refresh: false, uri: Uri::default() }
    }

    /// Makes a page where it may block. A failure is a page too, so that the brake stays in reach.
    pub async fn show(self, section: Section, make: impl FnOnce(&Self) -> Result<Page> + Send + 'static) -> Response {
        self.respond(move |view| view.framed(section, make(view))).await
    }

    /// The work goes on to its end even if the browser hangs up.
    pub async fn respond(self, work: impl FnOnce(&Self) -> Response + Send + 'static) -> Response {
        self.app.clone().blocking(move |_| Ok(work(&self))).await.into_response()
    }

    pub fn framed(&self, section: Section, page: Result<Page>) -> Response {
        let page = page.unwrap_or_else(|problem| self.failure(&problem));
        self.app.console.integrity.keep_fresh(&self.app);
        (page.status, response::Html(frame::page(self, section, &page).into_string())).into_response()
    }

    fn failure(&self, problem: &Problem) -> Page {
        let status = problem.status;
        if status == StatusCode::SERVICE_UNAVAILABLE {
            self.app.console.integrity.doubt();
        }
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            _ if status.is_server_error() => "This cannot be shown",
            _ => "That did not work",
        };
        let body = html! {
            div.page.narrow {
                h1 { (title) }
                (notice(Tone::Bad, with_code(&problem.detail)))
                p { a.button href=(self.link("/")) { "Go to the inbox" } }
            }
        };
        Page { status, ..Page::new(title, body) }
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        self.app.journal().read(look)
    }

    pub fn link(&self, path: impl Display) -> String {
        format!("{}{path}", self.app.base())
    }

    pub fn here(&self) -> &str {
        self.uri.path_and_query().map_or("/", |path| path.as_str())
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let query = axum::extract::Query::try_from_uri(&self.uri);
        query.map(|query| query.0).map_err(|error| Problem::invalid(error.body_text()))
    }

    pub fn csrf(&self) -> Html {
        html! { input type="hidden" name="csrf" value=(self.visitor.csrf); }
    }

    /// A link to whatever has this id, or to the record with this number.
    pub fn cite(&self, id: impl Display) -> Html {
        html! { a.id href=(self.link_to(&id.to_string())) { (id.to_string()) } }
    }

    pub fn link_to(&self, id: &str) -> String {
        self.link(match id.split_at_checked(1) {
            Some(("a", _)) => format!("/trace/{id}"),
            Some(("q", _)) => format!("/approvals/{id}"),
            Some(("r", _)) => format!("/runs/{id}"),
            Some(("e" | "i", position)) => format!("/ledger/{position}"),
            _ => format!("/ledger/{id}"),
        })
    }
}

pub fn id<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(Problem::not_found)
}
