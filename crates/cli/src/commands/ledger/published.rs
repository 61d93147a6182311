//! Checkpoints that are kept away from the ledger, so that even the holder of its key cannot rewrite it unnoticed.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use assent_ledger::Checkpoint;
use assent_outbound::http::header::{AUTHORIZATION, CONTENT_TYPE};
use assent_outbound::http::{Request, Uri};
use assent_supervisor::{Choice, Site};
use serde::{Deserialize, Serialize};

use crate::ui::{self, WARN, safe};

const VERSION: u32 = 1;
/// In the project's state folder: the destinations, the last checkpoint sent, and why the last try failed.
const SETTINGS: &str = "publish.json";
const LAST_SENT: &str = "published";
const FAILURE: &str = "publish-failure";
const PATIENCE: Duration = Duration::from_secs(30);
/// About a million checkpoints.
const ANSWER_LIMIT: u64 = 256 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Destination {
    File { file: PathBuf },
    Command { command: String, fetch: Option<String> },
    Url { url: String },
}

#[derive(Serialize, Deserialize)]
struct Settings<T> {
    version: u32,
    destinations: T,
}

pub struct Published {
    site: Site,
    pub destinations: Vec<Destination>,
}

/// Returns at once: another process publishes, and the next command to get here reports its failure.
pub fn publish_in_background() {
    let start = || {
        let Some(site) =
            Site::here().and_then(keeper).ok().filter(|site| site.server.is_none() && site.state(SETTINGS).exists())
        else {
            return Ok(());
        };
        if let Ok(failure) = fs::read_to_string(site.state(FAILURE)) {
            warn(&format!("the last checkpoint was not published: {failure}"));
        }
        let mut publisher = Command::new(std::env::current_exe()?);
        publisher.args(["checkpoint", "publish"]).envs(Choice::made().variables()).process_group(0);
        publisher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
    };
    start().unwrap_or_else(|error| warn(&format!("cannot publish a checkpoint: {error}")));
}

/// The places of a project in a database hold for the whole machine, since its server may have no checkout. Those of a
/// ledger that has moved there stay with the checkout.
fn keeper(site: Site) -> Result<Site> {
    let is_own = site.storage.database.is_none() || site.state(SETTINGS).exists();
    if is_own { Ok(site) } else { site.without_files(&site.storage.name) }
}

/// For a server's timer. Places may have been added since it started.
pub fn publish_if_grown(site: &Site) -> Result<()> {
    let published = Published::of(site)?;
    if published.destinations.is_empty() {
        return Ok(());
    }
    let size = site.ledger()?.size()?;
    let is_current =
        published.last_sent()?.is_some_and(|last| last.size() == size) && !published.site.state(FAILURE).exists();
    if is_current { Ok(()) } else { published.publish_everywhere().map(drop) }
}

impl Published {
    pub fn of(site: &Site) -> Result<Self> {
        let site = keeper(site.clone())?;
        let path = site.state(SETTINGS);
        let parse = |text: &str| {
            let settings: Settings<serde_json::Value> = serde_json::from_str(text)?;
            ensure!(settings.version == VERSION, "a newer Assent wrote it; upgrade to read it");
            Ok(serde_json::from_value(settings.destinations)?)
        };
        let destinations = if path.exists() { super::parse_file(&path, parse)? } else { Vec::new() };
        Ok(Self { site, destinations })
    }

    /// With no destination left, it forgets what was published too.
    pub fn save(&self) -> Result<()> {
        if self.destinations.is_empty() {
            [LAST_SENT, FAILURE].iter().for_each(|name| drop(fs::remove_file(self.site.state(name))));
            return Ok(fs::remove_file(self.site.state(SETTINGS))?);
        }
        let settings = Settings { version: VERSION, destinations: &self.destinations };
        self.replace(SETTINGS, &serde_json::to_string_pretty(&settings)?)
    }

    pub fn publish_everywhere(&self) -> Result<u64> {
        let published = self.publish(&self.destinations);
        match &published {
            Ok(_) => drop(fs::remove_file(self.site.state(FAILURE))),
            Err(error) => self.replace(FAILURE, &format!("{error:#}"))?,
        }
        published
    }

