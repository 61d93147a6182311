use std::assert_matches;
use std::collections::BTreeSet;

use assent_authority::{Call, Error, Ruling, block_on};
use assent_core::Verdict::{Act, Defer, Escalate, Stop};
use assent_core::*;

use crate::team::*;
use crate::{ask, stored, witness};

assent_testing::also_on_postgres!(
    tokens_are_stored_hashed_and_checked_on_each_use,
    the_local_user_and_members_cannot_pass_for_each_other,
    roles_decide_who_instructs_and_only_narrow,
    an_agent_acts_only_on_its_own_open_instructions,
    an_agent_reports_on_its_own_records_and_cannot_name_a_tree,
    each_instruction_is_claimed_by_one_worker,
    a_held_change_lands_after_its_instruction_is_finished_but_not_revoked,
    a_key_gives_one_decision_and_a_permit_takes_one_outcome_across_restarts,
    a_permit_with_no_outcome_becomes_indeterminate,
    a_quorum_counts_only_those_who_have_the_right_when_it_is_used,
    spent_capacity_goes_to_the_next_tier_and_then_defers,
    only_the_named_attester_attests_and_only_reviewers_accept,
);

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {{
        let result = $result;
        assert!(matches!(result, Err($error)), "{result:?}");
    }};
}

#[test]
fn tokens_are_stored_hashed_and_checked_on_each_use() {
    let team = Team::new("");
    let (journal, a, bot, id) = (team.journal(), team.caller("a"), team.caller("bot"), team.instruct("a").unwrap());
    assert!(!stored(&team.place).concat().contains(team.tokens["a"].trim_start_matches("assent_")));
    assert_fails!(block_on(journal.add_member(&a, MemberKind::Person, "c", &[])), Error::Forbidden(_));
    assert_fails!(block_on(journal.rotate_token(&a, "b")), Error::Forbidden(_));
    assert_fails!(block_on(journal.set_roles(&a, "a", &roles(ADMIN))), Error::Forbidden(_));
    assert_fails!(team.instruct("other"), Error::Forbidden(_));

    let token = block_on(team.another().journal().rotate_token(&a, "a")).unwrap();
    assert_matches!(block_on(journal.authenticate(&token)), Ok(Caller::Person(_)));
    assert_fails!(block_on(journal.authenticate(&team.tokens["a"])), Error::Unauthenticated);
    assert_fails!(block_on(journal.revoke_instruction(&a, id, None)), Error::Unauthenticated);

    assert_eq!(team.act(id, "x").verdict, Act);
    block_on(journal.remove_member(&local(), "a")).unwrap();
    assert_eq!(team.act(id, "x").code, Some(Code::InstructionClosed));
    block_on(team.another().journal().remove_member(&local(), "bot")).unwrap();
    assert_fails!(block_on(team.authority.act(&bot, Call::new(id, tool("x")), &witness())), Error::Unauthenticated);
}

#[test]
fn the_local_user_and_members_cannot_pass_for_each_other() {
    let team = Team::new(&format!("{ASKS}role = 'lead'"));
    let add = |name| block_on(team.journal().add_member(&local(), MemberKind::Person, name, &[]));
    assert_fails!(add("user"), Error::Conflict(_));
    assert_fails!(add("local:a"), Error::Invalid(_));
    assert_eq!(team.start(None).unwrap().responsible, "local:a");
    let id = team.act(team.instruct("a").unwrap(), "x").approval.unwrap();
    assert_fails!(block_on(team.journal().answer(&Caller::Local("lead".into()), id, true, None)), Error::Forbidden(_));

    let team = Team::new(&format!("{ASKS}quorum = 2"));
    let id = team.act(team.instruct("a").unwrap(), "x").approval.unwrap();
    for name in ["one", "two"] {
        let approval = block_on(team.journal().answer(&Caller::Local(name.into()), id, true, None)).unwrap();
        assert_eq!(approval.approved_by, None);
    }
}

