//! Starts connections under the TLS settings that are in force.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use openssl::ssl::{Ssl, SslStream, SslVerifyMode};

use super::settings::{TlsError, TlsSettings};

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

    /// Shakes hands as a client, for a thread that may wait. The socket's timeouts apply.
    pub fn secure(&self, socket: TcpStream) -> io::Result<impl Read + Write + use<>> {
        let mut stream = SslStream::new(self.connect().map_err(io::Error::other)?, socket)?;
        stream.do_handshake().map_err(|error| {
            error
                .into_io_error()
                .unwrap_or_else(|error| io::Error::other(super::describe(&error, stream.ssl())))
        })?;
        Ok(stream)
    }

    pub(super) fn accept(&self) -> Result<Ssl, TlsError> {
        let settings = self.settings()?;
        let mut ssl = Ssl::new(if self.is_strict { &settings.strict } else { &settings.server })?;
        ssl.set_accept_state();
        Ok(ssl)
    }

    /// As in Redis, the server's certificate must be trusted, and its names are not looked at.
    pub(super) fn connect(&self) -> Result<Ssl, TlsError> {
        let mut ssl = Ssl::new(&self.settings()?.client)?;
        ssl.set_verify(SslVerifyMode::PEER);
        ssl.set_connect_state();
        Ok(ssl)
    }

    fn settings(&self) -> Result<Arc<TlsSettings>, TlsError> {
        self.settings.load_full().ok_or(TlsError::Missing("a certificate and tls-ca-cert-file"))
    }
}
