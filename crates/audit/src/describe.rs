//! Records in words, for the terminal and the console alike. Whoever shows them must make their text safe.

use std::fmt::Display;

use assent_core::text::{count, shorten};
use assent_core::{
    Decided, Dispatch, Event, GateResult, Member, MemberKind, Order, Outcome, OutcomeStatus, Record, Scope, Verdict,
};

use self::Tone::{Bad, Doubtful, Good, Plain};

/// What a record says: of which thing, in a word, and in a line.
pub struct Line {
    pub id: String,
    pub tone: Tone,
    pub word: String,
    pub text: String,
    /// Its reasons, or its first findings.
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Act => Good,
            Verdict::Stop => Bad,
            _ => Doubtful,
        }
    }
}

/// A record about nothing that has an id goes by its number.
pub fn describe(Record { seq, event, via, .. }: &Record) -> Line {
    let runner = via.as_ref().map(|via| &via.member);
    let line = |id: &dyn ToString, tone, word: &dyn ToString, text| Line {
        id: id.to_string(),
        tone,
        word: word.to_string(),
        text,
        details: details(event).into_iter().cloned().collect(),
    };
    let good_if = |is_good| if is_good { Good } else { Bad };
    match event {
        Event::ContractTrusted { origin, contract, by, .. } => {
            line(seq, Plain, &"trusted", format!("contract {contract:.12} ({origin}), by {by}"))
        }
        Event::RunStarted(start) => {
            let (command, on) = (shorten(&start.command, 120), after(" on ", start.instruction));
            line(&format!("r{seq}"), Plain, &"started", format!("{command} for {}{on}", start.responsible))
        }
        Event::RunEnded { run, exit } => {
            let text = exit.map_or("without finishing".into(), |code| format!("with exit code {code}"));
            line(run, Plain, &"ended", text)
        }
        Event::Change { run, status, files, by } => {
            line(run, Plain, status, count(*files, "file") + &after(", by ", by.as_ref()))
        }
        Event::Decision(decided) => {
            let decision = &decided.decision;
            line(&decision.id, decision.verdict.into(), &decision.verdict, action_text(decided))
        }
        Event::Outcome { action, outcome } => {
            line(action, good_if(outcome.status == OutcomeStatus::Succeeded), &outcome.status, outcome_text(outcome))
        }
        Event::Evidence { need, evidence, attester, .. } => {
            let by = after(", says ", attester.as_ref().or(runner));
            let text = format!("{} on {:.12}: {}{by}", need.gate, need.content, evidence.summary);
            line(&format!("e{seq}"), good_if(evidence.result == GateResult::Pass), &evidence.result, text)
        }
        Event::Exhibit { approval, diff, is_cut } => {
            let part = if *is_cut { "the beginning of a diff" } else { "a diff" };
            line(approval, Plain, &"shown", format!("{part}, {}", count(diff.lines().count(), "line")))
        }
        Event::Alive => line(seq, Plain, &"alive", after("a machine of ", runner)),
        Event::Dispatch(dispatch) => {
            let (tone, text) = match dispatch {
                Dispatch { failure: Some(failure), .. } => (Doubtful, failure.clone()),
                Dispatch { claim: true, .. } => (Plain, "a server begins to send".into()),
                Dispatch { exported: Some(position), .. } => (Plain, format!("done up to record {position}")),
                Dispatch { sent, .. } if sent.is_empty() => (Plain, "waits for notices".into()),
                Dispatch { sent, .. } => (Plain, format!("took {}", count(sent.len(), "notice"))),
            };
            line(seq, tone, &"dispatch", format!("{}: {text}", dispatch.sink))
        }
        Event::Review(review) => {
            let word = if review.approved { "approved" } else { "rejected" };
            line(&review.approval, good_if(review.approved), &word, format!("by {}", review.by))
        }
        Event::FindingAccepted { fingerprint, by, .. } => {
            line(seq, Doubtful, &"accepted", format!("the finding {fingerprint}, by {by}"))
        }
        Event::Member { member, by } => {
            let word = if member.token_hash.is_some() { "member" } else { "removed" };
            line(seq, Plain, &word, format!("{}, by {by}", member_text(member)))
        }
        Event::Access(access) => line(seq, Plain, &"access", access.to_string()),
        Event::Instructed(given) => {
            let (text, from) = (shorten(&given.text, 120), after(", from ", given.source.as_ref()));
            let to = format!("{} to {} on {}{from}", given.responsible, given.agent, given.task);
            line(&format!("i{seq}"), Plain, &"queued", format!("by {to}: {text}"))
        }
        Event::Instruction { instruction, status, by, .. } => line(instruction, Plain, status, format!("by {by}")),
        Event::Brake(brake) => {
            let (tone, word) = match brake.order {
                Order::Pause => (Doubtful, "paused"),
                Order::Resume => (Good, "resumed"),
                Order::Stop => (Bad, "stopped"),
            };
            let id: &dyn ToString = if let Scope::Run(run) = &brake.scope { run } else { seq };
            line(id, tone, &word, format!("{}, by {}", brake.scope, brake.by))
        }
        Event::Halted { run, halt } if halt.is_final() => line(run, Bad, &"halted", halt.to_string()),
        Event::Halted { run, halt } => line(run, Doubtful, &"frozen", halt.to_string()),
        Event::Clock => line(seq, Plain, &"clock", "a request has expired, or the clock was set back".into()),
        Event::ToolSeen { tool, definition } => {
            line(seq, Plain, &"listed", format!("the tool {tool}, with definition {definition:.12}"))
        }
        Event::ToolAccepted { tool, definition, by } => {
            line(seq, Doubtful, &"accepted", format!("definition {definition:.12} of the tool {tool}, by {by}"))
        }
    }
}

