//! The geohash grid: halving the map `depth` times each way gives cells, numbered along a Z curve
//! so that all finer cells within one cell have consecutive numbers.

use std::ops::Range;

/// The depth of a score's cell. Its 52 bits fit a double exactly.
pub(super) const FULL_DEPTH: u32 = 26;

/// The degrees that one side of a grid covers, from `-limit` to `limit`.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub limit: f64,
}

pub(super) const LONGITUDE: Axis = Axis { limit: 180.0 };
/// Scores cover the square of the Web Mercator projection, which leaves out the poles.
pub(super) const LATITUDE: Axis = Axis { limit: 85.051_128_78 };

impl Axis {
    /// The upper limit itself falls one slice past the end.
    pub fn slice_of(self, degrees: f64, depth: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << depth)) as u32
    }

    pub fn extent(self, slice: u32, depth: u32) -> Range<f64> {
        let edge = |slice: f64| slice / f64::from(1 << depth) * (2.0 * self.limit) - self.limit;
        edge(f64::from(slice))..edge(f64::from(slice) + 1.0)
    }

    pub fn middle(self, slice: u32) -> f64 {
        let extent = self.extent(slice, FULL_DEPTH);
        ((extent.start + extent.end) / 2.0).clamp(-self.limit, self.limit)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    pub column: u32,
    pub row: u32,
    pub depth: u32,
}

impl Cell {
    pub fn from_number(number: u64) -> Cell {
        Cell { column: even_bits(number >> 1), row: even_bits(number), depth: FULL_DEPTH }
    }

    pub fn number(self) -> u64 {
        spread_bits(self.column) << 1 | spread_bits(self.row)
    }

    /// The scores of all points within.
    pub fn scores(self) -> Range<f64> {
        let score = |number: u64| (number << (2 * (FULL_DEPTH - self.depth))) as f64;
        score(self.number())..score(self.number() + 1)
    }

    /// The cell some steps to the east and north, wrapping round the edges of the map.
    pub fn shifted(self, east: i32, north: i32) -> Cell {
        let shift = |slice: u32, steps| match steps {
            0 => slice,
            _ => slice.wrapping_add_signed(steps) % (1 << self.depth),
        };
        Cell { column: shift(self.column, east), row: shift(self.row, north), ..self }
    }

    pub fn longitudes(self) -> Range<f64> {
        LONGITUDE.extent(self.column, self.depth)
    }

    pub fn latitudes(self) -> Range<f64> {
        LATITUDE.extent(self.row, self.depth)
    }
}

/// Runs of `width` ones and `width` zeros in turn, with ones lowest.
const fn stripes(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

/// Moves bit `i` to bit `2i`, by parting halves, then quarters, and so on.
fn spread_bits(value: u32) -> u64 {
    let part = |bits: u64, width| (bits | bits << width) & stripes(width);
    [16, 8, 4, 2, 1].into_iter().fold(value.into(), part)
}

/// Moves bit `2i` to bit `i`.
fn even_bits(value: u64) -> u32 {
    let join = |bits: u64, width: u32| (bits | bits >> width) & stripes(2 * width);
    [1, 2, 4, 8, 16].into_iter().fold(value & stripes(1), join) as u32
}
