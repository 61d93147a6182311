use std::assert_matches;

use assent_workspace::*;

use crate::support::*;

#[test]
fn discovery_finds_the_work_tree_or_the_folder() {
    let f = Fixture::at("p", &format!("{INIT}; mkdir -p a/b; ln -s a/b link"), "link");
    assert!(f.ws.project().is_git() && f.root.ends_with("p"));
    let f = Fixture::at("p", "mkdir -p a/.git", "a");
    assert!(!f.ws.project().is_git() && f.root.ends_with("p/a"));
}

#[test]
fn the_copy_follows_the_project_and_forgets_the_last_run() {
    let f = Fixture::git("mkdir -p a/b empty; echo 1 > a/b/f; echo x > run; chmod 750 run; ln -s a/b link");
    f.change("chmod 4777 run empty; rm -r a; echo junk > junk; mkdir a; mkfifo a/b");
    f.user("echo 2 > a/b/f; rm link; mkdir link; echo 3 > link/g");
    let slot = f.slot();
    assert_eq!(listing(slot.tree()), listing(&f.root));
    // A run that dies is never captured.
    f.inside(&slot, "echo 9 > a/b/f; mkdir -p x/y; chmod 0 x/y x");
    drop(slot);
    let mut slot = f.slot();
    assert_eq!(listing(slot.tree()), listing(&f.root));
    assert_eq!(slot.capture().unwrap(), Change::default());
}

#[test]
fn quick_edits_of_equal_size_are_seen() {
    let f = Fixture::plain("echo 0 > f");
    for digit in 1..10 {
        std::fs::write(f.root.join("f"), format!("{digit}\n")).unwrap();
        let mut slot = f.slot();
        std::fs::write(slot.tree().join("f"), "x\n").unwrap();
        assert_eq!(f.text(slot.capture().unwrap().entries()[0].before), format!("{digit}\n"));
    }
}

#[test]
fn an_idle_run_rewrites_nothing() {
    let f = Fixture::git("mkdir d; echo 1 > d/f; mkdir node_modules; echo node_modules > .gitignore");
    let state = || sh(f.scratch.path(), "find state -type f ! -name lock -printf '%p %i %C@\\n' | sort");
    let settled = (0..200).any(|_| {
        let before = state();
        assert!(f.slot().capture().unwrap().is_empty());
        state() == before
    });
    assert!(settled);
}

#[test]
fn ignored_paths_and_secrets_are_hidden_until_revealed() {
    let mut f = Fixture::git(
        "printf 'secrets/\\n*.log\\n' > .gitignore; echo t > tests.env; echo k > kept.log; git add -f kept.log",
    );
    let key = ["-----BEGIN OPENSSH PRIVATE", "KEY-----"].join(" ");
    f.user(&format!(
        "mkdir -p secrets/ci; echo 1 > secrets/ci/a; echo 2 > secrets/b; echo 3 > x.log; echo 4 > .env; echo 5 > .env.example
         echo '{key}' > deploy; echo 'HEADER = \"{key}\"' > parse.py; mkfifo pipe"
    ));
    let files =
        |slot: &Slot| sh(slot.tree(), "find . -name .git -prune -o ! -type d -printf '%P\\n' | LC_ALL=C sort | xargs");
    let slot = f.slot();
    assert_eq!(names(slot.hidden()), [".env", "deploy", "secrets", "x.log"]);
    assert_eq!(files(&slot), ".env.example .gitignore kept.log parse.py tests.env");
    drop(slot);

    f.reveal(&["secrets/ci/a", ".env", "deploy"]);
    let mut slot = f.slot();
    assert_eq!(names(slot.hidden()), ["secrets/b", "x.log"]);
    assert_eq!(files(&slot), ".env .env.example .gitignore deploy kept.log parse.py secrets/ci/a tests.env");
    assert_eq!(slot.capture().unwrap(), Change::default());
    drop(slot);

    f.reopen(Options::default());
    f.user("touch new; git add new");
    assert_eq!(files(&f.slot()), ".env.example .gitignore kept.log new parse.py tests.env");
}

