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

/// Cases that differ on one of these do different work, so none is better than another.
const WORK: [Axis; 5] = [Axis::Mix, Axis::ValueSize, Axis::Skew, Axis::Rate, Axis::Keys];
/// Two servers are compared only where these are the same too.
const TERMS: [Axis; 5] =
    [Axis::Depth, Axis::Connections, Axis::Seconds, Axis::Fsync, Axis::Maxmemory];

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
        self.results.iter().map(move |result| match self.objective {
            Objective::Best(_) => (result, self.verdict(result)),
            Objective::Holds { p99_ms } => {
                (result, Some(if result.holds(p99_ms) { "holds" } else { "does not hold" }.into()))
            }
        })
    }

    fn score(&self, result: &CaseResult) -> Option<f64> {
        result.median(|trial| self.goal()?.of(trial))
    }

    /// The axes that part the cases into groups which do the same work.
    fn work_axes(&self) -> Vec<Axis> {
        let axes = self.axes();
        // More memory always hits more, so policies and servers are ranked at each size.
        let ranks_within_sizes = self.goal() == Some(Goal::HitRate)
            && axes.iter().any(|axis| *axis != Axis::Maxmemory && !WORK.contains(axis));
        let is_work =
            |axis: &Axis| WORK.contains(axis) || ranks_within_sizes && *axis == Axis::Maxmemory;
        axes.into_iter().filter(is_work).collect()
    }

    /// The results that do the same work as `result`, which is one of them.
    fn group(&self, result: &CaseResult) -> Vec<&CaseResult> {
        let axes = self.work_axes();
        self.results.iter().filter(|other| other.case.agrees_with(&result.case, &axes)).collect()
    }

    fn best_of<'a>(
        &self,
        results: impl IntoIterator<Item = &'a CaseResult>,
    ) -> Option<&'a CaseResult> {
        let sign = if self.goal()? == Goal::P99 { -1.0 } else { 1.0 };
        let scored =
            results.into_iter().filter_map(|result| Some((sign * self.score(result)?, result)));
        scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, result)| result)
    }

    /// The next best result, or the best of those that cannot be told from `best`.
    fn runner_up(&self, best: &CaseResult) -> Option<&CaseResult> {
        let others = || self.group(best).into_iter().filter(|other| other.case != best.case);
        let tied = others().filter(|other| self.is_noise(best, other) == Some(true));
        self.best_of(tied).or_else(|| self.best_of(others()))
    }

    /// Hit rates that are still on the move may end in any order.
    fn can_rank(&self, results: &[&CaseResult]) -> bool {
        self.goal() != Some(Goal::HitRate)
            || !results.iter().any(|result| result.has(Caveat::Unsettled))
    }

    pub fn is_best(&self, result: &CaseResult) -> bool {
        let group = self.group(result);
        group.len() > 1
            && self.can_rank(&group)
            && self.best_of(group).is_some_and(|best| best.case == result.case)
    }

    /// The first server's result on the same load and terms, for a result of another server.
    pub fn counterpart(&self, result: &CaseResult) -> Option<&CaseResult> {
        let first = &self.results.first()?.case;
        if result.case.agrees_with(first, &[Axis::Server]) {
            return None;
        }
        // A server that somebody else runs has none of the axes that configure one.
        let shares = |other: &CaseResult, axis: &Axis| {
            result.case.0.get(axis).zip(other.case.0.get(axis)).is_none_or(|(own, its)| own == its)
        };
        let mut candidates = self.group(result);
        candidates.retain(|other| {
            other.case.agrees_with(first, &[Axis::Server])
                && TERMS.iter().chain(&[Axis::Policy]).all(|axis| shares(other, axis))
        });
        let alike = candidates.iter().copied().filter(|other| shares(other, &Axis::Shards));
        self.best_of(alike).or_else(|| self.best_of(candidates))
    }

    /// A result's score over that of its counterpart.
    pub fn ratio(&self, result: &CaseResult) -> Option<f64> {
        let other = self.counterpart(result).filter(|other| self.can_rank(&[result, other]))?;
        Some(self.score(result)? / self.score(other)?).filter(|ratio| ratio.is_finite())
    }

    /// The best result of the same server that does the same work.
    fn own_best(&self, result: &CaseResult) -> Option<&CaseResult> {
        let group = self.group(result).into_iter();
        self.best_of(group.filter(|other| other.case.agrees_with(&result.case, &[Axis::Server])))
    }

    fn verdict(&self, result: &CaseResult) -> Option<String> {
        if !self.can_rank(&self.group(result)) {
            return None;
        }
        if let Some(other) = self.counterpart(result) {
            return self.gap(
                result,
                other,
                &format!(" than {}", other.case.label(&[Axis::Server])),
            );
        }
        match self.own_best(result)? {
            _ if self.is_best(result) => {
                let is_tied = self.runner_up(result).and_then(|next| self.is_noise(result, next));
                Some(if is_tied == Some(true) { "best, within the noise" } else { "best" }.into())
            }
            best if best.case == result.case => None,
            best if self.axes().contains(&Axis::Server) => self.gap(result, best, " than its best"),
            best => self.gap(result, best, ""),
        }
    }

    fn is_noise(&self, one: &CaseResult, other: &CaseResult) -> Option<bool> {
        let values = |result: &CaseResult| {
            Vec::from_iter(result.trials.iter().filter_map(|trial| self.goal()?.of(trial)))
        };
        is_noise(&values(one), &values(other))
    }

    /// How a case stands against `other`, such as `12% lower, within the noise`.
    fn gap(&self, result: &CaseResult, other: &CaseResult, than: &str) -> Option<String> {
        let (own, base) = (self.score(result)?, self.score(other)?);
        let size = match self.goal()? {
            Goal::HitRate => format!("{} points", figure(100.0 * (own - base).abs())),
            _ => units::percent((own / base - 1.0).abs()),
        };
        let side = if own > base { "higher" } else { "lower" };
        Some(format!("{size} {side}{than}{}", doubt(self.is_noise(result, other))))
    }

    fn about_group(&self, goal: Goal, group: &[&CaseResult]) -> Option<Vec<String>> {
        let (best, axes) = (self.best_of(group.iter().copied())?, self.axes());
        if !self.can_rank(group) {
            let work = self.work_axes();
            let place = if work.is_empty() {
                String::new()
            } else {
                format!(" for {}", best.case.label(&work))
            };
            return Some(vec![format!(
                "No case is ranked{place}, since a hit rate had not settled."
            )]);
        }
        let (label, score) = (best.case.label(&axes), goal.show(self.score(best)?));
        let Some(next) = self.runner_up(best) else {
            return Some(vec![format!("{label}: {score}.")]);
        };
        let mut findings = vec![match self.is_noise(best, next) {
            Some(true) => format!(
                "No clear best: {label}, with {score}, is within the noise of {}.",
                next.case.label(&axes)
            ),
            noise => format!("Best: {label}, with {score}{}.", doubt(noise)),
        }];
        findings.extend(group.iter().filter_map(|other| self.change(best, other)));
        findings.extend(group.iter().filter_map(|result| self.against_counterpart(result)));
        Some(findings)
    }

    fn against_counterpart(&self, result: &CaseResult) -> Option<String> {
        let (goal, other, axes) = (self.goal()?, self.counterpart(result)?, self.axes());
        let cpu =
            |result: &CaseResult| result.median(|trial| trial.cpu_us_each).map(units::microseconds);
        let cost = cpu(result)
            .zip(cpu(other))
            .map(|(own, its)| format!(" CPU for each operation: {own} against {its}."));
        Some(format!(
            "{}: {}, {:.2}× that of {}{}.{}",
            result.case.label(&axes),
            goal.show(self.score(result)?),
            self.ratio(result)?,
            other.case.label(
                &[
                    vec![Axis::Server],
                    Case::varying([&result.case, &other.case].into_iter()).split_off(1)
                ]
                .concat()
            ),
            doubt(self.is_noise(result, other)),
            cost.unwrap_or_default()
        ))
    }

    /// For each kind of work, the best case and how the others stand to it; then the caveats.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        if let Some(goal) = self.goal() {
            for result in &self.results {
                let group = self.group(result);
                if group[0].case == result.case {
                    findings.extend(self.about_group(goal, &group).unwrap_or_default());
                }
            }
            if findings.is_empty() {
                findings.push(match goal {
                    Goal::HitRate => "No command looked a key up, so there is no hit rate.".into(),
                    _ => "No server told its CPU time.".into(),
                });
            }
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
        if !self.can_rank(&Vec::from_iter(&self.results)) {
            return format!(
                "The target, {target}, is not judged before the hit rates have settled."
            );
        }
        match target.is_met(median) {
            Some(true) => format!("The medians meet the target, {target}."),
            Some(false) => format!("The medians fall short of the target, {target}."),
            None => format!("The target, {target}, needs a server that was not measured."),
        }
    }

    fn change(&self, best: &CaseResult, other: &CaseResult) -> Option<String> {
        let axes = Case::varying([&best.case, &other.case].into_iter());
        let verdict =
            self.gap(other, best, "").filter(|_| axes.len() == 1 && axes[0] != Axis::Server)?;
        Some(format!("With {} instead: {verdict}.", other.case.label(&axes)))
    }
}

