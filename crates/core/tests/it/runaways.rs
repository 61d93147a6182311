use std::assert_matches;
use std::time::Duration;

use assent_core::Verdict::{Act, Defer, Escalate, Retry, Stop};
use assent_core::*;
use serde_json::json;

use crate::world::*;

const OPEN: &str = "[autonomy_boundary]\nmay_write = ['**']\nmay_call = ['*']\nmay_network = ['a.example.com']\n";
const ASKS: &str = "[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['tool']\n";

fn world(more: &str) -> World {
    World::new(&format!("{OPEN}{more}"))
}

fn order(world: &mut World, order: Order, scope: Scope) {
    world.record(Event::Brake(Brake { order, scope, by: "a".into(), reason: Some("why".into()), posted: None }));
}

fn end_run(world: &mut World) {
    world.record(Event::Change { run: RunId(0), status: ChangeStatus::Held, files: 1, by: None });
    world.record(Event::RunEnded { run: RunId(0), exit: Some(77) });
}

fn model(name: &str) -> Action {
    Action::Model { url: "https://model.example.com/".into(), model: Some(name.into()) }
}

fn use_model(world: &mut World, name: &str, usage: Usage) -> Decision {
    let decision = world.ask(model(name));
    world.record(Event::Outcome {
        action: decision.id,
        outcome: Outcome { usage: Some(usage), ..Outcome::succeeded("") },
    });
    decision
}

/// Asks, and if allowed reports the result.
fn step(world: &mut World, action: Action, result: &str, workspace: &str) -> Decision {
    let decision = world.ask(action);
    if decision.verdict == Act {
        let (result, workspace) = (Some(Digest::of(result)), Some(Digest::of(workspace)));
        let outcome = Outcome { result, workspace, ..Outcome::succeeded("") };
        world.record(Event::Outcome { action: decision.id, outcome });
    }
    decision
}

#[test]
fn a_pause_holds_everything_in_its_scope_and_runs_no_gate() {
    for scope in [Scope::Project, Scope::Agent("claude".into()), Scope::Run(RunId(0))] {
        let mut world = world("");
        order(&mut world, Order::Pause, Scope::Agent("other".into()));
        assert_eq!(world.ask(tool("a", json!({}))).verdict, Act);
        order(&mut world, Order::Pause, scope.clone());
        for action in [http("GET", "https://a.example.com/"), land("a"), model("m"), shell("ls")] {
            let decision = world.ask(action);
            assert_eq!((decision.verdict, decision.code), (Defer, Some(Code::Paused)));
            assert!(decision.reasons[0].contains("a paused") && decision.reasons[0].contains("why"));
        }
        assert!(world.ran.is_empty());
        order(&mut world, Order::Resume, scope);
        assert_eq!(world.ask(land("a")).verdict, Act);
    }
}

#[test]
fn a_stop_is_final_and_a_person_can_land_the_change_afterwards() {
    let mut world = world("");
    order(&mut world, Order::Stop, Scope::Project);
    order(&mut world, Order::Resume, Scope::Project);
    assert_eq!(world.ask(land("a")).code, Some(Code::Stopped));
    end_run(&mut world);
    assert_eq!(world.ask(land("a")).verdict, Act);
}

#[test]
fn approvals_and_wall_time_wait_during_a_pause() {
    let mut world = world(&format!("{ASKS}[review]\nexpires = '1h'\n[budgets]\nwall_time = '2h'"));
    let id = world.ask(tool("a", json!({}))).approval.unwrap();
    world.wait(30);
    order(&mut world, Order::Pause, Scope::Project);
    world.wait(600);
    order(&mut world, Order::Resume, Scope::Project);
    world.wait(29);
    assert_eq!(world.state.approval_status(id, world.now), Some(ApprovalStatus::Open));
    assert_eq!(world.state.spent(Account::Run(RunId(0)), world.now).wall_time, Duration::from_mins(59));
    world.wait(1);
    assert_eq!(world.state.approval_status(id, world.now), Some(ApprovalStatus::Expired));
    assert_eq!(world.contract.out_of_time(&world.state, &world.subject, world.now), None);
    world.wait(60);
    assert!(world.contract.out_of_time(&world.state, &world.subject, world.now).is_some());
    assert_eq!(world.ask(shell("ls")).code, Some(Code::BudgetSpent));
}

#[test]
fn each_budget_counts_effects_only_and_ends_the_run() {
    for table in ["budgets", "budgets.instruction", "budgets.person", "budgets.day"] {
        let mut world = world(&format!("[{table}]\nactions = 2"));
        for action in [http("GET", "https://a.example.com/"), model("m"), shell("ls"), tool("a", json!({})), model("m")]
        {
            assert_eq!(world.ask(action).verdict, Act);
        }
        let decision = world.ask(shell("ls"));
        assert_eq!((decision.verdict, decision.code), (Stop, Some(Code::BudgetSpent)));
        assert!(decision.reasons[0].contains(&format!("{table}.actions")));
        assert!(world.state.halt(&world.subject).unwrap().is_final());
        assert_eq!(world.ask(land("a")).code, Some(Code::BudgetSpent));
        end_run(&mut world);
        assert_eq!(world.ask(land("a")).verdict, Act);
    }
}

