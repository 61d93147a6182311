//! Machines that use the database themselves.

use assent_testing::Postgres;
use rustix::process::Signal;

use crate::support::Project;

#[test]
fn a_project_is_named_only_where_there_is_a_choice_of_them() {
    let project = Project::new(&[]);
    project.assent(&["--project", "shop", "pause"]).exits(1).says("--database");
    project.assent(&["--project", "shop", "run", "--", "true"]).exits(78).says("--database");
    project.assent(&["--project", "shop", "check"]).exits(0);
    project.assent(&["--project", "project", "status"]).exits(0);
    let elsewhere = ["--project", "shop", "--server", "http://127.0.0.1:0/p/blog", "pause"];
    project.assent(&elsewhere).exits(1).says("is not the project shop");
}

#[test]
fn a_project_that_is_being_set_up_is_not_served_and_can_be_set_up_again() {
    let mut admin = Project::plain(&[("closed.toml", "[autonomy_boundary]\nmay_write = []\n")]);
    admin.env.push(("ASSENT_DATABASE".into(), Postgres::shared().database()));
    admin.assent(&["projects", "add", "shop", "--contract", "closed.toml", "--admin", "?"]).exits(1);
    let api = admin.serve(&[]);
    let health = || admin.sh(&format!("curl -so /dev/null -w '%{{http_code}}' {}/p/shop/healthz", api.url()));
    assert_eq!(health(), "404");
    Project::plain(&[])
        .assent_as("a", &["connect", &format!("{}/p/shop", api.url())])
        .exits(1)
        .says("check the address");
    admin.add("projects add shop --contract closed.toml --admin a");
    assert_eq!(health(), "200");
    let events = Vec::from_iter(admin.rows(&["log", "--project", "shop"]).iter().map(|row| row["event"].clone()));
    assert_eq!(events, ["member", "contract_trusted"]);
}

#[test]
fn an_admin_closes_the_run_of_a_machine_that_is_gone() {
    let (url, mut machine) = (Postgres::shared().database(), Project::new(&[]));
    machine.env.push(("ASSENT_DATABASE".into(), url.clone()));
    let run = machine.start(&["run", "--", "sh", "-c", "echo going; sleep 600"]).until("going\n");
    run.signal(Signal::KILL);
    run.ended();
    let admin = machine.colleague(&url);
    admin.assent(&["move", "--local"]).exits(1).says("--lost");
    let id = admin.rows(&["status"])[0]["id"].as_str().unwrap().to_owned();
    admin.assent_as(&admin.add("person add a"), &["stop", &id, "--lost"]).exits(1).says("admin");
    admin.assent(&["stop", &id, "--lost"]).exits(0);
    admin.assent(&["move", "--local"]).exits(0);
}