#[test]
fn roles_decide_who_instructs_and_only_narrow() {
    let team = Team::new(
        "[[may_instruct]]\nagent = 'b*'\npeople = ['a']\nroles = ['lead']
         [roles.default]\nmay_call = ['docs.*']\n[roles.lead]\nmay_network = ['*']\n[roles.careful]\nmay_call = ['docs.read']",
    );
    assert_fails!(team.instruct("b"), Error::Forbidden(_));
    let (plain, lead) = (team.instruct("a").unwrap(), team.instruct("lead").unwrap());
    assert_eq!(
        [team.act(plain, "docs.edit"), team.act(plain, "deploy"), team.act(lead, "deploy")].map(|d| d.verdict),
        [Act, Stop, Act]
    );
    let wider = Action::Http { method: "GET".into(), url: "https://b.example.com/".into(), body: None, reading: false };
    assert_eq!(team.send("bot", Call::new(lead, wider)).unwrap().decision.verdict, Stop);
    block_on(team.journal().set_roles(&local(), "bot", &roles("careful"))).unwrap();
    assert_eq!([team.act(lead, "docs.read").verdict, team.act(lead, "deploy").verdict], [Act, Stop]);
    block_on(team.journal().set_roles(&local(), "lead", &[])).unwrap();
    assert_eq!(team.act(lead, "docs.read").code, Some(Code::InstructionClosed));
}

#[test]
fn an_agent_acts_only_on_its_own_open_instructions() {
    let team = Team::new("");
    let (first, second) = (team.instruct("a").unwrap(), team.instruct("b").unwrap());
    let known = |id| team.journal().read(|state| state.instruction(id).cloned()).unwrap();
    assert_eq!((&*known(second).owner, &*known(second).responsible), ("a", "b"));
    assert_eq!(team.journal().instructed(first).unwrap().source.as_deref(), Some("chat-1"));
    assert_eq!(team.send("other", Call::new(first, tool("x"))).unwrap().decision.code, Some(Code::UnknownSubject));
    assert_eq!(team.act(InstructionId(9999), "x").verdict, Stop);
    assert_eq!(known(first).status, InstructionStatus::Queued);
    assert_eq!((team.act(first, "x").verdict, known(first).status), (Act, InstructionStatus::Accepted));
    assert_fails!(block_on(team.journal().revoke_instruction(&team.caller("b"), first, None)), Error::Forbidden(_));
    block_on(team.journal().finish_instruction(&team.caller("bot"), first)).unwrap();
    assert_eq!(team.act(first, "x").code, Some(Code::InstructionClosed));
    assert_fails!(team.start(Some(first)), Error::Conflict(_));

    let subject = team.start(Some(second)).unwrap();
    assert_eq!(subject.responsible, "b");
    block_on(team.journal().revoke_instruction(&team.caller("a"), second, None)).unwrap();
    assert_eq!(team.authority.halt(&subject, 0), Some(Halt::Revoked(second)));
    assert_matches!(ask(&team.authority, crate::read(&subject, "a.example.com")), Ruling::Refusal(_));
}

#[test]
fn an_agent_reports_on_its_own_records_and_cannot_name_a_tree() {
    let team = Team::new("");
    let (first, second) = (team.instruct("a").unwrap(), team.instruct("a").unwrap());
    let done = team.act(first, "x").id;
    block_on(team.journal().report_outcome(&team.caller("bot"), done, Outcome::succeeded(""))).unwrap();
    let report = |instruction, landing| {
        let (status, evidence) = (ReportStatus::Complete, vec![done.to_string()]);
        let report = Report { status, evidence, limitation: None, next_action: None, landing };
        team.send("bot", Call::new(instruction, Action::Report(Box::new(report)))).map(|answer| answer.decision)
    };
    assert_eq!(report(second, None).unwrap().code, Some(Code::ClaimUnsupported));
    let stands = report(first, None).unwrap();
    assert!(stands.verdict == Act && team.journal().read(|state| state.owed_by_agent(stands.id).is_none()));
    let digest = Digest::of("tree");
    let landing = Landing { changes: Vec::new(), refs: Vec::new(), change: digest, tree: digest };
    assert_fails!(report(first, Some(landing)), Error::Invalid(_));
}

