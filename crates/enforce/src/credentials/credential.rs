//! A reference to a secret, with where and how it may be sent.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::HeaderName;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Error;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub name: String,
    pub person: String,
    pub hosts: Vec<HostPattern>,
    pub source: Source,
    pub inject: Inject,
    /// A variable that holds a placeholder inside the sandbox, for tools that insist on a token.
    pub expose: Option<String>,
}

impl Credential {
    pub fn placeholder(&self) -> String {
        format!("assent-placeholder-{}", self.name)
    }

    pub(crate) fn covers(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|pattern| pattern.matches(host, port))
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let variable = match &self.source {
            Source::Env(variable) => Some(variable),
            Source::File(_) | Source::Command(_) => None,
        };
        let problem = if !is_word(&self.name, "-_.") {
            "a credential's name takes letters, digits, `-`, `_` and `.`"
        } else if self.hosts.is_empty() {
            "a credential needs a host: add `--host HOST`"
        } else if !variable.into_iter().chain(&self.expose).all(|name| is_word(name, "_")) {
            // The value is not repeated: it may be the secret, typed in place of its variable.
            "give a variable's name, such as API_TOKEN, without `$` and without its value"
        } else if matches!(&self.source, Source::Command(command) if command.trim().is_empty()) {
            "the credential's command is empty"
        } else if self.inject == Inject::SshKey && !matches!(self.source, Source::File(_)) {
            "an SSH key comes from a file: use `--from-file`"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem.into()))
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Env(String),
    File(PathBuf),
    Command(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(variable) => write!(f, "variable {variable}"),
            Self::File(path) => write!(f, "file {}", path.display()),
            Self::Command(command) => write!(f, "command {command}"),
        }
    }
}

/// `host`, `host:port` or `*.domain`. The port is 443 unless given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    pub(crate) host: String,
    port: u16,
}

impl HostPattern {
    pub(crate) fn matches(&self, host: &str, port: u16) -> bool {
        let named = match self.host.strip_prefix('*') {
            Some(domain) => host.ends_with(domain),
            None => host == self.host,
        };
        named && port == self.port
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |why: &str| Error::Invalid(format!("not a usable host: {why}"));
        let text = text.trim();
        let has_scheme = text.contains("://");
        let url = Url::parse(&if has_scheme { text.into() } else { format!("https://{text}") })
            .map_err(|error| invalid(&error.to_string()))?;
        let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) else {
            return Err(invalid("write it as example.com or example.com:8443"));
        };
        if url.path() != "/" || url.query().is_some() || url.authority().contains('@') {
            return Err(invalid("leave out the path and the user name"));
        }
        if host.strip_prefix("*.").unwrap_or(host).contains(['*', ',']) {
            return Err(invalid("give one host, or `*.example.com` for those under a domain"));
        }
        let loopback = assent_outbound::is_loopback(host);
        if loopback && !has_scheme && !text.ends_with(&format!(":{port}")) {
            return Err(invalid(&format!("a local service needs its port, as in {host}:8080")));
        }
        Ok(Self { host: host.trim_end_matches('.').into(), port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// How the secret travels: `bearer`, `basic`, `header:NAME`, `aws-sigv4` or `ssh-key`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Inject {
    #[default]
    Bearer,
    Basic,
    Header(HeaderName),
    AwsSigv4,
    /// A private key for git over SSH, which only `ssh` reads.
    SshKey,
}

impl FromStr for Inject {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        const FRAMING: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];
        match text.trim().to_ascii_lowercase().as_str() {
            "bearer" => Ok(Self::Bearer),
            "basic" => Ok(Self::Basic),
            "aws-sigv4" | "sigv4" => Ok(Self::AwsSigv4),
            "ssh-key" => Ok(Self::SshKey),
            other => (other.strip_prefix("header:").map(str::trim))
                .filter(|name| !FRAMING.contains(name))
                .and_then(|name| name.parse().ok().map(Self::Header))
                .ok_or_else(|| Error::Invalid("inject as bearer, basic, header:NAME, aws-sigv4 or ssh-key".into())),
        }
    }
}

impl fmt::Display for Inject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bearer => f.write_str("bearer"),
            Self::Basic => f.write_str("basic"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::AwsSigv4 => f.write_str("aws-sigv4"),
            Self::SshKey => f.write_str("ssh-key"),
        }
    }
}

macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}
stored_as_text!(HostPattern, Inject);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_as_people_type_them() {
        for text in ["api.example.com", " HTTPS://API.Example.com/ ", "api.example.com.:443"] {
            assert_eq!(text.parse::<HostPattern>().unwrap().to_string(), "api.example.com:443");
        }
        for text in ["", "*", "a.example.com/v1", "a:b@example.com", "localhost", "a.test,b.test"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_wildcard_covers_only_names_under_its_domain_on_its_port() {
        let pattern: HostPattern = "*.example.com".parse().unwrap();
        assert!(pattern.matches("a.b.example.com", 443));
        assert!(!pattern.matches("a.example.com", 8443));
        assert!(!pattern.matches("notexample.com", 443));
        assert!(!pattern.matches("example.com", 443));
    }
}
