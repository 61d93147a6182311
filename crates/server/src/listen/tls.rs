//! TLS from two files, which are read again when they change.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
struct Renewing {
    files: [PathBuf; 2],
    /// The digest of the files as last read, and the last pair that worked.
    current: Mutex<(assent_core::Digest, Arc<CertifiedKey>)>,
}

pub fn acceptor(chain: &Path, key: &Path) -> io::Result<TlsAcceptor> {
    let files = [chain.to_owned(), key.to_owned()];
    let texts = read(&files)?;
    let current = Mutex::new((digest(&texts), parse(&files, &texts)?));
    let builder = ServerConfig::builder_with_provider(assent_outbound::cryptography());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(Renewing { files, current }))).into())
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if let Some(texts) = read(&self.files).ok().filter(|texts| digest(texts) != current.0) {
            current.0 = digest(&texts);
            match parse(&self.files, &texts) {
                Ok(renewed) => current.1 = renewed,
                Err(error) => crate::warn(format_args!("keeping the earlier certificate: {error}")),
            }
        }
        Some(current.1.clone())
    }
}

fn read([chain, key]: &[PathBuf; 2]) -> io::Result<[Vec<u8>; 2]> {
    let read = |path: &Path| {
        let text = std::fs::read(path).map_err(|error| fault(path, error))?;
        io::Result::Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
    };
    Ok([read(chain)?, read(key)?])
}

fn digest(texts: &[Vec<u8>; 2]) -> assent_core::Digest {
    assent_core::Digest::of_parts(texts.iter().map(Vec::as_slice))
}

fn parse([chain_file, key_file]: &[PathBuf; 2], [chain, key]: &[Vec<u8>; 2]) -> io::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain =
        chain.filter(|chain| !chain.is_empty()).ok_or_else(|| fault(chain_file, "it holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| fault(key_file, "it holds no unencrypted PEM key"))?;
    let pair = CertifiedKey::from_der(chain, key, &assent_outbound::cryptography());
    pair.map(Arc::new).map_err(|error| fault(key_file, format!("it does not fit the certificate: {error}")))
}

fn fault(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {why}", path.display()))
}
