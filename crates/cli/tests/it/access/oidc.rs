use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Page, Replica, Tab};
use crate::support::{Background, Project};

/// Nothing is sent there: the tests stand in for the proxy, and pick the replica.
const PUBLIC: &str = "https://assent.example";
const SETTINGS: &str = r#"
client_id = "assent"
client_secret = { env = "CLIENT_SECRET" }
scopes = ["groups"]
verified_claim = "xms_edov"
groups = [
    { name = "leads", projects = ["*"], roles = ["reviewer"] },
    { name = "staff", projects = ["project"] },
    { name = "others", projects = ["another"], roles = ["admin"] },
]
"#;

/// A sign-in starts on the first replica and ends on the second.
struct Team {
    project: Project,
    issuer: String,
    replicas: [Replica; 2],
    _provider: Background,
}

fn account(subject: &str, email: &str, groups: &[&str]) -> Value {
    json!({"sub": subject, "email": email, "email_verified": true, "groups": groups})
}

impl Team {
    fn start() -> Self {
        let mut project = Project::plain(&[]);
        project.env.push(("CLIENT_SECRET".into(), "not a:real+one".into()));
        let path = |path| format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
        let mut node = project.program("node");
        node.args([path("tests/it/access/provider.mjs"), path("../../.tools/oidc")]);
        let mut provider =
            Background::start(node.arg(format!("{PUBLIC}/sign-in/oidc/callback")).stdout(Stdio::piped()));
        let mut printed = BufReader::new(provider.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let issuer = printed.find(|line| line.starts_with("http")).expect("run scripts/setup.d/oidc.sh");
        let settings = format!("[oidc]\nissuer = {issuer:?}{SETTINGS}");
        let replicas =
            [(); 2].map(|()| Replica::with_settings(&project, &settings, &["--behind-proxy", "--public-url", PUBLIC]));
        Self { project, issuer, replicas, _provider: provider }
    }

    /// The URL at the provider.
    fn begin(&self, tab: &mut Tab) -> String {
        tab.get(&self.replicas[0].at("/sign-in/oidc?next=/runs%3Fa=b")).is(303).header("location").into()
    }

    /// The URL that the provider sends the browser back to.
    fn log_in(&self, mut url: String, account: &Value) -> String {
        let mut there = Tab::default();
        while !url.starts_with(PUBLIC) {
            let page = there.send("GET", &url, &[("x-account", &account.to_string())], "").is(303);
            let next = page.header("location");
            url = if next.starts_with('/') { format!("{}{next}", self.issuer) } else { next.into() };
        }
        url.replacen(PUBLIC, &self.replicas[1].url, 1)
    }

    fn sign_in(&self, tab: &mut Tab, account: &Value) -> Page {
        let callback = self.log_in(self.begin(tab), account);
        tab.get(&callback)
    }

    fn roles(&self) -> Value {
        let rows = self.project.rows(&["person", "list"]);
        rows.iter().map(|row| (row["name"].as_str().unwrap(), row["roles"].clone())).collect()
    }
}

#[test]
fn members_are_found_by_a_verified_address_once_and_then_by_their_account() {
    let (team, tab) = (Team::start(), &mut Tab::default());
    let (project, server) = (&team.project, &team.replicas[0]);
    project.add("person add a");
    project.assent(&["person", "email", "a", "A@example.com"]).exits(0);
    tab.get(&server.at("/sign-in")).says(&format!("{PUBLIC}/sign-in/oidc?"));
    let unverified = json!({"sub": "9", "email": "a@example.com", "email_verified": false});
    team.sign_in(tab, &unverified).is(403).says("not verified");
    team.sign_in(tab, &json!({"sub": "9", "email": "a@example.com"})).is(403).says("not verified");
    team.sign_in(tab, &account("9", "b@example.com", &["others"])).is(403).says("not a member");
    assert!(tab.0.is_empty());

    let entered = team.sign_in(tab, &account("1", "a@example.com", &["leads"])).is(303);
    assert!(entered.header("location") == "/runs?a=b" && tab.is_signed_in(server));
    project.assent(&["log"]).says(&format!("a signed in through {}", team.issuer));
    assert_eq!(team.roles(), json!({"a": []}));
    team.sign_in(&mut Tab::default(), &account("2", "a@example.com", &["leads"])).is(403).says("another account");
    team.sign_in(tab, &account("1", "renamed@example.com", &[])).is(303);

    project.assent(&["person", "remove", "a"]).exits(0);
    assert!(!tab.is_signed_in(server));
    team.sign_in(tab, &account("1", "a@example.com", &[])).is(403).says("not a member");
    team.sign_in(tab, &account("1", "a@example.com", &["leads"])).is(403).says("was removed");
}

#[test]
fn groups_admit_people_and_their_roles_follow_at_each_sign_in() {
    let (team, tab) = (Team::start(), &mut Tab::default());
    let sign_in = |tab: &mut Tab, groups| team.sign_in(tab, &account("1", "b@example.com", groups));
    sign_in(tab, &["staff", "leads", "others"]).is(303);
    assert_eq!(team.roles(), json!({"b@example.com": ["reviewer"]}));
    sign_in(&mut Tab::default(), &["staff"]).is(303);
    assert!(team.roles() == json!({"b@example.com": []}) && tab.is_signed_in(&team.replicas[0]));
    sign_in(&mut Tab::default(), &[]).is(403);
    assert!(!tab.is_signed_in(&team.replicas[0]));
    sign_in(tab, &["leads"]).is(303);

    let mut in_token = json!({"sub": "2"});
    in_token["forge"] = json!({"email": "c@example.com", "email_verified": true, "groups": "staff"});
    team.sign_in(tab, &in_token).is(303);
    assert_eq!(team.roles(), json!({"b@example.com": ["reviewer"], "c@example.com": []}));
}

#[test]
fn an_answer_that_is_not_for_this_sign_in_is_refused() {
    let (team, tab) = (Team::start(), &mut Tab::default());
    let lead = account("1", "a@example.com", &["leads"]);
    let callback = team.log_in(team.begin(tab), &lead);
    let mut other = Tab::default();
    let others_callback = team.log_in(team.begin(&mut other), &lead);
    other.get(&callback).is(403).says("did not start in this browser");
    tab.get(&callback.replace("state=", "state=0")).is(403);
    tab.get(&callback.replace("runs", "elsewhere")).is(403);
    // Another browser's code under one's own state: only PKCE can tell.
    let code = |url: &str| url.split(['?', '&']).find(|part| part.starts_with("code=")).unwrap().to_owned();
    other.get(&others_callback.replace(&code(&others_callback), &code(&callback))).is(502);
    team.replicas[1].said("invalid_grant");

    let wrong_nonce = team.log_in(team.begin(tab).replace("nonce=", "nonce=0"), &lead);
    tab.get(&wrong_nonce).is(502);
    team.replicas[1].said("nonce mismatch");
    for (forge, cause) in [
        (json!({"aud": "another"}), "audiences"),
        (json!({"iss": "https://another.example"}), "issuer"),
        (json!({"exp": 1}), "expired"),
        (json!({"other_key": true}), "Signature"),
    ] {
        let mut forged = lead.clone();
        forged["forge"] = forge;
        team.sign_in(tab, &forged).is(502);
        team.replicas[1].said(cause);
    }
    assert!(!tab.is_signed_in(&team.replicas[0]) && team.roles() == json!({}));

    let (callback, mut replaying) = (team.log_in(team.begin(tab), &lead), tab.clone());
    tab.get(&callback).is(303);
    replaying.get(&callback).is(502);
}

#[test]
fn an_address_that_a_member_chose_draws_nobodys_sign_in_to_them() {
    let team = Team::start();
    team.sign_in(&mut Tab::default(), &account("1", "b@example.com", &["staff"])).is(303);
    let token = team.project.add("person rotate b@example.com");
    team.project.assent_as(&token, &["person", "email", "b@example.com", "c@example.com"]).exits(0);
    team.sign_in(&mut Tab::default(), &account("2", "c@example.com", &["leads"])).is(303);
    team.sign_in(&mut Tab::default(), &account("1", "b@example.com", &["staff"])).is(303);
    assert_eq!(team.roles(), json!({"b@example.com": [], "c@example.com": ["reviewer"]}));
}

#[test]
fn the_settings_can_name_the_claim_that_verifies_an_address() {
    let (team, tab) = (Team::start(), &mut Tab::default());
    let with = |claim: &str, value: Value| json!({"sub": "1", "forge": {"email": "a@example.com", "groups": ["staff"], claim: value}});
    for refused in [with("xms_edov", false.into()), with("xms_edov", "no".into()), with("other", true.into())] {
        team.sign_in(tab, &refused).is(403).says("not verified");
    }
    team.sign_in(tab, &with("xms_edov", true.into())).is(303);
}
