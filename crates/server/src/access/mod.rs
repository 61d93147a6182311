//! Who may see a page: signing in, sessions, and what keeps other sites from using a browser's session.

mod browser;
mod guards;
mod oidc;
mod pages;
mod sign_in;
mod visitor;

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use assent_authority::{LINK_LIFETIME, random};
use assent_core::Digest;
use axum::Router;
use axum::http::request::Parts;
use axum::routing::{get, post};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;

pub use self::guards::{check_host, protect};
pub use self::oidc::Provider;
pub use self::pages::{Refusal, is_own_path};
pub use self::sign_in::first_page;
pub use self::visitor::{Posted, Visitor};
use crate::limits::Rate;
use crate::listen::Peer;
use crate::problem::{Problem, Result};
use crate::{Projects, Settings};

/// `[sessions]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionSettings {
    hours: Option<NonZeroU16>,
}

/// The little that a replica keeps for itself. Losing it signs nobody out.
pub struct Doors {
    failures: Rate<IpAddr>,
    /// Apart, so that a program with a revoked token keeps nobody at its address from signing in.
    provider_failures: Rate<IpAddr>,
    own_link: Mutex<Option<OwnLink>>,
}

/// The link that `serve` prints. It leads to this process alone, so it needs no record until it is used.
struct OwnLink {
    link: Digest,
    user: String,
    expires: Timestamp,
}

pub fn routes() -> Router<Projects> {
    let router = Router::new().route(oidc::START, get(oidc::start)).route(oidc::CALLBACK, get(oidc::callback));
    ["", "/p/{project}"].into_iter().fold(router, |router, base| {
        router
            .route(&format!("{base}/sign-in"), get(sign_in::show).post(sign_in::submit))
            .route(&format!("{base}/sign-out"), post(sign_in::sign_out))
    })
}

/// `base` is the server's URL, with `/p/NAME` unless the project is its default.
pub fn sign_in_link(base: &str, code: &str) -> String {
    format!("{base}/sign-in?code={code}")
}

impl SessionSettings {
    fn lifetime(&self) -> SignedDuration {
        SignedDuration::from_hours(self.hours.map_or(12, NonZeroU16::get).into())
    }
}

impl Doors {
    pub fn new(settings: &Settings) -> Self {
        let rate = || Rate::new(settings.limits.failed_sign_ins_per_minute, Duration::from_mins(1));
        Self { failures: rate(), provider_failures: rate(), own_link: Mutex::default() }
    }
}

impl Projects {
    /// A link that signs this machine's user in to every project, once.
    pub fn own_link(&self, user: &str) -> assent_authority::Result<String> {
        let (code, expires) = (random()?.to_string(), Timestamp::now() + LINK_LIFETIME);
        *self.doors().own_link.lock() = Some(OwnLink { link: Digest::of(&code), user: user.into(), expires });
        Ok(sign_in_link(self.url(), &code))
    }

    /// Asked before an unknown secret is looked for under a ledger's lock. A secret that is known never gets here, so
    /// nobody can be locked out by a neighbour's failures.
    pub(crate) fn allow_attempt(&self, parts: &Parts) -> Result<()> {
        let allowed = self.doors().failures.check(&Peer::address(parts, self.front()), Instant::now());
        allowed.map_err(|wait| Problem::too_many("too many sign-ins from this address have failed", wait))
    }

    pub(crate) fn count_failure(&self, parts: &Parts) {
        self.doors().failures.take(Peer::address(parts, self.front()), Instant::now()).ok();
    }
}
