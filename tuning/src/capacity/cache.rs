//! Sizes a cache for a hit rate, and says what compression and the adaptive policy would save.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;

use super::rate::bisect;
use super::trace::{REPLAYED_MAX, Trace};
use crate::curve::Need;
use crate::experiment::{Axis, Case, Value};
use crate::info::Info;
use crate::inspect::{Access, Survey};
use crate::trials::Trials;
use crate::units::{bytes, count, parse_share, percent};

/// The adaptive policy's saving is searched in this many parts of the memory.
const PARTS: u64 = 16;
/// Replays use values of at most this size, and caches of at least so many bytes.
const REPLAYED_VALUE_BYTES_MAX: u64 = 1000;
const REPLAYED_BYTES_MIN: u64 = 200_000;
/// Of the values that a user gives, this many are stored.
const VALUES_MAX: usize = 100_000;

#[derive(Args)]
pub struct CacheOptions {
    /// Plan for this hit rate, as 0.95 or 95%, in place of the file's number of keys
    #[arg(long, value_name = "RATE", value_parser = parse_share, requires = "traffic")]
    hit_rate: Option<f64>,
    /// The reads: a key on each line, or big-endian 32-bit numbers in a *.trace; either may be *.xz
    #[arg(long, value_name = "FILE", group = "traffic", requires = "hit_rate")]
    trace: Option<PathBuf>,
    /// Take the curve of this running Rondo, or of its cluster
    #[arg(long, value_name = "HOST:PORT", group = "traffic", requires = "hit_rate")]
    live: Option<String>,
    /// Real values, one on each line, to say what compression would save
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy)]
pub enum Size {
    Keys(u64),
    Bytes(f64),
}

/// What a hit rate takes.
pub struct Cache {
    pub size: Size,
    pub sentences: Vec<String>,
    trace: Option<Trace>,
    /// What the live server says of compression.
    compression: Option<String>,
}

impl CacheOptions {
    pub fn cache(&self) -> Result<Option<Cache>> {
        ensure!(
            self.live.is_some() || self.access == Access::default(),
            "the options for passwords and TLS are for --live"
        );
        let Some(hit_rate) = self.hit_rate else { return Ok(None) };
        match (&self.trace, &self.live) {
            (Some(path), _) => Cache::of_trace(path, hit_rate),
            (_, Some(address)) => Cache::of_server(address, &self.access, hit_rate),
            _ => bail!("--hit-rate needs --trace or --live"),
        }
        .map(Some)
    }

    /// `case` is that of a Rondo with no limit, if the plan is for Rondo.
    pub fn savings(
        &self,
        trials: &Trials,
        case: Option<&Case>,
        cache: Option<&Cache>,
    ) -> Result<Vec<String>> {
        if cache.is_none() && self.values.is_none() {
            return Ok(Vec::new());
        }
        let Some(case) = case else {
            return Ok(vec![
                "unknown".into(),
                "Only Rondo compresses values and has the adaptive policy.".into(),
            ]);
        };
        let mut sentences = Vec::from(match cache.map(|cache| (cache.size, &cache.trace)) {
            Some((Size::Keys(keys), Some(trace))) => adaptive_saving(trials, case, trace, keys)?,
            _ => {
                ["adaptive policy: unknown".into(), "Only a --trace can show what it saves.".into()]
            }
        });
        sentences.push(match &self.values {
            Some(path) => compression_saving(trials, case, path)?,
            None => cache.and_then(|cache| cache.compression.clone()).unwrap_or(
                "Made-up values say nothing of compression: pass real ones with --values.".into(),
            ),
        });
        sentences.push("The plan counts on neither saving.".into());
        Ok(sentences)
    }
}

impl Cache {
    fn of_trace(path: &Path, hit_rate: f64) -> Result<Self> {
        let (trace, goal) = (Trace::read(path)?, percent(hit_rate));
        let keys = trace.keys_for(hit_rate).map_err(|most| {
            anyhow!(
                "no cache gets {goal}: each key's first read misses, which leaves {}",
                percent(most)
            )
        })?;
        let sentences = vec![
            format!("{goal} needs {} keys", count(keys as f64)),
            format!(
                "That is under LRU, for the trace's {} reads from an empty cache.",
                count(trace.len() as f64)
            ),
        ];
        Ok(Self { size: Size::Keys(keys), sentences, trace: Some(trace), compression: None })
    }

