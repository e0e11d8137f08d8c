//! An axis whose ticks are 1, 2 or 5 times a power of ten.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

#[derive(Clone, Debug)]
pub struct Scale {
    pub(super) title: String,
    pub(super) ticks: Vec<(f64, String)>,
    pub(super) span: Range<f64>,
    is_logarithmic: bool,
}

impl Scale {
    /// From 0 to the first tick that is past all `values`. Ticks are multiples of `unit`.
    pub fn linear(
        title: &str,
        values: impl Iterator<Item = f64>,
        unit: f64,
        show: impl Fn(f64) -> String,
    ) -> Self {
        Self::between(title, 0.0..values.fold(unit * 1e-6, f64::max), unit, show)
    }

    /// From the last tick before `span` to the first one after it.
    pub fn between(title: &str, span: Range<f64>, unit: f64, show: impl Fn(f64) -> String) -> Self {
        let least_step = (span.end - span.start) / unit / 6.0;
        let step = unit * tick_steps(least_step).find(|&step| step >= least_step).unwrap_or(1.0);
        let numbers = (span.start / step).floor() as u32..=(span.end / step).ceil() as u32;
        let ticks = numbers.map(|number| f64::from(number) * step);
        Self::of_ticks(title, ticks.map(|tick| (tick, show(tick))).collect())
    }

    pub fn logarithmic(
        title: &str,
        values: impl Iterator<Item = f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let values: Vec<_> = values.filter(|&value| value > 0.0).collect();
        let least = values.iter().copied().reduce(f64::min).unwrap_or(1.0);
        let greatest = values.iter().copied().fold(least, f64::max);
        // Over a wide range, powers of ten are enough.
        let stride = if greatest / least > 500.0 { 3 } else { 1 };
        let all: Vec<_> = tick_steps(least).step_by(stride).collect();
        let first = all.partition_point(|&tick| tick <= least).saturating_sub(1);
        let last = all.partition_point(|&tick| tick <= greatest).min(all.len() - 1);
        let ticks = all[first..=last].iter().map(|&tick| (tick, show(tick))).collect();
        Self { is_logarithmic: true, ..Self::of_ticks(title, ticks) }
    }

    /// A logarithmic scale whose ticks are powers of two, for sizes in bytes.
    pub fn doubling(
        title: &str,
        values: impl Iterator<Item = f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let powers = Vec::from_iter(values.map(|value| value.max(1.0).log2()));
        let first = powers.iter().copied().reduce(f64::min).unwrap_or(0.0).floor() as i32;
        let last = (powers.iter().copied().fold(0.0, f64::max).ceil() as i32).max(first + 1);
        let stride = ((last - first) as usize).div_ceil(5);
        let ticks = (first..=last).step_by(stride).map(|power| 2f64.powi(power));
        let ticks = ticks.map(|tick| (tick, show(tick))).collect();
        let span = 2f64.powi(first)..2f64.powi(last);
        Self { title: title.into(), ticks, span, is_logarithmic: true }
    }

    /// From the first tick to the last.
    pub fn of_ticks(title: &str, ticks: Vec<(f64, String)>) -> Self {
        let span =
            ticks.first().map_or(0.0, |tick| tick.0)..ticks.last().map_or(1.0, |tick| tick.0);
        Self { title: title.into(), ticks, span, is_logarithmic: false }
    }
}

/// 1, 2, 5, 10 and so on, from the power of ten below `start`.
fn tick_steps(start: f64) -> impl Iterator<Item = f64> {
    let powers = (start.log10().floor() as i32..).take(16);
    powers.flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let [low, high, value] = [self.span.start, self.span.end, *value]
            .map(|value| if self.is_logarithmic { value.ln() } else { value });
        start
            + (f64::from(end - start) * ((value - low) / (high - low)).clamp(0.0, 1.0)).round()
                as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks
            .iter()
            .map(|tick| tick.0)
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.span.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|tick| tick.0 == *value)
            .map(|tick| tick.1.clone())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_short_and_enclose_the_values() {
        let ticks = |scale: Scale| Vec::from_iter(scale.ticks.into_iter().map(|tick| tick.0));
        let show = |_| String::new();
        let linear = Scale::linear("", [3.0, 170.0].into_iter(), 1.0, show);
        assert_eq!(ticks(linear), [0.0, 50.0, 100.0, 150.0, 200.0]);
        let narrow = Scale::logarithmic("", [30.0, 0.0, 110.0].into_iter(), show);
        assert_eq!(ticks(narrow), [20.0, 50.0, 100.0, 200.0]);
        let wide = Scale::logarithmic("", [30.0, 40_000.0].into_iter(), show);
        assert_eq!(ticks(wide), [1e1, 1e2, 1e3, 1e4, 1e5]);
    }
}
