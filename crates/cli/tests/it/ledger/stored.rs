//! What an earlier Assent stored opens whole. `stored/make.sh` made the archive, with commit 9d32951.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use assent_core::Digest;
use assent_testing::Postgres;

use crate::support::Project;

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/ledger/stored/first.tar.gz");

fn unpacked() -> Project {
    let project = Project::plain(&[]);
    // The state's folder is named after the project's path.
    let name = format!("project-{:.16}", Digest::of(project.root.as_os_str().as_bytes()));
    project.sh(&format!("cd ..; tar -xzof '{ARCHIVE}'; cd state/projects; mv project-* {name}"));
    project
}

fn use_all_of(project: &Project) {
    let token = |member: &str| fs::read_to_string(project.home.join(member)).unwrap().trim().to_owned();
    let pins = ["verify", "--key", "../home/key", "--checkpoint", "../home/checkpoint"];
    project.assent(&pins).exits(0);
    project.assent(&["replay"]).exits(0);
    project.assent(&["credential", "list"]).exits(0).says("forge.example");
    project.assent(&["agent", "list"]).exits(0).says("bot");

    project.assent(&["diff", "r75"]).exits(0).says("+new");
    project.assent_as(&token("reviewer-1"), &["approve", &project.request()]).exits(0);
    assert_eq!(project.read("held").unwrap(), "new\n");

    project.assent(&["undo", "r64"]).exits(0);
    assert_eq!(project.sh("cat landed; git log --format=%s"), "old\nbase\n");

    let write =
        |seed: &str| project.run(&format!("echo ghp_$(echo {seed} | sha256sum | base64 -w0 | cut -c-36) > accepted"));
    write("three").exits(75);
    write("one").exits(0);

    project.assent(&pins).exits(0);
    project.assent(&["replay"]).exits(0);
}

#[test]
fn in_its_folder() {
    use_all_of(&unpacked());
}

#[test]
fn after_a_move_to_postgres() {
    let server = Postgres::shared();
    let project = unpacked().with("PGPASSWORD", &server.password);
    project.assent(&["move", "--database", &server.database()]).exits(0);
    use_all_of(&project);
}

#[test]
fn after_a_backup_and_the_loss_of_its_ledger() {
    let project = unpacked();
    project.assent(&["backup", "../backup"]).exits(0);
    project.sh("cd $ASSENT_HOME/projects/*/; rm -rf ledger salt");
    project.assent(&["restore", "../backup"]).exits(0);
    use_all_of(&project);
}
