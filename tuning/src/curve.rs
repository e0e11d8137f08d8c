//! The hit rate that a cache gets at each size.

use serde::Serialize;

use crate::units::{bytes, percent};

/// Pairs of bytes and a hit rate, in rising order of bytes. There is at least one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Curve(Vec<(f64, f64)>);

/// The memory for a hit rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// The curve's smallest size is already enough.
    AtMost(f64),
    Bytes(f64),
    OutOfReach,
}

impl Curve {
    pub fn new(points: Vec<(f64, f64)>) -> Option<Self> {
        (!points.is_empty()).then_some(Self(points))
    }

    /// The curve of nodes that all grow by the same factor. Each comes with its number of reads.
    pub fn sum(nodes: &[(&Self, f64)]) -> Option<Self> {
        let reads: f64 = nodes.iter().map(|(_, reads)| reads.max(1.0)).sum();
        let point = |place: usize| {
            nodes.iter().try_fold((0.0, 0.0), |sum, (curve, own_reads)| {
                let (bytes, rate) = curve.0.get(place)?;
                Some((sum.0 + bytes, sum.1 + rate * own_reads.max(1.0) / reads))
            })
        };
        Self::new((0..nodes.first()?.0.0.len()).map_while(point).collect())
    }

    pub fn points(&self) -> &[(f64, f64)] {
        &self.0
    }

    pub fn last(&self) -> (f64, f64) {
        self.0[self.0.len() - 1]
    }

    pub fn need(&self, hit_rate: f64) -> Need {
        match self.0.iter().position(|point| point.1 >= hit_rate) {
            None => Need::OutOfReach,
            Some(0) => Need::AtMost(self.0[0].0),
            Some(place) => {
                let (low, high) = (self.0[place - 1], self.0[place]);
                Need::Bytes(low.0 + (high.0 - low.0) * (hit_rate - low.1) / (high.1 - low.1))
            }
        }
    }

    /// Says how far the curve gets.
    pub fn reach(&self) -> String {
        let (size, rate) = self.last();
        match self.need(rate - 0.005) {
            Need::Bytes(enough) | Need::AtMost(enough) if enough < size / 2.0 => {
                format!("the curve levels off at {}, from {} on", percent(rate), bytes(enough))
            }
            _ => format!("the curve ends at {}, with {}", bytes(size), percent(rate)),
        }
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::AtMost(size) => write!(out, "at most {}", bytes(size)),
            Self::Bytes(size) => write!(out, "{}", bytes(size)),
            Self::OutOfReach => write!(out, "out of reach"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_nodes_by_their_reads_and_never_guesses_past_the_ends() {
        let busy = Curve(vec![(100.0, 0.5), (200.0, 1.0)]);
        let quiet = Curve(vec![(10.0, 0.0), (20.0, 0.5)]);
        let both = Curve::sum(&[(&busy, 30.0), (&quiet, 10.0)]).unwrap();
        assert_eq!(both.points(), [(110.0, 0.375), (220.0, 0.875)]);
        assert_eq!(
            [0.25, 0.625, 0.9].map(|rate| both.need(rate)),
            [Need::AtMost(110.0), Need::Bytes(165.0), Need::OutOfReach]
        );
        assert_eq!(Curve::sum(&[]), None);
    }
}
