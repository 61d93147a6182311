//! Which contract is in force. What a process read a moment ago never replaces what a person has trusted since.

use std::sync::Arc;
use std::time::Duration;

use assent_core::{ADMIN, Caller, Contract, Event, MemberKind, REVIEWER};

use crate::people::newcomer;
use crate::{Authority, Error, Journal, Pen, Result};

impl Journal {
    /// Makes this the contract for `origin`, also for the runs that are going. `by` is the local user.
    pub async fn trust(&self, origin: &str, contract: &Contract, by: &str) -> Result<()> {
        if self.read(|state| state.trusted(origin)).is_some_and(|(digest, _)| digest == contract.digest) {
            return Ok(());
        }
        self.transact(trusting(origin, contract, by)).await
    }

    /// The same, unless `origin` has a contract.
    pub async fn trust_if_none(&self, origin: &str, contract: &Contract, by: &str) -> Result<()> {
        if self.read(|state| state.trusted(origin)).is_some() {
            return Ok(());
        }
        let (trust, origin) = (trusting(origin, contract, by), origin.to_owned());
        self.transact(move |pen| if pen.state().trusted(&origin).is_none() { trust(pen) } else { Ok(()) }).await
    }

    /// Gives an empty ledger its contract and its admin in one commit, and returns the admin's token.
    pub async fn found(
        &self,
        origin: &str,
        contract: &Contract,
        by: &str,
        admin: Option<&str>,
    ) -> Result<Option<String>> {
        let admin = admin.map(|name| newcomer(MemberKind::Person, name, &[ADMIN.into(), REVIEWER.into()]));
        let (admin, trust, caller) = (admin.transpose()?, trusting(origin, contract, by), Caller::Local(by.into()));
        self.transact(move |pen| {
            if pen.state().size() > 0 {
                return Err(Error::Conflict("it exists already".into()));
            }
            let token = admin.map(|(member, token)| pen.add_member(&caller, member).map(|()| token)).transpose()?;
            trust(pen).map(|()| token)
        })
        .await
    }

    /// The text in the record at a position that [`State::trusted`](assent_core::State::trusted) gave.
    pub fn contract_text(&self, position: u64) -> Result<String> {
        match self.get(position)?.map(|record| record.event) {
            Some(Event::ContractTrusted { text, .. }) => Ok(text),
            _ => Err(Error::Unreadable { index: position, problem: "it is not a contract".into() }),
        }
    }
}

impl Authority {
    /// [`Authority::new`] under the contract that `origin` has now, of which `known` saves reading the text.
    pub fn in_force(journal: Journal, origin: &str, known: Arc<Contract>, patience: Duration) -> Result<Self> {
        // A server's newer contract may still await this machine's consent.
        if journal.link().is_some() {
            return Ok(Self::new(journal, origin, known, patience));
        }
        loop {
            let trusted = journal.read(|state| state.trusted(origin));
            let contract = match trusted.filter(|(digest, _)| *digest != known.digest) {
                Some((_, index)) => Contract::parse(&journal.contract_text(index)?)
                    .map_err(|error| Error::Unreadable { index, problem: error.to_string() })?
                    .into(),
                None => known.clone(),
            };
            let mut books = journal.shared().books.write();
            if books.state.trusted(origin) == trusted {
                books.contracts.insert(origin.into(), contract.clone());
                drop(books);
                return Ok(Self { journal, origin: origin.into(), first_contract: contract, patience });
            }
        }
    }
}

fn trusting(origin: &str, contract: &Contract, by: &str) -> impl FnOnce(&mut Pen) -> Result<()> + use<> {
    let (origin, text, by, contract) = (origin.to_owned(), contract.text.clone(), by.to_owned(), contract.digest);
    move |pen| {
        let by = pen.state().local_name(&by);
        pen.write(Event::ContractTrusted { origin, contract, text, by }).map(drop)
    }
}
