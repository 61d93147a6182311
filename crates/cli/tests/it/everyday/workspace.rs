//! The user and the agent in one project.

use std::fs;
use std::os::unix::fs::symlink;

use super::gate;
use crate::support::Project;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const LISTING: &str = "find . -path ./.git -prune -o -printf '%p %s %T@\\n' | sort";

#[test]
fn both_edits_survive_and_the_gate_sees_both() {
    let project = Project::new(&[("f", LINES)]).with_contract(&gate("run = 'grep user f && grep agent f other'"));
    let agent = project.pause_between("sed -i s/1/agent/ f", "");
    project.sh("sed -i s/9/user/ f; echo mine > other");
    agent.finish().exits(0);
    assert_eq!(project.sh("head -1 f; tail -1 f; cat other"), "agent\nuser\nmine\n");
}

#[test]
fn a_conflict_keeps_both_versions_until_a_resumed_run_settles_it() {
    let project = Project::new(&[("f", LINES)]);
    let agent = project.pause_between("sed -i s/5/agent/ f; touch new", "");
    project.sh("sed -i s/5/user/ f");
    agent.finish().exits(75).says("f: you both changed the same lines");
    assert_eq!(project.sh("ls; sed -n 5p f"), "f\nuser\n");
    project.assent(&["diff"]).exits(0).says("+agent");
    let settle = "grep -q '^<<<<<<<' f && grep -q agent f && grep -q user f && echo both > f";
    project.assent(&["run", "--resume", &project.latest_run(), "--", "sh", "-c", settle]).exits(0);
    assert_eq!(project.sh("ls; cat f"), "f\nnew\nboth\n");
    project.assent(&["land"]).exits(1).says("no run holds a change");
}

#[test]
fn a_killed_run_leaves_no_stray_file_and_its_work_is_held() {
    let project = Project::new(&[("f", LINES)]).unprivileged();
    let before = project.sh(LISTING);
    let agent = project.pause_between("sed -i s/1/agent/ f; git commit -qam work; echo new > new", "sleep 999");
    assert_eq!(project.sh(LISTING), before);
    let run = project.latest_run();
    agent.kill();
    assert_eq!(project.sh(LISTING), before);
    project.sh("sed -i s/9/user/ f");
    project.agent("test ! -e new").exits(0).says(&format!("{run} was interrupted"));
    project.assent(&["land", &run]).exits(0).says("2 files and 1 commit");
    assert_eq!(project.sh("head -1 f; tail -1 f; cat new; git log -1 --format=%s"), "agent\nuser\nnew\nwork\n");
    project.assent(&["verify"]).exits(0);
}

#[test]
fn work_outlasts_the_caches_that_a_power_cut_can_lose() {
    let project = Project::new(&[("f", "base\n")]);
    let slot = "\"$ASSENT_HOME\"/projects/*/workspace/slots/agent-0";
    project.pause_between("echo first > f", "sleep 999").kill();
    project.sh(&format!("truncate -s 0 {slot}/index"));
    project.assent(&["diff"]).exits(0).says("-base\n+first");
    project.pause_between("echo second > f", "sleep 999").kill();
    project.sh(&format!("truncate -s 0 {slot}/base"));
    let ran = project.agent("grep base f").exits(0);
    let folder = ran.stderr.lines().find_map(|line| line.split("whole copy is in ").nth(1)).unwrap();
    assert_eq!(fs::read_to_string(format!("{folder}/f")).unwrap(), "second\n");
}

#[test]
fn parallel_runs_are_independent_and_later_landings_merge_or_conflict() {
    let project = Project::new(&[("f", LINES)]);
    let [first, second, third] = [("1", "first"), ("9", "second"), ("1", "third")].map(|(line, word)| {
        project.pause_between(&format!("sed -i s/{line}/{word}/ f"), "test $(grep -c '[a-z]' f) = 1")
    });
    first.finish().exits(0);
    second.finish().exits(0);
    third.finish().exits(75).says("conflict");
    assert_eq!(project.sh("grep '[a-z]' f"), "first\nsecond\n");
}

#[test]
fn unusual_homes_and_project_paths_work() {
    for (root, home) in [("real/my 项目", "real"), ("real/code/shop", "link"), ("shop", "shop/home")] {
        let mut project = Project::plain(&[]).unprivileged();
        let scratch = project.root.with_file_name("");
        fs::create_dir_all(scratch.join("real")).unwrap();
        symlink("real", scratch.join("link")).unwrap();
        let dotfile = project.home.join(".gitconfig");
        (project.root, project.home) = (scratch.join(root), scratch.join(home));
        [&project.root, &project.home].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        symlink(dotfile, project.home.join(".gitconfig")).unwrap();
        fs::write(project.home.join("private"), "").unwrap();
        project.set("ASSENT_HOME", "");
        project.sh("git init -q; echo /home > .git/info/exclude");
        let script = "test ! -e ~/private; touch ~/own '新 file'; git add -A; git commit -qm work";
        let ran = project.agent(script).exits(0).says("landed 1 file and 1 commit");
        assert!(!ran.stderr.contains("not kept") && !ran.stderr.contains("left out"), "{}", ran.stderr);
        assert_eq!(project.sh("git log --format=%an; git status --short; test ! -e ~/own"), "a\n");
    }
}

