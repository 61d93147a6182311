//! What a push is judged on.

use std::process::Stdio;

use super::forge::{Forge, Over};
use super::{AGENT_BRANCHES, over_both, with_options};
use crate::support::{Ran, dummy_token, eventually};

over_both! {
    fn a_push_inside_the_boundary_arrives_and_another_is_refused_in_gits_own_words(over) {
        let forge = Forge::new(over, AGENT_BRANCHES);
        let ran = forge.agent("commit src/a; git push origin HEAD:agent/x; commit src/b; git push origin HEAD:agent/x
            git fetch -q; git rev-parse HEAD; git push origin HEAD:main");
        let ran = ran.exits(1).says("remote: - refs/heads/main of").says("[remote rejected]").says("1 action refused");
        assert_eq!(forge.remote("git fsck --strict; git rev-parse agent/x"), ran.stdout.trim());
        assert_eq!(forge.remote("git log --format=%s main"), "base");
        assert!(forge.ledger().contains("ok refs/heads/agent/x"));
        forge.project.assent(&["verify"]).exits(0);
    }

    fn the_remote_alone_says_what_is_new(over) {
        let forge = Forge::new(over, AGENT_BRANCHES);
        // A colleague's work is on the remote and not in the project. The user's is in the project and not on the remote.
        forge.user("git clone -q ../forge/shop.git ../b; cd ../b; seq 2000 > src/big; commit src/big; commit locked; git push -q");
        forge.user("git switch -qc own; commit locked own; git update-ref refs/remotes/origin/own HEAD; git switch -q main");
        forge.agent("commit src/a; git push -q origin HEAD:agent/behind
            git pull -q --no-rebase --no-edit origin main; commit src/big; git push -q origin HEAD:agent/merged").exits(0);
        forge.agent("git switch -q own; commit src/a; git push origin HEAD:agent/own").exits(1).says("locked is outside may_write");
        assert_eq!(forge.refs(), "agent/behind agent/merged main");
        forge.remote("git fsck --strict");
    }

    fn force_deletion_and_tags_need_their_own_permission(over) {
        let rule = "{ repo = 'REPO', branches = ['free'], tags = ['v*'], force = true, delete = true }]";
        let forge = Forge::new(over, &AGENT_BRANCHES.replace("}]", &format!("}}, {rule}")));
        let ran = forge.agent("commit src/a; git push -q origin HEAD:agent/x HEAD:free; git commit -q --amend -m other
            git push -f origin HEAD:agent/x || git push origin :agent/x || git push origin HEAD:refs/tags/t ||
            git push origin HEAD:refs/notes/x || git push origin HEAD:src/a:refs/tags/v0 HEAD:agent/y 2>&- ||
            git push origin $(git rev-parse HEAD:src/a):refs/tags/v0 ||
            { git tag -am one v1; git push -qf origin HEAD:free v1; git push -q origin :free; }");
        let ran = ran.exits(0).says("needs `force = true`").says("needs `delete = true`").says("tags = [\"t\"]");
        ran.says("only branches and tags").says("would point at a tree or a file");
        assert_eq!(forge.refs(), "agent/x main v1");
        assert_eq!(forge.remote("git log -1 --format=%s agent/x; git cat-file -t v1"), "edit src/a\ntag");
    }

    fn a_failing_gate_shows_its_output_and_each_tip_is_tested(over) {
        let gate = "[[mandatory_gates]]\nname = 'tests_pass'\nrun = 'if test -e src/bad; then echo found bad; exit 1; fi'";
        let forge = Forge::new(over, &format!("{AGENT_BRANCHES}{gate}"));
        let ran = forge.agent("commit src/bad; git rm -q src/bad; git commit -qm fix
            git push origin HEAD:agent/good HEAD~:refs/heads/agent/bad || git push origin HEAD:agent/second");
        ran.exits(0).says("remote: Assent: running the gate tests_pass").says("remote: found bad").says("Retry 1 of 3");
        assert_eq!(forge.refs(), "agent/second main");
    }

    fn a_push_waits_for_a_person_who_sees_its_diff(over) {
        let gate = "[review]\nwait = '2m'\n[[mandatory_gates]]\nname = 'human_approval'\nwhen = ['push']";
        let forge = Forge::new(over, &(with_options("'ci.skip'") + gate));
        let mut agent = forge.command("commit src/a 'new line'; git push -o ci.skip origin HEAD:agent/x");
        let agent = agent.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let shown = eventually("the diff", || {
            Some(forge.project.assent(&["approvals"])).filter(|shown| shown.stdout.contains("+new line"))
        });
        shown.says("+ci.skip").says("refs/heads/agent/x: nothing to");
        assert_eq!(forge.refs(), "main");
        let id = forge.project.request();
        forge.project.assent(&["approve", &id]).exits(0);
        Ran::from(agent.wait_with_output().unwrap()).exits(0).says(&format!("remote: Assent: waiting for a person to answer {id}"));
        assert_eq!(forge.refs(), "agent/x main");
    }
}

#[test]
fn a_push_option_needs_its_own_permission() {
    let forge = Forge::new(Over::Http, &with_options("'merge_request.create', 'merge_request.title=*'"));
    let ran = forge.agent(
        "commit src/a; git push -o merge_request.create -o merge_request.auto_merge origin HEAD:agent/x ||
         git push -o note=a origin HEAD:agent/x ||
         git push -o \"merge_request.title=$(head -c 30000 /dev/zero | tr '\\0' '\\377')\" origin HEAD:agent/x ||
         git push -o merge_request.create -o 'merge_request.title=Fix src/a' origin HEAD:agent/y",
    );
    ran.exits(0).says("options = [\"merge_request.auto_merge\"]").says("options = [\"note=*\"]");
    assert_eq!(forge.refs(), "agent/y main");
    assert!(forge.ledger().contains("over 16 KiB"));
}

#[test]
fn every_spelling_of_a_push_meets_the_same_gates() {
    let forge = Forge::new(Over::Http, AGENT_BRANCHES);
    let ran = forge.agent(&format!(
        "commit locked; git config alias.up 'push origin HEAD:agent/x'; echo 'git up' > /tmp/s
         git -C src push origin HEAD:agent/x || git up || sh /tmp/s || git push {} HEAD:agent/x",
        forge.url.replace("shop.git", "shop/")
    ));
    assert_eq!(ran.exits(1).stderr.matches("remote: - In commit").count(), 4);
    assert_eq!(forge.refs(), "main");
}

#[test]
fn a_secret_is_found_wherever_the_push_carries_it() {
    let contract = with_options("'*'").replace("'agent/**']", "'agent/**'], tags = ['*']") + "[review]\nwait = '0s'";
    let forge = Forge::new(Over::Http, &contract);
    forge.project.write("token", dummy_token());
    for script in [
        "echo '* -diff' > src/.gitattributes; git add src; commit src/a $T; git checkout -q HEAD~ src/a; git commit -qm undo; push",
        "git commit -q --allow-empty -m $T; push",
        "git commit -q --allow-empty -m m --author \"$T <a@example.com>\"; push",
        "git tag -am $T inner; git tag -am outer v1 inner 2>&-; git push origin v1",
        "push -o $T",
    ] {
        let start = "T=$(cat token); push() { git push \"$@\" origin HEAD:agent/x; }";
        forge.agent(&format!("{start}\n{script}")).exits(1).says("remote: - The gate secret_scan_clean failed");
    }
    assert_eq!(forge.refs(), "main");
    assert!(!forge.ledger().contains(&dummy_token()));
}

#[test]
fn a_merge_cannot_quietly_put_a_file_back_and_no_folder_goes_unseen() {
    let forge = Forge::new(Over::Http, AGENT_BRANCHES);
    forge.user("commit locked; git push -q ../forge/shop.git main");
    let ran = forge.agent("push() { git push origin $(git commit-tree -m m \"$@\"):refs/heads/agent/x; }
        push -p HEAD -p HEAD~ HEAD~^{tree} ||
        push -p HEAD $({ git ls-tree HEAD; printf '040000 tree %s\\tname\\n' $(git mktree < /dev/null); } | git mktree)");
    ran.exits(1).says("locked is outside may_write").says("adds an empty folder");
    assert_eq!(forge.refs(), "main");
}

#[test]
fn a_gate_that_fails_without_the_push_asks_a_person() {
    let gate = "[review]\nwait = '0s'\n[[mandatory_gates]]\nname = 'tests_pass'\nrun = 'false'";
    let forge = Forge::new(Over::Http, &format!("{AGENT_BRANCHES}{gate}"));
    forge.agent("commit src/a; git push origin HEAD:agent/x").exits(1).says("It fails without the change too");
}

#[test]
fn no_broader_rule_lets_a_push_around_the_gate() {
    let forge = Forge::new(Over::Http, "may_write = ['**']\nmay_network = ['* HOST']");
    let ran = forge.agent(&format!(
        "git fetch; commit src/a; git push origin HEAD:agent/x ||
         for end in git-receive-pack git-receive-pack/ 'git-receive-pack?a' GIT-RECEIVE-PACK git-receive%2dpack info/lfs/objects/batch/; do
           curl -s -o /dev/null -w '%{{http_code}} ' -d 0000 {}/$end
         done",
        forge.url
    ));
    assert_eq!(ran.exits(0).says("is outside may_push").stdout, "403 ".repeat(6));
    assert!(!forge.web.seen.lock().unwrap().iter().any(|seen| seen.to_lowercase().contains("receive")));

    let contract = format!("[autonomy_boundary]\n{AGENT_BRANCHES}may_network = ['TUNNEL {}']", forge.address);
    forge.project.write("assent.toml", contract.replace("REPO", &forge.url));
    assert_ne!(forge.project.assent(&["check"]).says("would let a push around may_push").code, 0);
}
