//! The samples of one measure, their statistics, and the target that they are held to.

use std::fmt;

use rondo_bench::harness::statistics::Range;

use crate::server::Product;

#[derive(Clone, Copy)]
pub struct Sample {
    pub value: f64,
    pub unit: &'static str,
    /// The server's CPU time for each operation.
    pub cpu_us_each: Option<f64>,
}

impl Sample {
    pub fn new(value: f64, unit: &'static str) -> Self {
        Self { value, unit, cpu_us_each: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Summary {
    pub median: f64,
    /// Half the distance from the least sample to the greatest, as a share of the median.
    pub spread: Option<f64>,
    pub cpu_us_each: Option<f64>,
}

#[derive(Default)]
pub struct Row(Vec<(Product, Sample)>);

impl Row {
    pub fn add(&mut self, product: Product, sample: Sample) {
        self.0.push((product, sample));
    }

    pub fn unit(&self) -> &'static str {
        self.0.first().map_or("", |(_, sample)| sample.unit)
    }

    pub fn summary(&self, product: Product) -> Option<Summary> {
        let samples = || self.0.iter().filter(|entry| entry.0 == product).map(|entry| entry.1);
        let values = Range::of(samples().map(|sample| sample.value))?;
        let cpu_us = Range::of(samples().filter_map(|sample| sample.cpu_us_each));
        let cpu_us_each = cpu_us.map(|range| range.median);
        Some(Summary { median: values.median, spread: values.spread(), cpu_us_each })
    }

    fn median(&self, product: Product) -> Option<f64> {
        Some(self.summary(product)?.median)
    }

    /// Rondo's median over the baseline's.
    pub fn ratio(&self, baseline: Baseline) -> Option<f64> {
        let base = match baseline {
            Baseline::Redis => self.median(Product::Redis)?,
            Baseline::Valkey => self.median(Product::Valkey)?,
            Baseline::FasterPeer => self.median(Product::Redis)?.max(self.median(Product::Valkey)?),
            Baseline::Absolute => 1.0,
        };
        Some(self.median(Product::Rondo)? / base)
    }

    /// One row that holds each product's geometric mean of its medians in `rows`.
    pub fn geometric_mean(rows: &[Self]) -> Self {
        let mean = |product| {
            let logarithms = rows.iter().map(|row| row.median(product).map(f64::ln));
            let value = (logarithms.sum::<Option<f64>>()? / rows.len() as f64).exp();
            Some((product, Sample::new(value, rows.first()?.unit())))
        };
        Self(Product::ALL.into_iter().filter_map(mean).collect())
    }
}

/// What Rondo's median is divided by.
#[derive(Clone, Copy)]
pub enum Baseline {
    Redis,
    Valkey,
    /// The greater of the peers' medians.
    FasterPeer,
    /// Nothing: the bound is in the row's own unit.
    Absolute,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64, Baseline),
    AtMost(f64, Baseline),
    /// The row only informs.
    None,
}

impl Target {
    /// A row that lacks what the target needs falls short of it.
    pub fn is_met(self, row: &Row) -> Option<bool> {
        match self {
            Self::AtLeast(bound, base) => Some(row.ratio(base).is_some_and(|ratio| ratio >= bound)),
            Self::AtMost(bound, base) => Some(row.ratio(base).is_some_and(|ratio| ratio <= bound)),
            Self::None => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (sign, bound, baseline) = match self {
            Self::AtLeast(bound, baseline) => (">=", bound, baseline),
            Self::AtMost(bound, baseline) => ("<=", bound, baseline),
            Self::None => return Ok(()),
        };
        let of = match baseline {
            Baseline::Redis => "x Redis",
            Baseline::Valkey => "x Valkey",
            Baseline::FasterPeer => "x both",
            Baseline::Absolute => "",
        };
        write!(out, "{sign} {bound}{of}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(values: [&[f64]; 3]) -> Row {
        let mut row = Row::default();
        for (product, values) in Product::ALL.into_iter().zip(values) {
            values.iter().for_each(|&value| row.add(product, Sample::new(value, "k/s")));
        }
        row
    }

    #[test]
    fn summarises_samples() {
        let row = row([&[14.0, 9.0, 10.0], &[1.0, 3.0], &[7.0]]);
        let summaries = Product::ALL.map(|p| row.summary(p).map(|s| (s.median, s.spread)));
        assert_eq!(
            summaries,
            [Some((10.0, Some(0.25))), Some((2.0, Some(0.5))), Some((7.0, None))]
        );
    }

    #[test]
    fn holds_rondo_to_the_named_baseline() {
        let row = row([&[12.0], &[4.0], &[6.0]]);
        for (target, is_met) in [
            (Target::AtLeast(3.0, Baseline::Redis), Some(true)),
            (Target::AtLeast(3.0, Baseline::FasterPeer), Some(false)),
            (Target::AtMost(2.0, Baseline::Valkey), Some(true)),
            (Target::AtMost(11.0, Baseline::Absolute), Some(false)),
            (Target::None, None),
        ] {
            assert_eq!(target.is_met(&row), is_met, "{target}");
        }
    }

    #[test]
    fn takes_a_geometric_mean() {
        let mean = Row::geometric_mean(&[row([&[2.0], &[], &[1.0]]), row([&[8.0], &[], &[1.0]])]);
        assert!((mean.ratio(Baseline::Valkey).unwrap() - 4.0).abs() < 1e-9);
        assert_eq!(Target::AtLeast(1.0, Baseline::Redis).is_met(&mean), Some(false));
    }
}
