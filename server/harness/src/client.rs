//! A small blocking client, for setting a server up and looking at it.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail};
use rondo_resp::{Output, Protocol, Reply, words};

use crate::{Frame, PATIENCE};

/// A request as it goes over the wire.
pub fn encode(arguments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut output = Output::default();
    Reply::new(&mut output, Protocol::Resp2).bulks(arguments);
    output.contiguous().into_owned()
}

/// The value of one field in the text of `INFO`.
pub fn info_field<'a>(info: &'a str, field: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
}

/// One connection. Its methods treat an error reply as an error.
pub struct Client {
    pub reader: BufReader<TcpStream>,
}

impl Client {
    pub fn connect(host: &str, port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((host, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { reader: BufReader::new(stream) })
    }

    /// Splits `line` as `redis-cli` would.
    pub fn call(&mut self, line: &str) -> Result<Frame> {
        self.call_as(line, &words::split(line.as_bytes()).context("a quote is not closed")?)
    }

    /// An error shows `name` in place of the arguments, which may hold a password.
    pub fn call_as(&mut self, name: &str, arguments: &[impl AsRef<[u8]>]) -> Result<Frame> {
        self.reader.get_mut().write_all(&encode(arguments))?;
        match Frame::read(&mut self.reader)? {
            reply @ Frame::Error(_) => bail!("{name} got {reply}"),
            reply => Ok(reply),
        }
    }

    pub fn count(&mut self, line: &str) -> Result<u64> {
        match self.call(line)? {
            Frame::Integer(count @ 0..) => Ok(count as u64),
            reply => bail!("{line} got {reply}"),
        }
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        match self.call(line)? {
            reply @ Frame::Bulk(_) => Ok(reply.text()),
            reply => bail!("{line} got {reply}"),
        }
    }

    /// A number from `INFO`.
    pub fn info(&mut self, field: &str) -> Result<f64> {
        let number = info_field(&self.text("INFO")?, field).and_then(|value| value.parse().ok());
        number.with_context(|| format!("INFO has no number {field}"))
    }
}
