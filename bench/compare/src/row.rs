//! The samples behind one row of the results.

use rondo_bench::Report;
use rondo_tune::server::{Product, Work};
use rondo_tune::statistics::Statistics;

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

    pub fn throughput(work: Work) -> Self {
        Self::new(work.report.operations_per_second() / 1e3, "k/s").with_cpu_of(&work)
    }

    /// Thousands of operations for each second of the server's CPU time.
    pub fn efficiency(work: Work) -> Self {
        Self::new(1e3 / work.cpu_us_each(), "k/CPU s").with_cpu_of(&work)
    }

    pub fn latency(report: &Report, percentile: f64) -> Self {
        Self::new(report.latency_us(percentile) / 1e3, "ms")
    }

    pub fn with_cpu_of(self, work: &Work) -> Self {
        Self { cpu_us_each: Some(work.cpu_us_each()), ..self }
    }
}

#[derive(Default)]
pub struct Row(Vec<(Product, Sample)>);

impl FromIterator<(Product, Sample)> for Row {
    fn from_iter<I: IntoIterator<Item = (Product, Sample)>>(samples: I) -> Self {
        Self(Vec::from_iter(samples))
    }
}

impl Row {
    /// A row with one figure, which is Rondo's.
    pub fn of_rondo(value: f64, unit: &'static str) -> Self {
        Self(vec![(Product::Rondo, Sample::new(value, unit))])
    }

    pub fn add(&mut self, product: Product, sample: Sample) {
        self.0.push((product, sample));
    }

    pub fn unit(&self) -> &'static str {
        self.0.first().map_or("", |(_, sample)| sample.unit)
    }

    pub fn statistics(
        &self,
        product: Product,
        read: fn(Sample) -> Option<f64>,
    ) -> Option<Statistics> {
        let own = self.0.iter().filter(|entry| entry.0 == product);
        Statistics::of(own.filter_map(|entry| read(entry.1)))
    }

    pub fn median(&self, product: Product) -> Option<f64> {
        Some(self.statistics(product, |sample| Some(sample.value))?.median)
    }

    /// Rondo's median over that of the fastest peer that the row has.
    pub fn lead(&self) -> Option<f64> {
        let peers = [Product::Redis, Product::Valkey].map(|peer| self.median(peer));
        Some(self.median(Product::Rondo)? / peers.into_iter().flatten().reduce(f64::max)?)
    }

    /// The geometric mean of the rows' leads.
    pub fn mean_lead(rows: &[Self]) -> Self {
        let leads = rows.iter().filter_map(|row| Some(Self::of_rondo(row.lead()?, "x both")));
        Self::geometric_mean(&Vec::from_iter(leads))
    }

    pub fn least_lead(rows: &[Self]) -> Self {
        Self::of_rondo(rows.iter().filter_map(Self::lead).fold(f64::NAN, f64::min), "x both")
    }

    /// One row that holds each product's geometric mean of its medians in `rows`.
    pub fn geometric_mean(rows: &[Self]) -> Self {
        let mean = |product| {
            let logarithms = rows.iter().map(|row| row.median(product).map(f64::ln));
            let value = (logarithms.sum::<Option<f64>>()? / rows.len() as f64).exp();
            Some((product, Sample::new(value, rows.first()?.unit())))
        };
        Product::ALL.into_iter().filter_map(mean).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_geometric_mean() {
        let mean = Row::geometric_mean(&[2.0, 8.0].map(|value| Row::of_rondo(value, "k/s")));
        assert!((mean.median(Product::Rondo).unwrap() - 4.0).abs() < 1e-9);
        assert_eq!(mean.median(Product::Redis), None);
    }

    #[test]
    fn takes_each_lead_over_the_faster_peer_of_its_row() {
        let rows = [[8.0, 4.0, 1.0], [8.0, 0.5, 1.0]].map(|values| {
            Product::ALL.into_iter().zip(values.map(|value| Sample::new(value, "k/s"))).collect()
        });
        assert!((Row::mean_lead(&rows).median(Product::Rondo).unwrap() - 4.0).abs() < 1e-9);
        assert_eq!(Row::least_lead(&rows).median(Product::Rondo), Some(2.0));
    }
}
