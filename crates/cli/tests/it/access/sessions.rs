use rustix::process::Signal;

use super::{Replica, Tab};
use crate::support::Project;

fn link(project: &Project, args: &[&str]) -> String {
    project.assent(&[&["console"], args].concat()).exits(0).stdout.trim().into()
}

#[test]
fn with_no_set_up_the_printed_link_signs_in_once_and_survives_a_preview() {
    let project = Project::plain(&[]);
    let server = Replica::start(&project, &[]);
    let link = server.said("/sign-in?").rsplit(' ').next().unwrap().to_owned();
    let (mut tab, mut previewer) = (Tab::default(), Tab::default());
    assert_eq!(previewer.get(&link).is(200).header("referrer-policy"), "same-origin");
    assert!(!previewer.is_signed_in(&server));
    assert_eq!(tab.get(&server.at("/nowhere?a=b")).is(303).header("location"), "/sign-in?next=%2Fnowhere%3Fa%3Db");

    let entered = tab.follow(&link).is(303);
    assert!(entered.header("set-cookie").ends_with("; Path=/; Max-Age=43200; HttpOnly; SameSite=Lax"));
    let page = tab.get(&server.at("/p/project/")).is(200);
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe") && page.header("cache-control") == "no-store");
    tab.get(&server.at("/nowhere")).is(404);
    tab.get(&server.at("/p/other/")).is(404);
    previewer.follow(&link).is(403).says("has been used");

    for path in ["/v1/approvals", "/p/project/v1/approvals", "/openapi.json"] {
        tab.get(&server.at(path)).is(401);
    }
    tab.post(&server.at("/v1/pause"), "{}").is(401);
    let log = project.assent(&["log", "--json"]).exits(0).says("signed_in").stdout;
    assert!(!log.contains(link.rsplit('=').next().unwrap()) && tab.0.values().all(|secret| !log.contains(secret)));
}

#[test]
fn a_link_works_once_among_replicas_and_signing_out_holds_on_all() {
    let project = Project::plain(&[]);
    project.assent(&["console"]).exits(1).says("no server is running");
    let mut first = Replica::start(&project, &[]);
    let link = link(&project, &[]);
    let second = Replica::start(&project, &[]);
    let links = [link.clone(), link.replace(&first.url, &second.url)];
    let try_link =
        |link: &String| Some(Tab::default()).and_then(|mut tab| (tab.follow(link).status == 303).then_some(tab));
    let mut entered: Vec<Tab> = std::thread::scope(|scope| {
        let tries: Vec<_> = links.iter().cycle().take(8).map(|link| scope.spawn(|| try_link(link))).collect();
        tries.into_iter().filter_map(|one| one.join().unwrap()).collect()
    });
    assert_eq!(entered.len(), 1);
    let (mut copy, tab) = (entered[0].clone(), &mut entered[0]);
    assert!(tab.is_signed_in(&first) && tab.is_signed_in(&second));

    first.process.end(Signal::KILL);
    assert!(self::link(&project, &[]).starts_with(&second.at("/")));
    let third = Replica::start(&project, &[]);
    let csrf = tab.get(&third.at("/")).is(200).field("csrf");
    tab.post(&third.at("/sign-out"), &format!("csrf={csrf}")).is(303);
    assert!(tab.0.is_empty() && !copy.is_signed_in(&second) && !copy.is_signed_in(&third));
    project.assent(&["verify"]).exits(0);
    project.assent(&["replay"]).exits(0);
}

