//! Searches for the highest fixed rate that keeps a p99.

use serde::Serialize;

use crate::error::Result;
use crate::experiment::{Axis, Case, Demand, Value};
use crate::outcome::Outcome;
use crate::runner::Runner;

/// Each halves the interval, so the answer is within 1/128 of the peak.
const STEPS: usize = 7;

#[derive(Serialize)]
pub struct Rate {
    pub operations_per_second: u64,
    pub p99_us: f64,
    /// In a closed loop, at any latency.
    pub peak_operations_per_second: f64,
    /// Those of the closed loop, which bounds the search.
    pub caveats: Vec<&'static str>,
}

/// Gives the outcome at each rate tried, and the best of them that held.
pub fn search(runner: &mut Runner, demand: &Demand) -> Result<(Vec<Outcome>, Option<Rate>)> {
    runner.expect((STEPS + 1) * runner.experiment.repeats);
    let peak = measure(runner, &demand.case, "closed loop")?;
    let mut outcomes = Vec::new();
    let highest = bisect(peak.throughput() as u64, |rate| {
        let case = demand.case.with(Axis::Rate, Value::Count(rate));
        let outcome = measure(runner, &case, &case.label(&[Axis::Rate]))?;
        let holds = outcome.holds(demand.p99_ms);
        outcomes.push(outcome);
        Ok(holds)
    })?;
    runner.finish();
    outcomes.sort_by_key(|outcome| outcome.case.count(Axis::Rate));
    let kept = outcomes.iter().find(|outcome| outcome.case.count(Axis::Rate) == highest);
    let rate = highest.zip(kept).map(|(operations_per_second, outcome)| Rate {
        operations_per_second,
        p99_us: outcome.latency_us(99.0),
        peak_operations_per_second: peak.throughput(),
        caveats: peak.caveats(),
    });
    Ok((outcomes, rate))
}

fn measure(runner: &mut Runner, case: &Case, label: &str) -> Result<Outcome> {
    let repeats = runner.experiment.repeats;
    if (0..repeats).all(|repeat| runner.is_done(case, repeat)) {
        runner.say(&format!("{label}: kept from an earlier run"));
    }
    (0..repeats).try_for_each(|repeat| runner.trial(case, repeat, label))?;
    Ok(runner.outcome(case))
}

fn bisect(peak: u64, mut holds: impl FnMut(u64) -> Result<bool>) -> Result<Option<u64>> {
    let (mut held, mut failed) = (0, peak);
    for _ in 0..STEPS {
        match u64::midpoint(held, failed) {
            rate if rate == held => break,
            rate if holds(rate)? => held = rate,
            rate => failed = rate,
        }
    }
    Ok((held > 0).then_some(held))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_highest_rate_that_holds() {
        let highest = |peak, limit| bisect(peak, |rate| Ok(rate <= limit)).unwrap();
        assert_eq!(highest(128_000, 40_500), Some(40_000));
        assert_eq!(highest(128_000, u64::MAX), Some(127_000));
        assert_eq!(highest(128_000, 999), None);
        assert_eq!(highest(1, 1), None);
    }
}