#[test]
fn a_gate_gets_the_env_file_that_may_read_names() {
    let contract = gate("run = 'grep MODE=test .env'").replace("may_write", "may_read = ['.env']\nmay_write");
    let project = Project::new(&[(".gitignore", ".env*\n")]).with_contract(&contract);
    project.sh("echo MODE=test > .env; touch .env.production");
    project.agent("test ! -e .env.production; grep -q test .env; touch f").exits(0).says("landed 1 file");
}

#[test]
fn a_person_lands_red_tests_with_one_command() {
    for (before, script) in [("red", "touch f"), ("green", "echo red > state")] {
        let project = Project::new(&[("state", before)]).with_contract(&gate("run = 'grep green state'"));
        let ran = project.agent(script).exits(75);
        let request = project.request();
        ran.says(&format!("assent approve {request}"));
        project.assent(&["approve", &request]).exits(0).says("landed 1 file");
    }
}

#[test]
fn ignored_paths_are_hidden_and_what_is_written_there_can_be_fetched() {
    let project = Project::new(&[(".gitignore", "secrets/\nreports/\n")]);
    project.write("secrets/key", "mine");
    let ran = project.agent("test ! -e secrets; mkdir reports; echo result > reports/r.txt").exits(0);
    ran.says("hidden   secrets").says("left out reports/r.txt");
    assert_eq!(project.read("reports/r.txt"), None);
    project.assent(&["land", "reports/r.txt"]).exits(0);
    assert_eq!(project.read("reports/r.txt").unwrap(), "result\n");
}

#[test]
fn a_symlink_to_a_hidden_path_never_lands() {
    let project = Project::new(&[(".gitignore", "secrets/\n"), ("f", "")]);
    project.sh("mkdir secrets; touch secrets/key store.p12");
    for script in [
        "ln -s secrets/key link",
        "ln -s secrets link",
        "ln -s store.p12 link",
        "ln -s secrets/key link; git add link; git commit -qm link; rm link",
    ] {
        project.agent(script).exits(75).says("hidden from the agent");
    }
    project.agent("ln -s f link").exits(0);
}

#[test]
fn temporary_folders_are_private() {
    let project = Project::new(&[]).unprivileged();
    let script = "d=$(mktemp -d); cat > $d/f <<EOF\n`echo text`\nEOF\ngrep -q text $d/f; printf $d";
    let ran = project.assent(&["run", "--", "bash", "-ec", script]).exits(0).says("changed nothing");
    assert!(ran.stdout.starts_with("/tmp/") && !fs::exists(&ran.stdout).unwrap());
}

#[test]
fn some_paths_can_land_and_undo_never_loses_later_edits() {
    let project = Project::new(&[("d/a", "base\n"), ("b", "base\n")]);
    project.assent(&["run", "--no-land", "--", "sh", "-c", "echo agent | tee d/a b"]).exits(0);
    project.assent(&["land", "missing"]).exits(1).says("missing");
    project.sh(&format!("cd d; {} land a", project.binary.display()));
    assert_eq!(project.sh("cat d/a b"), "agent\nbase\n");
    project.assent(&["land"]).exits(0);
    project.write("b", "later\n");
    project.assent(&["undo"]).exits(1).says("b");
    project.write("b", "agent\n");
    project.assent(&["undo"]).exits(0);
    project.assent(&["undo"]).exits(0);
    assert_eq!(project.sh("git status --short"), "");
    project.assent(&["land"]).exits(0).says("landed 2 files");
}

#[test]
fn limits_hold_and_are_recorded() {
    let limits = "[limits]\nprocesses = 40\nmemory = '200MB'\ndisk = '5MB'";
    let project = Project::new(&[]).unprivileged().with_contract(limits);
    project.agent("for i in $(seq 60); do sleep 99 & done").exits(2).says("fork");
    project.agent("head -c 9000000 /dev/zero > /tmp/big").exits(128 + 25);
    let hoard = "import time; x = b'x' * (400 << 20); time.sleep(99)";
    project.assent(&["run", "--", "python3", "-c", hoard]).exits(128 + 9).says("memory");
    project.assent(&["log"]).exits(0).says("(rlimit), memory 190.7 MiB (sampled)").says("(tmpfs)");
}

#[test]
fn doctor_tries_the_host_and_names_the_fix() {
    let project = Project::new(&[]).unprivileged();
    assert!(project.rows(&["doctor"]).iter().all(|probe| probe["ok"] == true));
    project.assent(&["doctor", "--apparmor"]).exits(0).says(project.binary.to_str().unwrap());
    let script = "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\" doctor";
    let output = project.program("unshare").args(["-Ur", "sh", "-c", script]).arg(&project.binary).output();
    crate::support::Ran::from(output.unwrap()).exits(1).says("sysctl -w user.max_user_namespaces");
}

#[test]
fn init_shows_an_ignored_lockfile() {
    let project = Project::new(&[(".gitignore", "*.lock\n"), ("Gemfile.lock", "pinned"), ("other.lock", "")]);
    project.assent(&["init"]).exits(0);
    assert_eq!(project.agent("ls *.lock").exits(0).stdout, "Gemfile.lock\n");
}

#[test]
fn a_home_that_is_spelled_with_dots_is_the_same_home() {
    let mut project = Project::new(&[]);
    project.set("HOME", format!("{}/../home/", project.root.display()));
    assert_eq!(project.agent("echo $HOME").exits(0).stdout.trim(), project.home.to_str().unwrap());
}
