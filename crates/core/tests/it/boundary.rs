use assent_core::contract::{BUILT_IN, repo_name};
use assent_core::*;
use serde_json::json;

use crate::world::*;

#[track_caller]
fn check(rules: &str, make: impl Fn(&str) -> Action, inside: &[&str], outside: &[&str]) {
    let world = World::new(&format!("[autonomy_boundary]\n{rules}"));
    for (texts, is_inside) in [(inside, true), (outside, false)] {
        for text in texts {
            let objections = check_boundary(&world.contract.boundary, &world.request(make(text)));
            assert_eq!(objections.is_empty(), is_inside, "{text}: {objections:?}");
        }
    }
}

fn write(path: &str) -> Action {
    Action::Write { path: path.into() }
}

#[test]
fn paths() {
    check(
        "may_write = ['src', 'docs/*.md', '*.lock', 'gen/*', 'café/**', '!src/vendor']\nnever = ['secrets', '*.pem']",
        write,
        &["src/a/b.rs", "./src/a", "docs/a.md", "a/b.lock", "gen/a", "cafe\u{301}/x", "docs/../src/a"],
        &["lib/src/a", "srcs/a", "docs/a/b.md", "gen/a/b", "src/vendor/a", "src/secrets/a", "src/a.pem", "src/../a"],
    );
    check(
        BUILT_IN.lines().last().unwrap(),
        write,
        &["a", ".env.example", "a/.env.local.sample", ".environment", ".github/a", "a\nb"],
        &[".env", "a/.env.local", ".git/config", "a/.GIT/x", "../a", "/etc/passwd", "", "a\nb/.env"],
    );
    check("", write, &[], &["a"]);
}

#[test]
fn network() {
    let request = |text: &str| text.split_once(' ').map(|(method, url)| http(method, url)).unwrap();
    check(
        "may_network = ['docs.example.com', 'POST api.example.com/v1/t/**', '* 127.0.0.1:8080', '*.cdn.example.com',
                        'TUNNEL pinned.example.com', 'GET x.example.com/é/*']
         may_push = [{ repo = 'git.example.com/acme/shop' }]",
        request,
        &[
            "get https://DOCS.example.com./a?b",
            "POST https://docs.example.com/r.git/git-upload-pack",
            "POST https://api.example.com/v1/t/a%2fb",
            "DELETE http://localhost:8080/x",
            "HEAD https://a.b.cdn.example.com/",
            "GET https://x.example.com/%C3%A9/a",
            "GET https://git.example.com/acme/shop.git/info/refs?service=git-receive-pack",
        ],
        &[
            "POST https://docs.example.com/a",
            "POST https://docs.example.com/a?/git-upload-pack",
            "GET wss://docs.example.com/",
            "GET https://docs.example.com:8443/",
            "GET https://docs.example.com@other.example.com/",
            "GET https://docs.example.com.other.example.com/",
            "GET https://cdn.example.com/",
            "GET https://api.example.com/v1/t/1",
            "POST https://api.example.com/v1/t/%2e%2e/admin",
            "POST https://api.example.com/v1/t/..%2fadmin",
            "POST https://api.example.com/v1/t/..;/admin",
            "POST http://127.0.0.1:8080/r.git/git-receive-pack",
            "POST http://127.0.0.1:8080/r.git/Git-%52eceive-pack/",
            "GET http://127.0.0.1:8081/",
            "GET https://pinned.example.com/",
            "GET https://git.example.com/acme/other/info/refs",
            "GET file:///etc/passwd",
        ],
    );
}

#[test]
fn tools_and_commands() {
    let call = |name: &str| tool(name, json!({}));
    check(
        "may_call = ['tracker.search_*', 'mail.send']",
        call,
        &["tracker.search_x", "mail.send"],
        &["mail.send2", "a"],
    );
    let shell = |command: &str| Action::Shell { command: command.into() };
    check("", shell, &["anything ((("], &[]);
    check(
        "may_run = ['terraform', '/usr/bin/git']\nnever_run = ['terraform destroy']",
        shell,
        &["cd a && terraform plan", "git commit -m 'terraform destroy'"],
        &["terraform -chdir=a destroy", "git status | curl x", "$CMD", "((("],
    );
}

#[test]
fn pushes() {
    let push = |text: &str| {
        let (name, how) = text.split_once(' ').unwrap();
        let (old, new) = ((how != "new").then(|| "1".into()), (how != "delete").then(|| "2".into()));
        let refs = vec![RefUpdate { name: format!("refs/{name}"), old, new, force: how == "force" }];
        Action::Push(Push {
            repo: "git.example.com/acme/shop".into(),
            refs,
            changes: vec![],
            options: vec![],
            change: Digest::of(""),
        })
    };
    check(
        "may_push = [{ repo = 'git@git.example.com:acme/shop.git', branches = ['agent/**'], tags = ['v*'] },
                     { repo = 'git.example.com/acme/*', branches = ['tmp'], force = true, delete = true }]",
        push,
        &["heads/agent/a/b new", "heads/agent/a move", "tags/v1 new", "heads/tmp force", "heads/tmp delete"],
        &[
            "heads/main move",
            "heads/agent/a force",
            "heads/agent/a delete",
            "tags/v1 move",
            "tags/agent/a new",
            "notes/a new",
        ],
    );
    for url in ["https://u@Git.example.com/a/b.git/", "ssh://git@git.example.com:22/a/b", "git.example.com:a/b.git"] {
        assert_eq!(repo_name(url).unwrap(), "git.example.com/a/b");
    }
    assert_eq!(repo_name("127.0.0.1:8080/a.git").unwrap(), "127.0.0.1:8080/a");
    assert!(repo_name("git.example.com/a/../b").is_err());
}

#[test]
fn symlinks() {
    let link = |target: &str| {
        let link = Some(if target == "/" { LinkTarget::Outside } else { LinkTarget::Inside(target.into()) });
        let Action::Land(landing) = land("") else { unreachable!() };
        Action::Land(Landing { changes: vec![PathChange { link, ..added("src/link") }], ..landing })
    };
    check("may_write = ['src']", link, &["README.md", "src/a"], &["/", "", ".env", ".git/hooks"]);
}

#[test]
fn a_suggested_command_quotes_the_agents_text() {
    let decision = World::new("").ask(write("a'; rm x; '"));
    assert!(decision.reasons[0].ends_with(r"assent allow may_write 'a'\''; rm x; '\'''"), "{decision:?}");
}
