//! One push, over any transport: receive it whole, judge it, and forward what was judged.

use std::fs::File;
use std::io;
use std::sync::Arc;

use assent_authority::{Permit, Ruling};
use assent_core::text::some_of;
use assent_core::{Action, OutcomeStatus, Push};
use assent_workspace::Quarantine;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::inspect::{Inspection, Pushed};
use super::packets::{self, Band, FLUSH, Packet, banded};
use super::protocol::{Advertisement, Order};
use super::voice::{Voice, voice};
use super::{Failure, PushConfig, Reader, Refusal, Remote, Shared};
use super::{blocking, check_listed, fetch, held, rewound, unexaminable, unread};
use crate::proxy::send::finish;

const MAX_REPORT: usize = 4 << 20;

pub(super) struct Gate<'a, R> {
    pub(super) shared: &'a Shared,
    pub(super) config: &'a PushConfig,
    pub(super) remote: R,
}

/// A whole push as the client sent it.
pub(super) struct Received {
    order: Arc<Order>,
    pack: Option<File>,
}

/// Why the client gets the gate's report instead of the remote's.
enum Stopped {
    Refused(Refusal),
    /// The remote has moved since the client looked.
    Stale,
    Interrupted(String),
}

impl From<Refusal> for Stopped {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl<R: Remote> Gate<'_, R> {
    pub(super) async fn advertisement(&self) -> Result<Advertisement, Refusal> {
        check_listed(self.shared, self.remote.repo())?;
        Advertisement::read(&mut self.remote.advertise().await?)
            .await
            .map_err(|error| Refusal::upstream(format!("{} did not list its refs: {error}.", self.remote.repo())))
    }

    /// `None` when it moves no ref.
    pub(super) async fn receive(&self, mut client: impl AsyncRead + Unpin) -> Result<Option<Received>, Refusal> {
        let order = Order::read(&mut client).await.map_err(unexaminable)?;
        let pack = match order.tips().is_empty() {
            true => None,
            false => Some(self.config.keep(client).await.map_err(unexaminable)?),
        };
        Ok((!order.updates.is_empty()).then(|| Received { order: order.into(), pack }))
    }

    /// If the client leaves, the work is dropped; with a permit in hand, the outcome is then `indeterminate`.
    pub(super) async fn answer(
        &self,
        Received { order, pack }: Received,
        client: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let (voice, speaker) = voice();
        let work = async {
            match self.carry_out(&order, pack, &voice).await {
                Ok(report) => report,
                Err(stopped) => order.rejection(self.explain(stopped, &order, &voice).await),
            }
        };
        let last = if order.asks("side-band-64k") {
            [&banded(Band::Data, &speaker.during(client, work).await?), FLUSH].concat()
        } else {
            work.await
        };
        client.write_all(&last).await?;
        client.shutdown().await
    }

