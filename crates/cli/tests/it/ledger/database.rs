//! Projects in PostgreSQL: moving there and back, serving many, backups.

use std::fs;

use assent_testing::Postgres;
use serde_json::{Value, json};

use crate::api::CONTRACT;
use crate::support::{Project, dummy_token, eventually};

assent_testing::also_on_postgres!(a_backup_restores_and_one_behind_a_published_checkpoint_needs_consent);

impl Project {
    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Another machine, with no checkout, that has this one's secret.
    pub fn colleague(&self, url: &str) -> Self {
        let secret = fs::read_to_string(self.state.join("database-secret")).unwrap();
        Self::plain(&[]).with("ASSENT_DATABASE", url).with("ASSENT_DATABASE_SECRET", &secret)
    }
}

#[test]
fn a_project_moves_there_and_back_with_its_proofs_held_changes_and_accepted_findings() {
    let (server, project) = (Postgres::shared(), Project::new(&[("a", "1")]).unprivileged());
    let url = server.database();
    project.run("echo 2 > a").exits(0);
    project.run(&format!("echo 'token = \"{}\"' > b", dummy_token())).exits(75);
    let salt = project.sh("cd $ASSENT_HOME/projects/*/ && mv ledger/salt . && cksum < salt");
    project.sh(&format!("{0} key > ~/key && {0} checkpoint > ~/checkpoint", project.binary.display()));
    let pins = ["verify", "--key", "../home/key", "--checkpoint", "../home/checkpoint"];

    project.assent(&["move"]).exits(1).says("--database");
    let moved = project.assent(&["move", "--database", &url, "--project", "shop"]).exits(0).says("project shop in");
    project.assent(&["move", "--database", &url]).exits(0);
    let refused = project.assent(&["log"]).exits(1).says("PGPASSWORD");
    let stored = project.sh("find $ASSENT_HOME -type f -exec cat {} +");
    assert!(![moved.stderr, refused.stderr, stored].concat().contains(&server.password));

    let project = project.with("PGPASSWORD", &server.password);
    project.assent(&pins).exits(0);
    project.assent(&["approve", &project.request()]).exits(0);
    assert!(project.read("b").is_some());
    project.run("echo 3 > a; env").exits(0);
    let colleague = project.colleague(&url);
    assert_eq!(colleague.rows(&["log", "--project", "shop"]), project.rows(&["log"]));
    colleague.assent(&["pause"]).exits(1).says("does not exist");

    project.assent(&["move", "--local"]).exits(0);
    project.assent(&["move", "--local"]).exits(0).says("already");
    project.run("echo 4 > a").exits(0);
    project.assent(&pins).exits(0);
    assert_eq!(project.sh("cksum < $(echo $ASSENT_HOME/projects/*/ledger/salt)"), salt);
    colleague.assent(&["person", "add", "a", "--project", "shop"]).exits(1).says("has moved");
    assert!(colleague.rows(&["projects"]).is_empty());
}

#[test]
fn replicas_that_start_together_move_the_ledger_once_and_commands_follow() {
    let (server, project) = (Postgres::shared(), Project::new(&[]).with_contract(CONTRACT));
    let (url, project) = (server.database(), project.with("PGPASSWORD", &server.password));
    let a = project.add("person add a");
    let [one, two] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| project.serve(&["--database", &url]))).map(|start| start.join().unwrap())
    });
    let bot = project.add("agent add bot");
    let action = json!({"kind": "tool", "name": "mail.list", "args": {}});
    let body = json!({"instruction": one.instruct(&a, "read"), "action": action});
    assert_eq!(two.post(&bot, "/v1/actions", body).ok()["verdict"], "act");
    assert_eq!(project.rows(&["projects"]).len(), 1);
}

