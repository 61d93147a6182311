//! A connection URL as libpq reads it, and the same without its password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use super::tls::Tls;
use crate::{Error, Result};

/// How long a connection may stay silent before it counts as lost.
const SILENCE: Duration = Duration::from_secs(15);
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Address {
    pub config: Config,
    pub tls: Tls,
    /// Safe to print and to store.
    pub shown: String,
}

impl Address {
    pub fn parse(url: &str, variable: Variables) -> Result<Self> {
        // The library's message could quote a piece of the password.
        let malformed = || Error::Malformed {
            expected: "a database URL such as postgres://USER@HOST:5432/NAME?sslmode=verify-full; \
                       check the names of its options, and percent-encode special characters in the password",
        };
        let parts = url.trim().split_once("://").filter(|(scheme, _)| ["postgres", "postgresql"].contains(scheme));
        let (scheme, rest) = parts.filter(|_| !url.trim().contains(char::is_control)).ok_or_else(malformed)?;
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = base.rsplit_once('@').unwrap_or(("", base));
        let (user, password) = login.split_once(':').map_or((login, None), |(user, word)| (user, Some(word)));
        let options = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
        let options: Vec<_> = options.collect::<Option<_>>().ok_or_else(malformed)?;
        let option = |name: &str| options.iter().rfind(|(key, _)| decode(key) == name).map(|(_, value)| decode(value));
        let without = |left_out: &[&str]| {
            let kept = options.iter().filter(|(key, _)| !left_out.contains(&&*decode(key)));
            let query = kept.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("&");
            // The library would take all before an `@` for the login.
            let query = query.replace('@', "%40");
            let (at, mark) = (if user.is_empty() { "" } else { "@" }, if query.is_empty() { "" } else { "?" });
            format!("{scheme}://{}{at}{place}{mark}{query}", user.replace('@', "%40"))
        };

        let mut config: Config =
            without(&[&TLS_OPTIONS[..], &["password"]].concat()).parse().map_err(|_| malformed())?;
        fill_in(&mut config, variable);
        let password = option("password").or(password.map(decode)).filter(|word| !word.is_empty());
        if let Some(password) =
            password.or_else(|| variable("PGPASSWORD")).or_else(|| saved_password(&config, variable))
        {
            config.password(password);
        }
        let [mode, roots, certificate, key] =
            TLS_OPTIONS.map(|name| option(name).or_else(|| variable(&format!("PG{}", name.to_uppercase()))));
        let usual_roots = || in_home(".postgresql/root.crt", variable).filter(|path| path.exists());
        let roots = roots.map(PathBuf::from).or_else(usual_roots);
        let tls = Tls::new(mode.as_deref(), roots, certificate.zip(key), stays_on_machine(&config))?;
        let is_socket = config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| tcp(host).is_none());
        config.ssl_mode(tls.negotiation(is_socket));
        Ok(Self { config, tls, shown: without(&["password"]) })
    }

    /// The same for each user of a database, and under any options.
    pub fn identity(&self) -> String {
        let (host, port, name, _) = login(&self.config);
        format!("{host}:{port}/{name}")
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn fill_in(config: &mut Config, variable: Variables) {
    if config.get_hosts().is_empty() {
        let addresses: Vec<_> = config.get_hostaddrs().iter().map(IpAddr::to_string).collect();
        let usual = || variable("PGHOST").unwrap_or("/var/run/postgresql".into());
        for host in if addresses.is_empty() { vec![usual()] } else { addresses } {
            config.host(host);
        }
    }
    if let Some(port) = variable("PGPORT").and_then(|port| port.parse().ok()).filter(|_| config.get_ports().is_empty())
    {
        config.port(port);
    }
    if let Some(user) = variable("PGUSER").filter(|_| config.get_user().is_none()) {
        config.user(user);
    }
    if config.get_application_name().is_none() {
        config.application_name("assent");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(5));
    }
    // Of several hosts, only the primary will do.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 3);
}

