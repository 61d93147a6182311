#![allow(clippy::unwrap_used, clippy::panic)]

mod brake;
mod model;
mod outages;
mod people;
mod remote;
mod team;

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use assent_authority::{Authority, Journal, Ruling, Witness, block_on};
use assent_core::contract::Gate;
use assent_core::*;
use assent_ledger::{Ledger, Location, Pins};
use assent_testing::Scratch;
use serde_json::json;

assent_testing::also_on_postgres!(
    a_permit_exists_only_once_its_decision_is_stored_and_the_record_has_no_secret,
    a_burst_of_read_only_calls_keeps_its_order_and_an_effect_among_them_is_stored_first,
    one_approval_gives_one_permit_however_many_writers_race_for_it,
    a_waiting_action_goes_on_when_another_process_approves,
    a_record_that_the_state_shows_can_be_fetched_while_it_is_being_committed,
    approving_twice_is_recorded_once,
    independent_gates_run_at_the_same_time,
    every_read_is_recorded_and_a_reopened_journal_has_the_same_state,
    a_newly_trusted_contract_reaches_a_running_authority,
);

const CONTRACT: &str = "[autonomy_boundary]\nmay_call = ['*']\nmay_network = ['a.example.com']
    [[mandatory_gates]]\nname = 'human_approval'\nwhen = ['tool']\nif = \"action.name == 'mail'\"
    [[mandatory_gates]]\nname = 'left'\nrun = 'x'\nwhen = ['tool']\nif = \"action.name == 'pair'\"
    [[mandatory_gates]]\nname = 'right'\nrun = 'x'\nwhen = ['tool']\nif = \"action.name == 'pair'\"";

/// Passes only once two gates are examining at the same time.
struct Pair(std::sync::Barrier);

impl Witness for Pair {
    fn examine(&self, _: &Gate, _: &str, _: &Request) -> Evidence {
        self.0.wait();
        Evidence::new(GateResult::Pass, "met")
    }
}

fn witness() -> Arc<dyn Witness> {
    Arc::new(Pair(std::sync::Barrier::new(2)))
}

fn open(place: &Location) -> Authority {
    let journal = Journal::open(place, |text| text.contains("hunter").then(|| "[redacted]".into())).unwrap();
    Authority::new(journal, "project", Arc::new(Contract::parse(CONTRACT).unwrap()), Duration::from_secs(60))
}

fn start(authority: &Authority) -> Arc<Subject> {
    let start = RunStart {
        agent: "sh".into(),
        agent_version: None,
        responsible: "a".into(),
        instruction: None,
        command: "sh".into(),
        origin: "project".into(),
        contract: authority.contract().digest,
        holder: authority.journal().holder(),
    };
    block_on(authority.start_run(start)).unwrap()
}

fn call(subject: &Arc<Subject>, name: &str) -> Request {
    Request::new(subject.clone(), Action::Tool { name: name.into(), args: json!({"word": "hunter"}), version: None })
}

fn read(subject: &Arc<Subject>, host: &str) -> Request {
    let url = format!("https://{host}/");
    Request::new(subject.clone(), Action::Http { method: "GET".into(), url, body: None, reading: false })
}

fn ask(authority: &Authority, request: Request) -> Ruling {
    block_on(authority.authorize(request, &witness())).unwrap()
}

fn approve(authority: &Authority, approval: ApprovalId) {
    block_on(authority.journal().review(Review { approval, approved: true, by: "a".into(), reason: None })).unwrap();
}

fn stored(place: &Location) -> Vec<String> {
    let ledger = Ledger::open_existing(place).unwrap();
    (0..ledger.size().unwrap()).map(|index| String::from_utf8(ledger.get(index).unwrap().unwrap()).unwrap()).collect()
}

#[test]
fn a_permit_exists_only_once_its_decision_is_stored_and_the_record_has_no_secret() {
    let place = Scratch::new();
    let authority = open(&place.location);
    let request = call(&start(&authority), "a");
    let Ruling::Permit(permit) = ask(&authority, request.clone()) else { panic!() };
    let record = &stored(&place.location)[permit.decision().unwrap().id.0 as usize];
    assert!(record.contains(r#""verdict":"act""#) && !record.contains("hunter"), "{record}");
    assert_eq!(permit.action(), &request.action);
    drop(permit);
    authority.journal().close().unwrap();
    assert_eq!(stored(&place.location).iter().filter(|record| record.contains("indeterminate")).count(), 1);
    assert!(block_on(authority.authorize(read(&request.subject, "a.example.com"), &witness())).is_err());
}

#[test]
fn a_burst_of_read_only_calls_keeps_its_order_and_an_effect_among_them_is_stored_first() {
    let place = Scratch::new();
    let authority = open(&place.location);
    let subject = start(&authority);
    let mut ids = Vec::new();
    for number in 0..200 {
        let read_only = number % 50 != 49;
        let request = Request { read_only, ..call(&subject, &format!("t{number}")) };
        let Ruling::Permit(permit) = ask(&authority, request) else { panic!() };
        let id = permit.decision().unwrap().id;
        assert!(read_only || stored(&place.location).len() as u64 > id.0);
        permit.finish(Outcome::succeeded("ok"));
        ids.push(id);
    }
    authority.journal().close().unwrap();
    let (mut decided, mut finished) = (Vec::new(), Vec::new());
    for record in stored(&place.location) {
        match Record::decode(record.as_bytes()).unwrap().event {
            Event::Decision(one) => decided.push(one.decision.id),
            Event::Outcome { action, .. } if decided.contains(&action) => finished.push(action),
            _ => {}
        }
    }
    assert_eq!((&decided, &finished), (&ids, &ids));
}

#[test]
fn one_approval_gives_one_permit_however_many_writers_race_for_it() {
    let place = Scratch::new();
    let first = open(&place.location);
    let subject = start(&first);
    let Ruling::Refusal(Decision { approval: Some(id), .. }) = ask(&first, call(&subject, "mail")) else { panic!() };
    approve(&first, id);
    let permits = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                match ask(&open(&place.location), Request { approval: Some(id), ..call(&subject, "mail") }) {
                    Ruling::Permit(_) => drop(permits.fetch_add(1, SeqCst)),
                    Ruling::Refusal(decision) => {
                        assert_eq!(decision.code, Some(Code::ApprovalConsumed))
                    }
                }
            });
        }
    });
    assert_eq!(permits.into_inner(), 1);
}

