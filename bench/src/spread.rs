//! A distribution of whole numbers, such as value sizes: `[WEIGHT:]LOW[-HIGH],...`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use rand::Rng;
use rand_distr::weighted::WeightedIndex;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Spread {
    text: String,
    #[serde(skip)]
    ranges: Vec<RangeInclusive<u32>>,
    #[serde(skip)]
    weights: WeightedIndex<u64>,
}

impl Spread {
    pub(crate) fn draw(&self, random: &mut impl Rng) -> u32 {
        let range = self.ranges[random.sample(&self.weights)].clone();
        random.random_range(range)
    }

    pub(crate) fn min(&self) -> u32 {
        self.ranges.iter().map(|range| *range.start()).min().unwrap_or(0)
    }

    pub(crate) fn max(&self) -> u32 {
        self.ranges.iter().map(|range| *range.end()).max().unwrap_or(0)
    }
}

impl FromStr for Spread {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |part: &str| {
            let (weight, range) = part.split_once(':').unwrap_or(("1", part));
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let [weight, low, high] = [weight, low, high].map(|it| it.trim().parse::<u32>().ok());
            (low? <= high?).then_some((u64::from(weight?), low?..=high?))
        };
        let parts: Option<(Vec<_>, _)> = text.split(',').map(parse).collect();
        let (weights, ranges) =
            parts.ok_or("write [WEIGHT:]LOW[-HIGH],... as in 9:100,1:1000-5000")?;
        let weights = WeightedIndex::new(weights).map_err(|_| "one weight must be above 0")?;
        Ok(Self { text: text.into(), ranges, weights })
    }
}
