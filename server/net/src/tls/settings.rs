//! Turns the `tls-*` directives into what rustls needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rondo_engine::config::{ClientCertificates, TlsConfig, given};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{
    NoServerSessionStorage, ServerSessionMemoryCache, VerifierBuilderError, WebPkiClientVerifier,
};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig, ServerConnection, SupportedProtocolVersion};

use super::suites;

/// The cache reserves its whole size at once.
const MOST_SESSIONS: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("TLS needs {0}")]
    Missing(&'static str),
    #[error("Could not read {wanted} from {}: {cause}", path.display())]
    File { wanted: &'static str, path: PathBuf, cause: pem::Error },
    #[error("The TLS settings cannot be used: {0}")]
    Rejected(#[from] rustls::Error),
    #[error("The certificate authorities cannot be used: {0}")]
    Authorities(#[from] VerifierBuilderError),
}

/// Certificates and options that have been read and checked.
pub struct TlsSettings(Arc<ServerConfig>);

/// The settings for new connections, shared by all cores. Clones name the same context.
#[derive(Clone, Default)]
pub struct TlsContext(Arc<ArcSwapOption<ServerConfig>>);

impl TlsContext {
    /// Connections that are open keep the settings that they began with. Returns the old ones.
    pub fn replace(&self, settings: Option<TlsSettings>) -> Option<TlsSettings> {
        self.0.swap(settings.map(|settings| settings.0)).map(TlsSettings)
    }

    pub(super) fn accept(&self) -> Option<ServerConnection> {
        ServerConnection::new(self.0.load_full()?).ok()
    }
}

impl TlsSettings {
    pub fn load(tls: &TlsConfig) -> Result<TlsSettings, TlsError> {
        let chain = certificates(given(&tls.cert_file).ok_or(TlsError::Missing("tls-cert-file"))?)?;
        let key_file = given(&tls.key_file).ok_or(TlsError::Missing("tls-key-file"))?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(unreadable("an unencrypted private key", key_file))?;
        let cipher_suites = suites::select(&tls.ciphers, &tls.ciphersuites);
        // The provider is deprecated for having no post-quantum key exchange. The other one needs
        // a large C library built.
        #[allow(deprecated)]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() });
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions(&tls.protocols)?)?
            .with_client_cert_verifier(client_verifier(tls, provider)?)
            .with_single_cert(chain, key)?;
        config.ignore_client_order = tls.prefer_server_ciphers;
        config.session_storage = match (tls.session_caching, tls.session_cache_size) {
            (false, _) => Arc::new(NoServerSessionStorage {}),
            (true, size @ 1..MOST_SESSIONS) => ServerSessionMemoryCache::new(size),
            (true, _) => ServerSessionMemoryCache::new(MOST_SESSIONS),
        };
        Ok(TlsSettings(Arc::new(config)))
    }
}

fn unreadable(wanted: &'static str, path: &Path) -> impl Fn(pem::Error) -> TlsError {
    move |cause| TlsError::File { wanted, path: path.into(), cause }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(unreadable("a certificate", path))
}

fn versions(names: &[String]) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let versions: Vec<_> = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)]
        .into_iter()
        .filter(|(known, _)| names.is_empty() || names.iter().any(|name| name == known))
        .map(|(_, version)| version)
        .collect();
    let missing = TlsError::Missing("TLSv1.2 or TLSv1.3 in tls-protocols");
    if versions.is_empty() { Err(missing) } else { Ok(versions) }
}

fn client_verifier(
    tls: &TlsConfig,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    if tls.auth_clients == ClientCertificates::No {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    for file in authority_files(tls)? {
        certificates(&file)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    }
    if roots.is_empty() {
        return Err(TlsError::Missing(
            "tls-ca-cert-file or a hashed tls-ca-cert-dir, unless tls-auth-clients is no",
        ));
    }
    // As in Redis, the handshake does not list the authorities, which may be hundreds.
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
        .clear_root_hint_subjects();
    let is_optional = tls.auth_clients == ClientCertificates::Optional;
    Ok(if is_optional { builder.allow_unauthenticated() } else { builder }.build()?)
}

fn authority_files(tls: &TlsConfig) -> Result<Vec<PathBuf>, TlsError> {
    let mut files = Vec::from_iter(given(&tls.ca_cert_file).map(Path::to_owned));
    if let Some(dir) = given(&tls.ca_cert_dir) {
        let entries = fs::read_dir(dir).map_err(pem::Error::Io);
        let entries = entries.map_err(unreadable("certificates", dir))?;
        files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_hashed(path)));
    }
    Ok(files)
}

/// OpenSSL trusts only the files with names like `5f3a09c1.0`. Reading the others too would widen
/// the trust that a directory gave under Redis.
fn is_hashed(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, serial)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && serial.parse::<u32>().is_ok()
    })
}
