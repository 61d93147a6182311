//! The team's server, if the project has one. Only the user names it: nothing in the repository can.

use std::fs;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use assent_authority::{Error, Journal, Line, protocol_version};
use assent_core::text::{printable, shorten};
use assent_enforce::Environment;
use assent_outbound::Client;
use assent_outbound::http::Uri;
use serde::{Deserialize, Serialize};

use crate::site::private_folder;
use crate::{Choice, Site, Storage, TOKEN_VARIABLE};

pub const SERVER_VARIABLE: &str = "ASSENT_SERVER";
const FILE: &str = "server";
const FORMAT: u32 = 1;
const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    /// With no slash at its end.
    pub url: String,
    pub token: Option<String>,
}

struct Http {
    client: Client,
    server: String,
    authorization: String,
}

impl Server {
    /// `project` is added to a URL that names none.
    pub fn new(url: &str, project: Option<&str>, token: Option<&str>) -> Result<Self> {
        let (url, usual) =
            (url.trim().trim_end_matches('/'), "a server's address looks like https://HOST or https://HOST/p/NAME");
        let uri: Uri = url.parse().ok().filter(|_| !url.contains(['@', '?', '#'])).context(usual)?;
        match uri.scheme_str() {
            Some("https") => {}
            Some("http") => ensure!(is_loopback(&uri), "the token would cross the network in the clear; use https"),
            _ => bail!(usual),
        }
        let url = match (project, uri.path().rsplit_once("/p/")) {
            (Some(name), None) => format!("{url}/p/{name}"),
            (Some(name), Some((_, own))) if name != own => bail!("{url} is not the project {name}; drop --project"),
            _ => url.into(),
        };
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        Ok(Self { url, token })
    }

    /// The one that was chosen for this command, else the one that the project is connected to. A stored token goes
    /// only to the address that it was stored with.
    pub(crate) fn find(local: &Storage, environment: &Environment, choice: &Choice) -> Result<Option<Self>> {
        let stored = Self::stored(&local.folder.join(FILE))?;
        let Some(url) = choice.server.as_deref().or(stored.as_ref().map(|stored| stored.url.as_str())) else {
            return Ok(None);
        };
        let token = environment.get(TOKEN_VARIABLE).map(String::as_str);
        let mut server = Self::new(url, choice.project.as_deref(), token).context("cannot use --server")?;
        ensure!(
            choice.database.is_none(),
            "this project's ledger is on {}, so --database does not apply; drop one, or run `assent disconnect`",
            server.url
        );
        server.token =
            server.token.or(stored.filter(|stored| stored.url == server.url).and_then(|stored| stored.token));
        Ok(Some(server))
    }

    fn stored(path: &Path) -> Result<Option<Self>> {
        let text = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        match serde_json::from_slice(&text) {
            Ok((FORMAT, server)) => Ok(Some(server)),
            _ => bail!("{} is damaged or from a newer Assent; delete it and run `assent connect`", path.display()),
        }
    }

    pub(crate) fn journal(&self, site: &Site) -> Result<Journal> {
        let url = &self.url;
        let token =
            self.token.as_deref().filter(|token| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic()));
        let token = token.with_context(|| {
            format!("{url} needs your token in {TOKEN_VARIABLE}; an admin makes one with `assent person add`")
        })?;
        let line = Http {
            client: assent_outbound::client(TIMEOUT),
            server: url.clone(),
            authorization: format!("Bearer {token}"),
        };
        let parent = site.with_local_ledger().state("remote");
        Journal::connect(Box::new(line), &parent, assent_gates::redact).with_context(|| format!("cannot use {url}"))
    }
}

impl Site {
    /// Makes every later command in this project use the server.
    pub fn connect(&self, server: &Server) -> Result<()> {
        let folder = private_folder(self.with_local_ledger().state(""))?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(&(FORMAT, server))?)?;
        file.as_file().sync_all()?;
        Ok(file.persist(folder.join(FILE)).map(drop)?)
    }

    /// Says whether it was connected.
    pub fn disconnect(&self) -> Result<bool> {
        match fs::remove_file(self.with_local_ledger().state(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => Ok(removed.map(|()| true)?),
        }
    }
}

impl Line for Http {
    fn send(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let away = |error: assent_outbound::Error| Error::Away(error.to_string());
        let mut request = self.client.post(format!("{}/v1/remote/{}", self.server, protocol_version()));
        if self.server.parse().is_ok_and(|uri| is_loopback(&uri)) {
            request = request.config().proxy(None).build();
        }
        let request = request.header("authorization", &self.authorization).content_type("application/json");
        let mut response = request.send(message).map_err(away)?;
        let body = response.body_mut().with_config().limit(ANSWER_LIMIT).read_to_vec().map_err(away)?;
        let status = response.status();
        if status.is_success() {
            return Ok(body);
        }
        let problem = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
        let detail = problem["detail"].as_str().map(|detail| printable(&shorten(detail, 400)).into_owned());
        Err(match (status.as_u16(), detail) {
            (400, Some(detail)) => Error::Invalid(detail),
            (401, Some(_)) => Error::Unauthenticated,
            (403, Some(detail)) => Error::Forbidden(detail),
            // Later on, what is queued must wait for the project to come back.
            (404, Some(detail)) if message == br#""join""# => Error::NotFound(format!("{detail}; check the address")),
            (409, Some(detail)) => Error::Conflict(detail),
            (413, detail) => {
                Error::Invalid(detail.unwrap_or("a proxy before the server takes no body this large".into()))
            }
            // A proxy with no replica behind it can say anything.
            (_, detail) => Error::Away(detail.unwrap_or(status.to_string())),
        })
    }
}

fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls() {
        let url = |text| Server::new(text, None, None).ok().map(|server| server.url);
        for fine in ["https://a.example.com", "http://localhost:1", "http://127.0.0.1:1/p/a", "http://[::1]:1"] {
            assert_eq!(url(fine).as_deref(), Some(fine));
        }
        assert_eq!(url(" https://a.example.com/p/b/\r\n").as_deref(), Some("https://a.example.com/p/b"));
        let unsafe_ones = ["http://a.example.com", "http://localhost.example.com", "http://localhost@a.example.com"];
        for refused in unsafe_ones.into_iter().chain(["", "a.example.com", "https://a:b@c", "https://a?b", "ftp://a"]) {
            assert_eq!(url(refused), None, "{refused}");
        }
    }
}
