//! Sets the results of a sweep against each other, and tells a difference from noise.

use strum::IntoEnumIterator;

use crate::case_result::{CaseResult, Caveat};
use crate::experiment::{Axis, Case, Goal};
use crate::measurement::Measurement;
use crate::server::Product;
use crate::statistics::figure;
use crate::target::Target;
use crate::units;

/// Student's t at 95%, two-sided, for two samples of 2, 3, and so on.
const CRITICAL_T: [f64; 9] = [4.30, 2.78, 2.45, 2.31, 2.23, 2.18, 2.14, 2.12, 2.10];

impl Goal {
    fn of(self, trial: &Measurement) -> Option<f64> {
        match self {
            Self::Throughput => Some(trial.operations_per_second),
            Self::Efficiency => Some(1e6 / trial.cpu_us_each?),
            Self::P99 => Some(trial.latency_us_at(99.0)),
            Self::HitRate => trial.hit_rate,
        }
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Throughput => format!("{} operations a second", units::count(value)),
            Self::Efficiency => format!("{} operations for each CPU second", units::count(value)),
            Self::P99 => format!("a p99 of {}", units::microseconds(value)),
            Self::HitRate => format!("a hit rate of {}", units::percent(value)),
        }
    }
}

/// What is asked of the cases.
#[derive(Clone, Copy)]
pub enum Objective {
    Best(Goal),
    Holds { p99_ms: f64 },
}

/// The results of one sweep.
pub struct SweepResult {
    pub name: String,
    pub objective: Objective,
    pub target: Option<Target>,
    pub results: Vec<CaseResult>,
}

impl SweepResult {
    pub fn axes(&self) -> Vec<Axis> {
        Case::varying(self.results.iter().map(|result| &result.case))
    }

    pub fn goal(&self) -> Option<Goal> {
        if let Objective::Best(goal) = self.objective { Some(goal) } else { None }
    }

    /// Gives each result with its verdict.
    pub fn verdicts(&self) -> impl Iterator<Item = (&CaseResult, Option<String>)> {
        let best = self.best();
        self.results.iter().map(move |result| match self.objective {
            Objective::Best(_) => (result, best.and_then(|best| self.verdict(result, best))),
            Objective::Holds { p99_ms } => {
                (result, Some(if result.holds(p99_ms) { "holds" } else { "does not hold" }.into()))
            }
        })
    }

    fn score(&self, result: &CaseResult) -> Option<f64> {
        result.median(|trial| self.goal()?.of(trial))
    }

    pub fn best(&self) -> Option<&CaseResult> {
        let sign = if self.goal()? == Goal::P99 { -1.0 } else { 1.0 };
        let scored =
            self.results.iter().filter_map(|result| Some((sign * self.score(result)?, result)));
        scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, result)| result)
    }

    /// How a case stands against `best`, such as `12% lower, within the noise`.
    fn verdict(&self, result: &CaseResult, best: &CaseResult) -> Option<String> {
        let (goal, own, top) = (self.goal()?, self.score(result)?, self.score(best)?);
        if result.case == best.case {
            return Some("best".into());
        }
        let gap = match goal {
            Goal::Throughput | Goal::Efficiency => {
                format!("{} lower", units::percent(1.0 - own / top))
            }
            Goal::P99 => format!("{} higher", units::percent(own / top - 1.0)),
            Goal::HitRate => format!("{} points lower", figure(100.0 * (top - own))),
        };
        let values = |result: &CaseResult| {
            Vec::from_iter(result.trials.iter().filter_map(|trial| goal.of(trial)))
        };
        Some(match is_noise(&values(result), &values(best)) {
            Some(true) => gap + ", within the noise",
            Some(false) => gap,
            None => gap + ", but one repeat cannot show the noise",
        })
    }

    /// The best case, what changing one of its settings does, and the caveats.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        if let Some((goal, best)) = self.goal().zip(self.best()) {
            let score = goal.show(self.score(best).unwrap_or_default());
            findings.push(format!("Best: {}, with {score}.", best.case.label(&self.axes())));
            findings.extend(self.results.iter().filter_map(|other| self.change(best, other)));
        } else if self.goal() == Some(Goal::HitRate) {
            findings.push("No command looked a key up, so there is no hit rate.".into());
        } else if self.goal().is_some() {
            findings.push("No server told its CPU time.".into());
        }
        findings.extend(self.target.map(|target| self.about_target(target)));
        for caveat in Caveat::iter() {
            let count = self.results.iter().filter(|result| result.has(caveat)).count();
            if count > 0 {
                let (all, advice) = (self.results.len(), caveat.advice());
                findings.push(format!("In {count} of {all} cases {caveat}. {advice}."));
            }
        }
        findings
    }

    fn about_target(&self, target: Target) -> String {
        let median = |product: Product| {
            let is_its =
                |result: &&CaseResult| result.case.text(Axis::Server) == Some(&product.to_string());
            self.score(self.results.iter().find(is_its)?)
        };
        match target.is_met(median) {
            Some(true) => format!("The medians meet the target, {target}."),
            Some(false) => format!("The medians fall short of the target, {target}."),
            None => format!("The target, {target}, needs a server that was not measured."),
        }
    }

    fn change(&self, best: &CaseResult, other: &CaseResult) -> Option<String> {
        let axes = Case::varying([&best.case, &other.case].into_iter());
        let verdict = self.verdict(other, best).filter(|_| axes.len() == 1)?;
        Some(format!("With {} instead: {verdict}.", other.case.label(&axes)))
    }
}

