//! Help, completions, man pages, and what commands say to a newcomer.

use crate::support::Project;

#[test]
fn help_is_grouped_and_the_team_options_work_where_it_leaves_them_out() {
    let project = Project::plain(&[]);
    project.assent(&["--help"]).exits(0).says("Work:\n  run ").says("Oversight:\n").says("--server <URL>");
    project.assent(&[]).exits(2).says("Work:\n");
    project.assent(&["help", "serve"]).exits(0).says("--database <URL>");
    for command in [&["run"][..], &["person", "add"]] {
        let help = project.assent(&[command, &["--project", "shop", "--help"]].concat()).exits(0).stdout;
        assert!(help.contains("Arguments:") && !help.contains("--project"), "{help}");
    }
}

#[test]
fn an_empty_list_says_so_and_has_no_rows() {
    let project = Project::plain(&[]);
    for has_ledger in [false, true] {
        let lists = ["status", "approvals", "instructions", "tools", "person list", "agent list", "credential list"];
        for list in lists.into_iter().chain(has_ledger.then_some("checkpoint list")) {
            let words: Vec<_> = list.split(' ').collect();
            assert_eq!(project.assent(&words).exits(0).says("assent: ").stdout, "");
            assert!(project.rows(&words).is_empty(), "{list}");
        }
        project.assent(&["resume"]).exits(0);
    }
}

#[test]
fn usual_mistakes_name_the_next_step() {
    let project = Project::plain(&[]);
    for line in ["verify", "trace a1", "export ../out", "diff", "approve q1"] {
        project.assent(&Vec::from_iter(line.split(' '))).exits(1).says("start with `assent run");
    }
    project.run("true").exits(0);
    project.assent(&["approve", "q99"]).exits(1).says("see `assent approvals`");
    project.assent(&["instructions", "revoke", "i99"]).exits(1).says("see `assent instructions`");
    for (command, id) in [("trace", "a99"), ("log", "99"), ("log", "r99"), ("diagnose", "r99")] {
        project.assent(&[command, id]).exits(1).says("see `assent log`");
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    project.assent(&["serve", "--listen", &taken.local_addr().unwrap().to_string()]).exits(78).says("with --listen");
    let add = ["credential", "add", "api", "--host", "api.example.com", "--from-env", "UNSET"];
    project.assent(&add).exits(0).says("there is no variable UNSET");
}

#[test]
fn the_home_folder_does_not_become_a_project() {
    let mut project = Project::plain(&[]);
    project.root = project.home.clone();
    for line in ["person add a", "agent add bot", "instruct bot hello", "allow write docs", "trust"] {
        project.assent(&Vec::from_iter(line.split(' '))).exits(1).says("change to a project's folder");
    }
    assert_eq!(project.read("assent.toml"), None);
    project.env.push(("ASSENT_DATABASE".into(), assent_testing::Postgres::shared().database()));
    project.assent(&["agent", "add", "bot"]).exits(1).says("change to a project's folder");
    project.assent(&["projects", "add", "shop"]).exits(0);
    project.assent(&["agent", "add", "bot", "--project", "shop"]).exits(0);
    project.assent(&["agent", "add", "bot", "--project", "shpo"]).exits(0).says("created").says("shpo");
}

#[test]
fn doctor_tries_the_database_and_its_secret() {
    let mut project = Project::plain(&[]);
    project.env.push(("ASSENT_DATABASE".into(), assent_testing::Postgres::shared().database()));
    project.assent(&["person", "add", "a"]).exits(0);
    assert_eq!(project.rows(&["doctor"]).pop().unwrap()["feature"], "database");
    project.env.push(("ASSENT_DATABASE_SECRET".into(), "another".repeat(5)));
    project.assent(&["doctor"]).exits(1).says("missing database");
}

#[test]
fn bash_completes_commands_and_their_options() {
    let project = Project::plain(&[]);
    project.write("script", project.assent(&["completions", "bash"]).exits(0).stdout);
    let offers = |words: &str, last: &str| {
        project.sh(&format!(
            "bash -c '. ./script; COMP_WORDS=({words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _assent assent {last} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}'"
        ))
    };
    assert_eq!(offers("assent", "disca"), "discard\n");
    assert_eq!(offers("assent run", "--no-l"), "--no-land\n");
    project.assent(&["completions", "csh"]).exits(2).says("bash");
}

#[test]
fn every_listed_command_has_a_man_page_that_holds_no_secret() {
    let mut project = Project::plain(&[]);
    project.env.extend(["ASSENT_TOKEN", "ASSENT_DATABASE"].map(|name| (name.into(), "not-for-a-page".into())));
    project.assent(&["man-pages", "man/man1"]).exits(0);
    let help = project.assent(&["-h"]).exits(0).stdout;
    let rows = help.lines().filter_map(|line| line.strip_prefix("  "));
    let names = rows.filter(|row| row.starts_with(char::is_lowercase)).filter_map(|row| row.split(' ').next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"run"), "{help}");
    for name in names.into_iter().chain(["credential-add"]) {
        let page = project.read(&format!("man/man1/assent-{name}.1")).expect(name);
        assert!(page.contains(".SH SYNOPSIS") && !page.replace('\\', "").contains("not-for-a-page"), "{page}");
    }
    project.assent(&["man-pages", "man/man1/assent.1"]).exits(1).says("cannot write to man/man1/assent.1");
}
