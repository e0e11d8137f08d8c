//! Single commands, for setting a server up and looking at it.

use std::io::Write;

use rondo_testkit::{Frame, encode, words};

use crate::error::{Error, Result};

/// Unlike the tests' client inside it, it turns every failure into an error.
pub struct Client(rondo_testkit::Client);

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        Ok(Self(rondo_testkit::Client::connect(port)?))
    }

    /// Splits `line` as `redis-cli` would.
    pub fn call(&mut self, line: &str) -> Result<Frame> {
        self.0.stream().write_all(&encode(&words(line)))?;
        match self.0.try_read()? {
            reply @ Frame::Error(_) => Err(unexpected(line, &reply)),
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
        let info = self.text("INFO")?;
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let number = value.and_then(|value| value.parse().ok());
        number.ok_or_else(|| Error::Unexpected(format!("INFO has no number {field}")))
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        match self.call(line)? {
            reply @ Frame::Bulk(_) => Ok(reply.text()),
            reply => Err(unexpected(line, &reply)),
        }
    }
}

fn unexpected(line: &str, reply: &Frame) -> Error {
    Error::Unexpected(format!("{line} got {reply}"))
}
