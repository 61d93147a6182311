//! Signing in to the console and out of it. Under the write lock, a link works once whichever process is asked.

use std::collections::BTreeSet;

use assent_core::{
    ADMIN, Access, Caller, Digest, Event, IDENTITY_PROVIDER, Member, MemberKind, ProviderAccount, State,
};
use jiff::SignedDuration;

use crate::people::{check_name, check_roles, random};
use crate::{Error, Journal, Pen, Result};

pub const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

/// What someone shows to sign in.
#[derive(Clone)]
pub enum Proof {
    Link(Digest),
    Token(String),
    /// The server has seen the link that it printed for the user who started it.
    Local(String),
    Provider(Vouched),
}

/// What an OpenID provider has said of someone.
#[derive(Clone)]
pub struct Vouched {
    pub account: ProviderAccount,
    /// Verified.
    pub email: String,
    /// What their groups give in this project, or `None` if no group admits them.
    pub roles: Option<Vec<String>>,
}

impl Journal {
    /// Returns the code of a link that signs the caller in, or `person` if the caller is an admin.
    pub async fn make_link(&self, caller: &Caller, person: Option<&str>) -> Result<String> {
        let (code, person) = (random()?.to_string(), person.map(|name| name.trim().to_owned()));
        self.transact_as(caller, move |pen, caller| {
            let by = pen.person(caller)?;
            let person = person.unwrap_or_else(|| by.clone());
            if person != by {
                pen.person_with(caller, ADMIN, "make a link for someone else")?;
                if pen.state().member(&person).is_none_or(|member| member.kind != MemberKind::Person) {
                    return Err(Error::NotFound(format!(
                        "there is no person {person:?}; `assent person list` shows who there is"
                    )));
                }
            }
            let link = Access::Link { link: Digest::of(&code), person, by, expires: pen.now + LINK_LIFETIME };
            pen.write(Event::Access(link)).map(|_| code)
        })
        .await
    }

    /// Opens `session`, and ends the sessions that it `replaces`.
    pub async fn sign_in(
        &self,
        proof: Proof,
        session: Digest,
        lifetime: SignedDuration,
        replaces: Vec<Digest>,
    ) -> Result<()> {
        self.transact(move |pen| {
            let (person, link, account) = match proof {
                Proof::Link(link) => {
                    let person = pen.state().linked_person(link, pen.now).map(str::to_owned);
                    (person.ok_or(Error::Unauthenticated)?, Some(link), None)
                }
                Proof::Token(token) => {
                    let caller = pen.state().authenticate(&token).ok_or(Error::Unauthenticated)?;
                    (pen.person(&caller)?, None, None)
                }
                Proof::Local(name) => (pen.state().local_name(&name), None, None),
                Proof::Provider(vouched) => (admit(pen, &vouched)?, None, Some(vouched.account)),
            };
            end(pen, &replaces)?;
            let expires = pen.now + lifetime;
            pen.write(Event::Access(Access::SignedIn { session, person, expires, link, account })).map(drop)
        })
        .await
    }

    /// Ends those of the sessions that are open, and returns them.
    pub async fn sign_out(&self, sessions: Vec<Digest>) -> Result<Vec<Digest>> {
        self.transact(move |pen| end(pen, &sessions)).await
    }
}

fn end(pen: &mut Pen, sessions: &[Digest]) -> Result<Vec<Digest>> {
    let mut ended = Vec::new();
    for &session in sessions {
        let caller = pen.state().signed_in(session, pen.now);
        if let Some(caller) = caller {
            let person = pen.person(&caller)?;
            pen.write(Event::Access(Access::SignedOut { session, person }))?;
            ended.push(session);
        }
    }
    Ok(ended)
}

/// The member's name. Someone whom only a group admits becomes a member, with a token that nobody knows.
fn admit(pen: &mut Pen, vouched: &Vouched) -> Result<String> {
    let roles = vouched.roles.as_deref().map(check_roles).transpose()?;
    let known = find(&pen.state(), vouched)?;
    let is_admitted = roles.is_some();
    let mut member = match known.clone() {
        Some(member) if !pen.state().is_from_groups(&member.name) => return Ok(member.name),
        Some(member) => member,
        None if is_admitted => newcomer(&pen.state(), &vouched.email)?,
        None => return Err(Error::Unauthenticated),
    };
    member.roles = roles.unwrap_or_default();
    if !is_admitted {
        // A new token ends their other sessions too.
        member.token_hash = Some(random()?);
    }
    let name = member.name.clone();
    if known.as_ref() != Some(&member) {
        pen.write(Event::Member { member, by: IDENTITY_PROVIDER.into() })?;
    }
    is_admitted.then_some(name).ok_or(Error::Unauthenticated)
}

/// An address finds a member only until an account is bound to them.
fn find(state: &State, Vouched { account, email, .. }: &Vouched) -> Result<Option<Member>> {
    let people = || state.members().filter(|member| member.kind == MemberKind::Person);
    if let Some(bound) = people().find(|member| state.account_of(&member.name) == Some(account.digest())) {
        return Ok(Some(bound.clone()));
    }
    match people().filter(|member| has_address(state, member, email)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [member] if state.account_of(&member.name).is_none() => Ok(Some(member.clone())),
        [_] => Err(Error::Forbidden(format!("the member with the address {email} signs in with another account"))),
        _ => Err(Error::Forbidden(format!("several members have the address {email}; ask an admin to leave one"))),
    }
}

fn has_address(state: &State, member: &Member, email: &str) -> bool {
    state.sign_in_address(member).eq_ignore_ascii_case(email)
}

fn newcomer(state: &State, email: &str) -> Result<Member> {
    if state.removed_members().any(|member| has_address(state, member, email)) {
        return Err(Error::Forbidden(format!("{email} was removed from this project; an admin can add them again")));
    }
    let is_free =
        |name: &String| state.member(name).is_none() && !state.was_removed(name) && !state.is_local_name(name);
    let name = check_name(&email.to_ascii_lowercase()).ok().filter(is_free).ok_or_else(|| {
        Error::Forbidden(format!("{email} cannot be a new member's name; ask an admin to add you with that address"))
    })?;
    let (token_hash, email) = (Some(random()?), Some(email.to_owned()));
    Ok(Member { name, kind: MemberKind::Person, roles: BTreeSet::new(), token_hash, on_duty: true, email })
}