    fn of_server(address: &str, access: &Access, hit_rate: f64) -> Result<Self> {
        let survey =
            Survey::take(address, access, |node, reader, _| Ok(node.read_doctor(reader)?))?;
        ensure!(survey.unread.is_empty(), "{}", survey.unread.join("; "));
        let curve = survey.curve().map_err(|cause| anyhow!("{cause}. Try --trace"))?;
        let (goal, need) = (percent(hit_rate), curve.need(hit_rate));
        let (Need::Bytes(size) | Need::AtMost(size)) = need else {
            bail!("a hit rate of {goal} is out of reach: {}", curve.reach());
        };
        let sentences = vec![
            format!("{goal} needs {need}"),
            "That is under LRU, for the live server's recent reads.".into(),
        ];
        let compression = survey.masters().next().filter(|node| node.gaps.is_empty()).map(|node| {
            if node.number("compression_enabled") > 0.0 {
                "The live server compresses its values, so set value-compression yes here too."
                    .into()
            } else {
                format!("On {}: {}", node.address, estimate(node.doctor.iter().map(String::as_str)))
            }
        });
        Ok(Self { size: Size::Bytes(size), sentences, trace: None, compression })
    }
}

/// What the lines of `MEMORY DOCTOR` say of compression.
fn estimate<'a>(mut findings: impl Iterator<Item = &'a str>) -> &'a str {
    let finding = findings.find(|finding| finding.contains("value-compression"));
    finding.map_or("MEMORY DOCTOR finds no saving of 10% in compression.", |finding| {
        finding.trim_start_matches("* ")
    })
}

fn compression_saving(trials: &Trials, case: &Case, path: &Path) -> Result<String> {
    let (values, server) = (rondo_bench::read_values(path)?, trials.server(case)?);
    let (mut client, values) = (server.client()?, &values[..values.len().min(VALUES_MAX)]);
    client.call("CONFIG SET value-compression no")?;
    for (number, value) in values.iter().enumerate() {
        client.call_as("SET", &[b"SET", format!("key:{number:012}").as_bytes(), value])?;
    }
    let findings = client.text("MEMORY DOCTOR")?;
    Ok(format!(
        "With {} of the given values: {}",
        count(values.len() as f64),
        estimate(findings.lines())
    ))
}

/// Replays the trace under LRU with room for `keys`, and then under the adaptive policy with less.
fn adaptive_saving(trials: &Trials, case: &Case, trace: &Trace, keys: u64) -> Result<[String; 2]> {
    let value_bytes = case.count(Axis::ValueSize).unwrap_or(0).min(REPLAYED_VALUE_BYTES_MAX);
    let value = vec![b'v'; value_bytes.max(REPLAYED_BYTES_MIN / keys) as usize];
    // A key's name and its place in the table take about this much.
    let data_bytes = keys * (value.len() as u64 + 40);
    let replay = |policy: &str, parts: u64| {
        let server = trials.server(&case.with(Axis::Policy, Value::Text(policy.into())))?;
        let mut client = server.client()?;
        let empty_bytes = Info(client.text("INFO")?).counted_bytes().unwrap_or(0.0) as u64;
        let room_bytes = data_bytes * parts / PARTS;
        client.call(&format!(
            "CONFIG SET value-compression no maxmemory {}",
            empty_bytes + room_bytes
        ))?;
        let hit_rate = trace.replay(&mut client, &value)?;
        trials.say(&format!(
            "{policy} in {}: {} hits",
            bytes(room_bytes as f64),
            percent(hit_rate)
        ));
        anyhow::Ok((hit_rate, client.info("evicted_keys")?))
    };
    let reads = count(trace.len().min(REPLAYED_MAX) as f64);
    let (lru_rate, evicted_keys) = replay("allkeys-lru", PARTS)?;
    if evicted_keys < keys as f64 / 10.0 {
        return Ok([
            "adaptive policy: unknown".into(),
            format!("In a replay of {reads} reads the cache hardly evicted."),
        ]);
    }
    let saved = bisect(PARTS, PARTS.ilog2() as usize, |saved| {
        Ok(replay("allkeys-adaptive", PARTS - saved)?.0 >= lru_rate)
    })?;
    let saved = saved.map(|parts| percent(parts as f64 / PARTS as f64));
    let heading = saved.as_ref().map_or("no saving".into(), |share| format!("{share} less memory"));
    let outcome = if saved.is_some() {
        "got as many with that much less"
    } else {
        "fell short with a 16th less"
    };
    Ok([
        format!("adaptive policy: {heading}"),
        format!(
            "In replays of {reads} reads allkeys-lru got {} hits, and allkeys-adaptive {outcome}.",
            percent(lru_rate)
        ),
    ])
}
