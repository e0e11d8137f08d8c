//! Single commands, for setting a server up and looking at it.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use rondo_testkit::{Frame, PATIENCE, encode, words};

use super::error::{Error, Result};

/// Unlike the tests' client, it turns every failure into an error.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(host: &str, port: u16) -> Result<Self> {
        let stream = TcpStream::connect((host, port)).map_err(|cause| crate::Error::Connect {
            host: host.into(),
            port,
            cause,
        })?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Splits `line` as `redis-cli` would.
    pub fn call(&mut self, line: &str) -> Result<Frame> {
        self.call_as(line, &words(line))
    }

    /// An error speaks of `name`, and does not show the arguments.
    pub fn call_as(&mut self, name: &str, arguments: &[impl AsRef<[u8]>]) -> Result<Frame> {
        self.0.get_mut().write_all(&encode(arguments))?;
        match Frame::read(&mut self.0)? {
            reply @ Frame::Error(_) => Err(unexpected(name, &reply)),
            reply => Ok(reply),
        }
    }

    pub fn count(&mut self, line: &str) -> Result<u64> {
        match self.call(line)? {
            Frame::Integer(count @ 0..) => Ok(count as u64),
            reply => Err(unexpected(line, &reply)),
        }
    }

    /// A number from `INFO`.
    pub fn info(&mut self, field: &str) -> Result<f64> {
        let number = info_field(&self.text("INFO")?, field).and_then(|value| value.parse().ok());
        number.ok_or_else(|| Error::Unexpected(format!("INFO has no number {field}")))
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        match self.call(line)? {
            reply @ Frame::Bulk(_) => Ok(reply.text()),
            reply => Err(unexpected(line, &reply)),
        }
    }
}

/// The value of one field in the text of `INFO`.
pub fn info_field<'a>(info: &'a str, field: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
}

fn unexpected(line: &str, reply: &Frame) -> Error {
    Error::Unexpected(format!("{line} got {reply}"))
}
