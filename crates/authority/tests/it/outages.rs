//! A database that other machines share, and that can be out of reach.

use std::assert_matches;

use assent_authority::{Journal, Ruling, block_on};
use assent_core::*;
use assent_testing::{Postgres, Relay, Scratch};

use crate::{ask, call, open, read, start, stored, witness};

#[test]
fn a_read_is_recorded_once_whether_or_not_its_lost_commit_arrived() {
    let relay = Relay::to(Postgres::shared());
    let place = Scratch::at(Some(relay.url.clone()));
    let authority = open(&place.location);
    let subject = start(&authority);
    for (round, is_delivered) in [(1, true), (2, false)] {
        // Reads ride again only once the writer has finished a healthy round, which is after it has answered.
        block_on(authority.journal().transact(|_| Ok(()))).unwrap();
        relay.break_at("https://a.example.com", is_delivered);
        assert_matches!(ask(&authority, read(&subject, "a.example.com")), Ruling::Permit(_));
        while block_on(authority.journal().transact(|_| Ok(()))).is_err() {}
        let records = stored(&place.location);
        assert!(relay.has_broken());
        assert_eq!(records.iter().filter(|record| record.contains("https://a.example.com")).count(), round);
        assert_eq!(authority.journal().read(State::size), records.len() as u64);
    }

    relay.break_at("an-effect", true);
    assert!(block_on(authority.authorize(call(&subject, "an-effect"), &witness())).is_err());
    block_on(authority.journal().transact(|_| Ok(()))).unwrap();
    authority.journal().close().unwrap();
    let records = stored(&place.location);
    assert_eq!(records.iter().filter(|record| record.contains("an-effect")).count(), 1);
    assert_eq!(records.iter().filter(|record| record.contains("indeterminate")).count(), 1);
}

#[test]
fn a_run_on_another_machine_is_not_taken_for_dead() {
    let url = Postgres::shared().database();
    let (here, there) = (Scratch::at(Some(url.clone())), Scratch::at(Some(url)));
    let authority = open(&there.location);
    start(&authority);
    let going = |place: &Scratch| open(&place.location).journal().read(|state| state.going(&Scope::Project).count());
    assert_eq!([going(&here), going(&there)], [1, 1]);
    std::fs::remove_file(there.path().join("holders").join(authority.journal().holder().0)).unwrap();
    assert_eq!([going(&here), going(&there)], [1, 0]);
}

#[test]
fn without_the_database_nothing_is_allowed_and_a_pause_holds_on_this_machine() {
    let server = Postgres::with("");
    let place = Scratch::at(Some(server.database()));
    let authority = open(&place.location);
    let subject = start(&authority);
    server.crash();
    assert!(block_on(authority.authorize(call(&subject, "a"), &witness())).is_err());
    let order = (Order::Pause, Scope::Project, None);
    let refusal = Journal::brake_at(&place, |_| None, ("user", None), order).unwrap_err();
    assert!(refusal.to_string().contains("this machine only"), "{refusal}");
    while authority.halt(&subject, 0).is_none() {
        block_on(authority.journal().ticks().changed()).unwrap();
    }
    server.start();
    block_on(authority.journal().until(|state| state.pauses().count() == 1));
    authority.journal().close().unwrap();
}
