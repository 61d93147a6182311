//! The style sheet, the script and the logo. They are in the binary, and the same for everyone.

use std::sync::LazyLock;

use assent_core::Digest;
use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

use crate::Projects;

const STYLE: &str = concat!(include_str!("assets/frame.css"), include_str!("assets/pages.css"));
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("logo.svg", "image/svg+xml", include_str!("assets/logo.svg")),
];

static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of(FILES.map(|file| file.2).concat()));

pub fn assets() -> Router<Projects> {
    FILES.into_iter().fold(Router::new(), |router, (name, kind, content)| {
        let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "public, max-age=86400")];
        router.route(&format!("/assets/{name}"), get(move || async move { (headers, content) }))
    })
}

/// It changes with the content, so that a browser can keep the file.
pub fn url(name: &str) -> String {
    format!("/assets/{name}?v={:.8}", *VERSION)
}
