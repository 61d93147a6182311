//! Turns what an agent wrote before its supervisor died into that run's held change.

use anyhow::Result;
use assent_authority::{Journal, block_on};
use assent_core::text::count;
use assent_core::{ChangeStatus, Event, RunId};
use assent_workspace::{Rescued, Workspace};

use crate::Observer;

pub(crate) fn rescue(journal: &Journal, workspace: &Workspace, observer: &dyn Observer) -> Result<()> {
    workspace.rescue(|rescued| {
        match rescued {
            Rescued::Stored { change, .. } if change.is_empty() => {}
            Rescued::Stored { label, change } => {
                let (run, files) = (label.parse::<RunId>().map_err(anyhow::Error::msg)?, change.entries().len());
                block_on(journal.record(Event::Change { run, status: ChangeStatus::Held, files, by: None }))?;
                observer.note(&format!(
                    "{run} was interrupted; its change to {} is held. See `assent diff {run}`",
                    count(files, "file")
                ));
            }
            Rescued::Postponed(cause) => observer.note(&format!(
                "the change of an interrupted run cannot be stored yet: {cause}. It stays in its copy for the next command"
            )),
            Rescued::SetAside { folder, cause } => observer.note(&format!(
                "the change of an interrupted run could not be read: {cause}. Its whole copy is in {}",
                folder.display()
            )),
        }
        Ok(())
    })
}
