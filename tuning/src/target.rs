//! A bound on Rondo's result over a peer's, such as `>= 1.5x Valkey`.

use std::fmt;

use crate::server::Product;

/// What Rondo's median is divided by.
#[derive(Clone, Copy, Debug)]
pub enum Baseline {
    Redis,
    Valkey,
    /// The greater of the two peers' medians.
    FasterPeer,
    /// It is not divided, and the bound is in the unit of the measurement.
    Absolute,
}

impl Baseline {
    /// Rondo's median over this baseline's, if both were measured.
    pub fn ratio(self, median: impl Fn(Product) -> Option<f64>) -> Option<f64> {
        let base = match self {
            Self::Redis => median(Product::Redis)?,
            Self::Valkey => median(Product::Valkey)?,
            Self::FasterPeer => median(Product::Redis)?.max(median(Product::Valkey)?),
            Self::Absolute => 1.0,
        };
        Some(median(Product::Rondo)? / base)
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Redis => "x Redis",
            Self::Valkey => "x Valkey",
            Self::FasterPeer => "x both",
            Self::Absolute => "",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtLeast(f64, Baseline),
    AtMost(f64, Baseline),
}

impl Target {
    /// Reads a target against a peer, as it is printed.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, rest) = text.split_once(' ')?;
        let peers = [Baseline::Redis, Baseline::Valkey, Baseline::FasterPeer];
        let peer = peers.into_iter().find(|peer| rest.ends_with(peer.suffix()))?;
        let bound = rest.strip_suffix(peer.suffix())?.parse().ok().filter(|&bound| bound > 0.0)?;
        match sign {
            ">=" => Some(Self::AtLeast(bound, peer)),
            "<=" => Some(Self::AtMost(bound, peer)),
            _ => None,
        }
    }

    /// Gives no answer if a server that the target names was not measured.
    pub fn is_met(self, median: impl Fn(Product) -> Option<f64>) -> Option<bool> {
        Some(match self {
            Self::AtLeast(bound, baseline) => baseline.ratio(median)? >= bound,
            Self::AtMost(bound, baseline) => baseline.ratio(median)? <= bound,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeast(bound, baseline) => write!(out, ">= {bound}{}", baseline.suffix()),
            Self::AtMost(bound, baseline) => write!(out, "<= {bound}{}", baseline.suffix()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_rondo_to_the_named_baseline() {
        let median = |product| Some([12.0, 4.0, 6.0][product as usize]);
        for (text, is_met) in [(">= 3x Redis", true), (">= 3x both", false), ("<= 2x Valkey", true)]
        {
            let target = Target::parse(text).unwrap();
            assert_eq!((target.to_string(), target.is_met(median)), (text.into(), Some(is_met)));
        }
        assert_eq!(Target::AtMost(11.0, Baseline::Absolute).is_met(median), Some(false));
    }
}
