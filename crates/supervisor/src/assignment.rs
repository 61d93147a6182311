//! What a run gets from the instruction that it works on: the text, the person's name, and the task so far.

use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use assent_core::text::printable;
use assent_core::{
    ChangeStatus, Digest, Instructed, InstructionId, InstructionStatus, Member, Run, RunId, State, Subject,
};
use assent_enforce::credentials::Keyring;
use assent_enforce::proxy::ModelEndpoint;
use assent_sandbox::{Mount, Stdio};

use crate::profile::{Fitting, Profile};
use crate::site::private_folder;
use crate::supervisor::runtime;
use crate::{Order, Site, Supervisor};

const TEXT_INSIDE: &str = "/run/assent/instruction";
const NOTES_INSIDE: &str = "/run/assent/task";

/// This instruction cannot be carried out, although the next one may be.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unservable(pub String);

pub(crate) struct Assignment {
    pub given: Instructed,
    pub id: InstructionId,
    /// The earlier run of the task whose held change this one carries on.
    pub carries: Option<RunId>,
    /// Kept from one instruction of the task to the next.
    pub folder: PathBuf,
}

impl Supervisor {
    /// `None` when the command is the instruction.
    pub(crate) fn assignment(&self, order: &Order) -> Result<Option<Assignment>> {
        let of_resumed = self.journal().read(|state| {
            let run = state.run(order.resume?).filter(|run| run.is_instructed)?;
            Some(run.subject.instruction)
        });
        let Some(id) = order.instruction.or(of_resumed) else { return Ok(None) };
        let has_ended = |state: &State| state.instruction(id).is_some_and(|one| !one.status.is_open());
        if order.from_queue && self.journal().read(has_ended) {
            return Err(assent_authority::Error::Taken(id).into());
        }
        let given = self.journal().instructed(id)?;
        let Instructed { agent, task, responsible, .. } = &given;
        let carries = self.journal().read(|state| {
            if !state.instruction(id).is_some_and(|one| one.status.is_open()) {
                let next = order.resume.map_or(String::new(), |run| {
                    format!(", and carry the change on with `assent run --resume {run} --instruction NEW -- …`")
                });
                return Err(format!(
                    "the instruction {id} has ended; give a new one with `assent instruct {agent} TEXT`{next}"
                ));
            }
            if let Some(run) = order.resume.and_then(|run| state.run(run))
                && self.would_gain_rights(state, &run.subject.responsible, &given)
            {
                let (run, earlier) = (run.id, &run.subject.responsible);
                return Err(format!(
                    "{run} was made for {earlier}, whom a role narrows, and would be judged as {responsible}'s; resume it under an instruction from {earlier}"
                ));
            }
            if !self.authority.contract().may_instruct(state.member(responsible), agent) {
                return Err(format!(
                    "[[may_instruct]] does not let {responsible} instruct {agent}"
                ));
            }
            let held = state.runs().rev().find(|run| self.may_carry(state, run, &given));
            Ok(held.map(|run| run.id))
        });
        let name = format!("{:.32}", Digest::of_parts([agent.as_bytes(), task.as_bytes()]));
        let folder = self.site.state("tasks").join(name);
        Ok(Some(Assignment { carries: carries.map_err(Unservable)?, given, id, folder }))
    }

    /// A carried change is judged as the new person's, so none is carried that could gain rights on the way.
    fn may_carry(&self, state: &State, run: &Run, next: &Instructed) -> bool {
        let Some(earlier) = state.instruction(run.subject.instruction) else { return false };
        (run.change, &run.holder) == (Some(ChangeStatus::Held), &None)
            && self.journal().is_here(run)
            && (&earlier.agent, &earlier.task) == (&next.agent, &next.task)
            && earlier.status != InstructionStatus::Revoked
            && !self.would_gain_rights(state, &earlier.responsible, next)
    }

