//! `assent run` confines a command and lands its work only on evidence.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::support::{Project, Ran, Server, dummy_token, eventually};

assent_testing::also_on_postgres!(
    a_good_change_lands_and_a_bad_one_is_held,
    the_agent_dies_with_its_supervisor_and_the_ledger_recovers,
    a_write_that_a_crash_interrupts_is_recovered_as_indeterminate,
);

const TESTED: &str =
    "[autonomy_boundary]\nmay_write = ['src/**']\n[[mandatory_gates]]\nname = 'tests_pass'\nrun = 'grep good src/a'";

fn for_both_users(contract: &str, test: impl Fn(&Project)) {
    let files = [("src/a", "good\n"), ("README", "read me\n")];
    test(&Project::new(&files).with_contract(contract));
    test(&Project::new(&files).unprivileged().with_contract(contract));
}

#[test]
fn a_good_change_lands_and_a_bad_one_is_held() {
    for_both_users(TESTED, |project| {
        project.run("echo still good > src/a").exits(0).says("landed 1 file");
        project.run("echo bad > src/a; echo new > src/b").exits(75).says("tests_pass failed");
        assert_eq!((project.read("src/a").unwrap().as_str(), project.read("src/b")), ("still good\n", None));
        project.assent(&["diff"]).exits(0).says("+bad");
        assert_eq!(project.rows(&["status"])[0]["status"], "held");
        project.assent(&["discard"]).exits(0);
        project.assent(&["land"]).exits(1);
        assert!(project.rows(&["approvals"]).is_empty());
        project.assent(&["verify"]).exits(0);
    });
}

#[test]
fn one_path_outside_the_boundary_holds_the_whole_change_and_nobody_can_approve_it() {
    let project = Project::new(&[("src/a", "good\n")]).with_contract(TESTED);
    project.run("echo more >> src/a; echo x > NOTES").exits(75).says("assent allow may_write NOTES");
    assert_eq!(project.read("src/a").unwrap(), "good\n");
    assert!(project.rows(&["approvals"]).is_empty());
    project.assent(&["allow", "may_write", "NOTES"]).exits(0);
    project.assent(&["land"]).exits(0);
    assert_eq!(project.read("NOTES").unwrap(), "x\n");
}

#[test]
fn the_commands_exit_code_passes_through_and_its_change_waits() {
    let project = Project::new(&[]);
    let ran = project.run("echo x > a; echo out; exit 3").exits(3);
    assert_eq!((ran.stdout.as_str(), project.read("a")), ("out\n", None));
    project.assent(&["run", "--no-land", "--", "touch", "b"]).exits(0);
    assert_eq!(project.read("b"), None);
    project.assent(&["land"]).exits(0);
    project.assent(&["land"]).exits(0);
    assert!(project.read("a").is_some() && project.read("b").is_some());
    project.assent(&["run", "--", "no-such-program"]).exits(78).says("not found");
}

#[test]
fn only_what_the_contract_names_is_visible() {
    let contract = "[autonomy_boundary]\nmay_read = ['~/notes/**', '~/*.txt', 'local.env']\npass_env = ['SHOWN']";
    for mut project in
        [Project::new(&[(".gitignore", "*.env")]), Project::new(&[(".gitignore", "*.env")]).unprivileged()]
    {
        project.env = vec![("SHOWN".into(), "yes".into()), ("WITHHELD".into(), "no".into())];
        project.sh("mkdir ~/notes; echo n > ~/notes/a; echo t > ~/a.txt; echo p > ~/private; echo l > local.env; echo o > other.env");
        let project = project.with_contract(contract);
        let script = r#"cat ~/notes/a ~/a.txt local.env; echo "$SHOWN$WITHHELD"; [ "$(id -u)" != 0 ] || exit 9
            for hidden in ~/private other.env /etc/shadow "$0"; do ! head -c0 "$hidden" 2>/dev/null || exit 8; done
            ! touch ~/notes/b 2>/dev/null"#;
        let ran = project.assent(&["run", "--", "sh", "-c", script, project.state.to_str().unwrap()]).exits(0);
        assert_eq!(ran.stdout, "n\nt\nl\nyes\n");
    }
}

#[test]
fn assents_state_stays_invisible_under_a_folder_that_may_be_read() {
    let mut project = Project::new(&[]);
    project.state = project.home.join("data/assent");
    project.sh("mkdir ~/data; echo open > ~/data/file");
    let project = project.with_contract("[autonomy_boundary]\nmay_read = ['~/**']");
    assert_eq!(project.run("cat ~/data/file; ls -A ~/data/assent; touch ~/own").exits(0).stdout, "open\n");
}

#[test]
fn may_run_limits_the_programs() {
    for_both_users("[autonomy_boundary]\nmay_run = ['cat', 'hea?']", |project| {
        assert_eq!(
            project.run("cat README; head README; ls || echo refused").exits(0).stdout,
            "read me\nread me\nrefused\n"
        );
    });
}

