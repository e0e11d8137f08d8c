//! Forecasts a data set's resident memory from samples of it.
//!
//! Hash tables grow by doubling, so the bytes for each key rise and fall between one doubling and
//! the next. Every sample is the data set halved some number of times, which catches the tables at
//! the same point of that cycle. The slope between two samples leaves out the fixed costs.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rondo_bench::Options;
use serde::Serialize;

use crate::experiment::{Axis, Case, Requirements, Value};
use crate::info::Info;
use crate::trials::Trials;
use crate::units;

const SMALLEST_SAMPLE_KEYS: u64 = 25;
/// The samples stop growing here, since a larger one would add little but time.
const AMPLE_BYTES: f64 = (256 << 20) as f64;
/// With less growth than this, whole pages and the allocator's reserves blur the slope.
const ROUGH_BYTES: f64 = (4 << 20) as f64;

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub keys: u64,
    pub resident_bytes: f64,
    /// What the server holds against `maxmemory`.
    pub counted_bytes: f64,
}

#[derive(Serialize)]
pub struct Forecast {
    pub samples: Vec<Sample>,
    pub bytes_per_key: f64,
    pub fixed_bytes: f64,
    pub resident_bytes: f64,
    pub is_rough: bool,
    /// The resident memory with the whole data set loaded, under `--verify`.
    pub measured_bytes: Option<f64>,
}

pub fn forecast(trials: &Trials, needs: &Requirements, verify: bool) -> Result<Forecast> {
    let free_bytes = trials.host.free_bytes() as f64;
    let mut samples = Vec::new();
    for keys in sample_sizes(needs.keys, needs.sample_keys) {
        let sample = load(trials, &needs.case, keys)?;
        samples.push(sample);
        if samples.len() > 1 && sample.resident_bytes > AMPLE_BYTES.min(free_bytes / 4.0) {
            break;
        }
    }
    let mut forecast = extend(samples, needs.keys);
    if verify && forecast.resident_bytes > 0.8 * free_bytes {
        let (needed, free) = (units::bytes(forecast.resident_bytes), units::bytes(free_bytes));
        bail!("--verify would load {needed}, and {free} are free");
    } else if verify {
        forecast.measured_bytes = Some(load(trials, &needs.case, needs.keys)?.resident_bytes);
    }
    Ok(forecast)
}

/// The forecast for one of `masters`. Its samples are no larger than those of `whole`.
pub fn forecast_share(
    trials: &Trials,
    needs: &Requirements,
    case: &Case,
    masters: u64,
    whole: &Forecast,
) -> Result<Forecast> {
    let keys = needs.keys.div_ceil(masters);
    let sizes =
        sample_sizes(keys, whole.samples.last().map_or(keys, |largest| largest.keys.max(100)));
    let ends =
        [sizes.len().saturating_sub(3), sizes.len() - 1].map(|at| load(trials, case, sizes[at]));
    Ok(extend(ends.into_iter().collect::<Result<_>>()?, keys))
}

/// Gives at least one size, in ascending order.
fn sample_sizes(keys: u64, most: u64) -> Vec<u64> {
    let halves = (0..u64::BITS).rev().map(|halvings| keys >> halvings);
    halves.filter(|size| (SMALLEST_SAMPLE_KEYS.min(keys)..=most).contains(size)).collect()
}

