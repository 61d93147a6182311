//! On a database, with servers that have no checkout.

use assent_testing::Postgres;

use super::notices::{field, secret, webhook};
use super::receiver::{OK, Receiver};
use super::save;
use crate::support::{Project, eventually};

#[test]
fn replicas_tell_of_each_project_once_and_are_not_ready_while_the_database_is_away() {
    let (postgres, receiver) = (Postgres::with(""), Receiver::start(|_, _| OK));
    let mut machine = Project::plain(&[]);
    machine.env.extend([("ASSENT_DATABASE".into(), postgres.database()), ("SECRET".into(), secret(1))]);
    let assent = |name: &str, words: &[&str]| machine.assent(&[&["--project", name], words].concat()).exits(0);
    for name in ["shop", "blog", "quiet"] {
        assent(name, &["person", "add", "a"]);
    }
    let kept = machine.home.join("kept");
    assent("shop", &["checkpoint", "add", "--file", kept.to_str().unwrap()]);
    let settings = webhook("pager", &receiver) + "projects = ['shop', 'blog']\n[checkpoints]\nevery = '1s'";
    let servers = [(); 3].map(|()| machine.serve(&["--settings", &save(&machine, &settings)]));
    let all_answer = |path: &str, status: &str| {
        let ask = |url| machine.sh(&format!("curl -so /dev/null -w '%{{http_code}}' {url}{path}"));
        eventually(path, || servers.iter().all(|server| ask(server.url()) == status).then_some(()));
    };
    ["/p/shop/healthz", "/p/blog/healthz", "/readyz"].iter().for_each(|path| all_answer(path, "200"));
    assent("quiet", &["pause"]);
    assent("shop", &["pause"]);
    eventually("the notice's record", || assent("shop", &["log"]).stdout.contains("took 1 notice").then_some(()));

    postgres.crash();
    all_answer("/readyz", "503");
    all_answer("/livez", "200");
    postgres.start();
    all_answer("/readyz", "200");
    assent("blog", &["pause"]);
    assert_eq!(field(&receiver.taken(2), "/data/project"), ["shop", "blog"]);
    let latest = assent("shop", &["checkpoint"]).stdout;
    eventually("the checkpoint", || std::fs::read_to_string(&kept).unwrap().contains(&latest).then_some(()));
}