#[test]
fn each_instruction_is_claimed_by_one_worker() {
    let team = Team::new("");
    let given: Vec<_> = (0..20).map(|_| team.instruct("a").unwrap()).collect();
    assert_fails!(block_on(team.journal().claim_instruction(&team.caller("other"), "bot")), Error::Forbidden(_));
    let work = || {
        let worker = team.another();
        let claim = || block_on(worker.journal().claim_instruction(&local(), "bot")).unwrap();
        std::iter::from_fn(claim).map(|one| one.id).collect::<Vec<_>>()
    };
    let mut claimed =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|one| one.join().unwrap()).concat());
    claimed.sort();
    assert_eq!(claimed, given);
}

#[test]
fn a_held_change_lands_after_its_instruction_is_finished_but_not_revoked() {
    struct Clean;
    impl assent_authority::Witness for Clean {
        fn examine(&self, _: &contract::Gate, _: &str, _: &Request) -> Evidence {
            Evidence::new(GateResult::Pass, "")
        }
    }
    for revoked in [false, true] {
        let team = Team::new(ASKS);
        let (journal, instruction) = (team.journal(), team.instruct("a").unwrap());
        let subject = team.start(Some(instruction)).unwrap();
        let landing = Landing { changes: Vec::new(), refs: Vec::new(), change: Digest::of("c"), tree: Digest::of("t") };
        let land = || {
            let request = Request::new(subject.clone(), Action::Land(landing.clone()));
            block_on(team.authority.authorize(request, &(std::sync::Arc::new(Clean) as _))).unwrap()
        };
        let Ruling::Refusal(Decision { approval: Some(id), .. }) = land() else { panic!() };
        let run = subject.run.unwrap();
        block_on(journal.record(Event::Change { run, status: ChangeStatus::Held, files: 1, by: None })).unwrap();
        block_on(journal.record(Event::RunEnded { run, exit: Some(0) })).unwrap();
        block_on(journal.finish_instruction(&local(), instruction)).unwrap();
        team.approve("r", id).unwrap();
        if revoked {
            block_on(journal.revoke_instruction(&local(), instruction, None)).unwrap();
        }
        assert_eq!(matches!(land(), Ruling::Permit(_)), !revoked);
    }
}

#[test]
fn a_key_gives_one_decision_and_a_permit_takes_one_outcome_across_restarts() {
    let mut team = Team::new("");
    let id = team.instruct("a").unwrap();
    let call = |name| Call { idempotency_key: Some("k".into()), ..Call::new(id, tool(name)) };
    let bot = team.caller("bot");
    let send = || block_on(team.another().act(&bot, call("x"), &witness())).unwrap();
    let answers = std::thread::scope(|scope| [(); 6].map(|()| scope.spawn(send)).map(|one| one.join().unwrap()));
    assert_eq!(answers.iter().filter(|answer| !answer.is_repeat).count(), 1);
    assert_eq!(answers.iter().map(|answer| answer.decision.id).collect::<BTreeSet<_>>().len(), 1);
    (0..60).for_each(|_| drop(team.act(id, "fills a snapshot")));
    team.restart();
    assert_eq!(team.send("bot", call("x")).unwrap().decision, answers[0].decision);
    assert_fails!(team.send("bot", call("y")), Error::KeyConflict);
    assert_fails!(team.send("other", call("x")), Error::KeyConflict);
    let report = |name| {
        block_on(team.journal().report_outcome(&team.caller(name), answers[0].decision.id, Outcome::succeeded("")))
    };
    assert_fails!(report("other"), Error::Forbidden(_));
    report("bot").unwrap();
    assert_fails!(report("bot"), Error::Conflict(_));
}

#[test]
fn a_permit_with_no_outcome_becomes_indeterminate() {
    let team = Team::new("[transitions]\noutcome_within = '10ms'");
    let id = team.act(team.instruct("a").unwrap(), "x").id;
    block_on(team.journal().until(|state| state.owed_by_agent(id).is_none()));
    assert_fails!(
        block_on(team.journal().report_outcome(&team.caller("bot"), id, Outcome::succeeded(""))),
        Error::Conflict(_)
    );
    assert!(stored(&team.place).last().unwrap().contains("indeterminate"));
}