fn tcp(host: &Host) -> Option<&str> {
    match host {
        Host::Tcp(name) => Some(name),
        Host::Unix(_) => None,
    }
}

fn stays_on_machine(config: &Config) -> bool {
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().filter_map(tcp).all(assent_outbound::is_loopback),
        addresses => addresses.iter().all(IpAddr::is_loopback),
    }
}

/// The first host, its port, the database and the user.
fn login(config: &Config) -> (String, u16, &str, &str) {
    let host = config.get_hosts().first().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    });
    let user = config.get_user().unwrap_or_default();
    let port = config.get_ports().first().copied().unwrap_or(5432);
    (host.unwrap_or_default(), port, config.get_dbname().unwrap_or(user), user)
}

fn in_home(name: &str, variable: Variables) -> Option<PathBuf> {
    Some(Path::new(&variable("HOME")?).join(name))
}

/// From `.pgpass`, whose lines are `host:port:database:user:password`.
fn saved_password(config: &Config, variable: Variables) -> Option<String> {
    let path = variable("PGPASSFILE").map(PathBuf::from).or_else(|| in_home(".pgpass", variable))?;
    let (host, port, name, user) = login(config);
    let text = std::fs::read_to_string(path).ok()?;
    text.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let [for_host, for_port, for_name, for_user, password] = fields(line).try_into().ok()?;
        let for_host = if for_host == "localhost" && host.starts_with('/') { host.clone() } else { for_host };
        let pairs = [(for_host, &*host), (for_port, &port.to_string()), (for_name, name), (for_user, user)];
        pairs.iter().all(|(pattern, value)| pattern == "*" || pattern == value).then_some(password)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' if fields.len() < 4 => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn parse(url: &str) -> Result<Address> {
        Address::parse(url, &|_| None)
    }

    #[test]
    fn the_password_is_used_and_never_shown() {
        for (url, password) in [
            ("postgres://a:hunter@db.example.com/x", "hunter"),
            (" postgresql://a:hunter@2%3F/:@db.example.com/x\r\n", "hunter@2?/:"),
            ("postgres://db.example.com/x?user=a&%70assword=hunter&sslmode=require", "hunter"),
        ] {
            let address = parse(url).unwrap();
            assert_eq!(address.config.get_password(), Some(password.as_bytes()));
            assert!(!address.shown.contains("hunter"), "{}", address.shown);
            assert_eq!(parse(&address.shown).unwrap().identity(), "db.example.com:5432/x");
        }
        for url in ["postgres://a:hunter?2@h/x", "postgres://a:1?hunter=2@h/x", "password=hunter", "x://a:hunter@h"] {
            assert!(!parse(url).err().unwrap().to_string().contains("hunter"));
        }
    }

    #[test]
    fn only_disable_leaves_the_machine_in_the_clear() {
        let mode = |url: &str| parse(&format!("postgres://{url}")).unwrap().config.get_ssl_mode();
        for url in ["h/x", "h/x?sslmode=prefer", "h/x?sslmode=allow", "localhost,h/x", "localhost/x?hostaddr=192.0.2.1"]
        {
            assert_eq!(mode(url), SslMode::Require, "{url}");
        }
        assert_eq!([mode("localhost/x"), mode("[::1]/x"), mode("127.0.0.1/x")], [SslMode::Prefer; 3]);
        assert_eq!([mode("h/x?sslmode=disable"), mode("/x?host=/tmp&sslmode=require")], [SslMode::Disable; 2]);
        assert!(parse("postgres://h/x?sslmode=verify").is_err());
    }

    #[test]
    fn the_password_file_gives_its_first_match() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "# note\r\nh:5433:*:a:no\r\nh:*:x:a:y\\:e:s\r\n*:*:*:*:no\r\n").unwrap();
        let variable = |name: &str| (name == "PGPASSFILE").then(|| file.path().display().to_string());
        assert_eq!(Address::parse("postgres://a@h/x", &variable).unwrap().config.get_password(), Some(&b"y:e:s"[..]));
    }
}
