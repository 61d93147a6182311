//! A run's proxy with its authority, and clients that use it.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

use assent_authority::{Authority, Journal, Witness, block_on};
use assent_core::contract::Gate;
use assent_core::{Contract, Decided, Event, Evidence, OutcomeStatus, Request, RunStart};
use assent_enforce::Environment;
use assent_enforce::credentials::{Credential, Keyring, Source};
use assent_enforce::proxy::{Config, Entrance, Proxy};
use tempfile::TempDir;

use crate::servers::{RUNTIME, authority_pem};

pub fn secret() -> String {
    ["dummy", "/value+", "For=Tests", "-only"].concat()
}

pub fn credential(host: &str, inject: &str) -> Credential {
    Credential {
        name: "token".into(),
        person: "a".into(),
        hosts: vec![host.parse().unwrap()],
        source: Source::Env("TOKEN".into()),
        inject: inject.parse().unwrap(),
        expose: None,
    }
}

pub fn environment() -> Environment {
    [("PATH".into(), std::env::var("PATH").unwrap()), ("TOKEN".into(), secret())].into()
}

pub fn keyring(credentials: Vec<Credential>) -> Keyring {
    Keyring::new(credentials, "a", &environment(), "/no/such/project".as_ref())
}

struct NoGates;

impl Witness for NoGates {
    fn examine(&self, _: &Gate, _: &str, _: &Request) -> Evidence {
        Evidence::unknown("no gate can run here")
    }
}

pub struct Run {
    pub proxy: Proxy,
    pub journal: Journal,
    pub port: u16,
    pub folder: TempDir,
}

impl Run {
    pub fn allowing(rules: &[String]) -> Self {
        Self::new(rules, "", |_| {})
    }

    pub fn using(rules: &[String], credentials: Vec<Credential>) -> Self {
        Self::new(rules, "may_use = ['token']", |config| config.keyring = keyring(credentials))
    }

    pub fn new(rules: &[String], more: &str, adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let contract = Contract::parse(&format!("[autonomy_boundary]\nmay_network = {rules:?}\n{more}")).unwrap();
        let journal = Journal::open(folder.path().join("ledger"), |_| None).unwrap();
        let start = RunStart {
            agent: "agent".into(),
            agent_version: None,
            responsible: "a".into(),
            instruction: None,
            command: "test".into(),
            origin: "test".into(),
            contract: contract.digest,
            holder: journal.holder(),
        };
        let authority = Authority::new(journal.clone(), "test", contract.into(), Duration::from_secs(60));
        let roots = folder.path().join("roots.pem");
        std::fs::write(&roots, authority_pem()).unwrap();
        let mut config = Config {
            subject: block_on(authority.start_run(start)).unwrap(),
            authority,
            witness: Arc::new(NoGates),
            ca: assent_enforce::proxy::Ca::new().unwrap(),
            keyring: Keyring::default(),
            models: Vec::new(),
            subscription_hosts: Vec::new(),
            environment: [("SSL_CERT_FILE".into(), roots.to_str().unwrap().into())].into(),
            spool_folder: folder.path().into(),
        };
        adjust(&mut config);
        let mut run = Self { proxy: Proxy::new(config).unwrap(), journal, port: 0, folder };
        std::fs::write(run.path("ca.pem"), run.proxy.ca_pem()).unwrap();
        run.port = run.listen("127.0.0.1:0", Entrance::Explicit);
        run
    }

    pub fn listen(&self, address: &str, entrance: Entrance) -> u16 {
        let listener = TcpListener::bind(address).unwrap();
        let port = listener.local_addr().unwrap().port();
        let _context = RUNTIME.enter();
        self.proxy.serve(listener, entrance).unwrap();
        port
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let proxy = format!("http://127.0.0.1:{}", self.port);
        command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH" || name.starts_with("PYENV")));
        command.envs([("http_proxy", &proxy), ("https_proxy", &proxy)]).current_dir(&self.folder);
        command.envs(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map(|name| (name, self.path("ca.pem"))));
        command
    }

    pub fn try_curl(&self, args: &[&str]) -> Output {
        self.client("curl").args(["-sSg", "-m", "60", "-w", "%{http_code}"]).args(args).output().unwrap()
    }

    pub fn curl(&self, args: &[&str]) -> (u16, String) {
        let text = succeeded(self.try_curl(args));
        let (body, status) = text.split_at(text.len() - 3);
        (status.parse().unwrap(), body.into())
    }

    #[track_caller]
    pub fn gets(&self, args: &[&str], status: u16, part: &str) -> String {
        let reply = self.curl(args);
        assert!(reply.0 == status && reply.1.contains(part), "{args:?} gave {reply:?}, not {status} {part}");
        reply.1
    }

    pub fn python(&self, script: &str) -> String {
        succeeded(self.client("python3").args(["-c", script]).output().unwrap())
    }

    pub fn events(&self) -> Vec<Event> {
        block_on(self.journal.transact(|_| Ok(()))).unwrap();
        (0..).map_while(|at| self.journal.get(at).unwrap()).map(|record| record.event).collect()
    }

    pub fn decisions(&self) -> Vec<Decided> {
        let decision = |event| if let Event::Decision(decided) = event { Some(*decided) } else { None };
        self.events().into_iter().filter_map(decision).collect()
    }

    /// Each decision as "verdict action".
    pub fn log(&self) -> Vec<String> {
        self.decisions().iter().map(|one| format!("{} {}", one.decision.verdict, one.request.action)).collect()
    }

    pub fn outcomes(&self) -> Vec<OutcomeStatus> {
        let status = |event| {
            if let Event::Outcome { outcome, .. } = event { Some(outcome.status) } else { None }
        };
        self.events().into_iter().filter_map(status).collect()
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    (0..3000)
        .find_map(|_| {
            look().or_else(|| {
                std::thread::sleep(Duration::from_millis(10));
                None
            })
        })
        .unwrap()
}
