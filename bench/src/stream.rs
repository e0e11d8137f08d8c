//! A connection's socket, which is TCP or Unix, and the TLS on top of it.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslStream, SslVerifyMode};
use socket2::Socket;

use crate::cluster::Address;
use crate::template::Template;
use crate::values::Values;
use crate::{Error, Options, Result, handshake};

pub struct Stream {
    pub socket: Socket,
    tls: Option<Tls>,
}

/// Opens the streams of a run. It reads the trusted certificates once, since that is slow.
pub struct Connector<'a> {
    pub options: &'a Options,
    pub setup: Vec<Template>,
    tls: Option<SslConnector>,
}

impl<'a> Connector<'a> {
    pub fn new(options: &'a Options, values: &Arc<Values>) -> Result<Self> {
        let tls = || {
            let mut builder = SslConnector::builder(SslMethod::tls_client())?;
            if let Some(file) = &options.cacert {
                builder.set_ca_file(file).map_err(unusable(file, "certificates"))?;
            }
            if let Some(folder) = &options.cacertdir {
                fs::read_dir(folder).map_err(|cause| Error::file(folder, cause))?;
                builder.load_verify_locations(None, Some(folder))?;
            }
            if let Some(file) = &options.cert {
                builder
                    .set_certificate_chain_file(file)
                    .map_err(unusable(file, "a certificate"))?;
                let key = options.key.as_ref().unwrap_or(file);
                builder
                    .set_private_key_file(key, SslFiletype::PEM)
                    .map_err(unusable(key, "the certificate's key"))?;
            }
            options.tls_ciphers.iter().try_for_each(|list| builder.set_cipher_list(list))?;
            options.tls_ciphersuites.iter().try_for_each(|list| builder.set_ciphersuites(list))?;
            if options.insecure {
                builder.set_verify(SslVerifyMode::NONE);
            }
            Result::Ok(builder.build())
        };
        let setup = handshake::setup(options, values)?;
        Ok(Self { options, setup, tls: options.tls.then(tls).transpose()? })
    }

    pub fn connect(&self, to: &Address) -> io::Result<Stream> {
        let socket = Socket::from(match &self.options.socket {
            Some(path) => OwnedFd::from(UnixStream::connect(path)?),
            None => self.connect_by_tcp(to)?.into(),
        });
        socket.set_read_timeout(Some(self.options.timeout()))?;
        let handshake = |connector: &SslConnector| {
            let records = Records { socket: Some(socket.try_clone()?), ..Records::default() };
            let configuration =
                connector.configure()?.verify_hostname(!self.options.accepts_any_name);
            let session =
                configuration.connect(self.options.sni.as_ref().unwrap_or(&to.host), records);
            session.map(Tls).map_err(|error| io::Error::other(error.to_string()))
        };
        Ok(Stream { tls: self.tls.as_ref().map(handshake).transpose()?, socket })
    }

    /// Tries each of the host's addresses in turn.
    fn connect_by_tcp(&self, to: &Address) -> io::Result<TcpStream> {
        let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
        for address in (to.host.as_str(), to.port).to_socket_addrs()? {
            outcome =
                outcome.or_else(|_| TcpStream::connect_timeout(&address, self.options.timeout()));
        }
        outcome.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
    }
}

/// OpenSSL's own text for a bad file is long, and mostly does not name the file.
fn unusable(path: &Path, wanted: &str) -> impl FnOnce(ErrorStack) -> Error {
    move |stack| {
        let reason = stack.errors().iter().find_map(|error| error.reason()).unwrap_or_default();
        Error::file(path, format!("cannot read {wanted} from it: {reason}"))
    }
}

impl Stream {
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(Tls(session)) => session.read(buffer),
            None => self.socket.read(buffer),
        }
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(Tls(session)) => session.write_all(bytes),
            None => self.socket.write_all(bytes),
        }
    }

    /// Moves `output` into the empty `sending`, in the form in which it goes to the socket.
    #[inline]
    pub fn take_output(&mut self, output: &mut Vec<u8>, sending: &mut Vec<u8>) -> io::Result<()> {
        std::mem::swap(output, sending);
        self.tls.iter_mut().try_for_each(|tls| tls.encrypt(sending))
    }

    /// What the server has said with `bytes`, which came from the socket.
    #[inline]
    pub fn text_of<'a>(
        &mut self,
        bytes: &'a [u8],
        decrypted: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        let Some(tls) = &mut self.tls else { return Ok(bytes) };
        decrypted.clear();
        tls.decrypt(bytes, decrypted)?;
        Ok(decrypted)
    }

    /// Ends the blocking calls. Whoever then moves the socket's bytes passes them through `take_output` and
    /// `text_of`.
    pub fn end_blocking(&mut self) {
        if let Some(Tls(session)) = &mut self.tls {
            session.get_mut().socket = None;
        }
    }
}

struct Tls(SslStream<Records>);

impl Tls {
    /// Replaces `bytes` with the records that carry them.
    fn encrypt(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.0.write_all(bytes)?;
        bytes.clear();
        std::mem::swap(bytes, &mut self.0.get_mut().written);
        Ok(())
    }

    /// Appends to `text` what the records hold that `bytes` complete.
    fn decrypt(&mut self, bytes: &[u8], text: &mut Vec<u8>) -> io::Result<()> {
        self.0.get_mut().received.extend(bytes);
        match self.0.read_to_end(text) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }
}

/// Where OpenSSL reads and writes: the socket while calls may block, and after that two buffers.
#[derive(Debug, Default)]
struct Records {
    socket: Option<Socket>,
    received: VecDeque<u8>,
    written: Vec<u8>,
}

impl Read for Records {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.socket {
            Some(socket) => socket.read(buffer),
            None if self.received.is_empty() => Err(ErrorKind::WouldBlock.into()),
            None => self.received.read(buffer),
        }
    }
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.socket {
            Some(socket) => socket.write(bytes),
            None => self.written.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
