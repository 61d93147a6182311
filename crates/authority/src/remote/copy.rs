//! A copy of the server's records, for the commands that search them. No run needs it, and its signature is only
//! this machine's own.

use assent_core::Digest;
use assent_ledger::{Checkpoint, Ledger, Lineage};

use super::Link;
use super::protocol::{Ask, Tail, Tip};
use crate::{Error, Journal, Result};

impl Journal {
    /// The ledger's keys, and its signature on all that it holds now. A server's are not those of [`Journal::ledger`].
    pub fn signature(&self) -> Result<(Lineage, Checkpoint)> {
        let Some(link) = self.link() else { return Ok(self.ledger()?.durable_checkpoint()?) };
        let (keys, checkpoint): (String, String) = link.ask(&Ask::Signature)?;
        Ok((keys.parse()?, checkpoint.parse()?))
    }
}

impl Link {
    /// Fetches what the copy lacks.
    pub fn copy(&self) -> Result<Ledger> {
        let folder = self.mirror.folder.join("copy");
        self.bring_up_to_date(Ledger::open(&folder)?).map_err(|error| match error {
            // What the server has lost may now be nowhere else.
            Error::Conflict(cause) => {
                Error::Conflict(format!("{cause}. They are in {}; move that away to start anew", folder.display()))
            }
            error => error,
        })
    }

    fn bring_up_to_date(&self, mut copy: Ledger) -> Result<Ledger> {
        loop {
            let size = copy.size()?;
            let last = size.checked_sub(1).map(|last| copy.get(last)).transpose()?.flatten().map(Digest::of);
            let Tail { records, has_more } = self.ask(&Ask::Follow { tip: Tip { size, last }, waits: false })?;
            let mut append = copy.begin()?;
            // Another process may have fetched some of them meanwhile.
            for record in records.iter().skip((append.size() - size) as usize) {
                append.push(record.get().as_bytes())?;
            }
            append.commit()?;
            if !has_more {
                return Ok(copy.checkpoint().map(|_| copy)?);
            }
        }
    }
}