#[test]
fn a_day_starts_afresh_and_the_clock_refunds_nothing() {
    let mut world = world("[budgets.day]\nactions = 1");
    let yesterday = world.now;
    world.ask(shell("ls"));
    world.wait(13 * 60);
    assert_eq!(world.ask(shell("ls")).verdict, Act);
    world.now = yesterday;
    assert_eq!(world.ask(shell("ls")).code, Some(Code::BudgetSpent));
}

#[test]
fn tokens_are_priced_by_kind() {
    let mut world = world("[budgets]\nmoney = '$0.30'\n[prices.'m-*']\ninput = 2\noutput = 10\ncache_read = 0.2");
    assert!(world.contract.demands_metering());
    assert_eq!(world.ask(model("unpriced")).code, Some(Code::BudgetUnknown));
    let usage = Usage { input: 10_000, output: 3000, cache_read: 500_000, cache_write: 5000, reasoning: 2000 };
    assert_eq!(use_model(&mut world, "m-1", usage).verdict, Act);
    let spend = world.state.spent(Account::Person("a"), world.now);
    assert_eq!((spend.tokens, spend.money), (520_000, Money(180_000)));
    assert_eq!(use_model(&mut world, "m-1", usage).verdict, Act);
    assert_eq!(world.ask(model("m-1")).code, Some(Code::BudgetSpent));
}

#[test]
fn the_defaults_are_finite_and_demand_nothing() {
    let mut world = world("");
    assert!(!world.contract.demands_metering());
    let list = |name| world.contract.price(name).map(|price| price.output);
    assert_eq!(
        [list("claude-sonnet-4-5-20250929"), list("gpt-5-2025-08-07")],
        [Some(Money(15_000_000)), Some(Money(10_000_000))]
    );
    assert_eq!(list("gpt-5-unheard-of"), None);
    assert_eq!(
        use_model(&mut world, "unpriced", Usage { input: u64::MAX, output: 1, ..Usage::default() }).verdict,
        Act
    );
    assert_eq!(world.ask(model("unpriced")).code, Some(Code::BudgetSpent));
}

#[test]
fn a_rejected_call_sent_twenty_more_times_asks_once_and_trips_the_breaker() {
    let mut world = world(ASKS);
    let id = world.ask(tool("a", json!({}))).approval.unwrap();
    world.review(id, false);
    let again: Vec<Decision> = (0..20).map(|_| world.ask(tool("a", json!({})))).collect();
    assert!(again.iter().all(|decision| decision.verdict == Stop && decision.approval.is_none()));
    assert!(again[4].explain().contains("refused 5 times"));
    assert_eq!([again[18].code, again[19].code], [Some(Code::ApprovalRejected), Some(Code::LoopDetected)]);
    assert_matches!(world.state.halt(&world.subject), Some(Halt::Tripped(_)));
    assert_eq!(world.ask(shell("ls")).verdict, Defer);
    order(&mut world, Order::Resume, Scope::Run(RunId(0)));
    assert_eq!(world.ask(tool("b", json!({}))).verdict, Escalate);
}

#[test]
fn a_cycle_is_pointed_out_once_and_then_trips() {
    for period in 1..=6 {
        let mut world = world("");
        let (mut done, mut refusals) = (0, Vec::new());
        while world.state.halt(&world.subject).is_none() {
            let decision = step(&mut world, shell(&format!("cat {}", done % period)), "same", "same");
            done += usize::from(decision.verdict == Act);
            refusals.extend(decision.code.map(|code| (decision.verdict, code)));
            assert!(done <= 42);
        }
        assert_eq!(refusals, [(Retry, Code::LoopSuspected)]);
    }
}

#[test]
fn polling_editing_and_background_traffic_are_no_loops() {
    let cases: [fn(&mut World, String) -> Decision; 5] = [
        |world, n| step(world, shell("cargo test"), "red", &n),
        |world, n| step(world, shell("tail build.log"), &n, "same"),
        |world, _| step(world, shell("sleep 5; cat status"), "pending", "same"),
        |world, _| step(world, tool("BashOutput", json!({"id": 1})), "", "same"),
        |world, _| {
            world.wait(1);
            step(world, shell("cat status"), "pending", "same")
        },
    ];
    for case in cases {
        let mut world = world("");
        for n in 0..60 {
            assert_eq!(case(&mut world, n.to_string()).verdict, Act);
            assert_eq!(world.ask(http("POST", "https://metrics.example.com/")).code, Some(Code::OutsideBoundary));
        }
    }
}