    /// Tells the client all of it, and gives the few words that git puts beside each ref.
    async fn explain(&self, stopped: Stopped, order: &Order, voice: &Voice) -> &'static str {
        match stopped {
            Stopped::Refused(refusal) => {
                voice.say(&refusal.to_string());
                let action = unread(self.remote.repo(), order.updates.clone());
                self.shared.record(&refusal, action).await;
                "not sent by Assent"
            }
            Stopped::Stale => "the remote has changed; fetch first",
            Stopped::Interrupted(cause) => {
                voice.say(&format!(
                    "Assent: the remote gave no answer ({cause}). The push may have taken effect, and was not repeated. Check with `git ls-remote`."
                ));
                "outcome unknown"
            }
        }
    }

    async fn carry_out(&self, order: &Arc<Order>, pack: Option<File>, voice: &Voice) -> Result<Vec<u8>, Stopped> {
        if order.is_signed {
            let why = "a push certificate would not hold for the push that is forwarded. Push without --signed.";
            return Err(Refusal::forbidden(why).into());
        }
        let remote = Arc::new(self.advertisement().await?);
        if order.updates.iter().any(|update| remote.refs.get(&update.name) != update.old.as_ref()) {
            return Err(Stopped::Stale);
        }
        if !order.options.is_empty() && !remote.can("push-options") {
            return Err(Refusal::bad("the remote takes no push options. Push without them.").into());
        }
        let (push, pushed) = self.inspect(order, pack, &remote, voice).await?;
        let pushed = Arc::new(pushed);
        let request = self.shared.request(Action::Push(push), self.remote.credential());
        let witness = voice.narrating((self.config.examine)(pushed.clone()));
        let permit = match self.shared.rule_with(request, &witness).await? {
            Ruling::Permit(permit) => permit,
            Ruling::Refusal(decision) => {
                voice.quote_gates(self.shared.authority.journal(), &decision);
                return Err(Refusal::decided(&decision).into());
            }
        };
        let answer = self.forward(&permit, order, pushed, &remote).await;
        conclude(permit, answer, remote.can("side-band-64k"), voice).await
    }

    async fn inspect(
        &self,
        order: &Arc<Order>,
        pack: Option<File>,
        remote: &Arc<Advertisement>,
        voice: &Voice,
    ) -> Result<(Push, Pushed), Refusal> {
        let (workspace, listed) = (self.config.workspace.clone(), remote.clone());
        let needs_history = pack.is_some();
        let (quarantine, request) = blocking(move || {
            let quarantine = workspace.quarantine(listed.format).map_err(unexaminable)?;
            let request = needs_history.then(|| request_for_missing(&quarantine, &listed));
            Ok((quarantine, request.transpose().map_err(unexaminable)?.flatten()))
        })
        .await?;
        let fetched = match request {
            Some(request) => {
                voice.say("Assent: fetching what only the remote has");
                Some(self.fetch(request).await?)
            }
            None => None,
        };
        let (workspace, order, remote) = (self.config.workspace.clone(), order.clone(), remote.clone());
        let (repo, address) = (self.remote.repo().into(), self.remote.address());
        blocking(move || {
            fetched.map(|pack| quarantine.add_fetched(pack)).transpose().map_err(unexaminable)?;
            Inspection { workspace: &workspace, quarantine, repo, address, order: &order, remote: &remote }.run(pack)
        })
        .await
    }

    async fn fetch(&self, request: Vec<u8>) -> Result<File, Refusal> {
        let mut answer = self.remote.fetch(request).await?;
        let kept = async {
            let mut file = self.config.scratch_file()?;
            fetch::copy_pack(&mut answer, &mut file).await?;
            rewound(file).await
        };
        kept.await.map_err(|error| {
            unexaminable(format!(
                "the remote's history cannot be fetched ({error}); if the user runs `git fetch`, it need not be"
            ))
        })
    }

    async fn forward(
        &self,
        permit: &Permit,
        order: &Order,
        pushed: Arc<Pushed>,
        remote: &Advertisement,
    ) -> Result<Reader, Failure> {
        held::release(self.shared, self.config, permit, pushed.clone()).await?;
        let (commands, tips) = (remote.commands(order), order.tips());
        let (known, thin) = (remote.known(), !remote.can("no-thin"));
        let pack = blocking(move || {
            let quarantine = pushed.quarantine.as_ref().filter(|_| !tips.is_empty());
            let Some(quarantine) = quarantine else {
                return Ok((Box::new(tokio::io::empty()) as Reader, 0));
            };
            let pack = quarantine.pack(&tips, &known, thin).map_err(unexaminable)?;
            let size = pack.metadata().map_err(unexaminable)?.len();
            Ok((Box::new(tokio::fs::File::from(pack)), size))
        });
        let (pack, size) = pack.await.map_err(Failure::NotSent)?;
        let size = size + commands.len() as u64;
        self.remote.push(permit, Box::new(io::Cursor::new(commands).chain(pack)), size).await
    }
}

/// What is new to the remote can only be told with all of its tips at hand.
fn request_for_missing(quarantine: &Quarantine, remote: &Advertisement) -> assent_workspace::Result<Option<Vec<u8>>> {
    let (mut haves, wants) = quarantine.sort_out(&remote.tips())?;
    if wants.is_empty() {
        return Ok(None);
    }
    haves.extend(quarantine.likely_shared()?);
    Ok(Some(fetch::request(remote.format, &wants, &quarantine.shallow(), &haves)))
}

/// Records what the remote made of the push, and gives its report.
async fn conclude(
    permit: Permit,
    answer: Result<Reader, Failure>,
    is_banded: bool,
    voice: &Voice,
) -> Result<Vec<u8>, Stopped> {
    let report = match answer {
        Ok(answer) => read_report(answer, is_banded, voice).await.map_err(|error| error.to_string()),
        Err(Failure::Interrupted(cause)) => Err(cause),
        Err(Failure::NotSent(refusal)) => {
            finish(permit, OutcomeStatus::Failed, &refusal);
            return Err(refusal.into());
        }
    };
    let lines = match report {
        Ok(lines) => lines,
        Err(cause) => {
            finish(permit, OutcomeStatus::Indeterminate, &cause);
            return Err(Stopped::Interrupted(cause));
        }
    };
    let moved = lines.iter().any(|line| line.starts_with("ok "));
    let status = if moved { OutcomeStatus::Succeeded } else { OutcomeStatus::Failed };
    let mut told: Vec<&String> = lines.iter().filter(|line| *line != "unpack ok").collect();
    told.sort_by_key(|line| line.starts_with("ok "));
    finish(permit, status, some_of(&told, 10));
    Ok(packets::lines(lines.into_iter().map(|line| line + "\n")))
}

/// The remote's own messages go to the client as they come.
async fn read_report(mut answer: Reader, is_banded: bool, voice: &Voice) -> io::Result<Vec<String>> {
    if is_banded {
        let (mut report, mut said) = (Vec::new(), Vec::new());
        while let Packet::Line(line) = packets::read(&mut answer).await? {
            match line.split_first() {
                Some((1, data)) if report.len() < MAX_REPORT => report.extend(data),
                Some((2 | 3, text)) => said.extend(text),
                _ => return Err(io::Error::other("its answer is not a report")),
            }
            if said.ends_with(b"\n") || said.len() > MAX_REPORT {
                voice.say(&String::from_utf8_lossy(&std::mem::take(&mut said)));
            }
        }
        voice.say(&String::from_utf8_lossy(&said));
        answer = Box::new(io::Cursor::new(report));
    }
    packets::section(&mut answer, MAX_REPORT).await
}
