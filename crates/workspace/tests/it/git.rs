use std::assert_matches;

use assent_workspace::*;

use crate::support::*;

const STATE: &str = "git status --short --branch; git for-each-ref; git ls-files --stage; git stash list";

#[test]
fn commits_land_in_every_kind_of_repository() {
    let base = format!("{INIT}; echo 1 > f; git add f; git commit -qm base");
    let submodule = format!(
        "mkdir ../lib; (cd ../lib; {base}); {base}; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib; (cd lib; {INIT})"
    );
    for (setup, cwd) in [
        (INIT.into(), "."),
        (format!("{base}; git switch -q --detach"), "."),
        (format!("{base}; git worktree add -q ../linked"), "../linked"),
        (format!("{base}; git clone -q --shared . ../shared; cd ../shared; {INIT}"), "../shared"),
        (
            format!(
                "{base}; git commit -q --allow-empty -m 2; git clone -q --depth 1 file://$PWD ../thin; cd ../thin; {INIT}"
            ),
            "../thin",
        ),
        (format!("{base}; git update-index --split-index; git gc -q"), "."),
        (format!("git init -q -b main --object-format=sha256; {base}"), "."),
        (submodule.clone(), "."),
        (submodule, "lib"),
    ] {
        let f = Fixture::at("p", &setup, cwd);
        let before = f.user(STATE);
        let change = f.change("echo 2 > f; git add -A; git commit -qm work; git fsck --no-dangling");
        assert_eq!(paths(&change.commits()[0].entries), ["f"], "{setup}");
        f.land(&change);
        assert_eq!(
            f.user("git fsck --no-dangling; git status --short; git log -1 --format=%s; cat f"),
            "work\n2",
            "{setup}"
        );
        f.ws.undo("r1").unwrap();
        assert_eq!(f.user(STATE), before, "{setup}");
    }
}

#[test]
fn status_is_the_same_inside_and_staged_edits_survive() {
    let f = Fixture::git("seq 9 | tee staged unstaged later agent");
    f.user("echo s >> staged; git add staged; echo more >> staged; echo u >> unstaged; touch untracked");
    let mut slot = f.slot();
    assert_eq!(f.inside(&slot, STATE), f.user(STATE));
    f.inside(&slot, "sed -i s/1/agent/ agent later; git commit -qm work agent later");
    f.user("echo user >> later; git add later");
    f.land(&slot.capture().unwrap());
    assert_eq!(f.user("git status --short"), "M  later\nMM staged\n M unstaged\n?? untracked");
    assert_eq!(f.user("git diff --cached --numstat"), "1\t0\tlater\n1\t0\tstaged");
}

#[test]
fn staged_edits_that_the_agent_commits_are_no_longer_staged() {
    let f = Fixture::git("echo 1 > f");
    f.user("echo 2 > f; git add f");
    f.land(&f.change("echo 3 > f; git commit -qam work"));
    assert_eq!(f.user("git status --short; git show HEAD:f"), "3");
}

#[test]
fn branches_tags_moves_and_stashes_arrive_and_can_be_undone() {
    let f = Fixture::git("mkdir old; echo 1 > old/f; echo 1 > g");
    f.user("echo mine > g; git stash -q; echo wip > g");
    let before = (f.user(STATE), listing(&f.root));
    let change = f.change(
        "git stash push -qm wip; git switch -qc feat/x; git mv old new; git commit -qm move; git tag -a v1 -m notes
         touch u; git stash push -qum second; git gc -q",
    );
    assert!(change.refs().iter().any(|update| update.message.as_deref() == Some("notes\n")));
    assert_eq!(f.land(&change).head(), Some(&Head::Branch("refs/heads/feat/x".into())));
    assert_eq!(
        f.user("git status -sb; git describe; ls; git show stash@{1}:g stash@{2}:g"),
        "## feat/x\nv1\ng\nnew\nwip\nmine"
    );
    f.ws.undo("r1").unwrap();
    assert_eq!((f.user(STATE), listing(&f.root)), before);
}