#[test]
fn the_network_is_closed_but_for_the_listed_methods_and_paths() {
    let (listed, unlisted) = (Server::start(), Server::start());
    let (address, other) = (&listed.address, &unlisted.address);
    for_both_users(&format!("[autonomy_boundary]\nmay_network = ['{address}', 'POST {address}/open/**']"), |project| {
        let curl = |args: &str| project.run(&format!("curl -s -w ' %{{http_code}}' {args}; true")).exits(0).stdout;
        assert_eq!(curl(&format!("http://{address}/a")), "hello 200");
        assert_eq!(curl(&format!("-d x http://{address}/open/1")), "hello 200");
        assert!(
            curl(&format!("-d x http://{address}/shut")).ends_with(&format!("may_network 'POST {address}/shut'\n 403"))
        );
        for way in ["", "--noproxy '*'"] {
            assert!(
                curl(&format!("{way} https://unlisted.example.com/"))
                    .ends_with("may_network unlisted.example.com\n 403")
            );
        }
        assert_eq!(curl(&format!("http://{other}/")), " 000");
    });
    assert_eq!((listed.requests().len(), unlisted.requests().len()), (4, 0));
}

#[test]
fn the_agent_dies_with_its_supervisor_and_the_ledger_recovers() {
    let project = Project::new(&[]);
    let script = "echo x > stray; sleep 1000 & echo ready; wait";
    let mut supervisor = project.command(&["run", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(supervisor.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    // The pipe ends only when every process that held it is gone.
    assert_eq!(output.read(&mut [0]).unwrap(), 0);
    assert_eq!(project.read("stray"), None);
    eventually("the run to be closed", || project.rows(&["log"]).into_iter().find(|row| row["event"] == "run_ended"));
    project.assent(&["verify"]).exits(0);
}

#[test]
fn a_write_that_a_crash_interrupts_is_recovered_as_indeterminate() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let project = Project::new(&[]).with_contract(&format!("[autonomy_boundary]\nmay_network = ['* {address}']"));
    let mut supervisor =
        project.command(&["run", "--", "curl", "-sd", "x", &format!("http://{address}/")]).spawn().unwrap();
    let _connection = silent.accept().unwrap();
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    let log = project.rows(&["log"]);
    let write = log.iter().find(|row| row["action"]["method"] == "POST").expect("it was recorded before it was sent");
    assert!(log.iter().any(|row| row["action"] == write["id"] && row["status"] == "indeterminate"), "{log:?}");
}

#[test]
fn nothing_runs_when_the_sandbox_cannot_be_built() {
    let project = Project::new(&[]).unprivileged();
    let script = "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\" run -- touch ran";
    let output = project.program("unshare").args(["-Ur", "sh", "-c", script]).arg(&project.binary).output().unwrap();
    Ran::from(output).exits(78).says("max_user_namespaces");
    assert_eq!(project.read("ran"), None);
}

#[test]
fn verify_notices_an_edited_record_and_nothing_runs_on_a_lost_ledger() {
    let project = Project::new(&[]);
    project.run("echo 'mark of the run' > a").exits(0);
    let ledger = fs::read_dir(project.state.join("projects")).unwrap().next().unwrap().unwrap().path().join("ledger");
    for file in ["ledger.db", "ledger.db-wal"].map(|name| ledger.join(name)).iter().filter(|file| file.exists()) {
        let mut bytes = fs::read(file).unwrap();
        while let Some(at) = bytes.windows(4).position(|window| window == b"mark") {
            bytes[at] = b'b';
        }
        fs::write(file, bytes).unwrap();
    }
    project.assent(&["verify"]).exits(1);
    project.sh(&format!("rm {}/ledger.db*", ledger.display()));
    project.assent(&["verify"]).exits(1);
    project.run("touch b").exits(78);
}

#[test]
fn a_secret_reaches_neither_the_ledger_nor_the_screen() {
    let (project, token) = (Project::new(&[]), dummy_token());
    let ran = project.run(&format!("echo 'TOKEN = \"{token}\"' > settings.py")).exits(75).says("settings.py:1");
    let seen = [ran.stderr, project.assent(&["log", "--json"]).stdout, project.assent(&["status"]).stdout].concat();
    assert!(!seen.contains(&token[4..]), "{seen}");
}

#[test]
fn an_agents_text_cannot_drive_the_terminal() {
    let project = Project::new(&[]).with_contract("[autonomy_boundary]\nmay_write = ['src']");
    let ran = project.run("echo x > \"$(printf 'a\\033[2Jb')\"").exits(75);
    let seen = [ran.stderr, project.assent(&["log"]).stdout, project.assent(&["status"]).stdout].concat();
    assert!(!seen.contains('\x1b') && seen.contains("[2Jb"), "{seen}");
}

#[test]
fn the_home_folder_is_not_a_project() {
    let mut project = Project::plain(&[]);
    project.root = project.home.clone();
    project.run("true").exits(78).says("change to a project's folder");
}
