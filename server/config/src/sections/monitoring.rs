//! The settings of the logs of commands and of the latency percentiles.

use rondo_resp::number::parse_f64;

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct SlowLogConfig {
    /// Negative for no log.
    #[default(10_000)]
    pub threshold_us: i64,
    #[default(128)]
    pub max_len: usize,
    #[default(32)]
    pub max_arguments: usize,
    #[default(128)]
    pub max_argument_bytes: usize,
}

/// The log of large requests, or that of large replies.
#[derive(Clone, Debug, PartialEq, Eq, SmartDefault)]
pub struct SizeLogConfig {
    /// Negative for no log.
    #[default(1 << 20)]
    pub threshold_bytes: i64,
    #[default(128)]
    pub max_len: usize,
}

impl SizeLogConfig {
    #[inline]
    pub fn takes(&self, byte_count: usize) -> bool {
        // A negative threshold becomes one that nothing reaches.
        byte_count as u64 >= self.threshold_bytes as u64
    }
}

/// A percentile from 0 to 100, kept to the six decimals that Redis prints.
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