#[test]
fn every_commit_shows_what_it_brought() {
    let f = Fixture::git("echo 1 > f");
    let change = f.change(
        "echo oops > leak; git add leak; git commit -qm one; git rm -q leak; git commit -qm two; git commit -q --allow-empty -m three
         git switch -qc side main~3; touch side; git add side; git commit -qm side; git switch -q main
         git merge -q --no-commit side; touch extra; git add extra; git commit -qm merge",
    );
    let mut brought = names(change.commits().iter().map(|c| format!("{} {:?}", c.message.trim(), paths(&c.entries))));
    brought.sort();
    assert_eq!(brought, [r#"merge ["extra"]"#, r#"one ["leak"]"#, r#"side ["side"]"#, "three []", r#"two ["leak"]"#]);
    let one = change.commits().iter().find(|commit| commit.message == "one\n").unwrap();
    assert_eq!((f.text(one.entries[0].after).as_str(), one.author.as_str()), ("oops\n", "a <a@example.com>"));
    assert_eq!(paths(change.entries()), ["extra", "side"]);
}

#[test]
fn a_merge_shows_what_it_drops_and_a_stash_drops_nothing() {
    let f = Fixture::git("echo 1 > f");
    f.user("echo 2 > f; echo 1 > g; git add .; git commit -qm user");
    let change = f.change(
        "git branch back $(git commit-tree -m back -p HEAD -p HEAD~ HEAD~^{tree})
         git branch bare $(git commit-tree -m bare -p $(git commit-tree -m root $(git mktree < /dev/null)) -p HEAD $(git mktree < /dev/null))
         touch loose; git stash -qu -m aside",
    );
    let brought = |message: &str| {
        let commit = change.commits().iter().find(|commit| commit.message.contains(message));
        paths(&commit.unwrap().entries)
    };
    assert_eq!(brought("back"), ["f", "g"]);
    assert_eq!(brought("bare"), ["f", "g"]);
    assert!(brought("aside").is_empty());
}

#[test]
fn the_users_commits_are_never_lost() {
    let f = Fixture::git("echo 1 > f");
    let change = f.change("touch g; git add g; git commit -qm agent");
    let early = f.prepare(&change, &Selection::All);
    f.user("echo 2 > f; git commit -qam user");
    assert_matches!(f.ws.land("r1", &early), Err(Error::Stale(_)));
    let aside = f.land(&change).refs()[0].clone();
    assert_eq!(aside.instead_of.as_deref(), Some("refs/heads/main"));
    assert_eq!(f.user(&format!("git show -s --format=%s main {}; git status -s", aside.name)), "user\nagent\n?? g");

    f.land(&f.change("git commit -q --amend -m reworded"));
    assert_eq!(f.user("git log -1 --format=%s; git for-each-ref --format='%(subject)' refs/assent"), "reworded\nuser");
    f.user("git commit -q --allow-empty -m later");
    assert_matches!(f.ws.undo("r1"), Err(Error::EditedSince(_)));
}

#[test]
fn a_branch_checked_out_elsewhere_stays_put() {
    let f = Fixture::git("");
    f.user("git worktree add -q ../other");
    let landing = f.land(&f.change("git switch -q other; git commit -q --allow-empty -m x"));
    assert_eq!((landing.refs()[0].instead_of.as_deref(), landing.head()), (Some("refs/heads/other"), None));
}

#[test]
fn a_locked_index_rolls_everything_back() {
    let f = Fixture::git("echo 1 > f");
    let landing = f.prepare(&f.change("git switch -qc x; echo 2 > f; git commit -qam x"), &Selection::All);
    let before = (f.user(STATE), listing(&f.root));
    f.user("touch .git/index.lock");
    assert!(f.ws.land("r1", &landing).unwrap_err().to_string().contains("index.lock"));
    assert_eq!((f.user(STATE), listing(&f.root)), before);
}

#[test]
fn the_private_config_has_remotes_and_no_credentials() {
    let f = Fixture::git("");
    let secret = "x".repeat(20);
    f.user(&format!(
        "git remote add origin https://a:{secret}@git.example.com/r; git remote add ssh ssh://git@git.example.com/r
         git config http.extraheader {secret}; git config credential.helper {secret}
         git config url.https://{secret}@git.example.com/.insteadOf short:"
    ));
    let config = f.inside(&f.slot(), "git config --list --local");
    assert!(!config.contains(&secret), "{config}");
    for kept in ["user.name=a", "origin.url=https://git.example.com/r", "ssh.url=ssh://git@git.example.com/r"] {
        assert!(config.contains(kept), "{config}");
    }
}

#[test]
fn a_resumed_change_keeps_its_commits_and_a_dropped_one_leaves_none() {
    let f = Fixture::git("echo 1 > f");
    let held = f.change("git switch -qc x; echo 2 > f; git commit -qam one; echo s > f; git stash -q; touch loose");
    assert_eq!(f.inside(&f.slot(), STATE), f.user(STATE));
    let mut slot = f.ws.checkout(Purpose::Agent, Some(&held)).unwrap();
    assert_eq!(slot.peek().unwrap().refs(), held.refs());
    assert_eq!(f.inside(&slot, "git status -sb; git stash pop -q; git add -A; git commit -qm two"), "## x\n?? loose");
    f.land(&slot.capture().unwrap());
    assert_eq!(f.user("git status -sb; git stash list; git log --format=%s"), "## x\ntwo\none\nbase");
}

#[test]
fn commits_in_a_quarantine_can_be_read_and_laid_out() {
    let mut f = Fixture::git("echo 1 | tee f gone; echo .env > .gitignore");
    let ids = f.user(
        "git clone -q . ../clone; echo e > .env; touch untracked; cd ../clone; echo 2 > f; git rm -q gone; mkdir node_modules; touch node_modules/x
         git add -A; git -c user.name=b -c user.email=b@example.com commit -qm pushed; git rev-parse HEAD HEAD~
         echo HEAD | git pack-objects -q --revs --stdout > ../pack",
    );
    let (ids, objects) = (names(ids.lines()), f.ws.quarantine("sha1").unwrap());
    objects.add_pushed(std::fs::File::open(f.scratch.path().join("pack")).unwrap()).unwrap();
    let commits = objects.new_commits(&ids[..1], &[ids[1].clone(), "1".repeat(40)]).unwrap();
    assert_eq!((commits.len(), paths(&commits[0].entries)), (1, names(["f", "gone", "node_modules/x"])));
    assert!(objects.new_commits(&["--all".into()], &[]).is_err());
    f.reveal(&[".env"]);
    let mut gate = f.ws.checkout(Purpose::Gate, None).unwrap();
    gate.lay_out_commit(&objects, &ids[0]).unwrap();
    assert_eq!(sh(gate.tree(), "ls; cat f .env"), "f\nnode_modules\n2\ne");
    drop(gate);
    assert_eq!(listing(f.ws.checkout(Purpose::Gate, None).unwrap().tree()), listing(&f.root));
}

#[test]
fn head_follows_without_new_commits() {
    for switch in
        ["switch -q old", "switch -q --detach old", "switch -qc new", "switch -q --orphan new", "reset -q --hard old"]
    {
        let f = Fixture::git("echo 1 > f");
        f.user("git branch old; echo 2 > f; git commit -qam two");
        let (before, mut slot, look) = (f.user(STATE), f.slot(), "git status -sb; git ls-files --stage; ls");
        let expected = f.inside(&slot, &format!("git {switch}; {look}"));
        f.land(&slot.capture().unwrap());
        assert_eq!(f.user(look), expected, "{switch}");
        f.ws.undo("r1").unwrap();
        assert_eq!(f.user(STATE), before, "{switch}");
    }
}

#[test]
fn a_merge_under_way_stays_the_users_to_finish() {
    let f = Fixture::git("echo 1 > f");
    f.user("git switch -qc side; echo 2 > f; git commit -qam side; git switch -q main; echo 3 > f; git commit -qam main; ! git merge side");
    let mut slot = f.slot();
    assert_eq!(f.inside(&slot, STATE), f.user(STATE));
    f.inside(&slot, "echo 23 > f; git commit -qam merged");
    assert!(f.land(&slot.capture().unwrap()).refs()[0].instead_of.is_some());
    assert_eq!(f.user("git status -s; cat f"), "UU f\n23");
}
