//! Members and their tokens. A name belongs to a member or to the local user, never to both.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{ADMIN, Approvers, Bearer, Caller, Digest, Member, MemberKind, REVIEWER, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct People {
    /// Removed members stay, so that their names never pass for the local user's.
    members: BTreeMap<String, Member>,
    tokens: BTreeMap<Digest, String>,
    local_names: BTreeSet<String>,
}

impl People {
    pub(super) fn set(&mut self, member: &Member) {
        let before = self.members.insert(member.name.clone(), member.clone());
        if let Some(token) = before.and_then(|before| before.token_hash) {
            self.tokens.remove(&token);
        }
        self.tokens.extend(member.token_hash.map(|token| (token, member.name.clone())));
    }

    /// Reserves the name that a person acted under, unless it is a member's.
    pub(super) fn note(&mut self, name: &str) {
        if self.is_local(name) && !self.local_names.contains(name) {
            self.local_names.insert(name.to_owned());
        }
    }

    pub fn is_local(&self, name: &str) -> bool {
        !self.members.contains_key(name)
    }

    pub fn are_one(&self, a: &str, b: &str) -> bool {
        a == b || (self.is_local(a) && self.is_local(b))
    }

    pub fn has_role(&self, name: &str, role: &str) -> bool {
        self.members
            .get(name)
            .map_or([REVIEWER, ADMIN].contains(&role), |member| is_person(member) && member.roles.contains(role))
    }

    pub fn counts(&self, name: &str, approvers: &Approvers, responsible: &str) -> bool {
        self.has_role(name, &approvers.role) && !(approvers.independent && self.are_one(name, responsible))
    }

    /// The local user is on duty only while there is nobody else.
    pub fn on_duty(&self, approvers: &Approvers, responsible: &str) -> usize {
        let mut people = self.members.values().filter(|member| is_person(member)).peekable();
        if people.peek().is_none() {
            return self.counts("", approvers, responsible).into();
        }
        people.filter(|one| one.on_duty && self.counts(&one.name, approvers, responsible)).count()
    }
}

fn is_person(member: &Member) -> bool {
    member.kind == MemberKind::Person && member.token_hash.is_some()
}

impl State {
    pub fn authenticate(&self, token: &str) -> Option<Caller> {
        let token = Digest::of(token);
        let member = self.member(self.people.tokens.get(&token)?)?;
        let bearer = Bearer { name: member.name.clone(), token };
        Some(match member.kind {
            MemberKind::Person => Caller::Person(bearer),
            MemberKind::Agent => Caller::Agent(bearer),
        })
    }

    /// The name that goes into the records, or `None` if the caller's token has been revoked.
    pub fn name_of(&self, caller: &Caller) -> Option<String> {
        match caller {
            Caller::Local(name) => Some(self.local_name(name)),
            Caller::Person(bearer) | Caller::Agent(bearer) => {
                self.people.tokens.get(&bearer.token).filter(|name| **name == bearer.name).cloned()
            }
        }
    }

    /// The local user's name, set apart if a member has it.
    pub fn local_name(&self, name: &str) -> String {
        if self.people.is_local(name) { name.to_owned() } else { format!("local:{name}") }
    }

    /// Whether the local user has acted under this name, so that no member can have it.
    pub fn is_local_name(&self, name: &str) -> bool {
        self.people.local_names.contains(name)
    }

    /// Whether the person of this recorded name has a role now.
    pub fn has_role(&self, name: &str, role: &str) -> bool {
        self.people.has_role(name, role)
    }

    /// A member who has not been removed.
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.people.members.get(name).filter(|member| member.token_hash.is_some())
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.people.members.values().filter(|member| member.token_hash.is_some())
    }

    pub fn removed_members(&self) -> impl Iterator<Item = &Member> {
        self.people.members.values().filter(|member| member.token_hash.is_none())
    }

    pub fn was_removed(&self, name: &str) -> bool {
        !self.people.is_local(name) && self.member(name).is_none()
    }
}
