//! What the repeats of each case come to, and how far the figures can be trusted.

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::experiment::{Axis, Case};
use crate::measurement::Measurement;
use crate::statistics::Statistics;

/// A thread that is this busy cannot do more work.
const SATURATED: f64 = 0.9;
/// Other programs matter once they take this share of the CPUs.
const DISTURBED: f64 = 0.15;
/// A fixed rate counts as reached from this share of it.
const REACHED: f64 = 0.97;

pub struct CaseResult {
    pub case: Case,
    /// There is at least one.
    pub trials: Vec<Measurement>,
}

/// Why a figure may say less of the server than it seems to.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr, strum::Display)]
pub enum Caveat {
    #[strum(to_string = "the load generator was the limit")]
    GeneratorBound,
    #[strum(to_string = "the load generator was as busy as the server")]
    BothBound,
    #[strum(to_string = "the server shared its CPUs with the load generator")]
    SharedCpus,
    #[strum(to_string = "the rate was not reached")]
    RateMissed,
    #[strum(to_string = "other programs used the CPUs")]
    BusyHost,
    #[strum(to_string = "the hit rate had not settled")]
    Unsettled,
    #[strum(to_string = "every read missed")]
    AllMissed,
}

impl Caveat {
    pub fn advice(self) -> &'static str {
        match self {
            Self::GeneratorBound => "The server can do more; raise load_threads if CPUs are free",
            Self::BothBound => "The server may be able to do more",
            Self::SharedCpus => "With CPUs of its own it can do more",
            Self::RateMissed => "Latency then measures the backlog",
            Self::Unsettled => "Raise warmup_seconds, and keep warmup_operations above 0",
            Self::AllMissed => "See that fill makes the keys which the mix reads",
            Self::BusyHost => "Stop them, and pass --restart",
        }
    }
}

impl CaseResult {
    pub fn statistics(&self, read: impl Fn(&Measurement) -> Option<f64>) -> Option<Statistics> {
        Statistics::of(self.trials.iter().filter_map(read))
    }

    pub fn median(&self, read: impl Fn(&Measurement) -> Option<f64>) -> Option<f64> {
        Some(self.statistics(read)?.median)
    }

    pub fn throughput(&self) -> f64 {
        self.median(|trial| Some(trial.operations_per_second)).unwrap_or_default()
    }

    pub fn latency_us(&self, percentile: f64) -> f64 {
        self.median(|trial| Some(trial.latency_us_at(percentile))).unwrap_or_default()
    }

    /// Whether it ran at a fixed rate, and kept up with it.
    fn has_reached_rate(&self) -> bool {
        self.case.count(Axis::Rate).is_some_and(|rate| self.throughput() >= REACHED * rate as f64)
    }

    pub fn holds(&self, p99_ms: f64) -> bool {
        self.has_reached_rate() && self.latency_us(99.0) <= 1e3 * p99_ms
    }

    pub fn has(&self, caveat: Caveat) -> bool {
        let is_saturated = |read: fn(&Measurement) -> Option<f64>| {
            !self.has_reached_rate() && self.median(read).is_some_and(|busy| busy >= SATURATED)
        };
        let generator = is_saturated(|trial| Some(trial.generator_busy));
        let server = is_saturated(|trial| trial.server_busy);
        match caveat {
            Caveat::GeneratorBound => generator && !server,
            Caveat::BothBound => generator && server,
            Caveat::SharedCpus => self.trials.iter().any(|trial| trial.shares_cpus),
            Caveat::Unsettled => self.trials.iter().any(|trial| trial.is_unsettled),
            Caveat::AllMissed => self.median(|trial| trial.hit_rate) == Some(0.0),
            Caveat::BusyHost => self.median(|trial| Some(trial.others_busy)) >= Some(DISTURBED),
            Caveat::RateMissed => self.case.count(Axis::Rate).is_some() && !self.has_reached_rate(),
        }
    }

    pub fn caveats(&self) -> Vec<&'static str> {
        Caveat::iter().filter(|&caveat| self.has(caveat)).map(Into::into).collect()
    }
}