#[test]
fn a_replica_with_no_checkout_serves_each_project_under_its_own_contract() {
    let url = Postgres::shared().database();
    let gate = "[[mandatory_gates]]\nname = 'bare'\nwhen = ['tool']\nrun = 'test -z \"$(ls -A)\"'\n";
    let admin = Project::plain(&[("open.toml", &format!("[autonomy_boundary]\nmay_call = ['*']\n{gate}"))]);
    let admin = admin.with("ASSENT_DATABASE", &url);
    admin.assent(&["projects"]).exits(0).says("no project yet");
    Project::plain(&[]).assent(&["serve", "--database", &url, "--listen", "0"]).exits(78).says("database-secret");
    let mut machine = admin.colleague(&url).unprivileged();
    machine.root = "/".into();
    let api = machine.serve(&[]);

    let teams = ["one --contract open.toml", "two"].map(|words| {
        let (name, a) = (&words[..3], admin.add(&format!("projects add {words} --admin a")));
        let bot = admin.add(&format!("agent add bot --project {name}"));
        let instruction = json!({"agent": "bot", "task": "t", "text": "x"});
        let path = format!("/p/{name}/v1/instructions");
        (name, api.try_post(&a, &path, &instruction, None).unwrap()["id"].clone(), bot)
    });
    let verdict = |(name, instruction, bot): &(&str, Value, String)| {
        let body = json!({"instruction": instruction, "action": {"kind": "tool", "name": "x", "args": {}}});
        api.try_post(bot, &format!("/p/{name}/v1/actions"), &body, None).map(|decision| decision["verdict"].clone())
    };
    assert_eq!(teams.each_ref().map(verdict), [Some("act".into()), Some("stop".into())]);
    assert_eq!(verdict(&("two", teams[0].1.clone(), teams[0].2.clone())), None);
    assert_eq!(verdict(&("three", teams[0].1.clone(), teams[0].2.clone())), None);
    admin.assent(&["projects", "trust", "two", "--contract", "open.toml"]).exits(0);
    eventually("the new contract", || verdict(&teams[1]).filter(|verdict| verdict == "act"));

    admin.assent(&["projects", "add", "one"]).exits(1).says("exists already");
    admin.assent(&["projects", "add", "../x"]).exits(1).says("a project's name");
    admin.assent(&["projects", "trust", "three", "--contract", "open.toml"]).exits(1).says("does not exist");
    let names: Vec<_> = admin.rows(&["projects"]).iter().map(|row| row["name"].clone()).collect();
    assert_eq!(names, ["one", "two"]);
}

#[test]
fn a_backup_restores_and_one_behind_a_published_checkpoint_needs_consent() {
    let project = Project::new(&[("a", "1")]).unprivileged();
    project.add("person add a");
    project.assent(&["backup", "inside"]).exits(1).says("outside the project");
    project.assent(&["backup", "../home"]).exits(1).says("neither empty nor a backup");
    project.assent(&["backup", "../old"]).exits(0);
    project.add("person add b");
    project.assent(&["checkpoint", "add", "--file", "../published"]).exits(0);
    project.assent(&["backup", "../new"]).exits(0);
    project.assent(&["restore", "../new"]).exits(1).says("holds a ledger already");

    let lose_the_ledger = || match assent_testing::database_for_this_test() {
        Some(_) => drop(Postgres::sql(&project.env[0].1, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")),
        None => drop(project.sh("rm -r $ASSENT_HOME/projects/*/ledger")),
    };
    lose_the_ledger();
    project.assent(&["restore", "../old"]).exits(1).says("--accept-loss");
    project.assent(&["restore", "../new"]).exits(0).says("new key");
    project.assent(&["verify"]).exits(0).says("The pinned checkpoint proves");
    assert_eq!(project.rows(&["person", "list"]).len(), 2);

    lose_the_ledger();
    project.assent(&["restore", "../old", "--accept-loss"]).exits(0).says("prove the loss");
    assert_eq!(project.rows(&["person", "list"]).len(), 1);
    project.assent(&["verify"]).exits(1);
    project.assent(&["checkpoint", "remove", "1"]).exits(0);
    project.run("echo 2 > a").exits(0);
    project.assent(&["verify"]).exits(0);
}

#[test]
fn a_dump_and_the_secret_are_a_backup() {
    let (server, project) = (Postgres::shared(), Project::plain(&[]));
    let (url, other, dump) = (server.database(), server.database(), project.scratch.path().join("dump"));
    let (project, dump) = (project.with("ASSENT_DATABASE", &url), dump.to_str().unwrap());
    project.add("person add a");
    project.write("key", project.assent(&["key"]).stdout);
    Postgres::client("pg_dump", &["-Fc", "-f", dump, &url]);
    Postgres::client("pg_restore", &["-d", &other, dump]);
    let colleague = project.colleague(&other);
    colleague.add("person add b");
    colleague.assent(&["verify", "--key", project.root.join("key").to_str().unwrap()]).exits(0);

    project.add("person add c");
    Postgres::client("pg_restore", &["--clean", "-d", &url, dump]);
    project.assent(&["verify"]).exits(1).says("restored from an older copy");
    project.assent(&["person", "add", "d"]).exits(1).says("--accept-loss");
    project.assent(&["restore", "--accept-loss"]).exits(0);
    project.add("person add d");
    project.assent(&["verify", "--key", "key"]).exits(0);
}
