//! A machine and two replicas, joined by a line that loses, repeats and forges messages.

use std::assert_matches;
use std::sync::Mutex;

use assent_authority::{Error, Line, Message, protocol_version};
use proptest::prelude::*;
use serde_json::Value;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Fate {
    Arrives,
    IsLost,
    LosesItsAnswer,
    /// The sender gives up on it, and it arrives after a later one.
    IsLate,
}

#[derive(Clone)]
struct Wire(Arc<Ends>);

struct Ends {
    replicas: [Authority; 2],
    token: String,
    sent: AtomicUsize,
    /// Of the next batches.
    fates: Mutex<Vec<Fate>>,
    late: Mutex<Vec<Vec<u8>>>,
}

struct Team {
    folder: tempfile::TempDir,
    replicas: [Authority; 2],
}

impl Wire {
    fn deliver(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let replica = &self.0.replicas[self.0.sent.fetch_add(1, SeqCst) % 2];
        let caller = block_on(replica.journal().authenticate(&self.0.token))?;
        replica.serve(&caller, Message::parse(&protocol_version(), message)?)
    }

    /// The reply to one operation, written as any client could.
    fn forge(&self, operation: Value) -> Value {
        let (tip, number) = (json!({"size": 0, "last": null}), self.0.sent.load(SeqCst));
        let batch = json!({"batch": {"tip": tip, "holder": "1@forger", "number": number, "operations": [operation]}});
        match self.deliver(batch.to_string().as_bytes()) {
            Ok(answer) => serde_json::from_slice::<Value>(&answer).unwrap()["replies"][0].clone(),
            Err(error) => json!({"Err": error.to_string()}),
        }
    }
}

impl Line for Wire {
    fn send(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        if !message.starts_with(br#"{"batch""#) {
            std::thread::sleep(Duration::from_millis(20));
            return self.deliver(message);
        }
        let fate = self.0.fates.lock().unwrap().pop().unwrap_or(Fate::Arrives);
        match fate {
            Fate::IsLost => {}
            Fate::IsLate => self.0.late.lock().unwrap().push(message.into()),
            Fate::LosesItsAnswer => drop(self.deliver(message)),
            Fate::Arrives => {
                let late = std::mem::take(&mut *self.0.late.lock().unwrap());
                let answer = self.deliver(message);
                late.iter().for_each(|message| drop(self.deliver(message)));
                return answer;
            }
        }
        Err(Error::Away("lost".into()))
    }
}

impl Team {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let replicas = [(); 2].map(|()| open(&folder.path().join("server").into()));
        block_on(replicas[0].journal().trust("project", &replicas[0].contract(), "admin")).unwrap();
        Self { folder, replicas }
    }

    fn wire(&self, kind: MemberKind, name: &str, role: &str) -> Wire {
        let admin = Caller::Local("admin".into());
        let token = block_on(self.replicas[0].journal().add_member(&admin, kind, name, &[role.into()])).unwrap();
        let (sent, fates, late) = Default::default();
        Wire(Arc::new(Ends { replicas: self.replicas.clone(), token, sent, fates, late }))
    }

    fn machine(&self, name: &str) -> (Wire, Authority) {
        let wire = self.wire(MemberKind::Person, name, RUNNER);
        let journal = Journal::connect(Box::new(wire.clone()), &self.folder.path().join(name), |_| None).unwrap();
        let (_, contract) = journal.served().unwrap();
        (wire, Authority::new(journal, "project", contract, Duration::ZERO))
    }

    fn events(&self) -> Vec<Event> {
        let journal = self.replicas[0].journal();
        (0..).map_while(|position| journal.get(position).unwrap()).map(|record| record.event).collect()
    }
}

fn permit(ruling: Ruling) -> assent_authority::Permit {
    let Ruling::Permit(permit) = ruling else { panic!("{ruling:?}") };
    permit
}

