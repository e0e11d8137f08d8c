//! Runs a load until its hit rate has settled.
//!
//! A cache that was just filled holds the wrong keys, and it gets the right ones ever more slowly.
//! Two windows in a row then look alike, so the last quarter of the warm-up is compared with the
//! second.

use std::time::Instant;

use anyhow::Result;
use rondo_bench::Options;

use crate::experiment::Method;
use crate::info::Info;
use crate::server::Server;

/// A hit rate has settled once doubling the warm-up has moved it by less than this.
const SETTLED_DRIFT: f64 = 0.0025;
/// A trial whose hit rate is this far from the end of its warm-up was still on the move.
const TRIAL_DRIFT: f64 = 0.01;
/// The warm-up must not teach the cache the keys that a trial will draw.
const FIRST_SEED: u64 = 1 << 32;

/// What a server counted between two readings of `INFO`.
#[derive(Clone, Copy, Default)]
pub struct Window {
    hits: f64,
    reads: f64,
    keys: f64,
    has_lost_keys: bool,
    has_gained_keys: bool,
}

impl Window {
    pub fn between(before: &Info, after: &Info) -> Self {
        let growth =
            |field| after.number(field).unwrap_or(0.0) - before.number(field).unwrap_or(0.0);
        let (keys, earlier_keys) = (after.keyspace("keys"), before.keyspace("keys"));
        Self {
            hits: growth("keyspace_hits"),
            reads: growth("keyspace_hits") + growth("keyspace_misses"),
            keys,
            has_lost_keys: keys < earlier_keys
                || growth("evicted_keys") + growth("expired_keys") > 0.0,
            has_gained_keys: keys > earlier_keys,
        }
    }

    pub fn hit_rate(&self) -> Option<f64> {
        (self.reads > 0.0).then(|| self.hits / self.reads)
    }

    /// Whether keys came or went in a way that can move the hit rate.
    fn can_drift(&self) -> bool {
        self.reads > 0.0 && (self.has_lost_keys || self.has_gained_keys && self.hits < self.reads)
    }

    fn sum(windows: &[Self]) -> Self {
        let add = |sum: Self, one: &Self| Self {
            hits: sum.hits + one.hits,
            reads: sum.reads + one.reads,
            ..*one
        };
        windows.iter().fold(Self::default(), add)
    }

    /// Whether the hit rates differ by more than `drift` and two standard errors.
    fn differs(&self, other: &Self, drift: f64) -> bool {
        let Some((one_rate, other_rate)) = self.hit_rate().zip(other.hit_rate()) else {
            return false;
        };
        let rate = (self.hits + other.hits) / (self.reads + other.reads);
        let variance = rate * (1.0 - rate) * (1.0 / self.reads + 1.0 / other.reads);
        (one_rate - other_rate).abs() > drift + 2.0 * variance.sqrt()
    }
}

/// The end of a warm-up, if the hit rate had settled by then.
pub struct Warmup(Option<Window>);

impl Warmup {
    pub fn run(server: &Server, load: &Options, method: &Method) -> Result<Self> {
        if method.warmup_operations == 0 {
            return Ok(Self(None));
        }
        let (start, mut client) = (Instant::now(), server.client()?);
        let mut run_window = |number: usize, operations: u64| {
            let before = Info(client.text("INFO")?);
            server.warm_up(load, operations, FIRST_SEED + number as u64)?;
            anyhow::Ok(Window::between(&before, &Info(client.text("INFO")?)))
        };
        let first = run_window(0, method.warmup_operations)?;
        if !first.can_drift() {
            return Ok(Self(Some(first)));
        }
        let (operations, mut windows) =
            (((first.keys / 4.0) as u64).clamp(20_000, 1_000_000), Vec::new());
        while start.elapsed().as_secs_f64() < method.warmup_seconds {
            windows.push(run_window(windows.len() + 1, operations)?);
            if let Some(end) = settled_end(&windows) {
                return Ok(Self(Some(end)));
            }
        }
        Ok(Self(None))
    }

    pub fn had_settled(&self, trial: &Window) -> bool {
        !trial.can_drift() || self.0.is_some_and(|end| !end.differs(trial, TRIAL_DRIFT))
    }
}

fn settled_end(windows: &[Window]) -> Option<Window> {
    let quarter = Some(windows.len() / 4).filter(|&quarter| quarter > 0)?;
    let middle = Window::sum(&windows[windows.len() / 2 - quarter..windows.len() / 2]);
    let end = Window::sum(&windows[windows.len() - quarter..]);
    // A large cache that is still filling gains too slowly for its hit rate to show it.
    let is_filling = end.keys > 1.05 * middle.keys && end.hit_rate() < Some(1.0 - SETTLED_DRIFT);
    (!is_filling && !end.differs(&middle, SETTLED_DRIFT)).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_climb_has_not_settled() {
        let first_settled = |rate: fn(f64) -> f64, keys: fn(f64) -> f64| {
            let window = |at: f64| Window {
                hits: 1e6 * rate(at),
                reads: 1e6,
                keys: keys(at),
                ..Window::default()
            };
            let windows = Vec::from_iter((1..=200).map(f64::from).map(window));
            (1..=200).find(|&len| settled_end(&windows[..len]).is_some())
        };
        assert_eq!(first_settled(|_| 0.5, |_| 9.0), Some(4));
        assert_eq!(first_settled(|at| 0.6 + 0.03 * at.ln(), |_| 9.0), None);
        assert_eq!(first_settled(|at| 1e-4 * at, |at| at), None);
        assert!(first_settled(|at| 0.6 + 0.03 * at.min(20.0).ln(), |_| 9.0) > Some(30));
    }
}
