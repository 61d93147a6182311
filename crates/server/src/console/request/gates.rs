//! Why a request is held: each gate's result, with findings that lead into the diff.

use assent_audit::Tone;
use assent_audit::trace::{Examined, Question};
use assent_core::{Event, Evidence, GateResult};
use maud::{Html, html};

use crate::console::diff::Shown;
use crate::console::icons::Icon;
use crate::console::text::{chip, class, count, lines, safe, with_code};
use crate::console::view::View;
use crate::problem::Result;

const LISTED_FINDINGS: usize = 6;
const LOCATED_FINDINGS: usize = 200;
const OUTPUT_LINES: usize = 10;

pub struct Gates<'a> {
    question: &'a Question,
    unmet: Vec<(&'a Examined, Option<Evidence>)>,
}

impl<'a> Gates<'a> {
    pub fn read(view: &View, question: &'a Question) -> Result<Self> {
        let with_evidence = |gate: &'a Examined| {
            let record = gate.id.map(|id| view.app.journal().get(id.0)).transpose()?.flatten();
            Ok(match record.map(|record| record.event) {
                Some(Event::Evidence { evidence, .. }) => (gate, Some(evidence)),
                _ => (gate, None),
            })
        };
        let unmet = question.gates.iter().filter(|gate| gate.result != GateResult::Pass).map(with_evidence);
        Ok(Self { question, unmet: unmet.collect::<Result<_>>()? })
    }

    /// The findings that are about a row of the diff, with that row.
    pub fn located(&self, shown: &Shown) -> Vec<(usize, &str)> {
        let evidence = self.unmet.iter().filter_map(|(_, evidence)| evidence.as_ref());
        let findings = evidence.flat_map(|evidence| evidence.findings.iter().take(LOCATED_FINDINGS));
        findings.filter_map(|one| Some((shown.diff.locate(&one.message)?, place_and_rest(&one.message).1))).collect()
    }

    pub fn render(&self, view: &View, shown: Option<&Shown>) -> Html {
        let Question { id, gates, reasons, .. } = self.question;
        let is_told = |reason: &&String| {
            reason.ends_with(&format!("assent approve {id}")) || gates.iter().any(|one| is_about(reason, &one.gate))
        };
        let passed: Vec<_> = gates.iter().filter(|gate| gate.result == GateResult::Pass).collect();
        html! {
            h2 { "Why it was held" }
            ul.gates.card {
                @for (gate, evidence) in &self.unmet { (self.unmet(view, gate, evidence.as_ref(), shown)) }
                @for reason in reasons.iter().filter(|reason| !is_told(reason)) {
                    li.doubtful { (Icon::Of(Tone::Doubtful)) p { (with_code(reason)) } }
                }
                @if !passed.is_empty() {
                    li.good {
                        (Icon::Of(Tone::Good))
                        p.passed {
                            span.quiet { "Passed" }
                            @for gate in passed {
                                @match gate.id {
                                    Some(id) => a href=(view.link_to(&id.to_string())) { (safe(&gate.gate)) },
                                    None => span { (safe(&gate.gate)) },
                                }
                            }
                        }
                    }
                }
            }
        }
    }

    fn unmet(&self, view: &View, gate: &Examined, evidence: Option<&Evidence>, shown: Option<&Shown>) -> Html {
        let findings = evidence.map_or(&[][..], |evidence| &evidence.findings);
        let reason = self.question.reasons.iter().find(|reason| is_about(reason, &gate.gate));
        let (tone, word) = tone_of(gate);
        html! {
            li class=(class(tone)) {
                (Icon::Of(tone))
                div {
                    p.gate-name {
                        strong { (safe(&gate.gate)) } (chip(tone, word)) @if let Some(id) = gate.id { (view.cite(id)) }
                    }
                    @if let Some(reason) = reason.filter(|_| findings.is_empty()) {
                        p.sentence { (with_code(reason.split_once(": ").map_or(reason.as_str(), |(_, why)| why))) }
                    }
                    @for finding in findings.iter().take(LISTED_FINDINGS) {
                        @match shown.and_then(|shown| Some(shown.link(shown.diff.locate(&finding.message)?))) {
                            Some(link) => {
                                @let (place, rest) = place_and_rest(&finding.message);
                                p { a.place href=(link) { (safe(place.unwrap_or("Show"))) } " " (with_code(rest)) }
                            }
                            None => p { (with_code(&finding.message)) },
                        }
                    }
                    @if let Some(id) = gate.id.filter(|_| findings.len() > LISTED_FINDINGS) {
                        p {
                            a href=(view.link_to(&id.to_string())) { "All " (count(findings.len() as u64, "finding")) }
                        }
                    }
                    @if let Some(text) =
                        evidence.map(|evidence| evidence.output.trim()).filter(|text| !text.is_empty()) {
                        @let start = text.rmatch_indices('\n').nth(OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
                        details open[findings.is_empty()] {
                            summary { @if start > 0 { "The end of its output" } @else { "Its output" } }
                            (output(&text[start..]))
                        }
                    }
                }
            }
        }
    }
}

/// A gate that asks for a person has not found anything wrong.
pub fn tone_of(gate: &Examined) -> (Tone, &'static str) {
    match gate.result {
        GateResult::Pass => (Tone::Good, "pass"),
        _ if gate.verdict == assent_core::Verdict::Act => (Tone::Good, "settled by a person"),
        _ if gate.gate == "human_approval" => (Tone::Doubtful, "needs a person"),
        GateResult::Fail => (Tone::Bad, "fail"),
        GateResult::Unknown => (Tone::Doubtful, "unknown"),
    }
}

/// A program's output, without the codes of its colours.
pub fn output(text: &str) -> Html {
    let mut pieces = text.split("\u{1b}[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => plain += rest,
            None => plain.extend(["\u{1b}[", piece]),
        }
    }
    html! { pre.output { (lines(&plain)) } }
}

fn is_about(reason: &str, gate: &str) -> bool {
    reason.starts_with(&format!("The gate {gate} "))
}

fn place_and_rest(finding: &str) -> (Option<&str>, &str) {
    finding.split_once(": ").map_or((None, finding), |(place, rest)| (Some(place), rest))
}
