//! The check behind `PFSELFTEST`: both encodings agree, and estimates are as good as they should be.

use super::{REGISTER_COUNT, Sketch, Union, empty};

const ELEMENT_COUNT: u64 = 100_000;

/// Returns what went wrong, if anything did.
pub fn self_test(sparse_max_bytes: usize) -> Result<(), &'static str> {
    let unreadable = |_| "sketch is unreadable";
    let (mut first_bytes, mut second_bytes) = (empty(), empty());
    let mut growing = Sketch::new(&mut first_bytes).map_err(unreadable)?;
    let mut dense = Sketch::new(&mut second_bytes).map_err(unreadable)?;
    dense.make_dense().map_err(unreadable)?;

    for count in 1..=ELEMENT_COUNT {
        for sketch in [&mut growing, &mut dense] {
            sketch.add(&count.to_le_bytes(), sparse_max_bytes).map_err(unreadable)?;
        }
        if !count.is_power_of_two() && count != ELEMENT_COUNT {
            continue;
        }
        let [mut left, mut right] = [Union::default(), Union::default()];
        left.include(&growing).and(right.include(&dense)).map_err(unreadable)?;
        let estimate = growing.estimate().map_err(unreadable)?;
        if left.registers() != right.registers() || estimate != right.estimate() {
            return Err("dense/sparse disagree");
        }
        let standard_error = 1.04 / (REGISTER_COUNT as f64).sqrt() * count as f64;
        if estimate.abs_diff(count) as f64 > (6.0 * standard_error).ceil() {
            return Err("estimate is too far off");
        }
    }
    Ok(())
}
