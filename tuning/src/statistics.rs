//! What repeats of one measurement come to, and the order in which to take them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistics {
    pub least: f64,
    pub median: f64,
    pub greatest: f64,
    pub count: usize,
}

impl Statistics {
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

/// Gives pairs of a repeat and a candidate. Each repeat starts with another candidate, so that
/// neither a slow spell of the machine nor the place in the order favours one.
pub fn interleaved(candidates: usize, repeats: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..repeats).flat_map(move |repeat| {
        (0..candidates).map(move |place| (repeat, (repeat + place) % candidates))
    })
}

/// Prints at least three significant digits of any value from 0.1 up.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_median_and_the_spread() {
        let of =
            |values: &[f64]| Statistics::of(values.to_vec()).map(|all| (all.median, all.spread()));
        assert_eq!(of(&[14.0, 9.0, 10.0]), Some((10.0, Some(0.25))));
        assert_eq!(of(&[1.0, 3.0]), Some((2.0, Some(0.5))));
        assert_eq!(of(&[7.0]), Some((7.0, None)));
    }

    #[test]
    fn each_repeat_starts_with_another_candidate() {
        let order = interleaved(3, 3).map(|(_, candidate)| candidate);
        assert_eq!(Vec::from_iter(order), [0, 1, 2, 1, 2, 0, 2, 0, 1]);
    }
}
