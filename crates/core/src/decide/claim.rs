//! Do the records that a report cites back its claim to be complete?

use super::{Case, Tally};
use crate::state::between;
use crate::state::clock::is_ahead;
use crate::text::shorten;
use crate::{Action, ActionId, Code, EvidenceId, Report, Verdict};

const CITATION_LIMIT: usize = 100;

impl Case<'_> {
    pub(super) fn check_claim(&self, tally: &mut Tally) {
        let Action::Report(report) = &self.request.action else { return };
        let verdict = if self.request.last_try { Verdict::Stop } else { Verdict::Retry };
        if report.evidence.len() > CITATION_LIMIT {
            let text = format!("A report can cite at most {CITATION_LIMIT} records.");
            return tally.object(verdict, Code::ClaimUnsupported, text);
        }
        for id in &report.evidence {
            if let Some(flaw) = self.flaw(id.trim(), report) {
                let id = shorten(id, 40);
                let text = format!(
                    "The cited record {id} {flaw}; do that step again and cite the new one, or report that you are blocked."
                );
                tally.object(verdict, Code::ClaimUnsupported, text);
            }
        }
    }

    fn flaw(&self, id: &str, report: &Report) -> Option<&'static str> {
        let work = self.state.work(self.request.subject.instruction);
        let ended = match (id.parse::<ActionId>(), id.parse::<EvidenceId>()) {
            (Ok(id), _) => work.ended(id.0).filter(|ended| ended.content.is_none()),
            (_, Ok(id)) => work.ended(id.0).filter(|ended| ended.content.is_some()),
            _ => return Some("is not an id like a12 or e15"),
        };
        let Some(ended) = ended else {
            return Some("is no recent action with an outcome, or evidence, of this instruction");
        };
        let is_other_content = ended
            .content
            .as_ref()
            .zip(report.landing.as_ref())
            .is_some_and(|(content, now)| ![now.tree, now.change].iter().any(|one| one.to_string() == *content));
        let is_overtaken =
            ended.changes.is_some_and(|changes| changes != work.changes || work.has_changed(self.request.workspace));
        if !ended.succeeded {
            Some("did not succeed")
        } else if is_other_content || is_overtaken {
            Some("is from before the workspace last changed")
        } else if between(ended.time, self.now) > self.contract.report_max_age || is_ahead(ended.time, self.now) {
            Some("is older than reports.max_age")
        } else {
            None
        }
    }
}
