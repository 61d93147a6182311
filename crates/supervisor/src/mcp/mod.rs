//! Sets up an MCP gateway: on its own for a desktop client, or for the agent of a run.

mod alone;
mod bound;
mod built_in;
mod child;
mod freezer;
mod inside;
mod peer;

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use assent_core::Subject;
use assent_core::contract::McpTransport;
use assent_enforce::credentials::Keyring;
use assent_enforce::mcp::{Config, Definitions, Endpoint, Gateway, Server};
use serde::{Deserialize, Serialize};

pub(crate) use inside::serve;

use crate::examiner::Material;
use crate::{Site, Supervisor};

/// The name of Assent's own server.
pub(crate) const BUILT_IN_SERVER: &str = "assent";

/// A server as a command line names it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpChoice {
    pub name: String,
    /// With neither of these, the contract says what the name stands for.
    pub command: Vec<String>,
    pub url: Option<String>,
}

impl Site {
    pub fn tool_definitions(&self) -> Definitions {
        Definitions(self.state("tools"))
    }
}

impl Supervisor {
    /// The servers that a recognised agent gets with no set-up.
    pub(crate) fn offered_servers(&self) -> Vec<String> {
        self.authority.contract().mcp.keys().cloned().chain([BUILT_IN_SERVER.into()]).collect()
    }

    /// Says whether the contract binds the name. If so, the name can stand for nothing else.
    fn check_choice(&self, McpChoice { name, command, url }: &McpChoice) -> Result<bool> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            (1..=100).contains(&name.len()) && name.chars().all(is_plain),
            "a server's name has only letters, digits, - and _, since a dot ends it in may_call"
        );
        ensure!(name != BUILT_IN_SERVER, "`{name}` is Assent's own server, inside `assent run`; take another name");
        let is_named_only = command.is_empty() && url.is_none();
        match self.authority.contract().mcp.get(name).map(|bound| &bound.transport) {
            None if is_named_only => bail!(
                "the contract has no [mcp.{name}]; add one, or give the server's command: assent mcp --name {name} -- COMMAND"
            ),
            None => Ok(false),
            Some(McpTransport::Command(own)) if own == command => Ok(true),
            Some(McpTransport::Url(own)) if Some(own) == url.as_ref() => Ok(true),
            Some(_) if is_named_only => Ok(true),
            Some(_) => {
                bail!("the contract binds {name} to a server of its own; give only the name: assent mcp --name {name}")
            }
        }
    }

    /// `unbound` is the server unless the contract binds the name.
    fn gateway(&self, name: &str, subject: Arc<Subject>, unbound: Option<Server>) -> Result<Gateway> {
        let contract = self.authority.contract();
        let (server, credential) = match (contract.mcp.get(name), unbound) {
            (Some(bound), None) => {
                let credential = bound.credential.as_deref();
                credential.map(|credential| self.check_owned(credential, name, &subject)).transpose()?;
                let server = match &bound.transport {
                    McpTransport::Command(command) => self.sandboxed(name, command, &subject),
                    McpTransport::Url(url) => self.at_url(url, credential, &subject)?,
                };
                (server, bound.credential.clone())
            }
            (None, Some(server)) => (server, None),
            _ => bail!("the contract changed just now; start the gateway again"),
        };
        let advice = match subject.stands_by {
            true => format!("A person runs Assent's commands in {}.", self.site.root().display()),
            false => String::new(),
        };
        let (observer, title) = (self.observer.clone(), name.to_owned());
        Ok(Gateway::new(Config {
            name: name.into(),
            server,
            credential,
            authority: self.authority.clone(),
            witness: self.examiner(Material::None),
            subject,
            definitions: self.site.tool_definitions(),
            advice,
            note: Box::new(move |text| observer.note(&format!("{title}: {text}"))),
        }))
    }

    fn at_url(&self, url: &str, credential: Option<&str>, subject: &Arc<Subject>) -> Result<Server> {
        let (site, stored) = (&self.site, self.credentials.clone());
        let keyring = Keyring::new(stored, &subject.responsible, &site.environment, site.root());
        let credential = credential.map(|name| (name, keyring));
        let endpoint =
            Endpoint::new(url, credential, self.authority.clone(), subject.clone(), site.environment.clone());
        let endpoint = endpoint.map_err(|why| anyhow!(why))?;
        if !subject.stands_by {
            self.watch(subject)?.include(endpoint.valve.clone());
        }
        Ok(Server::Url(endpoint.into()))
    }

    fn check_owned(&self, credential: &str, server: &str, subject: &Subject) -> Result<()> {
        let person = &subject.responsible;
        ensure!(
            self.credentials.iter().any(|stored| stored.name == credential && stored.person == *person),
            "{server} needs the credential `{credential}`, and {person} has none of that name; nobody else's is used. They can add theirs with: assent credential add {credential} --host HOST"
        );
        Ok(())
    }
}

/// With a single thread, no message waits for another thread to wake.
fn own_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
