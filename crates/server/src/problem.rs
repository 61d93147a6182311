//! Errors as RFC 9457 describes them, each with a `code` for programs. A verdict is never one.

use std::time::Duration;

use assent_audit::trace;
use assent_authority::Error;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    code: &'static str,
    pub detail: String,
    wait_seconds: Option<u32>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        Self { status, code, detail: detail.to_string(), wait_seconds: None }
    }

    pub fn too_many(why: &str, wait: Duration) -> Self {
        let seconds = wait.as_secs_f64().ceil() as u32;
        let detail = format!("{why}; try again in {seconds} s");
        Self { wait_seconds: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", detail) }
    }

    pub fn retry_after(&self) -> Option<[(HeaderName, HeaderValue); 1]> {
        self.wait_seconds.map(|seconds| [(RETRY_AFTER, seconds.into())])
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", detail)
    }

    pub fn unauthenticated(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub fn internal(detail: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ledger_unavailable", detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::invalid(error),
            Error::Unauthenticated => Self::unauthenticated(error),
            Error::Forbidden(_) => Self::new(StatusCode::FORBIDDEN, "forbidden", error),
            Error::NotFound(_) => Self::not_found(error),
            Error::Conflict(_) | Error::Halted(_) => Self::new(StatusCode::CONFLICT, "conflict", error),
            Error::KeyConflict => Self::new(StatusCode::CONFLICT, "idempotency_key_conflict", error),
            Error::Encoding(_) => Self::internal(error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<trace::Error> for Problem {
    fn from(error: trace::Error) -> Self {
        match error {
            trace::Error::NotFound(_) | trace::Error::NotAnId(_) => Self::not_found(error),
            trace::Error::Unreadable(..) | trace::Error::Ledger(_) => Self::unavailable(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after();
        let Self { status, code, detail, .. } = self;
        let body = json!({
            "type": "about:blank", "title": status.canonical_reason(), "status": status.as_u16(),
            "code": code, "detail": detail,
        });
        let kind = [(CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, kind, retry_after, body.to_string()).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
