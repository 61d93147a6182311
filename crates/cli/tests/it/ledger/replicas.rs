//! Three replicas under load, while replicas are killed and PostgreSQL crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use assent_testing::Postgres;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::api::CONTRACT;
use crate::support::{Api, Project, eventually};

/// Of each instruction.
const BUDGET: usize = 12;
const CALLERS: usize = 6;

struct Fleet {
    replicas: [Mutex<(Arc<Api>, Project)>; 3],
    next: AtomicUsize,
    /// The verdict of each decision that a caller was told of, by its position.
    acknowledged: Mutex<BTreeMap<usize, Value>>,
    failures: AtomicUsize,
}

impl Fleet {
    /// To the next replica, once.
    fn post(&self, token: &str, path: &str, body: &Value, key: Option<&str>) -> Option<Value> {
        let api = self.replicas[self.next.fetch_add(1, SeqCst) % 3].lock().unwrap().0.clone();
        let answer = api.try_post(token, path, body, key);
        self.failures.fetch_add(usize::from(answer.is_none()), SeqCst);
        if let Some(decision) = answer.as_ref().filter(|_| path == "/v1/actions") {
            let position = decision["id"].as_str().unwrap()[1..].parse().unwrap();
            let earlier = self.acknowledged.lock().unwrap().insert(position, decision["verdict"].clone());
            assert!(earlier.is_none(), "two decisions were given the id {}", decision["id"]);
        }
        answer
    }

    fn insist(&self, token: &str, path: &str, body: &Value, key: Option<&str>) -> Value {
        eventually(path, || self.post(token, path, body, key))
    }

    fn progress(&self) {
        let before = self.acknowledged.lock().unwrap().len();
        eventually("more decisions", || (self.acknowledged.lock().unwrap().len() > before + 15).then_some(()));
    }
}

/// Has a call approved, and races to use it and then to spend the instruction's budget.
fn round(fleet: &Fleet, [a, reviewer, bot]: &[String; 3], number: usize) {
    let instruction = json!({"agent": "bot", "task": format!("t{number}"), "text": "work"});
    let instruction = &fleet.insist(a, "/v1/instructions", &instruction, None)["id"];
    let call =
        |name, n| json!({"instruction": instruction, "action": {"kind": "tool", "name": name, "args": {"n": n}}});
    let mut send = call("mail.send", number);
    send["approval"] = fleet.insist(bot, "/v1/actions", &send, Some(&format!("ask{number}")))["approval"].clone();
    let path = format!("/v1/approvals/{}", send["approval"].as_str().unwrap());
    fleet.insist(reviewer, &path, &json!({"decision": "approve"}), None);
    thread::scope(|scope| {
        for caller in 0..CALLERS {
            let (send, call) = (&send, &call);
            scope.spawn(move || {
                fleet.insist(bot, "/v1/actions", send, None);
                for n in 0..3 {
                    let key = format!("{number}-{caller}-{n}");
                    fleet.insist(bot, "/v1/actions", &call("mail.list", caller * 3 + n), Some(&key));
                }
            });
        }
    });
}

#[test]
fn no_record_is_lost_no_approval_used_twice_and_no_budget_overspent() {
    let server = Postgres::with("synchronous_commit = off");
    let mut admin = Project::plain(&[("rules.toml", &format!("{CONTRACT}[budgets]\nactions = {BUDGET}\n"))]);
    let url = server.database();
    admin.env.push(("ASSENT_DATABASE".into(), url.clone()));
    let reviewer = admin.add("projects add project --contract rules.toml --admin reviewer");
    let tokens = [admin.add("person add a"), reviewer, admin.add("agent add bot")];
    // Each starts with an empty disk.
    let start = || {
        let machine = admin.colleague(&url);
        (Arc::new(machine.serve(&[])), machine)
    };
    let (next, acknowledged, failures) = Default::default();
    let fleet = Fleet { replicas: [(); 3].map(|()| Mutex::new(start())), next, acknowledged, failures };
    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let rounds = thread::scope(|scope| {
        let goes_on = |_: &usize| !is_over.load(SeqCst) && started.elapsed() < Duration::from_secs(600);
        let (fleet, tokens) = (&fleet, &tokens);
        let load = scope.spawn(move || (0..).take_while(goes_on).inspect(|n| round(fleet, tokens, *n)).count());
        for turn in 0..6 {
            fleet.progress();
            let replica = &fleet.replicas[turn % 3];
            kill_process(Pid::from_child(&replica.lock().unwrap().0.process.0), Signal::KILL).unwrap();
            let replacement = start();
            *replica.lock().unwrap() = replacement;
            if turn % 2 == 0 {
                fleet.progress();
                server.crash();
                server.start();
            }
        }
        fleet.progress();
        is_over.store(true, SeqCst);
        load.join().unwrap()
    });

    admin.assent(&["verify"]).exits(0);
    admin.assent(&["replay"]).exits(0);
    admin.assent(&["export", "../bundle"]).exits(0);
    let records = admin.read("../bundle/records.jsonl").unwrap();
    let records: Vec<_> = records.lines().map(|line| assent_core::Record::decode(line.as_bytes()).unwrap()).collect();
    let decided = |position: usize| match &records[position].event {
        assent_core::Event::Decision(decided) => Some(decided),
        _ => None,
    };
    let acknowledged = fleet.acknowledged.into_inner().unwrap();
    for (position, verdict) in &acknowledged {
        assert_eq!(json!(decided(*position).unwrap().decision.verdict), *verdict, "record {position}");
    }
    let (mut spent, mut used) = (BTreeMap::<_, usize>::new(), BTreeSet::new());
    for one in (0..records.len()).filter_map(decided).filter(|one| one.decision.verdict == assent_core::Verdict::Act) {
        *spent.entry(one.request.subject.instruction).or_default() += 1;
        assert!(one.decision.approval.is_none_or(|approval| used.insert(approval)), "an approval was used twice");
    }
    assert_eq!((used.len(), Vec::from_iter(spent.into_values())), (rounds, vec![BUDGET; rounds]));
    let failures = fleet.failures.into_inner();
    assert!(failures > 0, "no fault reached a caller");
    println!("{rounds} rounds, {} decisions acknowledged, {failures} requests failed", acknowledged.len());
}
