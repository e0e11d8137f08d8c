//! Turns the `tls-*` directives into what rustls needs.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rondo_engine::config::{ClientCertificates, TlsConfig, given};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{
    NoServerSessionStorage, ServerSessionMemoryCache, VerifierBuilderError, WebPkiClientVerifier,
};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig,
    ServerConnection, SupportedProtocolVersion,
};

use super::peer_verifier::PeerVerifier;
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
    Rejected(rustls::Error),
    #[error("A certificate is not well-formed X.509 version 3: {0}")]
    Certificate(CertificateError),
    #[error("The certificate authorities cannot be used: {0}")]
    Authorities(#[from] VerifierBuilderError),
}

impl From<rustls::Error> for TlsError {
    fn from(error: rustls::Error) -> Self {
        match error {
            // Its own text speaks of a peer, where here it is about one of our files.
            rustls::Error::InvalidCertificate(cause) => TlsError::Certificate(cause),
            error => TlsError::Rejected(error),
        }
    }
}

/// Certificates and options that have been read and checked.
#[derive(Clone)]
pub struct TlsSettings {
    server: Arc<ServerConfig>,
    /// Like the next, it is missing if no authority is trusted, since no peer could be.
    strict_server: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
}

/// The settings for new connections, shared by all cores. Clones name the same context.
#[derive(Clone, Default)]
pub struct TlsContext {
    settings: Arc<ArcSwapOption<TlsSettings>>,
    is_strict: bool,
}

impl TlsContext {
    /// Connections that are open keep the settings that they began with. Returns the old ones.
    pub fn replace(&self, settings: Option<TlsSettings>) -> Option<TlsSettings> {
        self.settings.swap(settings.map(Arc::new)).map(Arc::unwrap_or_clone)
    }

    /// The same context for a listener whose peers must show a certificate, whatever
    /// `tls-auth-clients` says.
    pub fn strict(self) -> TlsContext {
        TlsContext { is_strict: true, ..self }
    }

    pub(super) fn accept(&self) -> Option<Connection> {
        let settings = self.settings.load_full()?;
        let config =
            if self.is_strict { settings.strict_server.as_ref()? } else { &settings.server };
        ServerConnection::new(Arc::clone(config)).ok().map(Into::into)
    }

    pub(super) fn connect(&self, peer: IpAddr) -> Result<Connection, TlsError> {
        self.client(peer).map(Into::into)
    }

    /// Shakes hands as a client, for a thread that may wait. The socket's timeouts apply.
    pub fn secure(&self, mut socket: TcpStream) -> io::Result<impl Read + Write + use<>> {
        let mut connection = self.client(socket.peer_addr()?.ip()).map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(rustls::StreamOwned::new(connection, socket))
    }

    fn client(&self, peer: IpAddr) -> Result<ClientConnection, TlsError> {
        let config = self.settings.load_full().and_then(|settings| settings.client.clone());
        let config = config.ok_or(TlsError::Missing("a certificate and tls-ca-cert-file"))?;
        Ok(ClientConnection::new(config, peer.into())?)
    }
}

impl TlsSettings {
    pub fn load(tls: &TlsConfig) -> Result<TlsSettings, TlsError> {
        let cipher_suites = suites::select(&tls.ciphers, &tls.ciphersuites);
        // The provider is deprecated for having no post-quantum key exchange. The other one needs
        // a large C library built.
        #[allow(deprecated)]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() });
        let roots = Arc::new(authorities(tls)?);
        let server_with = |demand| server_config(tls, demand, &provider, &roots).map(Arc::new);
        let server = server_with(tls.auth_clients)?;
        let strict_server =
            (!roots.is_empty()).then(|| server_with(ClientCertificates::Yes)).transpose()?;
        let client = (!roots.is_empty()).then(|| client_config(tls, provider, roots).map(Arc::new));
        Ok(TlsSettings { server, strict_server, client: client.transpose()? })
    }
}

fn server_config(
    tls: &TlsConfig,
    demand: ClientCertificates,
    provider: &Arc<CryptoProvider>,
    roots: &Arc<RootCertStore>,
) -> Result<ServerConfig, TlsError> {
    let (chain, key) = identity(&tls.cert_file, &tls.key_file, "tls-cert-file and tls-key-file")?;
    let mut config = ServerConfig::builder_with_provider(Arc::clone(provider))
        .with_protocol_versions(&versions(&tls.protocols)?)?
        .with_client_cert_verifier(client_verifier(demand, provider, roots)?)
        .with_single_cert(chain, key)?;
    config.ignore_client_order = tls.prefer_server_ciphers;
    config.session_storage = match (tls.session_caching, tls.session_cache_size) {
        (false, _) => Arc::new(NoServerSessionStorage {}),
        (true, size @ 1..MOST_SESSIONS) => ServerSessionMemoryCache::new(size),
        (true, _) => ServerSessionMemoryCache::new(MOST_SESSIONS),
    };
    Ok(config)
}

fn client_config(
    tls: &TlsConfig,
    provider: Arc<CryptoProvider>,
    roots: Arc<RootCertStore>,
) -> Result<ClientConfig, TlsError> {
    let (cert_file, key_file) = match given(&tls.client_cert_file).or(given(&tls.client_key_file)) {
        Some(_) => (&tls.client_cert_file, &tls.client_key_file),
        None => (&tls.cert_file, &tls.key_file),
    };
    let (chain, key) = identity(cert_file, key_file, "tls-client-cert-file and its key together")?;
    let verifier = PeerVerifier { roots, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(&tls.protocols)?)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_auth_cert(chain, key)?;
    // Sessions are remembered by address alone, which the servers of one host share.
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn identity(
    cert_file: &Path,
    key_file: &Path,
    directives: &'static str,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), TlsError> {
    given(cert_file).and(given(key_file)).ok_or(TlsError::Missing(directives))?;
    let key = PrivateKeyDer::from_pem_file(key_file);
    Ok((certificates(cert_file)?, key.map_err(unreadable("an unencrypted private key", key_file))?))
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
    demand: ClientCertificates,
    provider: &Arc<CryptoProvider>,
    roots: &Arc<RootCertStore>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    // As in Redis, the handshake does not list the authorities, which may be hundreds.
    let builder =
        WebPkiClientVerifier::builder_with_provider(Arc::clone(roots), Arc::clone(provider))
            .clear_root_hint_subjects();
    match demand {
        ClientCertificates::No => Ok(WebPkiClientVerifier::no_client_auth()),
        _ if roots.is_empty() => Err(TlsError::Missing(
            "tls-ca-cert-file or a hashed tls-ca-cert-dir, unless tls-auth-clients is no",
        )),
        ClientCertificates::Yes => Ok(builder.build()?),
        ClientCertificates::Optional => Ok(builder.allow_unauthenticated().build()?),
    }
}

fn authorities(tls: &TlsConfig) -> Result<RootCertStore, TlsError> {
    let mut files = Vec::from_iter(given(&tls.ca_cert_file).map(Path::to_owned));
    if let Some(dir) = given(&tls.ca_cert_dir) {
        let entries = fs::read_dir(dir).map_err(pem::Error::Io);
        let entries = entries.map_err(unreadable("certificates", dir))?;
        files.extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_hashed(path)));
    }
    let mut roots = RootCertStore::empty();
    for file in files {
        certificates(&file)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    }
    Ok(roots)
}

/// OpenSSL trusts only the files with names like `5f3a09c1.0`. Reading the others too would widen
/// the trust that a directory gave under Redis.
fn is_hashed(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, serial)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && serial.parse::<u32>().is_ok()
    })
}
