//! Members, their tokens, and what only a person can do. Each transaction checks its caller under the write lock.

use std::collections::BTreeSet;

use assent_core::{ADMIN, Caller, Digest, Event, Member, MemberKind, State};

use crate::remote::Operation;
use crate::{Error, Journal, Pen, Result};

const TOKEN_PREFIX: &str = "assent_";
const NAME_LIMIT: usize = 100;
const EMAIL_LIMIT: usize = 254;
const ROLE_LIMIT: usize = 100;
/// For a reason or a source reference, in bytes.
const NOTE_LIMIT: usize = 4000;

impl Journal {
    /// Who holds this token. Every transaction checks again that it has not been revoked since.
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        let token = token.trim().to_owned();
        if let Some(caller) = self.read(|state| state.authenticate(&token)) {
            return Ok(caller);
        }
        if !token.starts_with(TOKEN_PREFIX) {
            return Err(Error::Unauthenticated);
        }
        // Another process may have issued it a moment ago.
        self.transact(move |pen| pen.state().authenticate(&token).ok_or(Error::Unauthenticated)).await
    }

    /// Returns the new member's token, which is not stored and cannot be shown again. For admins.
    pub async fn add_member(&self, caller: &Caller, kind: MemberKind, name: &str, roles: &[String]) -> Result<String> {
        if let Some(link) = self.link() {
            return link.call(Operation::AddMember { kind, name: name.into(), roles: roles.into() }).await;
        }
        let (member, token) = newcomer(kind, name, roles)?;
        self.transact_as(caller, move |pen, caller| pen.add_member(caller, member).map(|()| token)).await
    }

    /// Revokes a member's token and returns a new one. For admins, and for people themselves.
    pub async fn rotate_token(&self, caller: &Caller, name: &str) -> Result<String> {
        if let Some(link) = self.link() {
            return link.call(Operation::RotateToken(name.into())).await;
        }
        let token = new_token()?;
        let hash = Digest::of(&token);
        self.change_member(caller, name, true, move |member| member.token_hash = Some(hash)).await?;
        Ok(token)
    }

    /// Revokes a member's token, their votes, and every instruction from or to them. For admins.
    pub async fn remove_member(&self, caller: &Caller, name: &str) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::RemoveMember(name.into())).await;
        }
        self.change_member(caller, name, false, |member| member.token_hash = None).await
    }

    /// Replaces a member's roles. Approvals that rested on a lost role are open again. For admins.
    pub async fn set_roles(&self, caller: &Caller, name: &str, roles: &[String]) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::SetRoles(name.into(), roles.into())).await;
        }
        let roles = check_roles(roles)?;
        self.change_member(caller, name, false, |member| member.roles = roles).await
    }

    /// For admins, and for people themselves.
    pub async fn set_duty(&self, caller: &Caller, name: &str, on_duty: bool) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::SetDuty(name.into(), on_duty)).await;
        }
        self.change_member(caller, name, true, move |member| member.on_duty = on_duty).await
    }

    /// For admins, and for people themselves.
    pub async fn set_email(&self, caller: &Caller, name: &str, email: &str) -> Result<()> {
        if let Some(link) = self.link() {
            return link.call(Operation::SetEmail(name.into(), email.into())).await;
        }
        let email = email.trim().trim_start_matches('<').trim_end_matches('>').to_owned();
        let is_plain = |c: char| !c.is_control() && !c.is_whitespace() && !"<>".contains(c);
        if !email.contains('@') || email.len() > EMAIL_LIMIT || !email.chars().all(is_plain) {
            return Err(Error::Invalid("an address looks like a@example.com".into()));
        }
        self.change_member(caller, name, true, |member| member.email = Some(email)).await
    }

    async fn change_member(
        &self,
        caller: &Caller,
        name: &str,
        may_change_own: bool,
        change: impl FnOnce(&mut Member) + Send + 'static,
    ) -> Result<()> {
        let name = name.trim().to_owned();
        self.transact_as(caller, move |pen, caller| {
            let by = pen.person(caller)?;
            if !(may_change_own && by == name) {
                pen.person_with(caller, ADMIN, "change a member")?;
            }
            let member = pen.state().member(&name).cloned();
            let mut member = member.ok_or_else(|| Error::NotFound(format!("there is no member {name:?}")))?;
            change(&mut member);
            pen.write(Event::Member { member, by }).map(drop)
        })
        .await
    }

    pub(crate) async fn transact_as<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&mut Pen, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let caller = caller.clone();
        self.transact(move |pen| work(pen, &caller)).await
    }
}

