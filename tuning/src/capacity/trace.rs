//! A trace of reads: its exact LRU curve, and its replay against a server.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use rondo_bench::{number_keys, read_trace};
use rondo_harness::{Client, Frame, encode};

/// The client sends this many reads together, and then the fills for those that missed.
const BATCH_LEN: usize = 32;
/// A replay ends after this many reads.
pub const REPLAYED_MAX: usize = 1_000_000;

/// Keys are numbered in the order of their first reads.
pub struct Trace(Vec<u32>);

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self(number_keys(read_trace(path)?)))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The fewest keys with which LRU gets `hit_rate`, or else the most that any cache can get.
    pub fn keys_for(&self, hit_rate: f64) -> Result<u64, f64> {
        let mut distances = self.distances();
        let wanted = ((hit_rate * self.len() as f64).ceil() as usize).max(1);
        if wanted > distances.len() {
            return Err(distances.len() as f64 / self.len() as f64);
        }
        Ok((*distances.select_nth_unstable(wanted - 1).1).into())
    }

    /// For each repeated read, the number of different keys that were read since, with its own.
    fn distances(&self) -> Vec<u32> {
        // This Fenwick tree counts the reads, by their time, that are no longer their key's last.
        let mut superseded = vec![0u32; self.len() + 1];
        let (mut last_reads, mut distances) = (Vec::new(), Vec::new());
        for (&key, now) in self.0.iter().zip(1usize..) {
            let Some(last) = last_reads.get_mut(key as usize) else {
                last_reads.push(now);
                continue;
            };
            let then = std::mem::replace(last, now);
            let (mut place, mut older_keys) = (then - 1, then as u32 - 1);
            while place > 0 {
                older_keys -= superseded[place];
                place &= place - 1;
            }
            distances.push(last_reads.len() as u32 - older_keys);
            place = then;
            while let Some(count) = superseded.get_mut(place) {
                *count += 1;
                place += place & place.wrapping_neg();
            }
        }
        distances
    }

    /// Reads each key, stores `value` under those that miss, and gives the hit rate.
    pub fn replay(&self, client: &mut Client, value: &[u8]) -> Result<f64> {
        let (keys, mut hits) = (&self.0[..self.len().min(REPLAYED_MAX)], 0);
        for batch in keys.chunks(BATCH_LEN) {
            let names = Vec::from_iter(batch.iter().map(|key| format!("key:{key:012}")));
            let replies = exchange(client, names.iter().map(|name| encode(&["GET", name])))?;
            let misses = names.iter().zip(replies).filter(|(_, reply)| *reply == Frame::Null);
            let mut missed = Vec::from_iter(misses.map(|(name, _)| name.as_bytes()));
            // A key's second read in a batch would have hit.
            missed.sort_unstable();
            missed.dedup();
            hits += batch.len() - missed.len();
            exchange(client, missed.into_iter().map(|name| encode(&[b"SET", name, value])))?;
        }
        Ok(hits as f64 / keys.len() as f64)
    }
}

fn exchange(client: &mut Client, requests: impl Iterator<Item = Vec<u8>>) -> Result<Vec<Frame>> {
    let requests = Vec::from_iter(requests);
    client.reader.get_mut().write_all(&requests.concat())?;
    let reply = |_| match Frame::read(&mut client.reader)? {
        reply @ Frame::Error(_) => bail!("the replay got {reply}"),
        reply => Ok(reply),
    };
    requests.iter().map(reply).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_are_places_in_an_lru_list() {
        let keys = Vec::from_iter((0..3000u32).map(|at| [(at * at / 7 % 101) as u8]));
        let trace = Trace(number_keys(&keys));
        let (mut list, mut expected) = (Vec::new(), Vec::new());
        for key in &keys {
            expected.extend(list.iter().position(|listed| *listed == key).map(|at| at as u32 + 1));
            list.retain(|listed| *listed != key);
            list.insert(0, key);
        }
        assert_eq!(trace.distances(), expected);
        let short = Trace(number_keys("aabca".chars()));
        assert_eq!([0.2, 0.4, 0.5].map(|rate| short.keys_for(rate)), [Ok(1), Ok(3), Err(0.4)]);
    }
}