/// Whether a t-test at 95% cannot tell the samples apart. Single values give no answer.
fn is_noise(one: &[f64], other: &[f64]) -> Option<bool> {
    let critical = CRITICAL_T[one.len().min(other.len()).checked_sub(2)?.min(CRITICAL_T.len() - 1)];
    let [(mean, variance), (other_mean, other_variance)] = [one, other].map(|values| {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        (mean, squares / (count - 1.0) / count)
    });
    Some((mean - other_mean).abs() <= critical * (variance + other_variance).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Value;

    fn result(depth: u64, rates: &[f64], generator_busy: f64, server_busy: f64) -> CaseResult {
        let trial = |&operations_per_second| Measurement {
            operations_per_second,
            generator_busy,
            server_busy: Some(server_busy),
            ..Measurement::default()
        };
        let case = Case::default().with(Axis::Depth, Value::Count(depth));
        CaseResult { case, trials: rates.iter().map(trial).collect() }
    }

    #[test]
    fn says_what_is_noise_and_when_the_generator_was_the_limit() {
        let results = vec![
            result(1, &[49.0, 50.0, 51.0], 0.5, 0.99),
            result(2, &[85.0, 95.0, 105.0], 0.5, 0.99),
            result(3, &[95.0, 100.0, 105.0], 0.98, 0.6),
            result(4, &[80.0], 0.5, 0.5),
        ];
        let sweep = SweepResult {
            name: String::new(),
            objective: Objective::Best(Goal::Throughput),
            target: None,
            results,
        };
        let findings = sweep.findings();
        assert_eq!(
            findings[..4],
            [
                "Best: depth 3, with 100 operations a second.",
                "With depth 1 instead: 50% lower.",
                "With depth 2 instead: 5% lower, within the noise.",
                "With depth 4 instead: 20% lower, but one repeat cannot show the noise.",
            ]
        );
        assert!(findings[4].starts_with("In 1 of 4 cases the load generator was the limit."));
    }

    #[test]
    fn a_busy_generator_is_no_limit_while_it_keeps_its_rate() {
        let caveats = |rate, server_busy| {
            let mut result = result(1, &[100.0], 0.95, server_busy);
            result.case.0.insert(Axis::Rate, Value::Count(rate));
            Vec::from_iter(Caveat::iter().filter(|&caveat| result.has(caveat)))
        };
        assert_eq!(caveats(101, 0.5), []);
        assert_eq!(caveats(200, 0.5), [Caveat::GeneratorBound, Caveat::RateMissed]);
        assert_eq!(caveats(200, 1.0), [Caveat::BothBound, Caveat::RateMissed]);
    }
}
