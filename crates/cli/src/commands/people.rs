//! `person` and `agent`: the members of a project, and their tokens.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use assent_authority::{Journal, block_on};
use assent_core::{Caller, Member, MemberKind};
use assent_supervisor::{Site, TOKEN_VARIABLE};
use serde_json::json;

use crate::ui::{self, DIM};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Manage the people who instruct agents and answer requests
    #[command(subcommand)]
    Person(Person),
    /// Manage the agents that take instructions
    #[command(subcommand)]
    Agent(Change),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Person {
    #[command(flatten)]
    Change(Change),
    /// Set the address on the commits that are made for someone
    Email {
        /// The person
        name: String,
        /// Their e-mail address
        address: String,
    },
    /// Say whether someone is there to review
    Duty {
        /// The person
        name: String,
        /// Whether they count towards review.on_duty
        #[arg(value_parser = ["on", "off"])]
        duty: String,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Change {
    /// Add a member, and print a token that cannot be shown again
    Add {
        /// The member's name
        name: String,
        /// A role: reviewer, admin, runner, worker or one from the contract; repeat it for several
        #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<String>,
    },
    /// List the members
    List {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// Revoke a member's token, and every instruction from or to them
    Remove {
        /// The member's name
        name: String,
    },
    /// Revoke a member's token, and print a new one
    Rotate {
        /// The member's name
        name: String,
    },
    /// Replace a member's roles
    Roles {
        /// The member's name
        name: String,
        /// The new roles; with none, all are taken away
        #[arg(value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<String>,
    },
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let site = Site::here()?;
        let (kind, command) = match self {
            Self::Person(command) => (MemberKind::Person, command),
            Self::Agent(change) => (MemberKind::Agent, Person::Change(change)),
        };
        let journal = match (site.existing_journal()?, &command) {
            (Some(journal), _) => journal,
            (None, Person::Change(Change::List { json })) => {
                return list(Vec::new(), kind, *json).map(|()| ExitCode::SUCCESS);
            }
            (None, _) => super::project_journal(&site)?,
        };
        let caller = caller(&site, &journal)?;
        match command {
            Person::Change(change) => change.make(&journal, &caller, kind)?,
            Person::Email { name, address } => {
                check_kind(&journal, &name, kind)?;
                block_on(journal.set_email(&caller, &name, &address))?;
                ui::say(format_args!("commits for {name} now carry {}", ui::safe(&address)));
            }
            Person::Duty { name, duty } => {
                check_kind(&journal, &name, kind)?;
                block_on(journal.set_duty(&caller, &name, duty == "on"))?;
                ui::say(format_args!("{name} is {duty} duty"));
            }
        }
        journal.close()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Change {
    fn make(self, journal: &Journal, caller: &Caller, kind: MemberKind) -> Result<()> {
        if let Self::Remove { name } | Self::Rotate { name } | Self::Roles { name, .. } = &self {
            check_kind(journal, name, kind)?;
        }
        match self {
            Self::Add { name, roles } => {
                let token = block_on(journal.add_member(caller, kind, &name, &roles))?;
                writeln!(io::stdout(), "{token}")?;
                ui::say(format_args!(
                    "added {name}, with {}; keep the token, which cannot be shown again",
                    describe(&roles)
                ));
            }
            Self::List { json } => {
                let members = journal.read(|state| state.members().filter(|one| one.kind == kind).cloned().collect());
                list(members, kind, json)?;
            }
            Self::Remove { name } => {
                block_on(journal.remove_member(caller, &name))?;
                ui::say(format_args!("removed {name}, and revoked their instructions"));
            }
            Self::Rotate { name } => {
                writeln!(io::stdout(), "{}", block_on(journal.rotate_token(caller, &name))?)?;
                ui::say(format_args!("the old token of {name} no longer works"));
            }
            Self::Roles { name, roles } => {
                block_on(journal.set_roles(caller, &name, &roles))?;
                ui::say(format_args!("{name} now has {}", describe(&roles)));
            }
        }
        Ok(())
    }
}

/// The member whose token is in the environment, else the user of this machine.
pub fn caller(site: &Site, journal: &Journal) -> Result<Caller> {
    // An empty value is refused too: a token that failed to load must not turn into the local admin.
    match site.environment.get(TOKEN_VARIABLE) {
        Some(token) => block_on(journal.authenticate(token))
            .with_context(|| format!("cannot use {TOKEN_VARIABLE}; unset it to act as yourself")),
        None => Ok(Caller::Local(site.user.clone())),
    }
}

fn check_kind(journal: &Journal, name: &str, kind: MemberKind) -> Result<()> {
    let noun = noun(kind);
    let fits = journal.read(|state| state.member(name.trim()).is_some_and(|one| one.kind == kind));
    ensure!(fits, "there is no {noun} {name:?}; `assent {noun} list` shows who there is");
    Ok(())
}

fn noun(kind: MemberKind) -> &'static str {
    if kind == MemberKind::Person { "person" } else { "agent" }
}

fn describe(roles: &[String]) -> String {
    let names = roles.join(", ");
    match roles.len() {
        0 => "no role".into(),
        1 => format!("the role {}", ui::safe(&names)),
        _ => format!("the roles {}", ui::safe(&names)),
    }
}

fn list(members: Vec<Member>, kind: MemberKind, json: bool) -> Result<()> {
    let noun = noun(kind);
    super::say_if_none(members.is_empty(), json, &format!("there is no {noun} yet; `assent {noun} add NAME` adds one"));
    let width = members.iter().map(|one| one.name.len()).max().unwrap_or_default();
    let out = &mut anstream::stdout();
    for Member { name, roles, on_duty, email, .. } in members {
        if json {
            ui::write_json(out, &json!({ "name": name, "roles": roles, "on_duty": on_duty, "email": email }))?;
        } else {
            let roles = Vec::from_iter(roles).join(", ");
            let duty = if on_duty { "" } else { " (off duty)" };
            writeln!(out, "{name:width$}  {DIM}{roles}{duty}{DIM:#}")?;
        }
    }
    Ok(())
}
