//! Is there current evidence for each gate that applies, and what follows when there is not?

use std::cell::LazyCell;

use super::{Case, Tally};
use crate::contract::{Gate, GateKind, Transition};
use crate::state::Known;
use crate::text::some_of;
use crate::{Action, Approval, Code, EvidenceId, GateOutcome, GateResult, Need, Verdict, facts};

/// What is known of one gate on one piece of content.
struct Reading {
    result: GateResult,
    detail: String,
    evidence: Option<EvidenceId>,
    fails_on_base: bool,
}

impl Reading {
    fn new(result: GateResult, detail: impl Into<String>) -> Self {
        Self { result, detail: detail.into(), evidence: None, fails_on_base: false }
    }

    fn of(passes: bool, otherwise: impl Into<String>) -> Self {
        Self::new(if passes { GateResult::Pass } else { GateResult::Fail }, otherwise)
    }
}

impl Case<'_> {
    /// Tallies the gates, cheapest first. Returns the evidence to produce next, if `may_ask` and it could matter.
    pub(super) fn check_gates(&self, approval: Option<&Approval>, may_ask: bool, tally: &mut Tally) -> Vec<Need> {
        let facts = LazyCell::new(|| facts::with_history(self.request, self.state));
        let applies = |gate: &&Gate| gate.condition.as_ref().is_none_or(|expr| expr.eval(&facts) != Ok(false));
        let gates: Vec<&Gate> = self.listed_gates().filter(applies).collect();
        for tier in 0..=2 {
            let mut needs = Vec::new();
            for gate in gates.iter().filter(|gate| cost(&gate.kind) == tier) {
                for need in self.needs_of(gate) {
                    match self.read(gate, &need, || &facts) {
                        Some(reading) => self.weigh(gate, reading, approval, tally),
                        None if may_ask => needs.push(need),
                        None => self.weigh(gate, Reading::new(GateResult::Unknown, "it has not run"), None, tally),
                    }
                }
            }
            if tally.verdict() == Verdict::Stop {
                break;
            }
            if !needs.is_empty() {
                return needs;
            }
        }
        Vec::new()
    }

    fn listed_gates(&self) -> impl Iterator<Item = &Gate> {
        let moments = self.request.moments();
        self.contract.gates.iter().filter(move |gate| {
            gate.when.iter().any(|moment| moments.contains(moment))
                && (!gate.routed || self.route.add_gates.contains(&gate.name))
        })
    }

    /// Tests judge the whole resulting tree, at each pushed tip. Scanners and reviewers judge the change.
    fn needs_of(&self, gate: &Gate) -> Vec<Need> {
        let judges_tree = matches!(gate.kind, GateKind::Command(_) | GateKind::Attested { .. });
        let mut contents: Vec<String> = match &self.request.action {
            action if let Some(landing) = action.landing() => {
                vec![if judges_tree { landing.tree } else { landing.change }.to_string()]
            }
            Action::Push(push) if judges_tree => push.refs.iter().filter_map(|update| update.new.clone()).collect(),
            Action::Push(push) => vec![push.change.to_string()],
            _ => vec![self.digest.to_string()],
        };
        contents.sort();
        contents.dedup();
        let need = |content| Need { gate: gate.name.clone(), content, contract: self.contract.digest };
        contents.into_iter().map(need).collect()
    }

    /// `None` when evidence has yet to be produced.
    fn read<'f>(&self, gate: &Gate, need: &Need, facts: impl FnOnce() -> &'f serde_json::Value) -> Option<Reading> {
        Some(match &gate.kind {
            GateKind::HumanApproval => Reading::of(false, "a person must approve"),
            GateKind::ReviewCapacity => Reading::of(self.free_panel(&[gate]).is_some(), "no reviewer has capacity"),
            GateKind::Expr(expr) => match expr.eval(facts()) {
                Ok(holds) => Reading::of(holds, format!("`{}` is false", expr.source())),
                Err(error) => Reading::new(GateResult::Unknown, error),
            },
            GateKind::Attested { by, max_age } => {
                let is_fresh = |known: &&Known| {
                    let age = self.now.duration_since(known.time);
                    !age.is_negative() && age.unsigned_abs() <= *max_age
                };
                match self.state.evidence.attested(need, by).filter(is_fresh) {
                    Some(known) => self.reading_of(known),
                    None => Reading::new(
                        GateResult::Unknown,
                        format!("{by} has not attested {} within max_age; see `assent attest`", need.content),
                    ),
                }
            }
            _ => {
                let runner = self.request.subject.run.and_then(|id| self.state.run(id)?.runner());
                self.reading_of(self.state.evidence.produced(need, runner).filter(|known| self.is_current(known))?)
            }
        })
    }

    /// An answer about files holds for as long as they are the same. Anything else is asked anew for each request.
    fn is_current(&self, known: &Known) -> bool {
        let is_about_files = self.request.action.landing().is_some() || matches!(self.request.action, Action::Push(_));
        known.id.0 >= self.attempt.position
            || (is_about_files && known.result != GateResult::Unknown && !self.request.recheck)
    }

    fn reading_of(&self, known: &Known) -> Reading {
        let is_accepted = |fingerprint: &String| self.state.accepted.contains(fingerprint);
        let standing = known.findings.iter().filter(|finding| !finding.fingerprint.as_ref().is_some_and(is_accepted));
        let standing: Vec<&str> = standing.map(|finding| finding.message.as_str()).collect();
        let all_accepted = !known.findings.is_empty() && standing.is_empty() && known.more_findings == 0;
        Reading {
            result: if known.result == GateResult::Fail && all_accepted { GateResult::Pass } else { known.result },
            detail: if standing.is_empty() { known.summary.clone() } else { some_of(&standing, 5) },
            evidence: Some(known.id),
            fails_on_base: known.fails_on_base,
        }
    }

    fn weigh(&self, gate: &Gate, reading: Reading, approval: Option<&Approval>, tally: &mut Tally) {
        let Reading { result, evidence, .. } = reading;
        let mut verdict = Verdict::Act;
        if result != GateResult::Pass {
            let (transition, note) = self.transition(gate, &reading, tally);
            let approved = approval.filter(|approval| approval.approved_by.is_some());
            let settled = approved.map_or(self.state.settled_before(self.request), |approval| &approval.gates);
            let is_settled = settled.contains(&(gate.name.clone(), result));
            if !(transition == Transition::Escalate && is_settled) {
                verdict = transition.into();
                let (code, state) = match (&gate.kind, result) {
                    (GateKind::HumanApproval, _) => (Code::ApprovalRequired, "applies"),
                    (GateKind::ReviewCapacity, _) => (Code::ReviewCapacity, "failed"),
                    (_, GateResult::Fail) => (Code::GateFailed, "failed"),
                    _ => (Code::GateUnknown, "is unknown"),
                };
                let cited = evidence.map(|id| format!(" ({id})")).unwrap_or_default();
                let detail = reading.detail.trim_end_matches('.');
                tally.object(verdict, code, format!("The gate {} {state}{cited}: {detail}.{note}", gate.name));
            }
        }
        tally.gates.push(GateOutcome { gate: gate.name.clone(), result, verdict, evidence });
    }

    /// The contract's transition, unless it leads nowhere; with a sentence when it needs one.
    fn transition(&self, gate: &Gate, reading: &Reading, tally: &mut Tally) -> (Transition, String) {
        let tries = self.state.work(self.request.subject.instruction).retries.get(&gate.name).copied().unwrap_or(0);
        match if reading.result == GateResult::Fail { gate.on_fail } else { gate.on_unknown } {
            Transition::Retry if reading.fails_on_base => {
                (Transition::Escalate, " It fails without the change too.".into())
            }
            Transition::Retry if self.request.last_try => (Transition::Escalate, String::new()),
            Transition::Retry if tries >= gate.retries => (Transition::Escalate, " Its retries are spent.".into()),
            Transition::Retry => (Transition::Retry, format!(" Retry {} of {}.", tries + 1, gate.retries)),
            Transition::Switch => match self.switch_for_gate(tally) {
                Some(next) => (Transition::Switch, format!(" Switch to {next}.")),
                None => (Transition::Stop, " Nothing eligible is left to switch to.".into()),
            },
            other => (other, String::new()),
        }
    }
}

/// 0 is answered from the state, 1 in process, 2 by a command.
fn cost(kind: &GateKind) -> u8 {
    match kind {
        GateKind::Expr(_) | GateKind::Attested { .. } | GateKind::HumanApproval | GateKind::ReviewCapacity => 0,
        GateKind::SecretScan | GateKind::TestsNotWeakened | GateKind::RoutineChange => 1,
        GateKind::Command(_) | GateKind::Review(_) => 2,
    }
}
