//! The person behind a page or a form.

use assent_core::{Caller, State};
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::Refusal;
use super::browser::{Browser, Key};
use super::guards::check_origin;
use super::pages::next_query;
use crate::App;

const FORM_LIMIT: usize = 64 << 10;

/// Someone who is signed in to this project. Anyone else is sent to sign in.
#[derive(Clone)]
pub struct Visitor {
    pub caller: Caller,
    /// As in the records.
    pub name: String,
    /// Every form carries this in a field named `csrf`.
    pub csrf: String,
    /// The other projects that they are signed in to.
    pub projects: Vec<String>,
    key: Key,
}

/// A form that this visitor sent from one of this server's pages.
pub struct Posted<T> {
    pub visitor: Visitor,
    pub form: T,
}

impl Visitor {
    /// Whether the session still holds. An event stream asks as it goes.
    pub fn is_current(&self, state: &State) -> bool {
        state.signed_in(self.key.id(), Timestamp::now()).is_some()
    }
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        let (projects, journal) = (app.projects(), app.journal());
        let browser = Browser::of(parts, projects.front()).await;
        let find = || journal.read(|state| browser.signed_in(state));
        if find().is_some() || (browser.sessions().next().is_some() && projects.allow_attempt(parts).is_ok()) {
            // Catches up with other replicas. If the ledger cannot be written, the brake must still be in reach.
            journal.transact(|_| Ok(())).await.ok();
        }
        let found = find().and_then(|(caller, key)| Some((journal.read(|state| state.name_of(&caller))?, caller, key)));
        let Some((name, caller, key)) = found else {
            if browser.sessions().next().is_some() {
                projects.count_failure(parts);
            }
            return Err(to_sign_in(parts, app).into_response());
        };
        let mut others = projects.known().await;
        others.retain(|other| other.name() != app.name() && other.journal().read(|s| browser.signed_in(s).is_some()));
        let projects = others.iter().map(|other| other.name().to_owned()).collect();
        Ok(Self { caller, name, csrf: key.csrf(), projects, key })
    }
}

fn to_sign_in(parts: &Parts, app: &App) -> Redirect {
    let base = app.base();
    if parts.method != Method::GET || parts.uri == "/" {
        return Redirect::to(&format!("{base}/sign-in"));
    }
    let wanted = format!("{base}{}", parts.uri.path_and_query().map_or("/", |wanted| wanted.as_str()));
    Redirect::to(&format!("{base}/sign-in?{}", next_query(&wanted)))
}

impl<T: DeserializeOwned> FromRequest<App> for Posted<T> {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        check_origin(app.projects().front(), &parts.headers)?;
        let visitor = Visitor::from_request_parts(&mut parts, app).await?;
        let fields = Fields::read(body).await?;
        fields.check_csrf([visitor.key.clone()])?;
        Ok(Self { visitor, form: fields.parse()? })
    }
}

/// A form's body.
pub(super) struct Fields(Bytes);

impl Fields {
    pub async fn read(body: Body) -> Result<Self, Refusal> {
        let why = |_| format!("The form did not arrive whole, or is over {} KiB.", FORM_LIMIT >> 10);
        let bytes = axum::body::to_bytes(body, FORM_LIMIT).await.map_err(why);
        bytes.map(Self).map_err(|why| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why))
    }

    pub fn check_csrf(&self, keys: impl IntoIterator<Item = Key>) -> Result<(), Refusal> {
        let token = form_urlencoded::parse(&self.0).find(|(name, _)| name == "csrf").unwrap_or_default().1;
        let why = "This form is not from your current session, so nothing was done. Load the page again.";
        let fits = keys.into_iter().any(|key| key.has_csrf(&token));
        fits.then_some(()).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, why))
    }

    /// Without `csrf`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let own = form_urlencoded::parse(&self.0).filter(|(name, _)| name != "csrf");
        let text = form_urlencoded::Serializer::new(String::new()).extend_pairs(own).finish();
        let invalid = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("The form cannot be read: {error}."));
        serde_urlencoded::from_str(&text).map_err(invalid)
    }
}