#[test]
fn sessions_and_links_end_with_the_token_of_their_person_or_their_maker() {
    let project = Project::plain(&[]);
    let [a, b, bot] = ["person add a --role admin", "person add b", "agent add bot"].map(|words| project.add(words));
    let server = Replica::start(&project, &[]);
    project.assent_as(&b, &["console", "--for", "a"]).exits(1).says("needs the role admin");
    project.assent_as(&bot, &["console"]).exits(1).says("only a person");
    project.assent(&["console", "--for", "bot"]).exits(1).says("there is no person");
    Tab::default().post(&server.at("/sign-in"), &format!("token={bot}")).is(403).says("only people");

    let (mut tab_a, mut tab_b) = (Tab::with_token(&server, &format!("+{a}%0D%0A")), Tab::default());
    tab_b.follow(&link(&project, &["--for", "b"])).is(303);
    project.assent(&["log"]).says("b signed in with a link");
    let (made_by_a, made_for_b) = (project.assent_as(&a, &["console", "--for", "b"]), link(&project, &["--for", "b"]));
    project.assent(&["person", "duty", "a", "off"]).exits(0);
    assert!(tab_a.is_signed_in(&server));

    project.add("person rotate a");
    assert!(!tab_a.is_signed_in(&server) && tab_b.is_signed_in(&server));
    tab_a.follow(made_by_a.stdout.trim()).is(403);
    project.assent(&["person", "remove", "b"]).exits(0);
    project.add("person add b");
    assert!(!tab_b.is_signed_in(&server));
    tab_b.follow(&made_for_b).is(403);
}

#[test]
fn two_servers_on_one_host_keep_their_cookies_apart_and_a_new_sign_in_replaces_the_old() {
    let projects = [Project::plain(&[]), Project::plain(&[])];
    let [one, other] = projects.each_ref().map(|project| Replica::start(project, &[]));
    let mut tab = Tab::default();
    tab.follow(&link(&projects[0], &[])).is(303);
    let mut earlier = tab.clone();
    assert!(!tab.is_signed_in(&other));
    tab.follow(&link(&projects[1], &[])).is(303);
    tab.follow(&link(&projects[0], &[])).is(303);
    assert!(tab.0.len() == 2 && tab.is_signed_in(&other) && !earlier.is_signed_in(&one));

    let csrf = tab.get(&one.at("/")).field("csrf");
    tab.post(&one.at("/sign-out"), &format!("csrf={csrf}")).is(303);
    assert!(tab.is_signed_in(&other) && !tab.is_signed_in(&one));
}

#[test]
fn a_form_needs_its_own_session_and_origin() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    let server = Replica::start(&project, &[]);
    let mut tab = Tab::with_token(&server, &a);
    let [own, others] = [&mut tab, &mut Tab::with_token(&server, &a)].map(|tab| tab.get(&server.at("/")).field("csrf"));
    let foreign = [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site")];
    for url in [server.at("/sign-out"), server.at("/brake")] {
        tab.post(&url, "").is(403);
        tab.post(&url, &format!("csrf={others}")).is(403);
        foreign.iter().for_each(|header| drop(tab.send("POST", &url, &[*header], &format!("csrf={own}")).is(403)));
    }
    foreign
        .iter()
        .for_each(|header| drop(tab.send("POST", &server.at("/sign-in"), &[*header], &format!("token={a}")).is(403)));
    assert!(tab.is_signed_in(&server));
    let from_page = [("origin", server.url.as_str()), ("sec-fetch-site", "same-origin")];
    tab.send("POST", &server.at("/sign-out"), &from_page, &format!("csrf={own}")).is(303);

    let targets = ["/runs%3Fa=b", "//a.example", "/%5Ca.example", "/%09/a.example", "https://a.example"];
    let reached = targets.map(|next| tab.post(&server.at("/sign-in"), &format!("token={a}&next={next}")));
    assert_eq!(reached.each_ref().map(|page| page.header("location")), ["/runs?a=b", "/", "/", "/", "/"]);
}

#[test]
fn a_strange_host_gets_no_page_but_the_token_api_and_the_health_check() {
    let project = Project::plain(&[]);
    let a = project.add("person add a");
    let server = Replica::start(&project, &[]);
    let (mut tab, host) = (Tab::with_token(&server, &a), ("host", "assent.example"));
    for path in ["/", "/sign-in", "/p/project/"] {
        tab.send("GET", &server.at(path), &[host], "").is(421).says("--public-url");
    }
    tab.send("GET", &server.at("/healthz"), &[host], "").is(200);
    for path in ["/v1/approvals", "/p/project/v1/instructions?agent=bot", "/openapi.json"] {
        tab.send("GET", &server.at(path), &[host, ("authorization", &format!("Bearer {a}"))], "").is(200);
    }
}