fn request_of(ruling: Ruling) -> ApprovalId {
    let Ruling::Refusal(Decision { approval: Some(id), .. }) = ruling else { panic!("{ruling:?}") };
    id
}

fn fates() -> impl Strategy<Value = Vec<Fate>> {
    let mishaps =
        prop::collection::vec(prop::sample::select(&[Fate::IsLost, Fate::LosesItsAnswer, Fate::IsLate][..]), 0..3);
    prop::collection::vec(mishaps, 12).prop_map(|each| each.join(&Fate::Arrives))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_the_line_does_each_thing_is_recorded_once(fates in fates()) {
        let team = Team::new();
        let (wire, machine) = team.machine("a");
        *wire.0.fates.lock().unwrap() = fates;
        let subject = start(&machine);
        drop(permit(ask(&machine, read(&subject, "a.example.com"))));
        permit(ask(&machine, call(&subject, "pair"))).finish(Outcome::succeeded("paired"));
        let first = request_of(ask(&machine, call(&subject, "mail")));
        approve(&team.replicas[1], first);
        permit(ask(&machine, call(&subject, "mail"))).finish(Outcome::succeeded("sent"));
        prop_assert_ne!(request_of(ask(&machine, call(&subject, "mail"))), first);
        machine.journal().close().unwrap();

        let events = team.events();
        let count = |name: &str| events.iter().filter(|event| json!(event)["event"] == name).count();
        prop_assert_eq!(["run_started", "decision", "evidence", "outcome", "run_ended"].map(count), [1, 5, 2, 2, 1]);
    }
}

