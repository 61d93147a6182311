//! Signatures as the Standard Webhooks specification has them.

use assent_outbound::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

const SHORTEST_SECRET: usize = 24;

/// More than one while a secret is being replaced.
pub struct Keys(Vec<hmac::Key>);

impl Keys {
    /// Secrets in base64, apart by white space, each with or without `whsec_` before it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let key = |word: &str| {
            let bytes = BASE64_STANDARD.decode(word.strip_prefix("whsec_").unwrap_or(word)).ok();
            bytes.filter(|bytes| bytes.len() >= SHORTEST_SECRET).map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(key).collect();
        keys.filter(|keys| !keys.is_empty()).map(Self).ok_or_else(|| {
            format!("it must be {SHORTEST_SECRET} bytes or more in base64, as from `openssl rand -base64 32`")
        })
    }

    pub fn sign(&self, id: &str, seconds: i64, body: &str) -> HeaderMap {
        let signed = format!("{id}.{seconds}.{body}");
        let sign = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, signed.as_bytes())));
        let signatures = self.0.iter().map(sign).collect::<Vec<_>>().join(" ");
        let mut headers = HeaderMap::new();
        for (name, text) in
            [("webhook-id", id), ("webhook-timestamp", &seconds.to_string()), ("webhook-signature", &signatures)]
        {
            HeaderValue::from_str(text).map(|value| headers.insert(name, value)).ok();
        }
        headers
    }
}
