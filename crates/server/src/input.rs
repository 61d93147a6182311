//! Bodies, ids and queries, each refused as a [`Problem`] when it is not right.

use std::error::Error;
use std::iter::successors;
use std::str::FromStr;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::App;
use crate::listen::TooSlow;
use crate::problem::{Problem, Result};

pub const BODY_LIMIT: usize = 8 << 20;
/// On the answer to a repeat.
pub const REPLAYED: [(&str, &str); 1] = [("idempotent-replayed", "true")];
const KEY_LIMIT: usize = 255;
const WAIT_LIMIT: Duration = Duration::from_mins(5);

/// JSON with only one reading, whatever `Content-Type` says. An empty body is an empty object.
pub struct Body<T>(pub T);

/// The one variable part of the path.
pub struct Id<T>(pub T);

pub struct Query<T>(pub T);

pub struct IdempotencyKey(pub Option<String>);

/// How long a long poll may last, from `wait` in seconds.
pub struct Wait(pub Duration);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = Bytes::from_request(request, app).await.map_err(|error| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let detail = format!("a body can be at most {} MiB", BODY_LIMIT >> 20);
                Problem::new(status, "body_too_large", detail)
            }
            _ if successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<TooSlow>()) => {
                Problem::new(StatusCode::REQUEST_TIMEOUT, "body_too_slow", TooSlow)
            }
            _ => Problem::invalid(error),
        })?;
        let value = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) {
            [] => json!({}),
            text => assent_core::json::parse(text)
                .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, "invalid_json", error))?,
        };
        if !value.is_object() {
            return Err(Problem::invalid("the body must be a JSON object"));
        }
        serde_path_to_error::deserialize(value).map(Self).map_err(Problem::invalid)
    }
}

impl<T: FromStr<Err: ToString>> FromRequestParts<App> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = Path::<String>::from_request_parts(parts, app).await;
        path.map_err(Problem::not_found)?.parse().map(Self).map_err(Problem::not_found)
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(Problem::invalid)
    }
}

impl FromRequestParts<App> for Wait {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Asked {
            #[serde(default)]
            wait: f64,
        }
        let Query(Asked { wait }) = Query::from_request_parts(parts, app).await?;
        let wait = Duration::try_from_secs_f64(wait)
            .map_err(|_| Problem::invalid("wait is a number of seconds, 0 or more"))?;
        Ok(Self(wait.min(WAIT_LIMIT)))
    }
}

impl FromRequestParts<App> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let mut keys = parts.headers.get_all("idempotency-key").iter().map(|key| key.to_str());
        match (keys.next(), keys.next()) {
            (None, _) => Ok(Self(None)),
            (Some(Ok(key)), None) if (1..=KEY_LIMIT).contains(&key.len()) => Ok(Self(Some(key.into()))),
            _ => Err(Problem::invalid(format!("send one Idempotency-Key of 1 to {KEY_LIMIT} ASCII characters"))),
        }
    }
}
