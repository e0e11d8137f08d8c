//! The busiest keys. `HOTKEYS START` would discard somebody's results, so it is never sent.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::Result;
use rondo_harness::Frame;
use rondo_resp::words;

use super::connection::{Connection, field, items, number, string};
use super::node::Reader;
use crate::units::{count, microseconds};

/// `MONITOR` slows a server down, so the watch ends after this many commands.
const WATCHED_COMMANDS_MAX: usize = 10_000;

#[derive(Default)]
pub struct HotKeys {
    /// Each key with its share of the node's work, the largest first.
    pub shares: Vec<(Vec<u8>, f64)>,
    /// The number of commands that the shares rest on, if they come from `MONITOR`.
    pub watched: Option<usize>,
    /// How they were measured.
    pub source: Option<String>,
}

impl HotKeys {
    /// The results of a `HOTKEYS` measurement, if one is running.
    pub fn being_tracked(connection: &mut Connection) -> io::Result<Option<Self>> {
        let reply = connection.call(&["HOTKEYS", "GET"])?;
        Ok(items(&reply).first().and_then(Self::from_results))
    }

    fn from_results(results: &Frame) -> Option<Self> {
        let figure = |name| field(results, name).and_then(number).filter(|&figure| figure > 0.0);
        figure("tracking-active")?;
        let (list, total, what) = [
            ("by-cpu-time-us", "all-commands-all-slots-us", "time"),
            ("by-net-bytes", "net-bytes-all-commands-all-slots", "traffic"),
        ]
        .into_iter()
        .find_map(|(list, total, what)| Some((field(results, list)?, figure(total)?, what)))?;
        // With sampling, the keys' figures and the totals do not cover the same commands.
        figure("sample-ratio").filter(|&ratio| ratio == 1.0)?;
        let share = |[key, cost]: &[Frame; 2]| Some((string(key).into(), number(cost)? / total));
        let length = microseconds(1e3 * figure("collection-duration-ms")?);
        Some(Self {
            shares: items(list).as_chunks().0.iter().filter_map(share).collect(),
            watched: None,
            source: Some(format!("the commands' {what} in {length} of a running HOTKEYS")),
        })
    }

    /// Counts the keys that `MONITOR` shows on `monitor`, which is then closed.
    pub fn watch(reader: &mut Reader, mut monitor: Connection, length: Duration) -> Result<Self> {
        if reader.accept("MONITOR", monitor.call(&["MONITOR"])?).is_none() {
            return Ok(Self::default());
        }
        let (start, mut commands) = (Instant::now(), Vec::new());
        while commands.len() < WATCHED_COMMANDS_MAX
            && let Some(left) = length.checked_sub(start.elapsed()).filter(|left| !left.is_zero())
        {
            monitor.set_timeout(left)?;
            match monitor.read() {
                Ok(line) => commands.extend(words_of(string(&line))),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
        }
        drop(monitor);

        let (mut places, mut counts) = (HashMap::new(), HashMap::<&[u8], f64>::new());
        for command in &commands {
            let name = command[0].to_ascii_lowercase();
            if !places.contains_key(&name) {
                let reply = reader.connection.call(&[b"COMMAND", &b"INFO"[..], &name])?;
                places.insert(name.clone(), reader.accept("COMMAND INFO", reply));
            }
            let keys = places[&name].as_ref().and_then(|info| keys_of(command, info));
            for key in keys.into_iter().flatten() {
                *counts.entry(key).or_default() += 1.0;
            }
        }
        // A key that was seen once is no hotter than the many that were not seen.
        let repeated = counts.into_iter().filter(|(_, times)| *times > 1.0);
        let total = commands.len() as f64;
        let mut shares = Vec::from_iter(repeated.map(|(key, times)| (key.to_vec(), times / total)));
        shares.sort_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)));
        let source = Some(format!("the {} commands that MONITOR showed", count(total)));
        Ok(Self { shares, watched: Some(commands.len()), source })
    }
}

/// Splits a line such as `1.5 [0 127.0.0.1:5] "GET" "a"`. Long values are not kept.
fn words_of(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let words = words::split(&line[memchr::memmem::find(line, b"] \"")? + 2..]).ok()?;
    let cut = words.iter().map(|word| word[..word.len().min(1024)].to_vec());
    Some(Vec::from_iter(cut)).filter(|words| !words.is_empty())
}

/// The keys of a command, by the first place, the last and the step that `COMMAND INFO` gives.
fn keys_of<'a>(command: &'a [Vec<u8>], info: &Frame) -> Option<HashSet<&'a [u8]>> {
    let [_, _, _, first, last, step, ..] = items(items(info).first()?) else { return None };
    let (first, last, step) = (number(first)? as usize, number(last)?, number(step)? as usize);
    let last = if last < 0.0 { command.len() as f64 + last } else { last } as usize;
    let keys = command.get(first..=last).filter(|_| first > 0 && step > 0)?;
    Some(keys.iter().step_by(step).map(Vec::as_slice).collect())
}