impl Pen<'_, '_> {
    pub(crate) fn add_member(&mut self, caller: &Caller, member: Member) -> Result<()> {
        let (by, name) = (self.person_with(caller, ADMIN, "add a member")?, &member.name);
        if self.state().member(name).is_some() {
            return Err(Error::Conflict(format!("{name} is a member already; rotate its token for a new one")));
        }
        if *name == by || self.state().is_local_name(name) {
            return Err(Error::Conflict(format!(
                "{name} is the name of this machine's user in the records; choose another, such as {name}-api"
            )));
        }
        self.write(Event::Member { member, by }).map(drop)
    }

    /// The caller's name in the records, if the caller is a person whose token still holds.
    pub fn person(&self, caller: &Caller) -> Result<String> {
        person(&self.state(), caller)
    }

    /// The same, if that person also has a role. `doing` completes "to ...".
    pub fn person_with(&self, caller: &Caller, role: &str, doing: &str) -> Result<String> {
        let name = self.person(caller)?;
        if !self.state().has_role(&name, role) {
            return Err(Error::Forbidden(format!("{name} needs the role {role} to {doing}")));
        }
        Ok(name)
    }
}

/// With their token.
pub(crate) fn newcomer(kind: MemberKind, name: &str, roles: &[String]) -> Result<(Member, String)> {
    let (name, roles, token) = (check_name(name)?, check_roles(roles)?, new_token()?);
    Ok((Member { name, kind, roles, token_hash: Some(Digest::of(&token)), on_duty: true, email: None }, token))
}

pub(crate) fn person(state: &State, caller: &Caller) -> Result<String> {
    let name = state.name_of(caller).ok_or(Error::Unauthenticated)?;
    match caller {
        Caller::Agent(_) => Err(Error::Forbidden(format!("only a person can do this, and {name} is an agent"))),
        _ => Ok(name),
    }
}

pub(crate) fn agent(state: &State, caller: &Caller) -> Result<String> {
    let name = state.name_of(caller).ok_or(Error::Unauthenticated)?;
    match caller {
        Caller::Agent(_) => Ok(name),
        _ => Err(Error::Forbidden(format!("only an agent can do this, and {name} is a person"))),
    }
}

/// ASCII only, so that no two names look alike.
pub(crate) fn check_name(name: &str) -> Result<String> {
    let name = name.trim();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@+".contains(c));
    if !is_plain || name.len() > NAME_LIMIT {
        return Err(Error::Invalid(format!(
            "a name or a role has 1 to {NAME_LIMIT} ASCII letters, digits and . _ - @ +, and starts with a letter or a digit"
        )));
    }
    Ok(name.to_owned())
}

pub(crate) fn check_roles(roles: &[String]) -> Result<BTreeSet<String>> {
    if roles.len() > ROLE_LIMIT {
        return Err(Error::Invalid(format!("a member has at most {ROLE_LIMIT} roles")));
    }
    roles.iter().map(|role| check_name(role)).collect()
}

pub(crate) fn check_note(what: &str, note: Option<&str>) -> Result<()> {
    match note.is_some_and(|note| note.len() > NOTE_LIMIT) {
        true => Err(Error::Invalid(format!("{what} can be at most {NOTE_LIMIT} bytes"))),
        false => Ok(()),
    }
}

fn new_token() -> Result<String> {
    Ok(format!("{TOKEN_PREFIX}{}", random()?))
}

/// 256 random bits.
pub fn random() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(std::io::Error::other).map_err(Error::io("draw a random token"))?;
    Ok(Digest(bytes))
}
