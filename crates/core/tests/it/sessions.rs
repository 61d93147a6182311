use assent_core::{Access, Digest, Event, Member, MemberKind, Record, State};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_session_holds_until_it_is_ended_expires_or_is_crowded_out(
        steps in prop::collection::vec((0..50_u8, 0..2_usize, 0..3_i64), 1..300),
    ) {
        let (mut state, mut now) = (State::default(), Timestamp::UNIX_EPOCH);
        let (mut all, mut open) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (seq, (kind, who, minutes)) in (0_u64..).zip(steps) {
            now += SignedDuration::from_mins(minutes);
            let (person, digest, own) = (["a", "b"][who].to_owned(), Digest::of(seq.to_be_bytes()), &mut open[who]);
            own.retain(|(_, expires)| now < *expires);
            let event = if kind == 0 || state.member(&person).is_none() {
                own.clear();
                let (roles, token_hash) = (Default::default(), Some(digest));
                let member = Member { name: person, kind: MemberKind::Person, roles, token_hash, on_duty: true, email: None };
                Event::Member { member, by: "root".into() }
            } else if kind < 5 && let Some((session, _)) = own.pop() {
                Event::Access(Access::SignedOut { session, person })
            } else {
                let expires = now + SignedDuration::from_hours(1);
                own.drain(..own.len().saturating_sub(19));
                own.push((digest, expires));
                all.push(digest);
                Event::Access(Access::SignedIn { session: digest, person, expires, link: None, account: None })
            };
            state.apply(&Record::decode(&Record::new(seq, now, event).encode().unwrap()).unwrap());
            for session in &all {
                let holds = open.iter().flatten().any(|(one, expires)| one == session && now < *expires);
                prop_assert_eq!(state.signed_in(*session, now).is_some(), holds);
            }
        }
        let snapshot = serde_json::to_string(&state).unwrap();
        prop_assert!(snapshot.len() < 10_000);
        prop_assert_eq!(serde_json::from_str::<State>(&snapshot).unwrap(), state);
    }
}

#[test]
fn a_link_expires() {
    let (mut state, link, now) = (State::default(), Digest::of("link"), Timestamp::UNIX_EPOCH);
    let expires = now + SignedDuration::from_mins(15);
    state.apply(&Record::new(
        0,
        now,
        Event::Access(Access::Link { link, person: "a".into(), by: "a".into(), expires }),
    ));
    assert_eq!((state.linked_person(link, now), state.linked_person(link, expires)), (Some("a"), None));
}
