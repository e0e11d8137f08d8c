//! Real traces of requests, and a client that replays one and fills what it misses.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rondo_harness::{Frame, encode};
use rondo_tune::server::Product;

use crate::benchmark::Benchmark;
use crate::server::Server;

/// A longer trace is cut off here.
const REQUESTS_MAX: u64 = 400_000;
/// The client sends this many reads together, and then the fills for those that missed.
const BATCH_LEN: usize = 32;
const VALUE_BYTES_MAX: usize = 3000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    /// From 100 to 3,000 bytes, evenly spread on a logarithmic scale, and fixed for each key.
    Mixed,
    Equal,
}

impl Values {
    fn len(self, key: u32) -> usize {
        let share =
            BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as f64 / u64::MAX as f64;
        match self {
            Values::Mixed => (VALUE_BYTES_MAX as f64 / 30f64.powf(share)) as usize,
            Values::Equal => 500,
        }
    }
}

pub struct Trace {
    pub name: String,
    keys: Vec<u32>,
}

impl Trace {
    /// The traces of `--traces`. Without that option it says that `what` is skipped.
    pub fn all(bench: &Benchmark, what: &str) -> Result<Vec<Trace>> {
        let Some(path) = &bench.arguments.traces else {
            writeln!(io::stdout(), "skipped: {what}, since --traces names no traces")?;
            return Ok(Vec::new());
        };
        let paths = if path.is_dir() { traces_in(path)? } else { vec![path.clone()] };
        ensure!(!paths.is_empty(), "{} has no *.trace or *.trace.xz", path.display());
        let len = bench.size(REQUESTS_MAX) as usize;
        paths.iter().map(|path| Trace::read(path, len)).collect()
    }

    fn read(path: &Path, len: usize) -> Result<Trace> {
        let mut keys = rondo_bench::read_trace(path)?;
        keys.truncate(len);
        let name = path.file_prefix().unwrap_or_default().to_string_lossy().into();
        Ok(Trace { name, keys })
    }

    /// A `maxmemory` with room for an empty server and about one in `divisor` of the trace's keys.
    pub fn limit_bytes(&self, values: Values, divisor: usize) -> usize {
        const EMPTY_SERVER_BYTES: usize = 1 << 20;
        const KEY_BYTES: usize = 60;
        let keys: HashSet<_> = self.keys.iter().collect();
        let bytes: usize = keys.into_iter().map(|&key| KEY_BYTES + values.len(key)).sum();
        EMPTY_SERVER_BYTES + bytes / divisor
    }

    /// Returns the percentage of reads that missed.
    pub fn replay(
        &self,
        server: &Server,
        values: Values,
        policy: &str,
        limit_bytes: usize,
    ) -> Result<f64> {
        let (mut client, value) = (server.client()?, [b'v'; VALUE_BYTES_MAX]);
        client.call(&format!("CONFIG SET maxmemory {limit_bytes} maxmemory-policy {policy}"))?;
        let name = |key: u32| format!("key:{key:010}");
        let is_peer = server.product != Product::Rondo;
        let (mut miss_count, mut missed) = (0, Vec::new());
        for batch in self.keys.chunks(BATCH_LEN) {
            let fill = |&key| encode(&[b"SET", name(key).as_bytes(), &value[..values.len(key)]]);
            let reads = batch.iter().map(|&key| encode(&["GET", &name(key)]));
            let requests: Vec<_> = missed.iter().map(fill).chain(reads).collect();
            client.reader.get_mut().write_all(&requests.concat())?;
            let mut reply = || match Frame::read(&mut client.reader)? {
                // Redis now and then refuses a fill at such small limits, and that key misses again.
                Frame::Error(text) if is_peer && text.starts_with("OOM") => Ok(Frame::Null),
                reply @ Frame::Error(_) => bail!("{}: the replay got {reply}", server.product),
                reply => Ok(reply),
            };
            missed.drain(..).try_for_each(|_| reply().map(drop))?;
            for &key in batch {
                if reply()? == Frame::Null {
                    miss_count += 1;
                    missed.extend(Some(key).filter(|key| !missed.contains(key)));
                }
            }
        }
        Ok(100.0 * f64::from(miss_count) / self.keys.len() as f64)
    }
}

fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        [".trace", ".trace.xz"].iter().any(|end| path.to_string_lossy().ends_with(end))
    });
    paths.sort();
    Ok(paths)
}
