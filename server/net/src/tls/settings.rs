//! Sets OpenSSL up from the `tls-*` directives, as Redis does.

use std::path::{Path, PathBuf};
use std::{fs, io};

use openssl::dh::Dh;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{
    SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode,
    SslVerifyMode,
};
use rondo_config::{ClientCertificates, TlsConfig, given};

use super::{ffi, stream};

const VERSIONS: [(&str, SslOptions); 4] = [
    ("TLSv1", SslOptions::NO_TLSV1),
    ("TLSv1.1", SslOptions::NO_TLSV1_1),
    ("TLSv1.2", SslOptions::NO_TLSV1_2),
    ("TLSv1.3", SslOptions::NO_TLSV1_3),
];
const DEFAULT_VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("TLS needs {0}")]
    Missing(&'static str),
    #[error("Could not read {wanted} from {}: {cause}", path.display())]
    File { wanted: &'static str, path: PathBuf, cause: io::Error },
    #[error("{directive} names no cipher suite that OpenSSL has, so {versions} cannot be spoken")]
    NoCipher { directive: &'static str, versions: &'static str },
    #[error("A TLS handshake cannot start: {0}")]
    Handshake(String),
    #[error("The TLS settings cannot be used: {0}")]
    Rejected(#[from] ErrorStack),
}

/// The directives that could not be followed where going on without them weakens nothing.
pub type Skipped = Vec<(&'static str, TlsError)>;

/// Certificates and options that have been read and checked.
#[derive(Clone)]
pub struct TlsSettings {
    pub(super) server: SslContext,
    /// Demands a certificate. It resumes no session of a context that does not.
    pub(super) strict: SslContext,
    pub(super) client: SslContext,
}

struct Identity<'a> {
    cert_file: &'a Path,
    key_file: &'a Path,
    passphrase: &'a [u8],
    directives: &'static str,
}

impl TlsSettings {
    pub fn load(tls: &TlsConfig) -> Result<(TlsSettings, Skipped), TlsError> {
        let own = Identity {
            cert_file: &tls.cert_file,
            key_file: &tls.key_file,
            passphrase: &tls.key_passphrase.0,
            directives: "tls-cert-file and tls-key-file",
        };
        let as_client = Identity {
            cert_file: &tls.client_cert_file,
            key_file: &tls.client_key_file,
            passphrase: &tls.client_key_passphrase.0,
            directives: "tls-client-cert-file and its key together",
        };
        let mut skipped = Skipped::new();
        let server = context(tls, &own, tls.auth_clients, &mut skipped)?;
        let demanding = |identity| context(tls, identity, ClientCertificates::Yes, &mut Vec::new());
        let has_authority = given(&tls.ca_cert_file).or(given(&tls.ca_cert_dir)).is_some();
        let strict = match tls.auth_clients {
            ClientCertificates::Yes if has_authority => server.clone(),
            ClientCertificates::Optional if has_authority => demanding(&own)?,
            ClientCertificates::No => demanding(&own)?,
            _ => {
                let needed = "tls-ca-cert-file or tls-ca-cert-dir, unless tls-auth-clients is no";
                return Err(TlsError::Missing(needed));
            }
        };
        let client = match given(as_client.cert_file).or(given(as_client.key_file)) {
            Some(_) => demanding(&as_client)?,
            None => server.clone(),
        };
        Ok((TlsSettings { server, strict, client }, skipped))
    }
}

fn context(
    tls: &TlsConfig,
    identity: &Identity,
    demand: ClientCertificates,
    skipped: &mut Skipped,
) -> Result<SslContext, TlsError> {
    let mut builder = SslContext::builder(SslMethod::tls())?;
    builder.set_options(
        SslOptions::NO_SSLV3
            | SslOptions::NO_COMPRESSION
            | SslOptions::NO_RENEGOTIATION
            | SslOptions::DONT_INSERT_EMPTY_FRAGMENTS,
    );
    // An idle connection then holds no buffer, and a record's header and body take one read.
    builder.set_mode(SslMode::RELEASE_BUFFERS | SslMode::ACCEPT_MOVING_WRITE_BUFFER);
    builder.set_read_ahead(true);
    builder.set_keylog_callback(stream::note_secret);
    builder.set_verify(match demand {
        ClientCertificates::No => SslVerifyMode::NONE,
        ClientCertificates::Optional => SslVerifyMode::PEER,
        ClientCertificates::Yes => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
    });
    set_identity(&mut builder, identity)?;
    set_authorities(&mut builder, tls)?;
    ffi::complete_chain(&mut builder);
    set_versions_and_ciphers(&mut builder, tls, skipped);
    set_session_cache(&mut builder, tls)?;
    let dh_outcome = given(&tls.dh_params_file).map(|path| {
        let mut load = || Ok(builder.set_tmp_dh(&*Dh::params_from_pem(&fs::read(path)?)?)?);
        load().map_err(unreadable("DH parameters", path))
    });
    if !matches!(dh_outcome, Some(Ok(()))) {
        ffi::use_built_in_dh_groups(&mut builder);
    }
    skipped.extend(dh_outcome.and_then(Result::err).map(|error| ("tls-dh-params-file", error)));
    // An error left in this thread's queue would be blamed on the next connection that it serves.
    ErrorStack::get();
    Ok(builder.build())
}

fn set_identity(builder: &mut SslContextBuilder, identity: &Identity) -> Result<(), TlsError> {
    let Identity { cert_file, key_file, passphrase, directives } = *identity;
    given(cert_file).and(given(key_file)).ok_or(TlsError::Missing(directives))?;
    let mut load_chain = || Ok(builder.set_certificate_chain_file(checked(cert_file)?)?);
    load_chain().map_err(unreadable("a certificate", cert_file))?;
    let mut load_key = || {
        let key = PKey::private_key_from_pem_callback(&fs::read(key_file)?, |buffer| {
            Ok(io::Read::read(&mut &*passphrase, buffer).unwrap_or(0))
        })?;
        builder.set_private_key(&key)?;
        Ok(builder.check_private_key()?)
    };
    load_key().map_err(unreadable("the certificate's private key", key_file))
}

fn set_authorities(builder: &mut SslContextBuilder, tls: &TlsConfig) -> Result<(), TlsError> {
    if let Some(file) = given(&tls.ca_cert_file) {
        let mut load = || Ok(builder.load_verify_locations(Some(checked(file)?), None)?);
        load().map_err(unreadable("a certificate", file))?;
    }
    if let Some(dir) = given(&tls.ca_cert_dir) {
        // OpenSSL looks into it during handshakes, when the working directory may be another.
        let mut load = || {
            let dir = std::path::absolute(dir)?;
            Ok(builder.load_verify_locations(None, Some(checked(&dir)?))?)
        };
        load().map_err(unreadable("certificates", dir))?;
    }
    Ok(())
}

fn set_versions_and_ciphers(
    builder: &mut SslContextBuilder,
    tls: &TlsConfig,
    skipped: &mut Skipped,
) {
    for (version, exclusion) in VERSIONS {
        let is_allowed = match &*tls.protocols {
            [] => DEFAULT_VERSIONS.contains(&version),
            names => names.iter().any(|name| name == version),
        };
        if !is_allowed {
            builder.set_options(exclusion);
        }
    }
    if tls.prefer_server_ciphers {
        builder.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
    }
    type Setter = fn(&mut SslContextBuilder, &str) -> Result<(), ErrorStack>;
    let mut apply = |directive, words: &[String], set: Setter, versions, exclusion| {
        let list = words.join(":").replace(',', ":");
        if !list.is_empty() && (list.contains('\0') || set(builder, &list).is_err()) {
            builder.set_options(exclusion);
            skipped.push((directive, TlsError::NoCipher { directive, versions }));
        }
    };
    let (up_to_1_2, only_1_3): (Setter, Setter) =
        (SslContextBuilder::set_cipher_list, SslContextBuilder::set_ciphersuites);
    let older = SslOptions::NO_TLSV1 | SslOptions::NO_TLSV1_1 | SslOptions::NO_TLSV1_2;
    apply("tls-ciphers", &tls.ciphers, up_to_1_2, "TLS 1.2 and older", older);
    apply("tls-ciphersuites", &tls.ciphersuites, only_1_3, "TLS 1.3", SslOptions::NO_TLSV1_3);
}

fn set_session_cache(builder: &mut SslContextBuilder, tls: &TlsConfig) -> Result<(), ErrorStack> {
    builder.set_session_id_context(b"rondo")?;
    if !tls.session_caching {
        builder.set_session_cache_mode(SslSessionCacheMode::OFF);
        builder.set_options(SslOptions::NO_TICKET);
        return builder.set_num_tickets(0);
    }
    builder.set_session_cache_mode(SslSessionCacheMode::SERVER);
    builder.set_session_cache_size(tls.session_cache_size);
    ffi::set_session_timeout(builder, tls.session_timeout_seconds.clamp(0, i32::MAX.into()) as i32);
    Ok(())
}

/// Refuses a path that is not UTF-8 or holds a zero byte, at which the `openssl` crate would panic.
fn checked(path: &Path) -> io::Result<&Path> {
    let is_text = path.to_str().is_some_and(|text| !text.contains('\0'));
    is_text.then_some(path).ok_or_else(|| io::ErrorKind::InvalidFilename.into())
}

fn unreadable(wanted: &'static str, path: &Path) -> impl Fn(io::Error) -> TlsError {
    move |cause| TlsError::File { wanted, path: path.into(), cause }
}
