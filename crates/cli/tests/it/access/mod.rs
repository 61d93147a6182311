//! Who gets a page, and the limits of the server's shell.

mod limits;
mod oidc;
mod projects;
mod sessions;
mod tls;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use assent_outbound::http::{HeaderMap, Request};

use crate::support::{Background, Project, eventually};

struct Replica {
    process: Background,
    url: String,
    log: PathBuf,
}

/// Keeps cookies as a browser does, whatever the port, and follows no redirect.
#[derive(Clone, Default)]
struct Tab(BTreeMap<String, String>);

#[derive(Debug)]
struct Page {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Replica {
    fn start(project: &Project, args: &[&str]) -> Self {
        let log = tempfile::NamedTempFile::new_in(&project.home).unwrap().keep().unwrap().1;
        let mut command = project.command(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let url = url.unwrap_or_else(|| panic!("{}", std::fs::read_to_string(&log).unwrap())).unwrap();
        Self { process: Background(child), url, log }
    }

    fn with_settings(project: &Project, settings: &str, args: &[&str]) -> Self {
        project.write("../settings.toml", settings);
        Self::start(project, &[&["--settings", "../settings.toml"], args].concat())
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// The line of standard error that has this text.
    #[track_caller]
    fn said(&self, text: &str) -> String {
        let log = || std::fs::read_to_string(&self.log).unwrap();
        eventually(text, || log().lines().find(|line| line.contains(text)).map(str::to_owned))
    }
}

impl Tab {
    fn with_token(server: &Replica, token: &str) -> Self {
        let mut tab = Self::default();
        tab.post(&server.at("/sign-in"), &format!("token={token}")).is(303);
        tab
    }

    /// Opens a link, and presses its button.
    fn follow(&mut self, link: &str) -> Page {
        let code = self.get(link).is(200).field("code");
        self.post(link.split('?').next().unwrap(), &format!("code={code}"))
    }

    fn is_signed_in(&mut self, server: &Replica) -> bool {
        let page = self.get(&server.at("/"));
        assert!(page.status == 200 || page.header("location") == "/sign-in", "{page:?}");
        page.status == 200
    }

    fn get(&mut self, url: &str) -> Page {
        self.send("GET", url, &[], "")
    }

    fn post(&mut self, url: &str, form: &str) -> Page {
        self.send("POST", url, &[], form)
    }

    fn send(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Page {
        let cookies = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ");
        let request = Request::builder().method(method).uri(url).header("cookie", cookies);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let answer = match method {
            "GET" => CLIENT.run(request.body(()).unwrap()),
            _ => CLIENT.run(request.body(body).unwrap()),
        };
        let (head, mut body) = answer.unwrap().into_parts();
        for line in head.headers.get_all("set-cookie") {
            match line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.0.remove(name),
                (name, value) => self.0.insert(name.into(), value.into()),
            };
        }
        Page { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string().unwrap() }
    }
}

static CLIENT: std::sync::LazyLock<assent_outbound::Client> =
    std::sync::LazyLock::new(|| assent_outbound::client(Duration::from_mins(2)));

impl Page {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "no {text:?} in {self:?}");
        self
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The value of a form's hidden field.
    #[track_caller]
    fn field(&self, name: &str) -> String {
        let rest = self.body.split_once(&format!(r#"name="{name}" value=""#)).unwrap_or_else(|| panic!("{self:?}")).1;
        rest.split('"').next().unwrap().into()
    }
}