/// Loads a sample into a new server, since a template that appends cannot be run twice.
fn load(trials: &Trials, case: &Case, keys: u64) -> Result<Sample> {
    // The AOF would only slow the load down, and start rewrites.
    let case = case.with(Axis::Fsync, Value::Text("off".into()));
    let (experiment, server) = (trials.experiment, trials.server(&case)?);
    let load = server.addressed(Options { keys, ..experiment.load_of(&case) });
    let weigh = |templates: &[String]| {
        server.prepare(&load, templates, 0)?;
        let interval = Duration::from_millis(if keys < 10_000 { 10 } else { 250 });
        let resident_bytes = server.resident_bytes_at_rest(interval)?;
        let info = Info(server.client()?.text("INFO")?);
        let expired =
            ["expired_keys", "expired_subkeys", "expired_fields"].map(|name| info.number(name));
        let has_expired = expired.iter().any(|&count| count > Some(0.0));
        anyhow::Ok((resident_bytes, info.counted_bytes().unwrap_or(0.0), has_expired))
    };
    let (mut resident_bytes, mut counted_bytes, has_expired) = weigh(&experiment.method.fill)?;
    ensure!(
        !has_expired,
        "keys of fill expired before a sample of {keys} was weighed. Give them a longer deadline, \
         which takes the same memory, and set keys to the number that live at once"
    );
    // The load may in time give every key a deadline that `fill` did not.
    let timed =
        Vec::from_iter(load.commands.iter().filter(|template| sets_deadline(template)).cloned());
    if !timed.is_empty() {
        let (resident, counted, _) = weigh(&timed)?;
        (resident_bytes, counted_bytes) =
            (resident_bytes.max(resident), counted_bytes.max(counted));
    }
    trials.say(&format!(
        "{} keys: {} resident",
        units::count(keys as f64),
        units::bytes(resident_bytes)
    ));
    Ok(Sample { keys, resident_bytes, counted_bytes })
}

fn sets_deadline(template: &str) -> bool {
    let is_timed = |word: &str| {
        ["EX", "PX", "EXAT", "PXAT", "SETEX", "PSETEX"].contains(&word)
            || ["EXPIRE", "EXPIREAT"].iter().any(|end| word.ends_with(end))
    };
    !template.trim_start().starts_with("0:")
        && template.to_ascii_uppercase().split_whitespace().any(is_timed)
}

/// Draws a line through the largest sample and the one of a quarter of its size.
fn extend(samples: Vec<Sample>, keys: u64) -> Forecast {
    let (small, large) = (samples[samples.len().saturating_sub(3)], samples[samples.len() - 1]);
    // Pages that are allocated but untouched count against the limit, though they are not resident.
    let counted_growth_bytes = (large.counted_bytes - small.counted_bytes).max(0.0);
    let growth_bytes = (large.resident_bytes - small.resident_bytes).max(counted_growth_bytes);
    let bytes_per_key = growth_bytes / (large.keys - small.keys).max(1) as f64;
    let fixed_bytes = large.resident_bytes - bytes_per_key * large.keys as f64;
    Forecast {
        samples,
        bytes_per_key,
        fixed_bytes,
        resident_bytes: fixed_bytes + bytes_per_key * keys as f64,
        is_rough: growth_bytes < ROUGH_BYTES && large.keys < keys,
        measured_bytes: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forecasts_a_table_that_doubles() {
        let resident_bytes =
            |keys: u64| (9_000_000 + 50 * keys + 32 * keys.next_power_of_two()) as f64;
        for keys in [8_300_000, 8_500_000, 12_000_000] {
            let sizes = sample_sizes(keys, keys / 10);
            assert_eq!(sizes.last(), Some(&(keys / 16)));
            let sample =
                |&keys| Sample { keys, resident_bytes: resident_bytes(keys), counted_bytes: 0.0 };
            let forecast = extend(sizes.iter().map(sample).collect(), keys);
            assert!((forecast.resident_bytes / resident_bytes(keys) - 1.0).abs() < 0.001);
            assert!(!forecast.is_rough);
        }
    }

    #[test]
    fn a_tiny_data_set_is_its_own_sample() {
        assert_eq!(sample_sizes(3, 100), [3]);
        let forecast = extend(vec![Sample { keys: 3, resident_bytes: 5e6, counted_bytes: 0.0 }], 3);
        assert_eq!((forecast.resident_bytes, forecast.is_rough), (5e6, false));
    }
}
