//! Finds the members of a sorted set that lie within a circle or a box.
//!
//! The search picks a grid whose cells are about as large as the shape, so that the cell of the
//! centre and its eight neighbours cover it. Each cell is one range of scores. The choice of grid
//! and the order of the cells decide the order of an unsorted reply, so both are Redis's.

use std::f64::consts::PI;
use std::ops::Range;

use smallvec::SmallVec;

use super::Point;
use super::cell::{Cell, FULL_DEPTH};
use super::point::EARTH_RADIUS_M;
use rondo_store::sorted_set::{Order, SortedSet};

/// Half the width of the Web Mercator map.
const HALF_MAP_M: f64 = 20_037_726.37;

/// Steps east and north from the centre's cell, in the order of the search.
const NEIGHBOURHOOD: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle {
        radius_m: f64,
    },
    Box {
        width_m: f64,
        height_m: f64,
    },
    /// All that lies in the cells around two opposite corners, for the caller to narrow down.
    Cover {
        south_west: Point,
        north_east: Point,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub centre: Point,
    pub shape: Shape,
}

/// A member within an [`Area`].
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    pub member: &'a [u8],
    pub score: f64,
    /// From the centre.
    pub distance_m: f64,
}

impl Area {
    /// Does its work as it is advanced, so taking only the first few is cheap.
    /// It asks `goes_on` before it looks at each candidate.
    pub fn search(
        self,
        set: &SortedSet,
        mut goes_on: impl FnMut() -> bool,
    ) -> impl Iterator<Item = Found<'_>> {
        let candidates = self
            .covering_cells()
            .into_iter()
            .flat_map(|cell| set.range(set.ranks_by_score(cell.scores()), Order::Ascending));
        let (east_max, north_max) = self.reach();
        candidates.take_while(move |_| goes_on()).filter_map(move |(member, score)| {
            let point = Point::from_score(score);
            let east = (point.longitude() - self.centre.longitude()).abs();
            let north = (point.latitude() - self.centre.latitude()).abs();
            if north > north_max || east.min(360.0 - east) > east_max {
                return None;
            }
            Some(Found { member, score, distance_m: self.distance_if_within(point)? })
        })
    }

    /// No point within is more degrees east or north of the centre than this. The cells hold
    /// several times the shape, and this rules most of that out without trigonometry.
    fn reach(self) -> (f64, f64) {
        /// Rounding cannot rule out a point on the edge with this much to spare.
        const MARGIN_M: f64 = 1.0;
        let (east_m, north_m) = match self.shape {
            Shape::Cover { .. } => return (f64::INFINITY, f64::INFINITY),
            Shape::Circle { radius_m } => (radius_m, radius_m),
            Shape::Box { width_m, height_m } => (width_m / 2.0, height_m / 2.0),
        };
        let [east, north] = [east_m, north_m].map(|metres| (metres + MARGIN_M) / EARTH_RADIUS_M);
        // By the haversine formula, two points whose latitudes have at least the cosine `c` are an
        // angle `a` apart only if the sine of half their longitudes' difference is within `a / 2c`.
        let narrowing = (self.centre.latitude().abs().to_radians() + north).min(PI / 2.0).cos();
        let half_sine = east / 2.0 / narrowing;
        let east = if half_sine < 0.9 { 2.0 * half_sine.asin() } else { f64::INFINITY };
        (east.to_degrees(), north.to_degrees())
    }

    fn distance_if_within(self, point: Point) -> Option<f64> {
        match self.shape {
            Shape::Cover { .. } => Some(self.centre.distance_m(point)),
            Shape::Circle { radius_m } => {
                Some(self.centre.distance_m(point)).filter(|distance_m| *distance_m <= radius_m)
            }
            Shape::Box { width_m, height_m } => {
                let is_within = point.north_south_distance_m(self.centre) <= height_m / 2.0
                    && point.east_west_distance_m(self.centre) <= width_m / 2.0;
                is_within.then(|| self.centre.distance_m(point))
            }
        }
    }

    fn covering_cells(self) -> SmallVec<[Cell; 9]> {
        let (longitudes, latitudes) = self.bounds();
        let mut home = self.centre.cell(self.likely_depth());
        let falls_short = home.shifted(0, 1).latitudes().end < latitudes.end
            || home.shifted(0, -1).latitudes().start > latitudes.start
            || home.shifted(1, 0).longitudes().end < longitudes.end
            || home.shifted(-1, 0).longitudes().start > longitudes.start;
        if falls_short && home.depth > 1 {
            home = self.centre.cell(home.depth - 1);
        }

        // On the coarsest grid, the neighbours on opposite sides are the same cell.
        let is_needless = |step: i32, covered: Range<f64>, wanted: &Range<f64>| match step {
            -1 if home.depth > 1 => covered.start < wanted.start,
            1 if home.depth > 1 => covered.end > wanted.end,
            _ => false,
        };
        let mut cells: SmallVec<_> = NEIGHBOURHOOD
            .into_iter()
            .filter(|(east, _)| !is_needless(*east, home.longitudes(), &longitudes))
            .filter(|(_, north)| !is_needless(*north, home.latitudes(), &latitudes))
            .map(|(east, north)| home.shifted(east, north))
            .collect();
        cells.dedup();
        cells
    }

    /// The longitudes and latitudes that the shape spans. It is widest on the side nearer a pole.
    fn bounds(self) -> (Range<f64>, Range<f64>) {
        let (east_m, north_m) = match self.shape {
            Shape::Cover { south_west: from, north_east: to } => {
                return (from.longitude()..to.longitude(), from.latitude()..to.latitude());
            }
            Shape::Circle { radius_m } => (radius_m, radius_m),
            Shape::Box { width_m, height_m } => (width_m / 2.0, height_m / 2.0),
        };
        let degrees = |radians: f64| radians / (PI / 180.0);
        let (longitude, latitude) = (self.centre.longitude(), self.centre.latitude());
        let north = degrees(north_m / EARTH_RADIUS_M);
        let east = degrees(east_m / EARTH_RADIUS_M / (latitude.abs() + north).to_radians().cos());
        (longitude - east..longitude + east, latitude - north..latitude + north)
    }

    /// The finest grid whose cells should be wider than the shape reaches from its centre. Cells
    /// narrow towards the poles, so coarser grids serve there.
    fn likely_depth(self) -> u32 {
        let reach_m = match self.shape {
            Shape::Cover { south_west: from, north_east: to } => {
                let mixed = [(from, to), (to, from)];
                let others =
                    mixed.map(|(east, north)| Point::new(east.longitude(), north.latitude()));
                let corners = [from, to].into_iter().chain(others.into_iter().flatten());
                corners.map(|corner| self.centre.distance_m(corner)).fold(0.0, f64::max)
            }
            Shape::Circle { radius_m } => radius_m,
            Shape::Box { width_m, height_m } => width_m.hypot(height_m) / 2.0,
        };
        let is_short = |doublings: &u32| reach_m * f64::from(1 << doublings) < HALF_MAP_M;
        let doublings = (0..FULL_DEPTH + 3).take_while(is_short).count();
        let narrowings = [66.0, 80.0].iter().filter(|at| self.centre.latitude().abs() > **at);
        (doublings.saturating_sub(1 + narrowings.count()) as u32).clamp(1, FULL_DEPTH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rondo_store::Limits;

    #[test]
    fn the_cells_hold_all_that_a_full_scan_finds() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut found_count = 0;
        for _ in 0..300 {
            let (longitude, latitude) = (rng.f64() * 360.0 - 180.0, rng.f64() * 120.0 - 60.0);
            let spread = 10f64.powf(rng.f64() * 4.0 - 3.0);
            let mut set = SortedSet::default();
            for member in 0..60u8 {
                let east = (longitude + 540.0 + spread * (rng.f64() - 0.5)) % 360.0 - 180.0;
                let point = Point::new(east, latitude + spread * (rng.f64() - 0.5)).unwrap();
                set.insert(&[member], point.score(), &Limits::default());
            }
            let (width_m, height_m) = (spread * rng.f64() * 7e4, spread * rng.f64() * 7e4);
            for shape in [Shape::Circle { radius_m: width_m }, Shape::Box { width_m, height_m }] {
                let area = Area { centre: Point::new(longitude, latitude).unwrap(), shape };
                let is_within = |score| area.distance_if_within(Point::from_score(score)).is_some();
                let expected = set.iter().filter(|(_, score)| is_within(*score)).count();
                assert_eq!(area.search(&set, || true).count(), expected, "{area:?}");
                found_count += expected;
            }
        }
        assert!(found_count > 5_000);
    }
}
