//! A server's contract binds the agent, but what it opens of this machine takes the consent of the person here.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::sync::Arc;

use assent_core::Contract;
use assent_core::contract::{Boundary, Endpoint, McpTransport};
use assent_core::text::{printable, some_of};

use super::{Link, Operation};
use crate::journal::Shared;
use crate::round::{Asking, Round};
use crate::{Error, Journal, Result};

const FILE: &str = "consent";
const FORMAT: u32 = 1;

impl Journal {
    /// What a server's contract opens of this machine that nobody here has agreed to.
    pub fn lacks_consent(&self, contract: &Contract) -> Vec<String> {
        self.link().map(|link| link.lacks_consent(contract)).unwrap_or_default()
    }

    /// Agrees to all that it opens, and withdraws the consent to anything else.
    pub fn consent(&self, contract: &Contract) -> Result<()> {
        let (path, text) = (self.folder().join(FILE), serde_json::to_vec(&(FORMAT, reach(contract)))?);
        let draft = path.with_extension(&self.holder().0);
        fs::write(&draft, text).and_then(|()| fs::rename(draft, path)).map_err(Error::io("store the consent"))
    }

    /// Makes this the contract on the server, for everyone. For admins.
    pub async fn publish(&self, contract: &Contract) -> Result<()> {
        let link = self.link().ok_or_else(|| Error::Invalid("there is no server; see `assent connect`".into()))?;
        link.call(Operation::Publish(contract.text.clone())).await
    }
}

impl Link {
    /// One round on the server, under the contract that this machine enforces, which must be the server's.
    pub async fn round(&self, shared: &Shared, contract: &Contract, asking: Asking) -> Result<Round> {
        let round = self.call(Operation::Decide { asking, contract: contract.digest }).await?;
        if matches!(round, Round::Outdated) {
            let lacking = self.adopt_contract(shared);
            if !lacking.is_empty() {
                return Err(Error::Forbidden(format!(
                    "the server's contract now opens more of this machine ({}); the user can agree with `assent trust`",
                    printable(&some_of(&lacking, 5))
                )));
            }
        }
        Ok(round)
    }

    /// Enforces the server's contract from now on, or else gives what that lacks consent for.
    pub(super) fn adopt_contract(&self, shared: &Shared) -> Vec<String> {
        let (served, origin) = (self.mirror.served.lock().clone(), &self.mirror.origin);
        let is_behind = |own: &Arc<Contract>| own.digest != served.digest;
        if !shared.books.read().contracts.get(origin).is_some_and(is_behind) {
            return Vec::new();
        }
        let lacking = self.lacks_consent(&served);
        if lacking.is_empty() {
            shared.books.write().contracts.insert(origin.clone(), served);
        }
        lacking
    }

    fn lacks_consent(&self, contract: &Contract) -> Vec<String> {
        let stored = fs::read(self.mirror.folder.join(FILE)).unwrap_or_default();
        let stored = serde_json::from_slice::<(u32, BTreeSet<String>)>(&stored).ok();
        let agreed = stored.filter(|(format, _)| *format == FORMAT).unwrap_or_default().1;
        reach(contract).difference(&agreed).cloned().collect()
    }
}

/// The user's files, variables, credentials, keys and ports. Commands run in a sandbox, which has only these.
fn reach(contract: &Contract) -> BTreeSet<String> {
    let mut reach = BTreeSet::from_iter(reach_of(&contract.boundary));
    for (name, server) in &contract.mcp {
        let url = match &server.transport {
            McpTransport::Url(url) => Some(format!("url {url}")),
            McpTransport::Command(_) => None,
        };
        let credential = server.credential.iter().map(|credential| format!("credential {credential}"));
        let rules = reach_of(&server.boundary).chain(url).chain(credential);
        reach.extend(rules.map(|rule| format!("mcp.{name}: {rule}")));
    }
    reach
}

fn reach_of(boundary: &Boundary) -> impl Iterator<Item = String> {
    let is_address = |Endpoint { host, .. }: &&Endpoint| {
        host == "localhost" || host.ends_with(".localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let address = |Endpoint { host, port }: &Endpoint| port.map_or(host.clone(), |port| format!("{host}:{port}"));
    let rules = [
        ("may_read", [boundary.may_read.inside.listed(), &boundary.may_read.outside].concat()),
        ("pass_env", boundary.pass_env.listed().to_vec()),
        ("may_use", boundary.may_use.listed().to_vec()),
        ("may_push", boundary.may_push.listed()),
        ("may_listen", boundary.may_listen.iter().map(u16::to_string).collect()),
        ("may_network", boundary.may_network.endpoints().filter(is_address).map(address).collect()),
    ];
    rules.into_iter().flat_map(|(key, values)| values.into_iter().map(move |value| format!("{key} {value}")))
}
