//! Who is calling.

use std::time::Instant;

use assent_authority::Error;
use assent_core::{Caller, State};
use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use crate::App;
use crate::problem::{Problem, Result};

/// No rate holds these up.
const BRAKE_PATHS: [&str; 3] = ["/v1/pause", "/v1/resume", "/v1/stop"];
/// Its handler takes from the rate, once it knows whether the brake needs the message.
const REMOTE: &str = "/v1/remote/";

/// The holder of a token, for a handler that writes: the authority checks again under the ledger's lock.
pub struct Who(pub Caller);

/// The same for a handler that only reads, checked against everything that any process has committed.
pub struct Reader(Caller);

impl FromRequestParts<App> for Who {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = match bearer_token(parts) {
            Some(token) => authenticate(app, parts, token.trim()).await?,
            None => {
                return Err(Problem::unauthenticated(
                    "send `Authorization: Bearer TOKEN`, with a token from `assent person add` or `assent agent add`",
                ));
            }
        };
        let path = parts.uri.path();
        if !BRAKE_PATHS.contains(&path) && (!path.starts_with(REMOTE) || matches!(caller, Caller::Agent(_))) {
            take_from_rate(app, &caller)?;
        }
        Ok(Self(caller))
    }
}

pub fn take_from_rate(app: &App, caller: &Caller) -> Result<()> {
    let (Caller::Person(bearer) | Caller::Agent(bearer)) = caller else { return Ok(()) };
    let taken = app.rate.take(bearer.name().to_owned(), Instant::now());
    taken.map_err(|wait| Problem::too_many("this token has sent too many requests", wait))
}

pub fn bearer_token(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

async fn authenticate(app: &App, parts: &Parts, token: &str) -> Result<Caller> {
    if let Some(caller) = app.journal().read(|state| state.authenticate(token)) {
        return Ok(caller);
    }
    app.projects().allow_attempt(parts)?;
    Ok(app.journal().authenticate(token).await.inspect_err(|_| app.projects().count_failure(parts))?)
}

impl FromRequestParts<App> for Reader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let reader = Self(Who::from_request_parts(parts, app).await?.0);
        reader.look(app, |_| ()).await.map(|()| reader)
    }
}

impl Reader {
    /// Answers only once all that `look` saw is durable, so that the records behind it can be read.
    pub async fn look<T: Send + 'static>(
        &self,
        app: &App,
        look: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T> {
        let caller = self.0.clone();
        let seen = app.journal().transact(move |pen| {
            let state = pen.state();
            state.name_of(&caller).map(|_| look(&state)).ok_or(Error::Unauthenticated)
        });
        Ok(seen.await?)
    }

    /// A person sees what concerns any agent, and an agent only its own.
    pub fn sees(&self, agent: &str) -> bool {
        !matches!(&self.0, Caller::Agent(own) if own.name() != agent)
    }

    pub fn must_be_person(&self) -> Result<()> {
        match self.0 {
            Caller::Agent(_) => Err(Error::Forbidden("only a person can read this".into()).into()),
            _ => Ok(()),
        }
    }
}
