//! What is read from one server.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Result, bail};
use rondo_harness::Frame;

use super::connection::{Connection, field, items, number, string};
use super::hot_keys::HotKeys;
use super::keys::Keys;
use crate::curve::Curve;
use crate::info::Info;
use crate::units::printable;

/// The figures of `PREFIX STATS`.
pub const DECLARED_FIELDS: [&str; 8] =
    ["keys", "bytes", "hits", "misses", "expired", "evicted", "reserve", "limit"];

pub struct Node {
    pub address: String,
    pub info: Info,
    /// Whether its keys count. A replica's do only if it is the one server that is read.
    pub holds_data: bool,
    pub curve: Option<Curve>,
    pub keys: Keys,
    pub hot_keys: HotKeys,
    pub declared: BTreeMap<Vec<u8>, [f64; DECLARED_FIELDS.len()]>,
    pub slow_log: Vec<SlowCommand>,
    /// The findings of `MEMORY DOCTOR`.
    pub doctor: Vec<String>,
    /// What could not be read, and why.
    pub gaps: Vec<String>,
}

pub struct SlowCommand {
    pub age_seconds: Option<f64>,
    pub duration_us: f64,
    pub words: Vec<Vec<u8>>,
    pub client: Vec<u8>,
}

/// A connection that notes each refusal, so that the page can say what it lacks.
pub struct Reader {
    pub connection: Connection,
    pub gaps: Vec<String>,
}

impl Reader {
    pub fn ask(&mut self, line: &str) -> io::Result<Option<Frame>> {
        let reply = self.connection.call(&Vec::from_iter(line.split(' ')))?;
        Ok(self.accept(line, reply))
    }

    pub fn accept(&mut self, command: &str, reply: Frame) -> Option<Frame> {
        let Frame::Error(text) = reply else { return Some(reply) };
        let gap = format!("{command} was refused: {}", printable(text.as_bytes()));
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
        None
    }

    /// The rows of a reply that `read` can make sense of.
    pub fn rows<T>(
        &mut self,
        line: &str,
        read: impl Fn(&[Frame]) -> Option<T>,
    ) -> io::Result<Option<Vec<T>>> {
        Ok(self.ask(line)?.map(|rows| items(&rows).iter().map(items).filter_map(read).collect()))
    }
}

impl Node {
    /// Reads `INFO` and the curve, which cost the server nothing.
    pub fn read(reader: &mut Reader, address: String) -> Result<Self> {
        let Some(reply) = reader.ask("INFO everything")? else { bail!(reader.gaps.join("; ")) };
        let mut node = Self {
            address,
            info: Info(String::from_utf8_lossy(string(&reply)).into()),
            holds_data: true,
            curve: None,
            keys: Keys::default(),
            hot_keys: HotKeys::default(),
            declared: BTreeMap::new(),
            slow_log: Vec::new(),
            doctor: Vec::new(),
            gaps: Vec::new(),
        };
        if node.info.text("sentinel_masters").is_some() {
            bail!("it is a Sentinel, which holds no data: name its master");
        }
        if node.is_rondo() {
            let point = |row: &[Frame]| number(row.first()?).zip(number(row.get(1)?));
            node.curve = reader.rows("MEMORY CURVE", point)?.and_then(Curve::new);
        }
        Ok(node)
    }

    pub fn is_rondo(&self) -> bool {
        self.info.text("rondo_version").is_some()
    }

    pub fn number(&self, field: &str) -> f64 {
        self.info.number(field).unwrap_or(0.0)
    }

    pub fn reads(&self) -> f64 {
        self.number("keyspace_hits") + self.number("keyspace_misses")
    }

    pub fn read_slow_log(&mut self, reader: &mut Reader) -> io::Result<()> {
        let now_seconds = self.info.number("server_time_usec").map(|now| now / 1e6);
        let entry = |row: &[Frame]| {
            let [_, time, duration, words, rest @ ..] = row else { return None };
            Some(SlowCommand {
                age_seconds: now_seconds.zip(number(time)).map(|(now, time)| (now - time).max(0.0)),
                duration_us: number(duration)?,
                words: items(words).iter().map(|word| string(word).into()).collect(),
                client: rest.first().map(string).unwrap_or_default().into(),
            })
        };
        self.slow_log = reader.rows("SLOWLOG GET 1024", entry)?.unwrap_or_default();
        let own_address = reader.connection.local_address()?;
        self.slow_log.retain(|entry| entry.client != own_address.as_bytes());
        Ok(())
    }

    pub fn read_doctor(&mut self, reader: &mut Reader) -> io::Result<()> {
        let Some(reply) = reader.ask("MEMORY DOCTOR")? else { return Ok(()) };
        let text = String::from_utf8_lossy(string(&reply));
        let findings = text.lines().filter_map(|line| line.trim().strip_prefix("* "));
        self.doctor = findings.map(|finding| printable(finding.as_bytes())).collect();
        Ok(())
    }

    pub fn read_declared_prefixes(&mut self, reader: &mut Reader) -> io::Result<()> {
        let Some(list) = reader.ask("PREFIX LIST")? else { return Ok(()) };
        for prefix in items(&list).iter().map(string) {
            let reply = reader.connection.call(&[b"PREFIX", &b"STATS"[..], prefix])?;
            if let Some(stats) = reader.accept("PREFIX STATS", reply) {
                let figure = |name| field(&stats, name).and_then(number).unwrap_or(0.0);
                self.declared.insert(prefix.into(), DECLARED_FIELDS.map(figure));
            }
        }
        Ok(())
    }
}
