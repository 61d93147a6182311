//! Signing in with an OpenID provider. The state, the nonce and the PKCE verifier all derive from one cookie, so the
//! callback can reach any replica.

mod provider;
mod settings;

use std::time::Instant;

use assent_authority::{Error, Proof, Vouched};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use jiff::SignedDuration;
use serde::Deserialize;

use self::provider::Flow;
pub use self::settings::Provider;
use super::browser::{Browser, Key};
use super::pages::Door;
use super::{Refusal, sign_in};
use crate::listen::Peer;
use crate::problem::Problem;
use crate::{App, Projects};

pub const START: &str = "/sign-in/oidc";
pub const CALLBACK: &str = "/sign-in/oidc/callback";
const COOKIE: &str = "oidc";
const FLOW_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// How many tabs of a browser can be signing in at once.
const FLOW_LIMIT: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    next: String,
    state: String,
    code: Option<String>,
    error: String,
}

pub async fn start(
    State(projects): State<Projects>,
    Query(Parameters { next, .. }): Query<Parameters>,
    parts: Parts,
) -> Result<Response, Refusal> {
    let browser = Browser::of(&parts, projects.front()).await;
    let key = browser.new_key(COOKIE)?;
    let flow = flow(&projects, &key, &Door::new(&projects, &parts, &next).next);
    let url = ask(&projects, move |provider| provider.authorization_url(flow)).await?;
    let oldest = browser.keys(COOKIE).skip(FLOW_LIMIT - 1).map(|old| browser.forget(&old));
    let cookies: Vec<_> = oldest.chain([browser.keep(&key, FLOW_LIFETIME)]).collect();
    Ok((AppendHeaders(cookies), Redirect::to(url.as_str())).into_response())
}

pub async fn callback(
    State(projects): State<Projects>,
    Query(Parameters { state, code, error, .. }): Query<Parameters>,
    parts: Parts,
) -> Result<Response, Refusal> {
    let (browser, next) = (Browser::of(&parts, projects.front()).await, state.find('/').map_or("", |at| &state[at..]));
    let key = browser.keys(COOKIE).find(|key| flow(&projects, key, next).state == state);
    let key =
        key.ok_or_else(|| refused("This sign-in did not start in this browser, or took too long. Start again."))?;
    let error = assent_core::text::shorten(&error, 100);
    let code = code.ok_or_else(|| refused(format!("The provider did not sign you in: {error}.")))?;
    let (failures, address) = (&projects.doors().provider_failures, Peer::address(&parts, projects.front()));
    let too_many = |wait| Problem::too_many("too many sign-ins from this address have failed", wait);
    failures.check(&address, Instant::now()).map_err(too_many)?;
    let door = Door::new(&projects, &parts, next);
    let entered = enter(&projects, &browser, flow(&projects, &key, next), code, &door.next).await;
    if entered.is_err() {
        failures.take(address, Instant::now()).ok();
    }
    Ok((AppendHeaders([browser.forget(&key)]), entered).into_response())
}

async fn enter(
    projects: &Projects,
    browser: &Browser,
    flow: Flow,
    code: String,
    next: &str,
) -> Result<Response, Refusal> {
    let person = ask(projects, move |provider| provider.identify(flow, code)).await?;
    let email = person.verified_email.ok_or_else(|| refused("The provider has not verified your e-mail address."))?;
    let proof = |app: &App| {
        let roles = projects.settings().oidc.as_ref().and_then(|provider| provider.roles(app.name(), &person.groups));
        Proof::Provider(Vouched { account: person.account.clone(), email: email.clone(), roles })
    };
    sign_in::enter(projects, browser, projects.all().await?, proof, next).await.map_err(|error| match error {
        Error::Unauthenticated => {
            refused(format!("{email} is not a member of any project here. Ask an admin to add you."))
        }
        error => error.into(),
    })
}

/// The state ends with the path to go on to.
fn flow(projects: &Projects, key: &Key, next: &str) -> Flow {
    Flow {
        redirect: format!("{}{CALLBACK}", projects.url()),
        state: format!("{}{next}", key.derive(&format!("state {next}"))),
        nonce: key.derive("nonce").to_string(),
        verifier: key.derive("verifier").to_string(),
    }
}

/// What went wrong is for the operator: it can name the provider's addresses and settings.
async fn ask<T: Send + 'static>(
    projects: &Projects,
    work: impl FnOnce(&Provider) -> Result<T, String> + Send + 'static,
) -> Result<T, Refusal> {
    let projects = projects.clone();
    let answer = tokio::task::spawn_blocking(move || projects.settings().oidc.as_ref().map(work)).await;
    answer.map_err(Problem::internal)?.ok_or_else(Refusal::no_such_page)?.map_err(|why| {
        crate::warn(format_args!("a sign-in with the provider failed: {}", why.escape_debug()));
        Refusal::new(StatusCode::BAD_GATEWAY, "The provider's answer could not be verified. The server's log says why.")
    })
}

fn refused(why: impl ToString) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, why)
}
