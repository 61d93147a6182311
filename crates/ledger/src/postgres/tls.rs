//! libpq's `sslmode`, except that nothing leaves the machine in the clear or to an unchecked host unless the URL says so.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::At;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub struct Tls {
    mode: Mode,
    /// `None` for the system's.
    roots: Option<PathBuf>,
    /// The files of the client's certificate and key.
    identity: Option<(String, String)>,
}

impl Tls {
    pub fn new(
        mode: Option<&str>,
        roots: Option<PathBuf>,
        identity: Option<(String, String)>,
        stays_on_machine: bool,
    ) -> Result<Self> {
        let mode = match mode {
            Some("disable") => Mode::Disable,
            None | Some("allow" | "prefer") if stays_on_machine => Mode::Prefer,
            Some("allow" | "prefer" | "require") if roots.is_none() => Mode::Require,
            Some("allow" | "prefer" | "require" | "verify-ca") => Mode::VerifyCa,
            None | Some("verify-full") => Mode::VerifyFull,
            Some(_) => {
                let expected = "an sslmode: disable, allow, prefer, require, verify-ca or verify-full";
                return Err(Error::Malformed { expected });
            }
        };
        let roots = roots.filter(|path| path != Path::new("system"));
        // Anyone can get some certificate from a public authority.
        let mode = if mode == Mode::VerifyCa && roots.is_none() { Mode::VerifyFull } else { mode };
        Ok(Self { mode, roots, identity })
    }

    pub fn negotiation(&self, is_socket: bool) -> SslMode {
        match self.mode {
            _ if is_socket => SslMode::Disable,
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    /// Reads the files anew, so that a new connection uses renewed certificates.
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let refused = |error: rustls::Error| Error::Database(format!("cannot set up TLS: {error}"));
        let provider = assent_outbound::cryptography();
        let trusted = match &self.roots {
            _ if self.mode < Mode::VerifyCa => Vec::new(),
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(trusted.iter().cloned());
        let check = Check { mode: self.mode, trusted, anchors, algorithms: provider.signature_verification_algorithms };
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.map_err(refused)?.dangerous().with_custom_certificate_verifier(Arc::new(check));
        let mut config = match &self.identity {
            None => config.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(std::io::Error::other).at(key.as_ref())?;
                config.with_client_auth_cert(certificates(certificate.as_ref())?, key).map_err(refused)?
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(std::io::Error::other).at(path)
}

#[derive(Debug)]
struct Check {
    mode: Mode,
    trusted: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Check {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if self.mode >= Mode::VerifyCa {
            let parsed = ParsedCertificate::try_from(own)?;
            // A self-signed certificate is its own root.
            if !self.trusted.iter().any(|root| root == own) {
                verify_server_cert_signed_by_trust_anchor(&parsed, &self.anchors, chain, now, self.algorithms.all)?;
            }
            if self.mode == Mode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