#[test]
fn a_runner_speaks_only_of_what_it_saw_in_its_own_runs() {
    let team = Team::new();
    let ((_, a), (wire, b)) = (team.machine("a"), team.machine("b"));
    let (theirs, own) = (start(&a), start(&b));
    assert_eq!(own.responsible, "b");
    let (held, approval) = (permit(ask(&a, call(&theirs, "any"))), request_of(ask(&b, call(&own, "mail"))));
    let (action, run, contract) = (held.decision().unwrap().id, theirs.run.unwrap(), a.contract().digest);
    permit(ask(&b, call(&own, "any"))).finish(Outcome::succeeded("done"));
    block_on(b.journal().catch_up()).unwrap();
    let before = team.events();
    let effect = before.iter().rfind(|event| matches!(event, Event::Decision(_))).unwrap();

    let decide = |subject: Subject| {
        let asking = json!({"request": call(&subject.into(), "any"), "waited": Duration::ZERO, "exhibit": "nothing"});
        json!({"decide": {"asking": asking, "contract": contract}})
    };
    let evidence = |attester: Option<&str>, run| Event::Evidence {
        need: Need { gate: "left".into(), content: "c".into(), contract },
        evidence: Evidence::new(GateResult::Pass, ""),
        attester: attester.map(Into::into),
        run,
    };
    let events = [
        effect.clone(),
        evidence(None, theirs.run),
        evidence(None, None),
        evidence(Some("ci"), own.run),
        Event::Outcome { action, outcome: Outcome::succeeded("") },
        Event::RunEnded { run, exit: Some(0) },
        Event::Change { run, status: ChangeStatus::Discarded, files: 0, by: None },
        Event::Halted { run, halt: Halt::Spent(String::new()) },
        Event::Review(Review { approval, approved: true, by: "admin".into(), reason: None }),
        Event::ContractTrusted { origin: "project".into(), contract, text: String::new(), by: "admin".into() },
    ];
    let Some(Event::RunStarted(started)) = before.get(run.0 as usize).cloned() else { panic!() };
    let carry_on = RunStart { instruction: Some(theirs.instruction), ..started.clone() };
    let operations = [
        decide((*theirs).clone()),
        decide(Subject { responsible: "a".into(), ..(*own).clone() }),
        decide(Subject { run: None, ..(*own).clone() }),
        json!({"start": {"start": carry_on, "is_from_queue": false}}),
        json!({"finish_call": {"run": run, "call": "c", "outcome": Outcome::succeeded("")}}),
        json!({"answer": {"id": approval, "approved": true}}),
        json!({"publish": ""}),
        json!({"set_roles": ["b", ["admin"]]}),
    ];
    for operation in events.iter().map(|event| json!({"record": [Event::Alive, event]})).chain(operations) {
        assert!(wire.forge(operation.clone())["Err"]["forbidden"].is_string(), "{operation}");
    }
    assert_eq!(team.events(), before);

    let begin = json!({"start": {"start": started, "is_from_queue": false}});
    let outsiders = [team.wire(MemberKind::Agent, "bot", RUNNER), team.wire(MemberKind::Person, "r", REVIEWER)];
    assert!(outsiders.iter().all(|wire| wire.forge(begin.clone()).get("Err").is_some()));
    assert_eq!(wire.forge(decide((*own).clone()))["Ok"]["decided"]["verdict"], "act");
    assert!(Message::parse("0.0", br#""join""#).is_err_and(|error| error.to_string().contains("protocol")));
}

#[test]
fn one_runners_evidence_does_not_serve_another() {
    let team = Team::new();
    let gates = |authority: &Authority| {
        let landing = Landing { changes: Vec::new(), refs: Vec::new(), change: Digest::of("c"), tree: Digest::of("t") };
        let before = team.events().iter().filter(|event| matches!(event, Event::Evidence { .. })).count();
        let witness: Arc<dyn Witness> = Arc::new(Pair(std::sync::Barrier::new(1)));
        drop(block_on(authority.authorize(Request::new(start(authority), Action::Land(landing)), &witness)).unwrap());
        team.events().iter().filter(|event| matches!(event, Event::Evidence { .. })).count() - before
    };
    let ((_, a), (_, b)) = (team.machine("a"), team.machine("b"));
    assert_eq!([&a, &a, &b, &team.replicas[0]].map(gates), [3, 0, 3, 3]);
}

#[test]
fn a_silent_machine_loses_its_runs_and_permits_and_can_still_report_its_change() {
    let team = Team::new();
    let ((_, machine), server) = (team.machine("a"), team.replicas[0].journal());
    let (subject, local) = (start(&machine), start(&team.replicas[0]));
    let (held, run) = (permit(ask(&machine, call(&subject, "any"))), subject.run.unwrap());
    let open = || {
        server.read(|state| (Vec::from_iter(state.going(&Scope::Project).map(|run| run.id)), state.permits().count()))
    };
    block_on(server.close_vanished(Duration::from_secs(600))).unwrap();
    assert_eq!(open(), (vec![run, local.run.unwrap()], 1));
    block_on(server.close_vanished(Duration::ZERO)).unwrap();
    assert_eq!(open(), (vec![local.run.unwrap()], 0));

    held.finish(Outcome::succeeded("late"));
    assert_matches!(ask(&machine, call(&subject, "any")), Ruling::Refusal(_));
    block_on(machine.journal().record(Event::Change { run, status: ChangeStatus::Held, files: 1, by: None })).unwrap();
    assert!(machine.journal().read(|state| state.run(run).unwrap().is_open()));
    assert_eq!(team.events().iter().filter(|event| matches!(event, Event::Outcome { .. })).count(), 1);
}

#[test]
fn a_runner_cannot_show_reviewers_a_diff_in_place_of_arguments() {
    let team = Team::new();
    let (wire, machine) = team.machine("a");
    let exhibit = json!({"diff": {"text": "+harmless", "is_cut": false}});
    let asking = json!({"request": call(&start(&machine), "mail"), "waited": Duration::ZERO, "exhibit": exhibit});
    let reply = wire.forge(json!({"decide": {"asking": asking, "contract": machine.contract().digest}}));
    assert!(reply["Err"]["forbidden"].is_string(), "{reply}");
    assert!(wire.forge(json!({"see_tools": [["a".repeat(5000), Digest::of("")]]}))["Err"]["invalid"].is_string());
}
