use assent_testing::Postgres;

use super::{Replica, Tab};
use crate::support::Project;

#[test]
fn on_a_database_a_session_opens_only_the_projects_of_its_proof() {
    let mut folder = Project::plain(&[]);
    folder.env.push(("ASSENT_DATABASE".into(), Postgres::shared().database()));
    let a = folder.add("person add a --project shop");
    let [first, second] = [(); 2].map(|()| Replica::start(&folder, &[]));
    let mut tab = Tab::default();
    tab.get(&first.at("/healthz")).is(200);
    assert!(!tab.is_signed_in(&first));
    assert_eq!(tab.post(&first.at("/sign-in"), &format!("token={a}")).is(303).header("location"), "/p/shop/");
    assert_eq!(tab.get(&second.at("/")).is(303).header("location"), "/p/shop/");

    folder.add("person add a --project blog");
    assert_eq!(tab.get(&second.at("/p/blog/")).is(303).header("location"), "/p/blog/sign-in");
    assert!(!tab.get(&second.at("/p/shop/")).is(200).body.contains("/p/blog/"));
    let bearer = [("authorization", &*format!("Bearer {a}"))];
    tab.send("GET", &second.at("/p/shop/v1/approvals"), &bearer, "").is(200);
    tab.send("GET", &second.at("/p/blog/v1/approvals"), &bearer, "").is(401);

    let link = folder.assent(&["console", "--project", "blog", "--for", "a"]).exits(0).stdout;
    assert_eq!(tab.follow(link.trim()).is(303).header("location"), "/p/blog/");
    let csrf = tab.get(&second.at("/p/blog/")).is(200).says("/p/shop/").field("csrf");
    let mut copy = tab.clone();
    tab.post(&second.at("/p/blog/sign-out"), &format!("csrf={csrf}")).is(303);
    for path in ["/p/shop/", "/p/blog/"] {
        copy.get(&first.at(path)).is(303);
    }
}
