//! Interleaves asking, approving, rejecting, expiring, revoking and crashing, beside a model that fits on a screen.

use assent_authority::{Call, block_on};
use assent_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::stored;
use crate::team::*;

const REVIEWERS: [&str; 2] = ["r", "s"];

#[derive(Clone, Copy, Debug)]
enum Op {
    Ask(usize),
    /// Presents one action's request for the other action.
    Swap(usize),
    Approve(usize, usize),
    ApproveByAll(usize),
    Reject(usize),
    Expire,
    ToggleRole(usize),
    Revoke,
    /// With or without the snapshot.
    Crash(bool),
}

#[derive(Clone, Copy, Debug, Default)]
struct Expected {
    request: Option<(ApprovalId, [bool; 2])>,
    is_rejected: bool,
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        12 => (0..2usize).prop_map(Op::Ask),
        1 => (0..2usize).prop_map(Op::Swap),
        5 => (0..2usize, 0..2usize).prop_map(|(action, by)| Op::Approve(action, by)),
        5 => (0..2usize).prop_map(Op::ApproveByAll),
        1 => (0..2usize).prop_map(Op::Reject),
        1 => Just(Op::Expire),
        1 => (0..2usize).prop_map(Op::ToggleRole),
        1 => Just(Op::Revoke),
        2 => any::<bool>().prop_map(Op::Crash),
    ]
}

/// Copies the files of a ledger that is in use, which is what a killed process leaves behind.
fn crash(team: &mut Team, keeps_snapshot: bool) {
    let copy = team.place.folder().join("after");
    std::fs::create_dir(&copy).unwrap();
    for name in ["key", "checkpoint", "ledger.db", "ledger.db-wal", "snapshot"] {
        if team.place.folder().join(name).exists() && (keeps_snapshot || name != "snapshot") {
            std::fs::copy(team.place.folder().join(name), copy.join(name)).unwrap();
        }
    }
    team.place = copy.into();
    team.authority = team.another();
}

/// Each decision follows from the records before it.
fn replay(team: &Team) {
    let (contract, mut state) = (&*team.authority.contract(), State::default());
    for record in stored(&team.place).iter().map(|line| Record::decode(line.as_bytes()).unwrap()) {
        if let Event::Decision(decided) = &record.event {
            let Decided { request, digest, attempt, route, decision, .. } = &**decided;
            let case =
                Case { contract, state: &state, request, digest: *digest, attempt: *attempt, route, now: record.time };
            assert_eq!(case.decide(), Step::Decided(decision.clone()));
        }
        state.apply(&record);
    }
    assert_eq!(serde_json::from_slice::<State>(&serde_json::to_vec(&state).unwrap()).unwrap(), state);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_permit_needs_a_live_quorum_and_uses_it_up(ops in prop::collection::vec(op(), 30..60)) {
        let mut team = Team::new(&format!("{ASKS}quorum = 2\n[transitions]\noutcome_within = '3000d'"));
        let mut instruction = team.instruct("a").unwrap();
        let (mut expected, mut has_role) = ([Expected::default(); 2], [true; 2]);
        let ops = ops.into_iter().flat_map(|op| match op {
            Op::ApproveByAll(action) => vec![Op::Approve(action, 0), Op::Approve(action, 1)],
            op => vec![op],
        });
        for op in ops {
            match op {
                Op::Ask(action) => {
                    let (decision, model) = (team.act(instruction, &action.to_string()), &mut expected[action]);
                    match model.request {
                        _ if model.is_rejected => prop_assert_eq!(decision.verdict, Verdict::Stop),
                        Some((id, [true, true])) => {
                            prop_assert_eq!((decision.verdict, decision.approval), (Verdict::Act, Some(id)));
                            prop_assert!(team.approve("r", id).is_err());
                            model.request = None;
                        }
                        open => {
                            let (id, _) = *model.request.insert(open.unwrap_or((ApprovalId(decision.id.0), [false; 2])));
                            prop_assert_eq!((decision.verdict, decision.approval), (Verdict::Escalate, Some(id)));
                        }
                    }
                }
                Op::Swap(action) if !expected[1 - action].is_rejected && let Some((id, _)) = expected[action].request.take() => {
                    let call = Call { approval: Some(id), ..Call::new(instruction, tool(&(1 - action).to_string())) };
                    prop_assert_eq!(team.send("bot", call).unwrap().decision.code, Some(Code::ApprovalStale));
                }
                Op::Approve(action, by) if let Some((id, votes)) = &mut expected[action].request => {
                    prop_assert_eq!(team.approve(REVIEWERS[by], *id).is_ok(), has_role[by]);
                    votes[by] |= has_role[by];
                }
                Op::Reject(action) if let Some((id, _)) = expected[action].request.take() => {
                    block_on(team.journal().answer(&local(), id, false, None)).unwrap();
                    expected[action].is_rejected = true;
                }
                Op::Expire => {
                    // One record from next week, after which the clock is set back.
                    block_on(team.journal().transact(|pen| {
                        pen.now += std::time::Duration::from_hours(7 * 24);
                        pen.write(Event::Halted { run: RunId(0), halt: Halt::Tripped(String::new()) })
                    })).unwrap();
                    expected.iter_mut().for_each(|model| model.request = None);
                }
                Op::ToggleRole(by) => {
                    has_role[by] = !has_role[by];
                    let now = roles(if has_role[by] { REVIEWER } else { "" });
                    block_on(team.journal().set_roles(&local(), REVIEWERS[by], &now)).unwrap();
                    expected.iter_mut().flat_map(|model| &mut model.request).for_each(|(_, votes)| votes[by] = false);
                }
                Op::Revoke => {
                    block_on(team.journal().revoke_instruction(&local(), instruction, None)).unwrap();
                    prop_assert_eq!(team.act(instruction, "0").code, Some(Code::InstructionClosed));
                    (instruction, expected) = (team.instruct("a").unwrap(), Default::default());
                }
                Op::Crash(keeps_snapshot) => crash(&mut team, keeps_snapshot),
                _ => {}
            }
            let live = team.journal().read(|state| state.live_approvals(jiff::Timestamp::now()).count());
            prop_assert_eq!(live, expected.iter().filter(|model| model.request.is_some()).count());
        }
        replay(&team);
    }
}
