//! Assent's own connections: the blocking client, the cryptography, and who is at the other end.
//!
//! An agent's requests go through the proxy instead.

mod login;
mod peer;

use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
pub use ureq::{Agent as Client, Body, Error, http};

pub use self::login::netrc_login;
pub use self::peer::{is_loopback, local_user};

/// Trusts the system's roots, or `SSL_CERT_FILE`. It follows no redirect, so that a token reaches only the address it
/// was meant for, and any status is an answer.
pub fn client(timeout: Duration) -> Client {
    let roots = rustls_native_certs::load_native_certs().certs;
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(cryptography())
        .root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())));
    Client::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("assent/", env!("CARGO_PKG_VERSION")))
        .build()
        .into()
}

/// For every TLS connection that Assent makes or takes.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
