//! Memory by prefix, and the big keys: from Rondo's own walk, or else from a sample by `SCAN`.

use std::collections::{BTreeMap, HashSet};
use std::io;

use rondo_harness::{Frame, encode};

use super::connection::{items, number, string};
use super::node::{Node, Reader};
use super::{LISTED, Settings};

#[derive(Default)]
pub struct Keys {
    pub prefixes: BTreeMap<Vec<u8>, Usage>,
    pub big: Vec<BigKey>,
    /// How many keys were weighed, if they were only a part of all.
    pub sample_len: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub keys: f64,
    pub bytes: f64,
    pub without_deadline: Option<f64>,
}

pub struct BigKey {
    pub key: Vec<u8>,
    pub db: u64,
    pub bytes: f64,
    pub type_and_length: Option<(Vec<u8>, f64)>,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
        if let Some(more) = other.without_deadline {
            *self.without_deadline.get_or_insert_default() += more;
        }
    }
}

impl Keys {
    pub fn read(reader: &mut Reader, node: &Node, settings: &Settings) -> io::Result<Self> {
        let walked = if node.is_rondo() { Self::walk(reader, settings)? } else { None };
        walked.map_or_else(|| Self::sample(reader, node, settings), Ok)
    }

    fn walk(reader: &mut Reader, settings: &Settings) -> io::Result<Option<Self>> {
        let (depth, separator) = (settings.depth.to_string(), &*settings.separator);
        let words =
            ["MEMORY", "PREFIXES", "COUNT", "1000", "DEPTH", &depth, "SEPARATOR", separator];
        let reply = reader.connection.call(&words)?;
        let Some(rows) = reader.accept("MEMORY PREFIXES", reply) else { return Ok(None) };
        let prefix = |row: &Frame| {
            let [prefix, keys, bytes, lasting, ..] = items(row) else { return None };
            let (keys, bytes) = (number(keys)?, number(bytes)?);
            Some((string(prefix).into(), Usage { keys, bytes, without_deadline: number(lasting) }))
        };
        let big_key = |row: &[Frame]| {
            let [key, kind, length, bytes, db, ..] = row else { return None };
            Some(BigKey {
                key: string(key).into(),
                db: number(db)? as u64,
                bytes: number(bytes)?,
                type_and_length: Some((string(kind).into(), number(length)?)),
            })
        };
        let big = reader.rows(&format!("MEMORY BIGKEYS COUNT {LISTED} ALLDBS"), big_key)?;
        let prefixes = items(&rows).iter().filter_map(prefix).collect();
        Ok(big.map(|big| Self { prefixes, big, sample_len: None }))
    }

    /// It sends no `TYPE` or `TTL`, because those would count in the server's hit rate.
    fn sample(reader: &mut Reader, node: &Node, settings: &Settings) -> io::Result<Self> {
        let (mut found, mut sample_len, mut is_whole) = (Self::default(), 0, true);
        let share = settings.sample_keys as f64 / node.info.keyspace("keys");
        for db in node.info.databases() {
            if db > 0 && reader.ask(&format!("SELECT {db}"))?.is_none() {
                continue;
            }
            let keys = node.info.part(&format!("db{db}"), "keys").unwrap_or(0.0);
            let (weighed, has_ended) = weigh(reader, (share * keys) as usize)?;
            let scale = if has_ended { 1.0 } else { keys / weighed.len().max(1) as f64 };
            (sample_len, is_whole) = (sample_len + weighed.len(), is_whole && has_ended);
            for (key, bytes) in weighed {
                let prefix = prefix_of(&key, settings.separator.as_bytes(), settings.depth.into());
                let usage = Usage { keys: scale, bytes: scale * bytes, without_deadline: None };
                found.prefixes.entry(prefix.into()).or_default().add(usage);
                found.big.push(BigKey { key, db, bytes, type_and_length: None });
            }
            found.big.sort_by(|one, other| other.bytes.total_cmp(&one.bytes));
            found.big.truncate(LISTED);
        }
        Ok(Self { sample_len: (!is_whole).then_some(sample_len), ..found })
    }
}

type Weighed = Vec<(Vec<u8>, f64)>;

/// Weighs about `wanted` keys of the current database, and says whether those were all.
fn weigh(reader: &mut Reader, wanted: usize) -> io::Result<(Weighed, bool)> {
    let (mut weighed, mut seen, mut cursor) = (Vec::new(), HashSet::new(), b"0".to_vec());
    loop {
        let reply = reader.connection.call(&[b"SCAN", &cursor[..], b"COUNT", b"200"])?;
        let reply = reader.accept("SCAN", reply).unwrap_or(Frame::Null);
        let [next, keys] = items(&reply) else { return Ok((weighed, false)) };
        // `SCAN` may give a key twice.
        let keys = items(keys).iter().map(string).filter(|key| seen.insert(key.to_vec()));
        let keys = Vec::from_iter(keys);
        let requests = keys.iter().map(|key| encode(&[b"MEMORY", &b"USAGE"[..], key]));
        let replies = reader.connection.pipeline(&Vec::from_iter(requests))?;
        for (key, reply) in keys.into_iter().zip(replies) {
            let bytes = reader.accept("MEMORY USAGE", reply).as_ref().and_then(number);
            weighed.extend(bytes.map(|bytes| (key.to_vec(), bytes)));
        }
        cursor = string(next).into();
        if cursor == b"0" || seen.len() > wanted {
            return Ok((weighed, cursor == b"0"));
        }
    }
}

/// As in `MEMORY PREFIXES`: up to the `depth`th separator, or to the last in the first 256 bytes.
fn prefix_of<'a>(key: &'a [u8], separator: &[u8], depth: usize) -> &'a [u8] {
    let ends = memchr::memmem::find_iter(&key[..key.len().min(256)], separator).take(depth);
    &key[..ends.last().map_or(0, |start| start + separator.len())]
}
