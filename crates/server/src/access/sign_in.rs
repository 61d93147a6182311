//! Signing in with a link or a token, and signing out.

use assent_authority::{Error, Proof};
use assent_core::{Digest, State as Fold};
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde::Deserialize;

use super::browser::{Browser, Key};
use super::guards::check_origin;
use super::pages::{self, Door};
use super::visitor::Fields;
use super::{OwnLink, Refusal};
use crate::{App, Projects, routes};

const DEAD_LINK: &str = "This link has been used or has expired. `assent console` prints a new one.";
const UNKNOWN_TOKEN: &str = "This token is unknown or has been revoked.";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    code: Option<String>,
    token: String,
    next: String,
}

/// Uses nothing up, so that a link survives being previewed.
pub async fn show(State(projects): State<Projects>, Query(shown): Query<Shown>, parts: Parts) -> Response {
    let door = Door::new(&projects, &parts, &shown.next);
    match shown.code {
        Some(code) => pages::confirm(&door, &code),
        None => pages::sign_in(&door, None),
    }
    .into_response()
}

pub async fn submit(State(projects): State<Projects>, parts: Parts, body: Body) -> Result<Response, Refusal> {
    check_origin(projects.front(), &parts.headers)?;
    let Shown { code, token, next } = Fields::read(body).await?.parse()?;
    let (door, token) = (Door::new(&projects, &parts, &next), token.trim().to_owned());
    let link = code.map(|code| Digest::of(code.trim()));
    let is_own = |own: &mut OwnLink| Some(own.link) == link && Timestamp::now() < own.expires;
    let own_link = projects.doors().own_link.lock().take_if(is_own);
    let is_known = |state: &Fold| match link {
        Some(link) => state.linked_person(link, Timestamp::now()).is_some(),
        None => state.authenticate(&token).is_some(),
    };
    let mut asked = projects.known().await;
    asked.retain(|app| app.journal().read(is_known));
    if asked.is_empty() {
        own_link.as_ref().map_or_else(|| projects.allow_attempt(&parts), |_| Ok(()))?;
        asked = projects.all().await?;
    }
    let proof = own_link.map(|own| Proof::Local(own.user)).or(link.map(Proof::Link)).unwrap_or(Proof::Token(token));
    let browser = Browser::of(&parts, projects.front()).await;
    let why = match enter(&projects, &browser, asked, |_| proof.clone(), &door.next).await {
        Ok(response) => return Ok(response),
        Err(Error::Unauthenticated) => {
            if link.is_some() {
                DEAD_LINK
            } else {
                UNKNOWN_TOKEN
            }
        }
        Err(Error::Forbidden(_)) => "This is an agent's token, and only people can sign in.",
        Err(error) => return Err(error.into()),
    };
    projects.count_failure(&parts);
    Ok((StatusCode::FORBIDDEN, pages::sign_in(&door, Some(why))).into_response())
}

/// Opens one new session in each of the projects that takes the proof, and goes on to `next` if that is in one.
pub(super) async fn enter(
    projects: &Projects,
    browser: &Browser,
    apps: Vec<App>,
    proof: impl Fn(&App) -> Proof,
    next: &str,
) -> Result<Response, Error> {
    let (key, lifetime) = (browser.new_session()?, projects.settings().sessions.lifetime());
    let before: Vec<Key> = browser.sessions().filter(|key| is_open_somewhere(projects, key)).collect();
    let (mut entered, mut refusal) = (Vec::new(), Error::Unauthenticated);
    for app in apps {
        let replaces = browser.sessions().map(|key| key.id()).collect();
        match app.journal().sign_in(proof(&app), key.id(), lifetime, replaces).await {
            Ok(()) => entered.push(app),
            Err(Error::Unauthenticated) => {}
            Err(error) => refusal = error,
        }
    }
    let first = entered.first().ok_or(refusal)?;
    let wanted = routes::split(next.split('?').next().unwrap_or(next)).0.or(projects.default_name());
    let is_open = entered.iter().any(|app| Some(app.name()) == wanted);
    let target = if is_open { next.to_owned() } else { format!("{}/", first.base()) };
    let spent = before.iter().filter(|key| !is_open_somewhere(projects, key)).map(|key| browser.forget(key));
    let cookies: Vec<_> = [browser.keep(&key, lifetime)].into_iter().chain(spent).collect();
    Ok((AppendHeaders(cookies), Redirect::to(&target)).into_response())
}

fn is_open_somewhere(projects: &Projects, key: &Key) -> bool {
    projects
        .opened()
        .iter()
        .any(|app| app.journal().read(|state| state.signed_in(key.id(), Timestamp::now()).is_some()))
}

/// Out of every project of this server. The cookies of other servers on the same host stay.
pub async fn sign_out(State(projects): State<Projects>, parts: Parts, body: Body) -> Result<Response, Refusal> {
    check_origin(projects.front(), &parts.headers)?;
    let browser = Browser::of(&parts, projects.front()).await;
    let (fields, mut ended) = (Fields::read(body).await?, Vec::new());
    if browser.sessions().next().is_some() {
        fields.check_csrf(browser.sessions())?;
        if !browser.sessions().any(|key| is_open_somewhere(&projects, &key)) {
            projects.allow_attempt(&parts)?;
            projects.count_failure(&parts);
        }
        for app in projects.all().await? {
            ended.extend(app.journal().sign_out(browser.sessions().map(|key| key.id()).collect()).await?);
        }
    }
    let cookies: Vec<_> =
        browser.sessions().filter(|key| ended.contains(&key.id())).map(|key| browser.forget(&key)).collect();
    let door = Door::new(&projects, &parts, "");
    Ok((AppendHeaders(cookies), Redirect::to(&door.action)).into_response())
}

/// `/` on a server that has no default project.
pub async fn first_page(projects: &Projects, parts: Parts) -> Response {
    let (browser, apps) = (Browser::of(&parts, projects.front()).await, projects.known().await);
    let open = apps.iter().find(|app| app.journal().read(|state| browser.signed_in(state).is_some()));
    Redirect::to(&open.map_or("/sign-in".into(), |app| format!("{}/", app.base()))).into_response()
}
