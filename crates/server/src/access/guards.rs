//! What keeps another site from reading a page, framing it or posting to it.

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, STRICT_TRANSPORT_SECURITY,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Refusal;
use crate::Front;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Gives every answer its headers. Only `Cache-Control` is a handler's to choose.
pub fn protect(headers: &mut HeaderMap, front: &Front, is_api: bool) {
    headers.entry(CACHE_CONTROL).or_insert(const { HeaderValue::from_static("no-store") });
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    if is_api {
        headers.insert(CONTENT_SECURITY_POLICY, const { HeaderValue::from_static("default-src 'none'") });
        return;
    }
    let mut set = |name: HeaderName, value| headers.insert(name, HeaderValue::from_static(value));
    set(CONTENT_SECURITY_POLICY, POLICY);
    set(X_FRAME_OPTIONS, "DENY");
    // Under `no-referrer`, browsers post forms with `Origin: null`.
    set(REFERRER_POLICY, "same-origin");
    set(HeaderName::from_static("cross-origin-opener-policy"), "same-origin");
    set(HeaderName::from_static("cross-origin-resource-policy"), "same-origin");
    // It holds for every port, so on localhost it would break the user's other servers.
    if front.is_secure() && front.public_name().is_some_and(|name| name != "localhost") {
        set(STRICT_TRANSPORT_SECURITY, "max-age=31536000");
    }
}

/// A site that points its own name at this server gets no page.
pub fn check_host(front: &Front, headers: &HeaderMap) -> Result<(), Refusal> {
    let why =
        "This server does not know that it has this name. Start it with --public-url and the address of this page.";
    let is_own = text(headers, HOST).is_some_and(|host| front.is_own_host(host));
    is_own.then_some(()).ok_or_else(|| Refusal::new(StatusCode::MISDIRECTED_REQUEST, why))
}

/// Browsers send one of these headers with every form. Another port of the same host is another origin.
pub fn check_origin(front: &Front, headers: &HeaderMap) -> Result<(), Refusal> {
    let scheme = if front.is_secure() { "https://" } else { "http://" };
    let is_own = |origin: &HeaderValue| {
        origin == front.url() || text(headers, HOST).is_some_and(|host| *origin == format!("{scheme}{host}"))
    };
    let is_same = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    match is_same && headers.get(ORIGIN).is_none_or(is_own) {
        true => Ok(()),
        false => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            format!("This form did not come from {}, so nothing was done.", front.url()),
        )),
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