    fn would_gain_rights(&self, state: &State, earlier: &str, next: &Instructed) -> bool {
        let is_narrowed = |member| self.authority.contract().narrowing(member).next().is_some();
        earlier != next.responsible && state.member(earlier).is_some_and(is_narrowed)
    }

    /// A person who has stored a key for the agent's model uses it, even where the agent could sign in by itself.
    pub(crate) fn site_for(&self, assignment: Option<&Assignment>, profile: &Profile) -> Result<Site> {
        let mut site = self.site.clone();
        if let Some(person) = assignment.and_then(|one| self.member(&one.given.responsible)) {
            let keyring = Keyring::new(self.credentials.clone(), &person.name, &site.environment, site.root());
            let (variable, base_url) = profile.base_url();
            if matches!(runtime()?.block_on(keyring.model_key(base_url)), Ok(Some(_))) {
                site.environment.entry(variable.into()).or_insert(base_url.into());
            }
        }
        Ok(site)
    }

    /// For a member, the model's key follows the rule of any credential: theirs, and never another person's. Only
    /// where nobody has stored one does the key in Assent's environment serve, as the agent's own.
    pub(crate) fn choose_model_key(
        &self,
        subject: &Subject,
        keyring: &Keyring,
        endpoint: &mut ModelEndpoint,
    ) -> Result<()> {
        if self.member(&subject.responsible).is_none() {
            return Ok(());
        }
        let own = runtime()?.block_on(keyring.model_key(&endpoint.base_url));
        let for_person = |why| Unservable(format!("{}'s model key: {why}", subject.responsible));
        endpoint.key = own.map_err(for_person)?.or(endpoint.key.take());
        Ok(())
    }

    /// Commits are a member's own. The local user keeps the identity that git has for them.
    pub(crate) fn author_of(&self, responsible: &str) -> Vec<(String, String)> {
        let Some(member) = self.member(responsible).filter(|_| self.journal().member() != Some(responsible)) else {
            return Vec::new();
        };
        let domain = if member.name.contains('@') { "" } else { "@assent.invalid" };
        let email = member.email.unwrap_or(format!("{}{domain}", member.name));
        let identity =
            |part| [(format!("GIT_{part}_NAME"), member.name.clone()), (format!("GIT_{part}_EMAIL"), email.clone())];
        ["AUTHOR", "COMMITTER"].into_iter().flat_map(identity).collect()
    }

    fn member(&self, name: &str) -> Option<Member> {
        self.journal().read(|state| state.member(name).cloned())
    }
}

impl Assignment {
    /// The text is a file, so that it is never part of a command line or a variable. Returns the streams.
    pub fn fit(&self, fitting: &mut Fitting, on_standard_input: bool) -> Result<Stdio> {
        let Instructed { text, task, responsible, .. } = &self.given;
        fitting.mounts.extend([
            Mount::File { at: TEXT_INSIDE.into(), content: text.clone().into() },
            Mount::ReadWrite { from: private_folder(self.folder.join("notes"))?, at: NOTES_INSIDE.into() },
        ]);
        let variables = [
            ("ASSENT_INSTRUCTION", self.id.to_string()),
            ("ASSENT_INSTRUCTION_FILE", TEXT_INSIDE.into()),
            ("ASSENT_RESPONSIBLE", responsible.clone()),
            ("ASSENT_TASK", printable(task).into()),
            ("ASSENT_TASK_DIR", NOTES_INSIDE.into()),
        ];
        fitting.env.extend(variables.map(|(name, value)| (name.into(), value)));
        if on_standard_input { self.streams() } else { Ok(Stdio::Inherit) }
    }

    fn streams(&self) -> Result<Stdio> {
        let mut text = tempfile::tempfile_in(&self.folder).context("cannot store the text")?;
        text.write_all(self.given.text.as_bytes()).and_then(|()| text.rewind())?;
        Ok(Stdio::Given {
            stdin: Some(text.into()),
            stdout: Some(io::stdout().as_fd().try_clone_to_owned()?),
            stderr: Some(io::stderr().as_fd().try_clone_to_owned()?),
        })
    }
}
