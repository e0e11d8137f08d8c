//! Searches for the highest fixed rate that keeps a p99.

use anyhow::Result;
use serde::Serialize;

use crate::case_result::CaseResult;
use crate::experiment::{Axis, Case, Requirements, Value};
use crate::trials::Trials;

#[derive(Serialize)]
pub struct Rate {
    pub operations_per_second: u64,
    pub p99_us: f64,
    /// The throughput of a closed loop, whatever its latency.
    pub peak_operations_per_second: f64,
    /// The caveats of the closed loop, which bounds the search.
    pub caveats: Vec<&'static str>,
}

/// Gives the result at each rate tried, and the best of them that held.
pub fn search(
    trials: &mut Trials,
    case: &Case,
    needs: &Requirements,
) -> Result<(Vec<CaseResult>, Option<Rate>)> {
    trials.start_progress((needs.rate_steps + 1) * trials.experiment.repeats);
    let peak = measure(trials, case, "closed loop")?;
    let mut results = Vec::new();
    let highest = bisect(peak.throughput() as u64, needs.rate_steps, |rate| {
        let case = case.with(Axis::Rate, Value::Count(rate));
        let result = measure(trials, &case, &case.label(&[Axis::Rate]))?;
        let holds = result.holds(needs.p99_ms);
        results.push(result);
        Ok(holds)
    })?;
    trials.end_progress();
    results.sort_by_key(|result| result.case.count(Axis::Rate));
    let kept = results.iter().find(|result| result.case.count(Axis::Rate) == highest);
    let rate = highest.zip(kept).map(|(operations_per_second, result)| Rate {
        operations_per_second,
        p99_us: result.latency_us(99.0),
        peak_operations_per_second: peak.throughput(),
        caveats: peak.caveats(),
    });
    Ok((results, rate))
}

fn measure(trials: &mut Trials, case: &Case, label: &str) -> Result<CaseResult> {
    let repeats = trials.experiment.repeats;
    if (0..repeats).all(|repeat| trials.is_done(case, repeat)) {
        trials.say(&format!("{label}: kept from an earlier run"));
    }
    (0..repeats).try_for_each(|repeat| trials.trial(case, repeat, label))?;
    Ok(trials.result(case))
}

/// The highest number below `peak` that holds, if every lower one does too.
pub fn bisect(
    peak: u64,
    steps: usize,
    mut holds: impl FnMut(u64) -> Result<bool>,
) -> Result<Option<u64>> {
    let (mut held, mut failed) = (0, peak);
    for _ in 0..steps {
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
        let highest = |peak, limit| bisect(peak, 7, |rate| Ok(rate <= limit)).unwrap();
        assert_eq!(highest(128_000, 40_500), Some(40_000));
        assert_eq!(highest(128_000, u64::MAX), Some(127_000));
        assert_eq!(highest(128_000, 999), None);
        assert_eq!(highest(1, 1), None);
    }
}
