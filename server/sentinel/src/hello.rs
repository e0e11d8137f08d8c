//! The message by which a Sentinel makes itself and its view of one master known.

use std::fmt;

use crate::text::{number, word};

pub const HELLO_CHANNEL: &str = "__sentinel__:hello";

pub struct Hello<'a> {
    pub host: &'a str,
    pub port: u16,
    pub id: &'a str,
    pub current_epoch: u64,
    pub name: &'a str,
    pub master_host: &'a str,
    pub master_port: u16,
    pub config_epoch: u64,
}

impl<'a> Hello<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let mut fields = message.split(|byte| *byte == b',');
        let hello = Hello {
            host: word(fields.next()?)?,
            port: number(fields.next()?)?,
            id: word(fields.next()?)?,
            current_epoch: number(fields.next()?)?,
            name: word(fields.next()?)?,
            master_host: word(fields.next()?)?,
            master_port: number(fields.next()?)?,
            config_epoch: number(fields.next()?)?,
        };
        fields.next().is_none().then_some(hello)
    }
}

impl fmt::Display for Hello<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Hello { host, port, id, current_epoch, name, master_host, master_port, config_epoch } =
            self;
        write!(out, "{host},{port},{id},{current_epoch},")?;
        write!(out, "{name},{master_host},{master_port},{config_epoch}")
    }
}
