//! What repeats of one measurement come to, and the order in which to take them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub least: f64,
    pub median: f64,
    pub greatest: f64,
    pub count: usize,
}

impl Range {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<_> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let (least, greatest, count) = (*sorted.first()?, *sorted.last()?, sorted.len());
        let median = (sorted[count / 2] + sorted[(count - 1) / 2]) / 2.0;
        Some(Self { least, median, greatest, count })
    }

    /// Half the distance from the least sample to the greatest, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        (self.count > 1 && self.median > 0.0)
            .then(|| (self.greatest - self.least) / 2.0 / self.median)
    }
}

/// Pairs of a repeat and an entrant. Each repeat starts with another entrant, so that neither a
/// machine's slow spell nor the place in the order favours one.
pub fn turns(entrants: usize, repeats: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..repeats).flat_map(move |repeat| {
        (0..entrants).map(move |place| (repeat, (repeat + place) % entrants))
    })
}

/// At least three significant digits, down to 0.1.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}
