//! Valkey's `BYPOLYGON`, which it propagates as it was given. Only a replay may use it.

use rondo_derived::geo::{Area, Point, Shape};

use super::values::parse_point;
use crate::prelude::*;

pub struct Polygon(Vec<Point>);

impl Polygon {
    /// Reads a count, and a longitude and a latitude for each vertex.
    pub fn parse(args: &mut Args) -> Result<Polygon> {
        let count = args.integer_between(3, i32::MAX.into())?;
        (0..count).map(|_| parse_point(args)).collect::<Result<_>>().map(Polygon)
    }

    /// The bounding box to search. As in Valkey, distances are measured from the vertices' mean
    /// position.
    pub fn area(&self) -> Option<Area> {
        let corner = |pick: fn(f64, f64) -> f64| {
            let extreme =
                |coordinate: fn(Point) -> f64| self.0.iter().copied().map(coordinate).reduce(pick);
            Point::new(extreme(Point::longitude)?, extreme(Point::latitude)?)
        };
        let (south_west, north_east) = (corner(f64::min)?, corner(f64::max)?);
        let [x, y, z] = self.0.iter().fold([0.0; 3], |[x, y, z], vertex| {
            let (east, north) = (vertex.longitude().to_radians(), vertex.latitude().to_radians());
            [x + north.cos() * east.cos(), y + north.cos() * east.sin(), z + north.sin()]
        });
        let degrees = |radians: f64| radians / 1_f64.to_radians();
        let centre = Point::new(degrees(y.atan2(x)), degrees(z.atan2((x * x + y * y).sqrt())));
        let shape = Shape::Cover { south_west, north_east };
        Some(Area { centre: centre.unwrap_or(north_east), shape })
    }

    /// A point is inside if a ray going east from it crosses an odd number of edges.
    pub fn contains(&self, point: Point) -> bool {
        let (east, north) = (point.longitude(), point.latitude());
        let previous = self.0.iter().cycle().skip(self.0.len() - 1);
        let crossed = self.0.iter().zip(previous).filter(|(from, to)| {
            let (width, height) =
                (to.longitude() - from.longitude(), to.latitude() - from.latitude());
            (from.latitude() > north) != (to.latitude() > north)
                && east < width * (north - from.latitude()) / height + from.longitude()
        });
        crossed.count() % 2 == 1
    }
}
