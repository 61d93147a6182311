//! What a notice says, in any format. It is made from records alone, so every attempt says the same.

use assent_core::{
    ApprovalId, ApprovalStatus, Digest, Event, InstructionId, Notice, Order, Record, RunId, Scope, Topic,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::App;
use crate::operations::post::Failure;

#[derive(Serialize)]
pub struct Message {
    #[serde(skip)]
    pub id: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub timestamp: Timestamp,
    pub data: Data,
}

#[derive(Default, Serialize)]
pub struct Data {
    pub project: String,
    pub record: Option<u64>,
    /// Fixed words and ids. Nothing in it comes from an agent or a person.
    pub title: String,
    pub url: Option<String>,
    pub approval: Option<ApprovalId>,
    pub run: Option<RunId>,
    pub instruction: Option<InstructionId>,
    pub agent: Option<String>,
    pub responsible: Option<String>,
    pub by: Option<String>,
    pub action: Option<String>,
    pub reasons: Vec<String>,
    pub expires: Option<Timestamp>,
}

impl Message {
    pub fn test() -> Self {
        let timestamp = Timestamp::now();
        let data = Data { title: "This is a test notice from Assent".into(), ..Data::default() };
        Self { id: id(timestamp.to_string().as_bytes(), ""), kind: "test", timestamp, data }
    }

    pub fn of(app: &App, notice: &Notice) -> Result<Self, Failure> {
        let get = |position| match app.journal().get(position) {
            Ok(Some(record)) => Ok(record),
            _ => Err(Failure::other(format_args!("record {position} cannot be read from the ledger"))),
        };
        let record = get(notice.position)?;
        let mut data = Data { project: app.name().into(), record: Some(record.seq), ..Data::default() };
        match &record.event {
            Event::Review(review) => data.take_subject(&get(review.approval.0)?),
            Event::Outcome { action, .. } => data.take_subject(&get(action.0)?),
            Event::Halted { run, .. } => data.take_subject(&get(run.0)?),
            _ => data.take_subject(&record),
        }
        let (kind, title) = data.take_news(&notice.topic, &record.event);
        let page = match (data.approval, data.run) {
            (Some(approval), _) => format!("approvals/{approval}"),
            (_, Some(run)) => format!("runs/{run}"),
            _ => String::new(),
        };
        data.url = Some(format!("{}/p/{}/{page}", app.projects().url(), app.name()));
        data.title = title;
        let id = id(&record.encode().map_err(Failure::other)?, app.name());
        Ok(Self { id, kind, timestamp: record.time, data })
    }
}

fn id(record: &[u8], project: &str) -> String {
    format!("msg_{:.32}", Digest::of_parts([project.as_bytes(), record]))
}

impl Data {
    fn take_subject(&mut self, record: &Record) {
        match &record.event {
            Event::Decision(decided) => {
                let subject = &decided.request.subject;
                (self.agent, self.responsible) = (Some(subject.agent.clone()), Some(subject.responsible.clone()));
                (self.run, self.instruction) = (subject.run, Some(subject.instruction));
                self.action = Some(decided.request.action.to_string());
            }
            Event::RunStarted(start) => {
                (self.agent, self.responsible) = (Some(start.agent.clone()), Some(start.responsible.clone()));
                (self.run, self.instruction) = (Some(RunId(record.seq)), start.instruction);
            }
            _ => {}
        }
    }

    /// Gives the notice's type and title.
    fn take_news(&mut self, topic: &Topic, event: &Event) -> (&'static str, String) {
        match (topic, event) {
            (Topic::LoopTripped(why), _) => {
                self.reasons = vec![why.clone()];
                ("loop.tripped", "A loop breaker tripped".into())
            }
            (Topic::Opened, Event::Decision(decided)) => {
                let (decision, id) = (&decided.decision, ApprovalId(decided.decision.id.0));
                (self.approval, self.expires, self.reasons) = (Some(id), decision.expires, decision.reasons.clone());
                ("approval.opened", format!("Request {id} needs a review"))
            }
            (Topic::Answered(status), Event::Review(review)) => {
                let id = review.approval;
                (self.approval, self.by) = (Some(id), Some(review.by.clone()));
                self.reasons.extend(review.reason.clone());
                match status {
                    _ if !review.approved => ("approval.rejected", format!("Request {id} was rejected")),
                    ApprovalStatus::Approved => ("approval.approved", format!("Request {id} was approved")),
                    _ => ("approval.voted", format!("Request {id} has an approval, and needs more")),
                }
            }
            (_, Event::Brake(brake)) => {
                self.by = Some(brake.by.clone());
                self.reasons.extend(brake.reason.clone());
                let whom = match &brake.scope {
                    Scope::Project => "The project".into(),
                    Scope::Run(run) => format!("Run {}", self.run.insert(*run)),
                    Scope::Agent(name) => {
                        self.agent = Some(name.clone());
                        "An agent".into()
                    }
                };
                match brake.order {
                    Order::Pause => ("brake.paused", format!("{whom} was paused")),
                    Order::Resume => ("brake.resumed", format!("{whom} was resumed")),
                    Order::Stop => ("brake.stopped", format!("{whom} was stopped")),
                }
            }
            (_, spent) => {
                match spent {
                    Event::Decision(decided) => self.reasons.clone_from(&decided.decision.reasons),
                    Event::Halted { halt, .. } => self.reasons.push(halt.to_string()),
                    _ => {}
                }
                ("budget.spent", "A budget is spent".into())
            }
        }
    }
}