    /// Sends nothing that contradicts what was sent before. Returns the checkpoint's size.
    pub fn publish(&self, destinations: &[Destination]) -> Result<u64> {
        fs::create_dir_all(self.site.state(""))?;
        let lock = File::create(self.site.state("publish.lock"))?;
        lock.lock()?;
        let ledger = self.site.ledger()?;
        let extends = |earlier: &Checkpoint| match ledger.check_extends(earlier) {
            Err(assent_ledger::Error::Damaged(damage)) => Err(anyhow!(
                "the ledger contradicts what was published: {damage}; restore it or, if you meant to start anew, \
                 remove every place with `assent checkpoint remove` and add new ones"
            )),
            checked => Ok(checked?),
        };
        self.last_sent()?.iter().try_for_each(extends)?;
        let (_, checkpoint) = ledger.durable_checkpoint()?;
        let send = |destination: &Destination| {
            let earlier = match destination.fetch(&self.site) {
                // A server may take checkpoints and give none back.
                Err(_) if !matches!(destination, Destination::File { .. }) => Vec::new(),
                fetched => fetched?,
            };
            earlier.iter().max_by_key(|one| one.size()).into_iter().try_for_each(extends)?;
            if !earlier.contains(&checkpoint) {
                destination.send(&self.site, &checkpoint.to_string())?;
            }
            self.replace(LAST_SENT, &checkpoint.to_string())
        };
        let failures = destinations.iter().filter_map(|to| Some(format!("{to}: {:#}", send(to).err()?)));
        let failures: Vec<_> = failures.collect();
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(checkpoint.size())
    }

    /// All that the destinations give back. One that cannot be read is reported, and proves nothing.
    pub fn read_back(&self) -> Vec<Checkpoint> {
        let fetch = |from: &Destination| match from.fetch(&self.site) {
            Ok(found) if !found.is_empty() => found,
            other => {
                let why = other.err().map_or("it gives no checkpoint back".into(), |e| format!("{e:#}"));
                warn(&format!("not checked against {from}: {why}"));
                Vec::new()
            }
        };
        self.destinations.iter().flat_map(fetch).collect()
    }

    pub fn last_sent(&self) -> Result<Option<Checkpoint>> {
        let path = self.site.state(LAST_SENT);
        path.exists().then(|| super::parse_file(&path, |text| Ok(text.parse()?))).transpose()
    }

    fn replace(&self, name: &str, text: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.site.state(""))?;
        file.write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
        Ok(file.persist(self.site.state(name)).map(drop)?)
    }
}

impl Destination {
    fn send(&self, site: &Site, text: &str) -> Result<()> {
        match self {
            Self::File { file } => {
                let mut file = File::options().append(true).create(true).open(file)?;
                Ok(file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?)
            }
            Self::Command { command, .. } => run(site, command, text).map(drop),
            Self::Url { url } => request(site, url, Some(text)).map(drop),
        }
    }

    fn fetch(&self, site: &Site) -> Result<Vec<Checkpoint>> {
        let text = match self {
            Self::File { file } => match fs::read_to_string(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
                read => read?,
            },
            Self::Command { fetch: Some(fetch), .. } => run(site, fetch, "")?,
            Self::Command { .. } => String::new(),
            Self::Url { url } => request(site, url, None)?,
        };
        let parse = || Checkpoint::parse_all(&text).map_err(|_| anyhow!("it holds something other than checkpoints"));
        if text.trim().is_empty() { Ok(Vec::new()) } else { parse() }
    }
}

/// Posts the checkpoint if there is one, and else gets. A redirect stores nothing, so only a status of 2xx counts.
fn request(site: &Site, url: &str, checkpoint: Option<&str>) -> Result<String> {
    let url: Uri = url.parse()?;
    let netrc = fs::read(site.user_home.join(".netrc")).unwrap_or_default();
    let login = assent_outbound::netrc_login(&String::from_utf8_lossy(&netrc), url.host().unwrap_or_default());
    let request = login.into_iter().fold(Request::get(url), |request, login| request.header(AUTHORIZATION, login));
    let client = assent_outbound::client(PATIENCE);
    let mut answer = match checkpoint {
        Some(text) => client.run(request.method("POST").header(CONTENT_TYPE, "text/plain; charset=utf-8").body(text)?),
        None => client.run(request.body(())?),
    }?;
    ensure!(answer.status().is_success(), "the server answered {}", answer.status().as_u16());
    Ok(String::from_utf8_lossy(&answer.body_mut().with_config().limit(ANSWER_LIMIT).read_to_vec()?).into())
}

/// Away from the project, whose scripts an agent may have written.
fn run(site: &Site, script: &str, input: &str) -> Result<String> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind())?;
    let mut command = Command::new("timeout");
    command
        .args(["-k", "1", &PATIENCE.as_secs().to_string(), "sh", "-c", script])
        .current_dir(&site.user_home)
        .stdin(stdin);
    let output = command.output().context("cannot start `timeout`")?;
    ensure!(output.status.code() != Some(124), "it took more than {PATIENCE:?}");
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} ({})", said.lines().last().unwrap_or("it failed"), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn warn(text: &str) {
    ui::say(format_args!("{WARN}warning:{WARN:#} {}", safe(text)));
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { file } => write!(f, "{}", file.display()),
            Self::Command { command, .. } => write!(f, "the command `{command}`"),
            Self::Url { url } => f.write_str(url),
        }
    }
}
