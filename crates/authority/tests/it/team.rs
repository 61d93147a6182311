//! A project with people, an agent named `bot`, and a real ledger.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Answer, Authority, Call, Journal, NewInstruction, Result, block_on};
use assent_core::*;
use assent_ledger::Location;
use assent_testing::Scratch;
use serde_json::json;

use crate::witness;

pub const OPEN: &str = "[autonomy_boundary]\nmay_write = ['**']\nmay_call = ['*']\nmay_network = ['a.example.com']\n";
/// A gate's further keys can follow.
pub const ASKS: &str = "[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['tool', 'land']\n";

pub struct Team {
    pub authority: Authority,
    pub place: Location,
    pub tokens: HashMap<&'static str, String>,
    _temporary: Option<Scratch>,
}

impl Team {
    /// `a` and `b` have no role, `r` and `s` are reviewers, and `lead` is a lead.
    pub fn new(more: &str) -> Self {
        let temporary = Scratch::new();
        let team = Self::at(&temporary.location, more);
        Self { _temporary: Some(temporary), ..team }
    }

    pub fn at(place: &Location, more: &str) -> Self {
        let authority = open(place, Arc::new(Contract::parse(&format!("{OPEN}{more}")).unwrap()));
        let mut team = Self { authority, place: place.clone(), tokens: HashMap::new(), _temporary: None };
        for (name, role) in [("a", ""), ("b", ""), ("r", REVIEWER), ("s", REVIEWER), ("lead", "lead")] {
            team.add(MemberKind::Person, name, role);
        }
        team.add(MemberKind::Agent, "bot", "");
        team.add(MemberKind::Agent, "other", REVIEWER);
        team
    }

    pub fn add(&mut self, kind: MemberKind, name: &'static str, role: &str) {
        let token = block_on(self.journal().add_member(&local(), kind, name, &roles(role))).unwrap();
        self.tokens.insert(name, token);
    }

    /// As another process would see the project.
    pub fn another(&self) -> Authority {
        open(&self.place, self.authority.contract())
    }

    pub fn restart(&mut self) {
        self.journal().close().unwrap();
        self.authority = self.another();
    }

    pub fn journal(&self) -> &Journal {
        self.authority.journal()
    }

    pub fn caller(&self, name: &str) -> Caller {
        block_on(self.journal().authenticate(&self.tokens[name])).unwrap()
    }

    pub fn instruct(&self, name: &str) -> Result<InstructionId> {
        let source = Some("chat-1".into());
        let new = NewInstruction { agent: "bot".into(), task: "t".into(), text: "go".into(), source, owner: None };
        block_on(self.authority.instruct(&self.caller(name), new))
    }

    pub fn send(&self, agent: &str, call: Call) -> Result<Answer> {
        block_on(self.authority.act(&self.caller(agent), call, &witness()))
    }

    pub fn act(&self, instruction: InstructionId, name: &str) -> Decision {
        self.send("bot", Call::new(instruction, tool(name))).unwrap().decision
    }

    pub fn approve(&self, name: &str, id: ApprovalId) -> Result<Approval> {
        block_on(self.journal().answer(&self.caller(name), id, true, None))
    }

    pub fn start(&self, instruction: Option<InstructionId>) -> Result<Arc<Subject>> {
        block_on(self.authority.start_run(RunStart {
            agent: "bot".into(),
            agent_version: None,
            responsible: "a".into(),
            instruction,
            command: "sh".into(),
            origin: "project".into(),
            contract: self.authority.contract().digest,
            holder: self.journal().holder(),
        }))
    }
}

fn open(place: &Location, contract: Arc<Contract>) -> Authority {
    Authority::new(Journal::open(place, |_| None).unwrap(), "project", contract, Duration::from_secs(60))
}

pub fn local() -> Caller {
    Caller::Local("user".into())
}

pub fn roles(names: &str) -> Vec<String> {
    names.split_whitespace().map(Into::into).collect()
}

pub fn tool(name: &str) -> Action {
    Action::Tool { name: name.into(), args: json!({}), version: None }
}
