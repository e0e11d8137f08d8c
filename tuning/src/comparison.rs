//! Sets the outcomes of a sweep against each other, and tells a difference from noise.

use rondo_bench::harness::statistics::figure;

use crate::experiment::{Axis, Case, Goal};
use crate::measurement::Measurement;
use crate::outcome::{Caveat, Outcome};
use crate::units;

/// Student's t at 95%, two-sided, for two samples of 2, 3, and so on.
const CRITICAL_T: [f64; 9] = [4.30, 2.78, 2.45, 2.31, 2.23, 2.18, 2.14, 2.12, 2.10];

impl Goal {
    fn of(self, trial: &Measurement) -> Option<f64> {
        match self {
            Self::Throughput => Some(trial.operations_per_second),
            Self::P99 => Some(trial.latency_us_at(99.0)),
            Self::HitRate => trial.hit_rate,
        }
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::Throughput => format!("{} operations a second", units::count(value)),
            Self::P99 => format!("a p99 of {}", units::microseconds(value)),
            Self::HitRate => format!("a hit rate of {}", units::percent(value)),
        }
    }
}

/// What is asked of the cases.
#[derive(Clone, Copy)]
pub enum Question {
    Best(Goal),
    Holds { p99_ms: f64 },
}

/// The outcomes of one sweep.
pub struct Comparison {
    pub name: String,
    pub question: Question,
    pub outcomes: Vec<Outcome>,
}

impl Comparison {
    pub fn axes(&self) -> Vec<Axis> {
        Case::varying(self.outcomes.iter().map(|outcome| &outcome.case))
    }

    pub fn goal(&self) -> Option<Goal> {
        if let Question::Best(goal) = self.question { Some(goal) } else { None }
    }

    /// Each outcome, with its answer to the question.
    pub fn verdicts(&self) -> impl Iterator<Item = (&Outcome, Option<String>)> {
        let best = self.best();
        self.outcomes.iter().map(move |outcome| match self.question {
            Question::Best(_) => (outcome, best.and_then(|best| self.verdict(outcome, best))),
            Question::Holds { p99_ms } => (
                outcome,
                Some(if outcome.holds(p99_ms) { "holds" } else { "does not hold" }.into()),
            ),
        })
    }

    fn score(&self, outcome: &Outcome) -> Option<f64> {
        outcome.median(|trial| self.goal()?.of(trial))
    }

    pub fn best(&self) -> Option<&Outcome> {
        let sign = if self.goal()? == Goal::P99 { -1.0 } else { 1.0 };
        let scored =
            self.outcomes.iter().filter_map(|outcome| Some((sign * self.score(outcome)?, outcome)));
        scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, outcome)| outcome)
    }

    /// How a case stands against `best`, such as `12% lower, within the noise`.
    fn verdict(&self, outcome: &Outcome, best: &Outcome) -> Option<String> {
        let (goal, own, top) = (self.goal()?, self.score(outcome)?, self.score(best)?);
        if outcome.case == best.case {
            return Some("best".into());
        }
        let gap = match goal {
            Goal::Throughput => format!("{} lower", units::percent(1.0 - own / top)),
            Goal::P99 => format!("{} higher", units::percent(own / top - 1.0)),
            Goal::HitRate => format!("{} points lower", figure(100.0 * (top - own))),
        };
        let values = |outcome: &Outcome| {
            Vec::from_iter(outcome.trials.iter().filter_map(|trial| goal.of(trial)))
        };
        Some(match is_noise(&values(outcome), &values(best)) {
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
            findings.extend(self.outcomes.iter().filter_map(|other| self.change(best, other)));
        } else if self.goal().is_some() {
            findings.push("No command looked a key up, so there is no hit rate.".into());
        }
        for caveat in Caveat::ALL {
            let count = self.outcomes.iter().filter(|outcome| outcome.has(caveat)).count();
            if count > 0 {
                let (all, text, advice) = (self.outcomes.len(), caveat.text(), caveat.advice());
                findings.push(format!("In {count} of {all} cases {text}. {advice}."));
            }
        }
        findings
    }

    fn change(&self, best: &Outcome, other: &Outcome) -> Option<String> {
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

    fn outcome(depth: u64, rates: &[f64], generator_busy: f64, server_busy: f64) -> Outcome {
        let trial = |&operations_per_second| Measurement {
            operations_per_second,
            generator_busy,
            server_busy: Some(server_busy),
            ..Measurement::default()
        };
        let case = Case::default().with(Axis::Depth, Value::Count(depth));
        Outcome { case, trials: rates.iter().map(trial).collect() }
    }

    #[test]
    fn says_what_is_noise_and_when_the_generator_was_the_limit() {
        let outcomes = vec![
            outcome(1, &[49.0, 50.0, 51.0], 0.5, 0.99),
            outcome(2, &[85.0, 95.0, 105.0], 0.5, 0.99),
            outcome(3, &[95.0, 100.0, 105.0], 0.98, 0.6),
            outcome(4, &[80.0], 0.5, 0.5),
        ];
        let comparison = Comparison {
            name: String::new(),
            question: Question::Best(Goal::Throughput),
            outcomes,
        };
        let findings = comparison.findings();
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
            let mut outcome = outcome(1, &[100.0], 0.95, server_busy);
            outcome.case.0.insert(Axis::Rate, Value::Count(rate));
            Vec::from_iter(Caveat::ALL.into_iter().filter(|&caveat| outcome.has(caveat)))
        };
        assert_eq!(caveats(101, 0.5), []);
        assert_eq!(caveats(200, 0.5), [Caveat::GeneratorBound, Caveat::RateMissed]);
        assert_eq!(caveats(200, 1.0), [Caveat::BothBound, Caveat::RateMissed]);
    }
}
