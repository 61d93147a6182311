//! One request to a sink. A sink's address can be a secret, so no error names it.

use std::fmt;
use std::time::{Duration, SystemTime};

use assent_outbound::Client;
use assent_outbound::http::header::RETRY_AFTER;
use assent_outbound::http::{HeaderMap, Uri};

#[derive(Debug)]
pub struct Failure {
    /// Absent when there was no answer.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    detail: String,
}

pub fn address(text: &str) -> Result<Uri, &'static str> {
    let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host() != Some("");
    text.trim().parse().ok().filter(is_web).ok_or("it is not an address that starts with https:// or http://")
}

pub fn post(client: &Client, to: &Uri, headers: HeaderMap, body: &[u8]) -> Result<(), Failure> {
    let mut request = client.post(to);
    request.headers_mut().into_iter().for_each(|own| own.extend(headers.clone()));
    let mut answer = request.send(body).map_err(|error| match error {
        assent_outbound::Error::BadUri(_) => Failure::other("the address is not valid"),
        error => Failure::other(error),
    })?;
    // Reading it lets the connection be used again.
    answer.body_mut().with_config().limit(1 << 16).read_to_vec().ok();
    let (status, asked) = (answer.status(), answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()));
    if status.is_success() {
        return Ok(());
    }
    let retry_after = asked.and_then(|text| wait(text, SystemTime::now()));
    Err(Failure { status: Some(status.as_u16()), retry_after, detail: format!("it answered {status}") })
}

/// `Retry-After` is seconds or a date.
fn wait(text: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(now).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

impl Failure {
    pub fn other(detail: impl ToString) -> Self {
        Self { status: None, retry_after: None, detail: detail.to_string() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |text| wait(text, SystemTime::UNIX_EPOCH + Duration::from_secs(10)).map(|wait| wait.as_secs());
        assert_eq!(["7", "Thu, 01 Jan 1970 00:01:00 GMT"].map(seconds), [Some(7), Some(50)]);
        assert_eq!(["-1", "soon", "", "Thu, 01 Jan 1970 00:00:01 GMT"].map(seconds), [None; 4]);
    }
}
