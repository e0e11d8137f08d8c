//! Loads in the shapes of real caches.
//!
//! The figures are those that Twitter published for its clusters, in `twitter/cache-trace` and in
//! Yang, Yue and Rashmi, OSDI 2020. Every value has its cluster's mean size.

use crate::{Distribution, Options};

/// A shape has as many keys as fit in this many bytes, which is more than a CPU's caches hold.
const DATA_BYTES: u64 = 256 << 20;
const MAX_KEYS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub name: &'static str,
    pub key_bytes: u64,
    pub value_bytes: u64,
    pub read_percent: u64,
    pub zipf_exponent: f64,
}

#[rustfmt::skip]
pub const SHAPES: [Shape; 4] = [
    Shape { name: "twitter-18", key_bytes: 18, value_bytes: 37, read_percent: 96, zipf_exponent: 2.10 },
    Shape { name: "twitter-52", key_bytes: 20, value_bytes: 273, read_percent: 91, zipf_exponent: 1.21 },
    Shape { name: "twitter-29", key_bytes: 36, value_bytes: 799, read_percent: 86, zipf_exponent: 1.23 },
    Shape { name: "twitter-12", key_bytes: 44, value_bytes: 1030, read_percent: 20, zipf_exponent: 0.30 },
];

impl Shape {
    /// Gives `base` this shape's keys, values and commands. With `base.fill`, it only sets keys.
    pub fn applied_to(&self, base: Options) -> Options {
        let padding = "k".repeat(self.key_bytes as usize - "key:000000000000".len());
        let get = format!("GET {padding}__key__ => __value__");
        // These caches give every key a deadline. This one is too far off to pass during a run.
        let set = format!("SET {padding}__key__ __value__ EX 3600 => OK");
        let reads = if base.fill { 0 } else { self.read_percent };
        Options {
            keys: (DATA_BYTES / (self.key_bytes + self.value_bytes)).min(MAX_KEYS),
            value_size: self.value_bytes,
            commands: vec![format!("{reads}: {get}"), format!("{}: {set}", 100 - reads)],
            distribution: Distribution::Zipf,
            zipf_exponent: self.zipf_exponent,
            ..base
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix::Mix;

    #[test]
    fn keys_have_the_length_of_their_shape() {
        for shape in SHAPES {
            for template in Mix::new(&shape.applied_to(Options::default())).unwrap().templates {
                assert_eq!(template.commands[0].words[1].max_len() as u64, shape.key_bytes);
            }
        }
    }
}
