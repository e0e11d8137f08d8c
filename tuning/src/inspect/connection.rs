//! A connection to somebody's server, and ways to read its replies that accept any shape.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use openssl::ssl::{SslConnector, SslFiletype, SslMethod};
use rondo_harness::{Frame, encode};

use crate::info::finite;
use crate::units::printable;

/// How long a server may take over the connection and the first reply.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// A walk of a large keyspace takes minutes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);

/// How to get into a server that already runs.
#[derive(Args, Default, PartialEq)]
pub struct Access {
    /// The ACL user
    #[arg(long)]
    user: Option<String>,
    /// The password. REDISCLI_AUTH keeps it out of the list of processes
    #[arg(short = 'a', long, alias = "pass", allow_hyphen_values = true)]
    password: Option<String>,
    /// Connect with TLS, and check that the certificate names the host
    #[arg(long)]
    tls: bool,
    /// Trust the certificates in this file, beside the system's
    #[arg(long, value_name = "PATH", requires = "tls")]
    cacert: Option<PathBuf>,
    /// The client's certificate
    #[arg(long, value_name = "PATH", requires_all = ["tls", "key"])]
    cert: Option<PathBuf>,
    /// The key of the client's certificate
    #[arg(long, value_name = "PATH", requires = "cert")]
    key: Option<PathBuf>,
    /// The name that each node's certificate must have, in place of its host
    #[arg(long, value_name = "NAME", requires = "tls")]
    sni: Option<String>,
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Connection {
    reader: BufReader<Box<dyn Stream>>,
    socket: TcpStream,
}

impl Access {
    pub fn connect(&self, host: &str, port: u16) -> Result<Connection> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, GREETING_TIMEOUT));
        }
        let socket = outcome?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(GREETING_TIMEOUT))?;
        socket.set_write_timeout(Some(GREETING_TIMEOUT))?;
        let stream: Box<dyn Stream> = if self.tls {
            let name = self.sni.as_deref().unwrap_or(host);
            let session = self.connector()?.connect(name, socket.try_clone()?);
            Box::new(session.map_err(|error| anyhow!("TLS: {error}"))?)
        } else {
            Box::new(socket.try_clone()?)
        };
        let mut connection = Connection { reader: BufReader::new(stream), socket };
        self.greet(&mut connection)?;
        connection.set_timeout(REPLY_TIMEOUT)?;
        Ok(connection)
    }

    fn connector(&self) -> Result<SslConnector> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        let name = |path: &PathBuf| format!("cannot use {}", path.display());
        if let Some(path) = &self.cacert {
            builder.set_ca_file(path).with_context(|| name(path))?;
        }
        if let Some((cert, key)) = self.cert.as_ref().zip(self.key.as_ref()) {
            builder.set_certificate_chain_file(cert).with_context(|| name(cert))?;
            builder.set_private_key_file(key, SslFiletype::PEM).with_context(|| name(key))?;
        }
        Ok(builder.build())
    }

    fn greet(&self, connection: &mut Connection) -> Result<()> {
        let password = self.password.clone().or_else(|| std::env::var("REDISCLI_AUTH").ok());
        ensure!(password.is_some() || self.user.is_none(), "--user needs a password");
        let words = match &password {
            Some(password) => {
                ["AUTH"].into_iter().chain(self.user.as_deref()).chain([&**password]).collect()
            }
            None => vec!["PING"],
        };
        let hint = if self.tls { "does it want --cert and --key" } else { "does it want --tls" };
        match connection.call(&words).with_context(|| format!("no answer; {hint}?"))? {
            Frame::Error(text) if text.starts_with("NOAUTH") => {
                bail!("it needs a password: set REDISCLI_AUTH, or pass --password")
            }
            // The text of an unknown command would repeat the password.
            Frame::Error(text) if password.is_some() => {
                let code = text.split(' ').next().unwrap_or_default();
                bail!("it refused the password, with {}", printable(code.as_bytes()))
            }
            _ => Ok(()),
        }
    }
}

impl Connection {
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_read_timeout(Some(timeout))
    }

    pub fn local_address(&self) -> io::Result<String> {
        Ok(self.socket.local_addr()?.to_string())
    }

    pub fn read(&mut self) -> io::Result<Frame> {
        Frame::read(&mut self.reader)
    }

    /// An error reply is a reply like any other.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<Frame> {
        self.reader.get_mut().write_all(&encode(words))?;
        self.read()
    }

    pub fn pipeline(&mut self, requests: &[Vec<u8>]) -> io::Result<Vec<Frame>> {
        self.reader.get_mut().write_all(&requests.concat())?;
        requests.iter().map(|_| self.read()).collect()
    }
}

pub fn items(frame: &Frame) -> &[Frame] {
    if let Frame::Array(items) = frame { items } else { &[] }
}

pub fn string(frame: &Frame) -> &[u8] {
    match frame {
        Frame::Bulk(bytes) => bytes,
        Frame::Status(text) => text.as_bytes(),
        _ => &[],
    }
}

pub fn number(frame: &Frame) -> Option<f64> {
    match frame {
        Frame::Integer(number) => Some(*number as f64),
        _ => finite(str::from_utf8(string(frame)).ok()?),
    }
}

/// The value after `name` in an array of names and values.
pub fn field<'a>(frame: &'a Frame, name: &str) -> Option<&'a Frame> {
    let mut pairs = items(frame).as_chunks().0.iter();
    pairs.find(|[key, _]| string(key) == name.as_bytes()).map(|[_, value]| value)
}