#[test]
fn a_waiting_action_goes_on_when_another_process_approves() {
    let place = Scratch::new();
    let authority = open(&place.location);
    let request = call(&start(&authority), "mail");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| block_on(authority.authorize_waiting(request, &witness())).unwrap());
        let (reviewer, mut open_request) = (open(&place.location), None);
        block_on(reviewer.journal().until(|state| {
            open_request = state.live_approvals(jiff::Timestamp::now()).next().map(|approval| approval.id);
            open_request.is_some()
        }));
        approve(&reviewer, open_request.unwrap());
        assert_matches!(waiting.join().unwrap(), Ruling::Permit(_));
    });
}

#[test]
fn a_record_that_the_state_shows_can_be_fetched_while_it_is_being_committed() {
    let place = Scratch::new();
    let journal = open(&place.location).journal().clone();
    let (written, position) = std::sync::mpsc::channel();
    let slow = journal.transact(move |pen| {
        let event = Event::ToolSeen { tool: "t".into(), definition: Digest::of("t") };
        written.send(pen.write(event)?).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        Ok(())
    });
    std::thread::scope(|scope| {
        scope.spawn(|| block_on(slow).unwrap());
        let position = position.recv().unwrap();
        assert_eq!(journal.get(position).unwrap().unwrap().seq, position);
        assert!(journal.get(position + 1).unwrap().is_none());
    });
}

#[test]
fn approving_twice_is_recorded_once() {
    let place = Scratch::new();
    let authority = open(&place.location);
    drop(ask(&authority, call(&start(&authority), "mail")));
    let now = jiff::Timestamp::now();
    let id = authority.journal().read(|state| state.live_approvals(now).next().unwrap().id);
    approve(&authority, id);
    let records = stored(&place.location);
    approve(&authority, id);
    assert_eq!(stored(&place.location), records);
}

#[test]
fn independent_gates_run_at_the_same_time() {
    let place = Scratch::new();
    let authority = open(&place.location);
    assert!(matches!(ask(&authority, call(&start(&authority), "pair")), Ruling::Permit(_)));
}

#[test]
fn every_read_is_recorded_and_a_reopened_journal_has_the_same_state() {
    let place = Scratch::new();
    let authority = open(&place.location);
    let subject = start(&authority);
    for _ in 0..500 {
        assert_matches!(ask(&authority, read(&subject, "a.example.com")), Ruling::Permit(_));
    }
    authority.journal().close().unwrap();
    assert_eq!(stored(&place.location).iter().filter(|record| record.contains("a.example.com")).count(), 500);
    let report = Ledger::open_existing(&place.location).unwrap().verify(&Pins::default()).unwrap();
    assert!(report.is_intact() && report.unsigned == 0);
    assert_eq!(open(&place.location).journal().read(State::clone), authority.journal().read(State::clone));
}

#[test]
fn a_newly_trusted_contract_reaches_a_running_authority() {
    let place = Scratch::new();
    let authority = open(&place.location);
    let subject = start(&authority);
    assert_matches!(ask(&authority, read(&subject, "b.example.com")), Ruling::Refusal(_));
    let wider = Contract::parse(&CONTRACT.replace("a.example", "b.example")).unwrap();
    block_on(open(&place.location).journal().trust("project", &wider, "a")).unwrap();
    assert_matches!(ask(&authority, read(&subject, "b.example.com")), Ruling::Permit(_));
}

#[test]
fn a_contract_that_was_read_a_moment_ago_never_replaces_a_newer_one() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Journal::open(folder.path(), |_| None).unwrap());
    let [stale, newer] = [CONTRACT, ""].map(|text| Arc::new(Contract::parse(text).unwrap()));
    assert!(block_on(first.found("project", &stale, "a", Some("a"))).is_err());
    assert!(block_on(first.found("project", &newer, "a", Some("b"))).unwrap().is_some());
    block_on(second.trust_if_none("project", &stale, "a")).unwrap();
    assert!(block_on(second.found("project", &stale, "a", None)).is_err());
    let authority = Authority::in_force(second, "project", stale, Duration::ZERO).unwrap();
    assert_eq!((authority.contract().digest, authority.journal().read(State::size)), (newer.digest, 2));
}
