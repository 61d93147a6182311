//! Searching and counting, on real ledgers.
#![cfg(test)]

use assent_audit::{Activity, Cursor, Filter};
use assent_core::{Digest, RunId, Verdict};
use assent_ledger::Ledger;
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

/// What a record is about, as the test knows it.
#[derive(Clone, Copy)]
struct Truth {
    run: u64,
    verdict: Option<Verdict>,
}

fn time(position: u64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + 10 * position as i64).unwrap()
}

/// Three runs, whose decisions and outcomes interleave. Each record comes ten seconds after the last.
fn ledger(size: u64, seed: u64) -> (TempDir, Ledger, Vec<Truth>) {
    let folder = TempDir::new().unwrap();
    let mut ledger = Ledger::open(folder.path()).unwrap();
    let (mut append, mut truths, mut owed) = (ledger.begin().unwrap(), Vec::<Truth>::new(), Vec::new());
    let digest = Digest::of("");
    for seq in 0..size {
        let dice = Digest::of(format!("{seed} {seq}")).0.map(u64::from);
        let run = if seq < 3 { seq } else { dice[0] % 3 };
        let (agent, responsible) = (format!("agent-{run}"), format!("person-{run}"));
        let (mut record, truth): (Value, _) = if seq < 3 {
            let start = json!({
                "event": "run_started", "agent": agent, "responsible": responsible, "command": "sh", "origin": "",
                "contract": digest, "holder": "h",
            });
            (start, Truth { run, verdict: None })
        } else if dice[1] % 2 == 0 && !owed.is_empty() {
            let action: u64 = owed.remove(dice[2] as usize % owed.len());
            let outcome =
                json!({"event": "outcome", "action": format!("a{action}"), "status": "failed", "detail": "Café"});
            (outcome, Truth { verdict: None, ..truths[action as usize] })
        } else {
            let verdict = if dice[2] % 4 == 0 { Verdict::Stop } else { Verdict::Act };
            owed.extend((verdict == Verdict::Act).then_some(seq));
            // The arguments name other work, as an agent's can.
            let decision = json!({
                "event": "decision", "agent": agent, "responsible": responsible, "instruction": format!("i{run}"),
                "run": format!("r{run}"), "digest": digest, "contract": digest, "id": format!("a{seq}"),
                "action": {"kind": "tool", "name": "t", "args": {"verdict": "stop", "run": "r1", "agent": "agent-1"}},
                "attempt": {"time": time(seq), "position": seq}, "verdict": verdict, "reasons": [],
            });
            (decision, Truth { run, verdict: Some(verdict) })
        };
        (record["v"], record["seq"], record["time"]) = (json!(1), json!(seq), json!(time(seq)));
        append.push(record.to_string().as_bytes()).unwrap();
        truths.push(truth);
    }
    append.commit().unwrap();
    (folder, ledger, truths)
}

#[test]
fn the_pages_hold_each_match_once_in_either_direction() {
    type Case = (Filter, fn(u64, Truth) -> bool);
    let any = Filter::default;
    let cases: [Case; 7] = [
        (any(), |_, _| true),
        (Filter { run: Some(RunId(1)), ..any() }, |_, truth| truth.run == 1),
        (Filter { agent: Some("agent-1".into()), ..any() }, |_, truth| truth.run == 1),
        (Filter { verdict: Some(Verdict::Stop), ..any() }, |_, truth| truth.verdict == Some(Verdict::Stop)),
        (Filter { text: " CAFÉ failed".into(), person: Some("person-2".into()), ..any() }, |seq, truth| {
            truth.run == 2 && truth.verdict.is_none() && seq > 2
        }),
        (Filter { since: Some(time(40)), until: Some(time(90)), run: Some(RunId(0)), ..any() }, |seq, truth| {
            truth.run == 0 && (40..90).contains(&seq)
        }),
        (Filter { since: Some(time(90)), until: Some(time(40)), ..any() }, |_, _| false),
    ];
    for seed in 0..3 {
        let (_folder, ledger, truths) = ledger(150, seed);
        for ((filter, selects), start) in
            cases.iter().flat_map(|case| [(case, Cursor::From(0)), (case, Cursor::Before(u64::MAX))])
        {
            let (mut found, mut cursor) = (Vec::new(), Some(start));
            while let Some(page) = cursor.map(|cursor| filter.search(&ledger, cursor, 7).unwrap()) {
                found.extend(page.records.iter().map(|record| record.seq));
                cursor = page.next;
            }
            let mut expected: Vec<u64> = (0..150).filter(|seq| selects(*seq, truths[*seq as usize])).collect();
            if start != Cursor::From(0) {
                expected.reverse();
            }
            assert_eq!(found, expected, "{filter:?} from {start:?}, seed {seed}");
        }
    }
}

#[test]
fn widening_the_span_counts_each_decision_once() {
    let (_folder, ledger, truths) = ledger(1000, 0);
    let mut activity = Activity::default();
    for since in [900, 400, 700, 0, 0] {
        assert_eq!(activity.advance(&ledger, time(since)).unwrap(), 0);
    }
    let counted = activity.during(time(0)..time(2000)).verdicts;
    for verdict in [Verdict::Act, Verdict::Stop] {
        assert_eq!(counted[&verdict], truths.iter().filter(|truth| truth.verdict == Some(verdict)).count() as u64);
    }
}

#[test]
fn a_page_reads_a_bounded_stretch_and_a_time_reaches_past_it() {
    let (_folder, mut ledger, _) = ledger(10, 0);
    let mut append = ledger.begin().unwrap();
    for seq in 10..120_000 {
        append.push(format!(r#"{{"event":"alive","seq":{seq},"time":"{}","v":1}}"#, time(seq)).as_bytes()).unwrap();
    }
    append.commit().unwrap();
    let acted = Filter { verdict: Some(Verdict::Act), ..Filter::default() };
    let page = acted.search(&ledger, Cursor::Before(u64::MAX), 50).unwrap();
    assert_eq!((page.records.len(), page.searched, page.next), (0, 20_000..120_000, Some(Cursor::Before(20_000))));
    let early = Filter { until: Some(time(20)), ..acted }.search(&ledger, Cursor::Before(u64::MAX), 50).unwrap();
    assert!(!early.records.is_empty() && early.searched == (0..21) && early.next.is_none(), "{early:?}");
    assert_eq!(Activity::default().advance(&ledger, time(0)).unwrap(), 70_000);
}