#[test]
fn a_quorum_counts_only_those_who_have_the_right_when_it_is_used() {
    let team = Team::new(&format!("{ASKS}quorum = 2\nindependent = true"));
    block_on(team.journal().set_roles(&local(), "a", &roles(REVIEWER))).unwrap();
    let instruction = team.instruct("a").unwrap();
    let id = team.act(instruction, "x").approval.unwrap();
    for name in ["a", "b", "other"] {
        assert_fails!(team.approve(name, id), Error::Forbidden(_));
    }
    assert_fails!(block_on(team.journal().answer(&team.caller("b"), id, false, None)), Error::Forbidden(_));
    assert_eq!(
        ["r", "r", "s"].map(|name| team.approve(name, id).unwrap().approved_by),
        [None, None, Some("r, s".into())]
    );
    block_on(team.journal().remove_member(&local(), "s")).unwrap();
    assert_eq!(team.act(instruction, "x").verdict, Escalate);
    block_on(team.journal().answer(&local(), id, true, None)).unwrap();
    let call = Call { session: Some("another".into()), approval: Some(id), ..Call::new(instruction, tool("x")) };
    assert_eq!(team.send("bot", call).unwrap().decision.verdict, Act);
}

#[test]
fn spent_capacity_goes_to_the_next_tier_and_then_defers() {
    for limit in ["capacity = 1", "per_hour = 1", "on_duty = 2"] {
        let team = Team::new(&format!("{ASKS}[review]\n{limit}\ntiers = [{{ role = 'lead', capacity = 1 }}]"));
        let instruction = team.instruct("a").unwrap();
        let first = team.act(instruction, "1").approval.unwrap();
        assert_fails!(team.approve("lead", first), Error::Forbidden(_));
        if limit != "capacity = 1" {
            team.approve("r", first).unwrap();
        }
        block_on(team.journal().set_duty(&team.caller("s"), "s", false)).unwrap();
        let (second, third) = (team.act(instruction, "2").approval.unwrap(), team.act(instruction, "3"));
        assert_eq!((third.verdict, third.code, third.approval), (Defer, Some(Code::ReviewCapacity), None));
        assert_fails!(team.approve("r", second), Error::Forbidden(_));
        team.approve("lead", second).unwrap();
        assert_eq!(team.act(instruction, "2").verdict, Act);
    }
}

#[test]
fn only_the_named_attester_attests_and_only_reviewers_accept() {
    let team = Team::new("[[mandatory_gates]]\nname = 'ci'\nattested_by = 'b'\nwhen = ['tool']");
    let (journal, instruction) = (team.journal(), team.instruct("a").unwrap());
    let refusal = team.act(instruction, "x").explain();
    let content = refusal.split(' ').find(|word| word.len() == 64).unwrap();
    let attest = |caller| block_on(team.authority.attest(&caller, "ci", content, Evidence::new(GateResult::Pass, "")));
    for caller in [team.caller("r"), team.caller("bot"), Caller::Local("b".into())] {
        assert_fails!(attest(caller), Error::Forbidden(_));
    }
    attest(team.caller("b")).unwrap();
    assert_eq!(team.act(instruction, "x").verdict, Act);

    assert_fails!(block_on(journal.accept_finding(&team.caller("a"), "f", None)), Error::Forbidden(_));
    block_on(journal.accept_finding(&team.caller("r"), "f", None)).unwrap();
    let changed = |definition| block_on(journal.see_tools(vec![("x".into(), Digest::of(definition))])).unwrap().len();
    assert_eq!([changed("1"), changed("2")], [0, 1]);
    assert_fails!(block_on(journal.accept_tool(&team.caller("other"), "x", Digest::of("2"))), Error::Forbidden(_));
    block_on(journal.accept_tool(&local(), "x", Digest::of("2"))).unwrap();
    assert_eq!(changed("2"), 0);
}
