//! What the pushing client is told, as `remote:` lines.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Journal, Witness};
use assent_core::contract::{Gate, GateKind};
use assent_core::text::printable;
use assent_core::{Decision, Event, Evidence, Request, Verdict};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::packets::{Band, banded};

const KEEP_ALIVE: Duration = Duration::from_secs(2);
const OUTPUT_LINES_SHOWN: usize = 40;

#[derive(Clone)]
pub(super) struct Voice(UnboundedSender<String>);

/// The other end of a [`Voice`].
pub(super) struct Speaker(UnboundedReceiver<String>);

pub(super) fn voice() -> (Voice, Speaker) {
    let (sender, receiver) = unbounded_channel();
    (Voice(sender), Speaker(receiver))
}

impl Voice {
    pub(super) fn say(&self, text: &str) {
        let lines = text.lines().flat_map(|line| line.rsplit('\r').find(|part| !part.is_empty()).or(Some("")));
        self.0.send(lines.map(|line| format!("{}\n", printable(&line.replace('\t', "    ")))).collect()).ok();
    }

    /// The same witness, which also says what takes time.
    pub(super) fn narrating(&self, witness: Arc<dyn Witness>) -> Arc<dyn Witness> {
        Arc::new(Narrator { witness, voice: self.clone() })
    }

    /// The end of what each unmet gate printed, as the ledger has it, with its secrets masked.
    pub(super) fn quote_gates(&self, journal: &Journal, decision: &Decision) {
        let unmet = decision.gates.iter().filter(|gate| gate.verdict != Verdict::Act);
        for (gate, id) in unmet.filter_map(|gate| Some((&gate.gate, gate.evidence?))) {
            if let Ok(Some(record)) = journal.get(id.0)
                && let Event::Evidence { evidence, .. } = record.event
                && !evidence.output.trim().is_empty()
            {
                let lines: Vec<&str> = evidence.output.trim_end().lines().collect();
                let last = &lines[lines.len().saturating_sub(OUTPUT_LINES_SHOWN)..];
                self.say(&format!("The end of what {gate} printed:\n{}", last.join("\n")));
            }
        }
    }
}

impl Speaker {
    /// Passes on what is said until `work` ends, and keeps the connection alive. If the client leaves, `work` is dropped.
    pub(super) async fn during<T>(
        mut self,
        client: &mut (impl AsyncWrite + Unpin),
        work: impl Future<Output = T>,
    ) -> io::Result<T> {
        let mut work = std::pin::pin!(work);
        let result = loop {
            let packet = tokio::select! {
                result = &mut work => break result,
                Some(text) = self.0.recv() => banded(Band::Progress, text.as_bytes()),
                () = tokio::time::sleep(KEEP_ALIVE) => banded(Band::Data, &[]),
            };
            client.write_all(&packet).await?;
            client.flush().await?;
        };
        while let Ok(text) = self.0.try_recv() {
            client.write_all(&banded(Band::Progress, text.as_bytes())).await?;
        }
        Ok(result)
    }
}

struct Narrator {
    witness: Arc<dyn Witness>,
    voice: Voice,
}

impl Witness for Narrator {
    fn examine(&self, gate: &Gate, content: &str, request: &Request) -> Evidence {
        if !matches!(gate.kind, GateKind::Command(_) | GateKind::Review(_)) {
            return self.witness.examine(gate, content, request);
        }
        self.voice.say(&format!("Assent: running the gate {} on {content:.10}", gate.name));
        let evidence = self.witness.examine(gate, content, request);
        self.voice.say(&format!("Assent: {}: {}", gate.name, evidence.result));
        evidence
    }

    fn exhibit(&self, request: &Request) -> Option<String> {
        self.witness.exhibit(request)
    }

    fn waits(&self, request: &Request, decision: &Decision) {
        self.witness.waits(request, decision);
        if let Some(id) = decision.approval {
            self.voice.say(&format!("Assent: waiting for a person to answer {id} (assent approve {id})"));
        }
    }
}