#[test]
fn ignore_rules_agree_with_git_as_they_change() {
    let f = Fixture::git("mkdir -p a/b c; touch a/keep");
    f.user("touch a/x.o a/b/y.o a/b/z c/w '{a,b}' top.o; echo z > .git/info/exclude");
    for rules in [
        "echo '*.o' > .gitignore",
        "echo '!b/*.o' > a/.gitignore",
        "echo '*' > c/.gitignore",
        "printf '\\357\\273\\277/top.o\\r\\n{a,b}\\r\\n' > .gitignore",
    ] {
        f.user(rules);
        let shown = sh(f.slot().tree(), "find . -name .git -prune -o -type f -printf '%P\\n' | sort");
        assert_eq!(shown, f.user("git ls-files -co --exclude-standard | sort"), "{rules}");
    }
}

#[test]
fn state_inside_the_project_is_neither_copied_nor_written() {
    let f = Fixture::plain("mkdir home; echo key > home/key; echo 1 > f");
    let options = Options { conceal: vec![f.root.join("home")], ..Options::default() };
    let ws = Workspace::open(f.ws.project().clone(), &f.root.join("state"), options).unwrap();
    let mut slot = ws.checkout(Purpose::Agent, None).unwrap();
    assert_eq!(sh(slot.tree(), "ls; mkdir home state; touch home/key state/x"), "f");
    let change = slot.capture().unwrap();
    assert!(change.is_empty());
    assert_eq!(left_out(&change), ["home Barred", "state Barred"]);
}

#[test]
fn parallel_runs_and_gates_get_slots_of_their_own() {
    let f = Fixture::git("seq 9 > f");
    let (mut a, mut b, gate) = (f.slot(), f.slot(), f.ws.checkout(Purpose::Gate, None).unwrap());
    assert!(a.tree() != b.tree() && a.private_dir() != gate.private_dir());
    f.inside(&a, "sed -i s/1/a/ f");
    f.inside(&b, "sed -i s/9/b/ f");
    f.land(&a.capture().unwrap());
    f.land(&b.capture().unwrap());
    assert_eq!(f.user("xargs < f"), "a 2 3 4 5 6 7 8 b");
}

#[test]
fn the_users_edits_flow_in_between_turns() {
    let f = Fixture::git("echo 1 > a; echo 1 > b");
    let mut slot = f.slot();
    f.inside(&slot, "echo agent > a");
    let turn = slot.peek().unwrap();
    f.user("echo user > b");
    slot.refresh(Some(&turn)).unwrap();
    assert_eq!(f.inside(&slot, "cat a b"), "agent\nuser");
    assert_eq!(slot.capture().unwrap(), turn);
}

#[test]
fn reclaiming_spares_held_changes_and_kept_labels() {
    let f = Fixture::git("echo 1 > f");
    f.land(&f.change("echo 2 > f"));
    f.ws.store("held", &f.change("echo held > g; git add g; git commit -qm g")).unwrap();
    f.change("echo forgotten > h");
    let slot = f.slot();
    assert_eq!(f.ws.reclaim_now(&[]).unwrap(), Reclaimed::default());
    drop(slot);
    sh(f.scratch.path(), "touch -d '30 days ago' state/slots/*/lock");
    let reclaimed = f.ws.reclaim(&["r1"]).unwrap();
    assert!(reclaimed.blobs > 0 && reclaimed.slots == 1 && reclaimed.records == 0, "{reclaimed:?}");
    f.ws.undo("r1").unwrap();
    assert_eq!(f.ws.reclaim(&[]).unwrap(), Reclaimed::default());
    assert_eq!(f.ws.reclaim_now(&[]).unwrap().records, 2);
    f.land(&f.ws.load("held").unwrap().unwrap());
    assert_eq!(f.inside(&f.slot(), "cat f g; git log -1 --format=%s"), "1\nheld\ng");
}

#[test]
fn bad_labels_and_newer_formats_are_refused() {
    let f = Fixture::plain("");
    assert_matches!(f.ws.load("../tree"), Err(Error::BadLabel(_)));
    std::fs::write(f.scratch.path().join("state/changes/r1"), [200]).unwrap();
    assert_matches!(f.ws.load("r1"), Err(Error::NewerFormat(_)));
}