fn doubt(is_noise: Option<bool>) -> &'static str {
    match is_noise {
        Some(true) => ", within the noise",
        Some(false) => "",
        None => ", but one repeat cannot show the noise",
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
                "No clear best: depth 3, with 100 operations a second, is within the noise of depth 2.",
                "With depth 1 instead: 50% lower.",
                "With depth 2 instead: 5% lower, within the noise.",
                "With depth 4 instead: 20% lower, but one repeat cannot show the noise.",
            ]
        );
        assert!(findings[4].starts_with("In 1 of 4 cases the load generator was the limit."));
    }

    #[test]
    fn the_best_case_must_stand_out_from_all_the_others() {
        let results = vec![
            result(1, &[99.0, 100.0, 101.0], 0.5, 0.5),
            result(2, &[89.0, 90.0, 91.0], 0.5, 0.5),
            result(3, &[20.0, 80.0, 150.0], 0.5, 0.5),
        ];
        let objective = Objective::Best(Goal::Throughput);
        let sweep = SweepResult { name: String::new(), objective, target: None, results };
        assert!(sweep.findings()[0].ends_with("is within the noise of depth 3."));
    }

    #[test]
    fn servers_are_compared_only_on_the_same_load() {
        let one = |server: &str, size, depth, rate: f64| {
            let mut result = result(depth, &[rate; 2], 0.5, 0.5);
            result.case.0.insert(Axis::Server, Value::Text(server.into()));
            result.case.0.insert(Axis::ValueSize, Value::Count(size));
            result
        };
        let results = vec![
            one("A", 1, 1, 500.0),
            one("A", 1, 2, 1000.0),
            one("A", 9, 1, 10.0),
            one("B", 1, 1, 400.0),
            one("B", 1, 2, 500.0),
            one("B", 9, 1, 15.0),
        ];
        let objective = Objective::Best(Goal::Throughput);
        let mut sweep = SweepResult { name: String::new(), objective, target: None, results };
        let verdicts = Vec::from_iter(sweep.verdicts().map(|entry| entry.1.unwrap_or_default()));
        assert_eq!(
            verdicts,
            [
                "50% lower than its best",
                "best",
                "",
                "20% lower than A",
                "50% lower than A",
                "50% higher than A"
            ]
        );
        let line = "B, value_size 9 B, depth 1: 15 operations a second, 1.50× that of A.";
        assert_eq!(sweep.findings().last().unwrap(), line);

        sweep.objective = Objective::Best(Goal::HitRate);
        for trial in sweep.results.iter_mut().flat_map(|result| &mut result.trials) {
            (trial.hit_rate, trial.is_unsettled) = (Some(trial.operations_per_second / 1e3), true);
        }
        assert!(sweep.verdicts().all(|entry| entry.1.is_none()));
        assert!(sweep.findings()[0].starts_with("No case is ranked for value_size 1 B"));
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
