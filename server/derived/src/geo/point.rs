//! A position: its score, its geohash text and its distance from another.

use std::array;

use super::cell::{Axis, Cell, FULL_DEPTH, LATITUDE, LONGITUDE};

/// The radius of the sphere that stands for the Earth.
pub(super) const EARTH_RADIUS_M: f64 = 6_372_797.560_856;

/// Degrees east and north, within the map that scores cover.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    longitude: f64,
    latitude: f64,
}

impl Point {
    /// `None` if the position is off the map.
    pub fn new(longitude: f64, latitude: f64) -> Option<Point> {
        (longitude.abs() <= LONGITUDE.limit && latitude.abs() <= LATITUDE.limit)
            .then_some(Point { longitude, latitude })
    }

    /// The middle of the cell that a score names. Any score gives some point.
    #[inline]
    pub fn from_score(score: f64) -> Point {
        // Only a score that no position has needs the wide conversion, which is slow.
        let number = match score as i64 {
            i64::MIN | i64::MAX => Some(score as i128).filter(|wide| *wide <= u64::MAX.into()),
            narrow => Some(narrow.into()),
        };
        let cell = Cell::from_number(number.unwrap_or(0) as u64);
        Point { longitude: LONGITUDE.middle(cell.column), latitude: LATITUDE.middle(cell.row) }
    }

    pub fn longitude(self) -> f64 {
        self.longitude
    }

    pub fn latitude(self) -> f64 {
        self.latitude
    }

    pub fn score(self) -> f64 {
        self.cell(FULL_DEPTH).number() as f64
    }

    /// The standard geohash, whose grid reaches the poles. A score has bits for ten characters,
    /// and the eleventh is always `0`.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = Axis { limit: 90.0 }.slice_of(self.latitude, FULL_DEPTH);
        let bits = Cell { row, ..self.cell(FULL_DEPTH) }.number() >> 2 << 5;
        array::from_fn(|index| ALPHABET[(bits >> (50 - 5 * index)) as usize % 32])
    }

    /// The great-circle distance, by the haversine formula.
    pub fn distance_m(self, other: Point) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.north_south_distance_m(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let narrowing = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let haversine = along * along + narrowing * across * across;
        2.0 * EARTH_RADIUS_M * haversine.sqrt().min(1.0).asin()
    }

    pub(super) fn north_south_distance_m(self, other: Point) -> f64 {
        EARTH_RADIUS_M * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }

    /// The distance to the meridian of `other`, measured at this point's latitude.
    pub(super) fn east_west_distance_m(self, other: Point) -> f64 {
        self.distance_m(Point { longitude: other.longitude, ..self })
    }

    pub(super) fn cell(self, depth: u32) -> Cell {
        let column = LONGITUDE.slice_of(self.longitude, depth);
        Cell { column, row: LATITUDE.slice_of(self.latitude, depth), depth }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_coordinates_and_geohashes_are_those_of_redis() {
        let places = [
            (
                (0.0, 0.0),
                3377699720527872.0,
                (2.682209014892578e-6, 1.2673605809254695e-6),
                "s0000000000",
            ),
            (
                (13.361389, 38.115556),
                3479099956230698.0,
                (13.361389338970184, 38.1155563954963),
                "sqc8b49rny0",
            ),
            ((180.0, 85.05112878), 13510798882111488.0, (180.0, 85.05112878), "bp05b5048p0"),
        ];
        for ((longitude, latitude), score, stored, geohash) in places {
            assert_eq!(Point::new(longitude, latitude).unwrap().score(), score);
            let point = Point::from_score(score);
            assert_eq!((point.longitude, point.latitude), stored);
            assert_eq!(point.geohash(), geohash.as_bytes());
        }
    }

    #[test]
    fn the_poles_are_off_the_map() {
        assert_eq!(Point::new(0.0, 85.06), None);
        assert_eq!(Point::new(-180.1, 0.0), None);
    }
}
