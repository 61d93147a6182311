//! The cookies of one request.
//!
//! Browsers send a host's cookies to all its ports. So each session has a cookie with a name of its own, and two
//! servers never overwrite each other's. And without TLS, a session is bound to the user of this machine who signed
//! in, so that another user's server on 127.0.0.1 gets a cookie that it cannot use.

use std::sync::Arc;

use assent_core::{Caller, Digest, State};
use axum::http::HeaderName;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use jiff::{SignedDuration, Timestamp};

use crate::Front;
use crate::listen::Peer;

const SESSION: &str = "session";
/// How many cookies of one kind are looked at, newest first.
const COOKIE_LIMIT: usize = 50;

pub type SetCookie = (HeaderName, String);

#[derive(Clone)]
pub struct Browser {
    is_secure: bool,
    user: Option<u32>,
    cookies: Vec<(String, String)>,
}

/// The random value in a cookie.
#[derive(Clone)]
pub struct Key {
    kind: &'static str,
    secret: String,
    user: Option<u32>,
}

impl Browser {
    pub async fn of(parts: &Parts, front: &Front) -> Self {
        // Other programs on the host may have set cookies that are not ASCII.
        let lines = parts.headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let lines: Vec<_> = lines.collect();
        let pairs = lines.iter().flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let cookies = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let user = match parts.extensions.get::<Arc<Peer>>().cloned().filter(|_| !front.is_secure()) {
            Some(peer) => tokio::task::spawn_blocking(move || peer.user()).await.ok().flatten(),
            None => None,
        };
        Self { is_secure: front.is_secure(), user, cookies }
    }

    pub fn sessions(&self) -> impl Iterator<Item = Key> {
        self.keys(SESSION)
    }

    pub fn new_session(&self) -> assent_authority::Result<Key> {
        self.new_key(SESSION)
    }

    /// Who is signed in to a project, and with which cookie.
    pub fn signed_in(&self, state: &State) -> Option<(Caller, Key)> {
        self.sessions().find_map(|key| Some((state.signed_in(key.id(), Timestamp::now())?, key)))
    }

    pub fn keys(&self, kind: &'static str) -> impl Iterator<Item = Key> {
        let prefix = self.prefix(kind);
        let own = self.cookies.iter().rev().filter(move |(name, _)| name.starts_with(&prefix));
        own.take(COOKIE_LIMIT).map(move |(_, secret)| Key { kind, secret: secret.clone(), user: self.user })
    }

    pub fn new_key(&self, kind: &'static str) -> assent_authority::Result<Key> {
        Ok(Key { kind, secret: assent_authority::random()?.to_string(), user: self.user })
    }

    /// `Lax`, so that a link in a notice and the return from a provider arrive signed in.
    pub fn keep(&self, key: &Key, lifetime: SignedDuration) -> SetCookie {
        let (prefix, tag) = (self.prefix(key.kind), key.derive("name"));
        let value = if lifetime.is_zero() { "" } else { &key.secret };
        let (age, secure) = (lifetime.as_secs(), if self.is_secure { "; Secure" } else { "" });
        (SET_COOKIE, format!("{prefix}{tag:.8}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}"))
    }

    pub fn forget(&self, key: &Key) -> SetCookie {
        self.keep(key, SignedDuration::ZERO)
    }

    fn prefix(&self, kind: &str) -> String {
        format!("{}assent-{kind}-", if self.is_secure { "__Host-" } else { "" })
    }
}

impl Key {
    /// What the ledger knows the session by.
    pub fn id(&self) -> Digest {
        self.derive("id")
    }

    pub fn csrf(&self) -> String {
        self.derive("csrf").to_string()
    }

    /// Compares digests, so that the time it takes says nothing.
    pub fn has_csrf(&self, token: &str) -> bool {
        Digest::of(token) == Digest::of(self.csrf())
    }

    /// A value that tells nothing of the key, or of its values for other purposes.
    pub fn derive(&self, purpose: &str) -> Digest {
        let user = self.user.map(|user| user.to_string()).unwrap_or_default();
        Digest::of_parts([self.kind, purpose, &user, &self.secret].map(str::as_bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_cookie_from_another_user_is_another_session() {
        let id = |user| {
            let browser = Browser { is_secure: false, user, cookies: vec![("assent-session-1".into(), "a".into())] };
            browser.sessions().next().unwrap().id()
        };
        assert_eq!(id(Some(1)), id(Some(1)));
        assert!(id(Some(1)) != id(Some(2)) && id(Some(0)) != id(None));
    }
}
