//! Who is signed in to the console, and the links that would sign someone in.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ADMIN, Access, Bearer, Caller, Digest, IDENTITY_PROVIDER, Member, State};

/// Of sessions, and of links. One more ends that person's oldest.
const PER_PERSON: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sessions {
    links: Passes,
    open: Passes,
    /// For each member who has signed in with a provider, the digest of the issuer and the subject.
    accounts: BTreeMap<String, Digest>,
    /// The members who chose their own address, which is therefore good for commits only.
    self_addressed: BTreeSet<String>,
    /// The members whom the provider's groups brought in.
    from_groups: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Passes(BTreeMap<Digest, Pass>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pass {
    position: u64,
    person: String,
    by: String,
    expires: Timestamp,
}

impl Sessions {
    pub fn apply(&mut self, access: &Access, position: u64, now: Timestamp) {
        let pass = |person: &str, by: &str, expires| Pass { position, person: person.into(), by: by.into(), expires };
        match access {
            Access::Link { link, person, by, expires } => self.links.add(*link, pass(person, by, *expires), now),
            Access::SignedIn { session, person, expires, link, account } => {
                link.and_then(|link| self.links.0.remove(&link));
                self.accounts.extend(account.as_ref().map(|account| (person.clone(), account.digest())));
                self.open.add(*session, pass(person, person, *expires), now);
            }
            Access::SignedOut { session, .. } => drop(self.open.0.remove(session)),
        }
    }

    pub fn change_member(&mut self, before: Option<&Member>, after: &Member, by: &str) {
        let name = &after.name;
        let is_new_or_gone = before.is_none() || after.token_hash.is_none();
        if before.is_none_or(|before| before.token_hash != after.token_hash) {
            self.open.0.retain(|_, pass| pass.person != *name);
            self.links.0.retain(|_, pass| pass.person != *name && pass.by != *name);
        }
        let has_moved = before.is_none_or(|before| before.email != after.email);
        if has_moved && by == name && !after.roles.contains(ADMIN) {
            self.self_addressed.insert(name.clone());
        } else if has_moved {
            self.self_addressed.remove(name);
            self.accounts.remove(name);
        }
        if is_new_or_gone {
            self.accounts.remove(name);
        }
        if before.is_none() && by == IDENTITY_PROVIDER {
            self.from_groups.insert(name.clone());
        } else if is_new_or_gone {
            self.from_groups.remove(name);
        }
    }
}

impl Passes {
    fn add(&mut self, hash: Digest, pass: Pass, now: Timestamp) {
        self.0.retain(|_, one| now < one.expires);
        let own = || self.0.iter().filter(|(_, one)| one.person == pass.person);
        if own().count() >= PER_PERSON
            && let Some(oldest) = own().min_by_key(|(_, one)| one.position).map(|(hash, _)| *hash)
        {
            self.0.remove(&oldest);
        }
        self.0.insert(hash, pass);
    }

    fn live(&self, hash: Digest, now: Timestamp) -> Option<&Pass> {
        self.0.get(&hash).filter(|pass| now < pass.expires)
    }
}

impl State {
    /// Whose session this is, if it has not ended.
    pub fn signed_in(&self, session: Digest, now: Timestamp) -> Option<Caller> {
        let name = self.sessions.open.live(session, now)?.person.clone();
        if self.people.is_local(&name) {
            return Some(Caller::Local(name));
        }
        Some(Caller::Person(Bearer { token: self.member(&name)?.token_hash?, name }))
    }

    /// Whom this link signs in, if it is unused and has not expired.
    pub fn linked_person(&self, link: Digest, now: Timestamp) -> Option<&str> {
        self.sessions.links.live(link, now).map(|pass| pass.person.as_str())
    }

    /// The digest of the provider's account that this member is bound to.
    pub fn account_of(&self, name: &str) -> Option<Digest> {
        self.sessions.accounts.get(name).copied()
    }

    /// The address by which a provider's account finds this member. One that they chose themselves could be anyone's,
    /// and would draw that person's sign-in, and the roles of that person's groups, to their token.
    pub fn sign_in_address<'a>(&self, member: &'a Member) -> &'a str {
        let is_vouched = !self.sessions.self_addressed.contains(&member.name);
        member.email.as_ref().filter(|_| is_vouched).unwrap_or(&member.name)
    }

    /// Whether this member's roles follow the provider's groups.
    pub fn is_from_groups(&self, name: &str) -> bool {
        self.sessions.from_groups.contains(name)
    }
}
