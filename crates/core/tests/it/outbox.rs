//! What is owed to sinks.

use assent_core::{Brake, Dispatch, Event, Halt, Order, Outcome, RunId, Scope, Sink, Topic, Verdict};
use proptest::prelude::*;

use crate::world::{World, tool};

fn subscribed() -> World {
    let mut world = World::new("[autonomy_boundary]\nmay_call = ['*']");
    dispatch(&mut world, Dispatch::default());
    world
}

fn dispatch(world: &mut World, dispatch: Dispatch) {
    world.record(Event::Dispatch(Dispatch { sink: "s".into(), ..dispatch }));
}

fn resume(world: &mut World) -> u64 {
    let brake = Brake { order: Order::Resume, scope: Scope::Project, by: "a".into(), reason: None, posted: None };
    world.record(Event::Brake(brake));
    world.state.size() - 1
}

fn sink(world: &World) -> &Sink {
    world.state.sink("s").unwrap()
}

fn topics(world: &World) -> Vec<Topic> {
    sink(world).owed(world.now).map(|notice| notice.topic.clone()).collect()
}

#[test]
fn a_loop_that_an_outcome_completes_is_told_once_and_not_as_a_budget() {
    let mut world = subscribed();
    for _ in 0..40 {
        let decision = world.ask(tool("tracker.search", serde_json::json!({})));
        if decision.verdict == Verdict::Act {
            let outcome = Outcome { result: Some(assent_core::Digest::of("same")), ..Outcome::succeeded("") };
            world.record(Event::Outcome { action: decision.id, outcome });
        }
    }
    world.record(Event::Halted { run: RunId(0), halt: Halt::Spent("Nobody could be asked.".into()) });
    assert_eq!(topics(&world), [Topic::LoopTripped("the same call kept giving the same result".into())]);
}

#[test]
fn time_that_runs_out_is_told() {
    let mut world = subscribed();
    world.record(Event::Halted { run: RunId(0), halt: Halt::Spent("wall_time".into()) });
    assert_eq!(topics(&world), [Topic::BudgetSpent]);
}

#[test]
fn what_is_owed_is_bounded_in_number_and_age() {
    let mut world = subscribed();
    (0..10_005).for_each(|_| _ = resume(&mut world));
    assert_eq!((topics(&world).len(), sink(&world).dropped), (10_000, 5));
    world.wait(72 * 60);
    assert_eq!(topics(&world), []);
    resume(&mut world);
    assert_eq!((topics(&world).len(), sink(&world).dropped), (1, 10_005));
}

#[test]
fn a_claim_runs_out_and_one_from_a_wrong_clock_is_void() {
    let mut world = subscribed();
    for (minutes, is_free_at_once) in [(1, false), (10_000, true)] {
        let until = Some(world.now + std::time::Duration::from_mins(minutes));
        dispatch(&mut world, Dispatch { claim: true, until, ..Dispatch::default() });
        assert_eq!(sink(&world).is_free(world.now), is_free_at_once);
        world.wait(1);
        assert!(sink(&world).is_free(world.now));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_notice_is_owed_until_it_is_sent(steps in prop::collection::vec((0..5u8, 1..40u64), 0..60)) {
        let (mut world, mut owed) = (subscribed(), Vec::new());
        for (step, position) in steps {
            match step {
                0 => dispatch(&mut world, Dispatch { refused: vec![position], ..Dispatch::default() }),
                1 => dispatch(&mut world, Dispatch { failure: Some("down".into()), ..Dispatch::default() }),
                2 => {
                    owed.retain(|one| *one != position);
                    dispatch(&mut world, Dispatch { sent: vec![position], ..Dispatch::default() });
                }
                _ => owed.push(resume(&mut world)),
            }
        }
        world.wait(60);
        prop_assert_eq!(sink(&world).due(world.now).map(|notice| notice.position).collect::<Vec<_>>(), owed);
    }
}