fn details(event: &Event) -> Vec<&String> {
    match event {
        Event::Decision(decided) => decided.decision.reasons.iter().collect(),
        Event::Evidence { evidence, .. } => evidence.findings.iter().take(10).map(|one| &one.message).collect(),
        Event::Review(review) => review.reason.iter().collect(),
        Event::FindingAccepted { reason, .. } | Event::Instruction { reason, .. } => reason.iter().collect(),
        Event::Brake(brake) => brake.reason.iter().collect(),
        _ => Vec::new(),
    }
}

fn action_text(Decided { request, decision, .. }: &Decided) -> String {
    let subject = &request.subject;
    let outside = subject.run.is_none().then(|| format!("{} on {}", subject.agent, subject.instruction));
    [
        request.action.to_string(),
        after(" with ", request.credential.as_ref()),
        after(" on ", decision.approval.filter(|_| decision.verdict == Verdict::Act)),
        after(", by the gate ", subject.gate.as_ref()),
        after(", by the MCP server ", subject.server.as_ref()),
        after(", asked by ", outside),
        after(", as ", request.reported.as_ref().map(|_| "the agent reports")),
    ]
    .concat()
}

fn outcome_text(Outcome { detail, usage, .. }: &Outcome) -> String {
    let detail = detail.as_deref().unwrap_or_default();
    let tokens = usage.map(|usage| count(usage.total() as usize, "token"));
    format!("{}{}", shorten(detail, 200), after(if detail.is_empty() { "" } else { ", " }, tokens))
}

fn member_text(Member { name, kind, roles, token_hash, on_duty, .. }: &Member) -> String {
    let is_person = *kind == MemberKind::Person;
    let roles = Some(roles.iter().cloned().collect::<Vec<_>>().join(" and ")).filter(|roles| !roles.is_empty());
    let off_duty = if is_person && token_hash.is_some() && !on_duty { ", off duty" } else { "" };
    format!("the {} {name}{}{off_duty}", if is_person { "person" } else { "agent" }, after(" as ", roles))
}

fn after(opening: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{opening}{value}")).unwrap_or_default()
}
