//! The settings of the slow log and of the latency percentiles.

use rondo_resp::number::parse_f64;

use crate::ValueError;
use crate::format::{Format, list_words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlowLogConfig {
    /// Negative for no log.
    pub threshold_us: i64,
    pub max_len: usize,
    pub max_arguments: usize,
    pub max_argument_bytes: usize,
}

impl Default for SlowLogConfig {
    fn default() -> Self {
        SlowLogConfig {
            threshold_us: 10_000,
            max_len: 128,
            max_arguments: 32,
            max_argument_bytes: 128,
        }
    }
}

/// From 0 to 100, to the six decimals that Redis prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percentile(u32);

impl Percentile {
    const SCALE: f64 = 1e6;

    pub(crate) fn defaults() -> Vec<Percentile> {
        [50.0, 99.0, 99.9].map(Percentile::new).into()
    }

    fn new(percent: f64) -> Self {
        Percentile((percent * Self::SCALE).round() as u32)
    }

    pub fn percent(self) -> f64 {
        f64::from(self.0) / Self::SCALE
    }
}

pub struct Percentiles;

impl Format<Vec<Percentile>> for Percentiles {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut Vec<Percentile>) -> Result<(), ValueError> {
        let read = |word| match parse_f64(word) {
            Some(percent @ 0.0..=100.0) => Ok(Percentile::new(percent)),
            Some(_) => Err(ValueError::PercentileRange),
            None => Err(ValueError::NotPercentile),
        };
        *setting = list_words(text).map(read).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn print(&self, setting: &Vec<Percentile>) -> String {
        Vec::from_iter(setting.iter().map(|percentile| percentile.percent().to_string())).join(" ")
    }
}
