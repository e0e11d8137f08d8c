//! Positions, distances and shapes, as arguments and in replies.

use rondo_derived::geo::{Point, Shape};
use rondo_model::error::GeoError;
use rondo_resp::number::parse_f64;
use rondo_store::SortedSet;

use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct DistanceUnit {
    length_m: f64,
}

impl DistanceUnit {
    pub const METRE: DistanceUnit = DistanceUnit { length_m: 1.0 };

    pub fn parse(args: &mut Args) -> Result<DistanceUnit> {
        let length_m = args.choice(&[("M", 1.0), ("KM", 1000.0), ("FT", 0.3048), ("MI", 1609.34)]);
        Ok(DistanceUnit { length_m: length_m.ok_or(GeoError::Unit)? })
    }

    pub fn measure(self, distance_m: f64) -> f64 {
        distance_m / self.length_m
    }

    /// Replies a distance with four decimals, and as a string even in RESP3, as Redis does.
    pub fn reply(self, distance_m: f64, reply: &mut Reply) {
        let scaled = (self.measure(distance_m) * 10_000.0).round_ties_even() as u64;
        reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
    }
}

pub fn parse_point(args: &mut Args) -> Result<Point> {
    let (longitude, latitude) = (args.double()?, args.double()?);
    Ok(Point::new(longitude, latitude).ok_or(GeoError::OffTheMap { longitude, latitude })?)
}

pub fn parse_circle(args: &mut Args) -> Result<(Shape, DistanceUnit)> {
    let radius = parse_length(args, "radius")?;
    if radius < 0.0 {
        return Err(GeoError::Negative("radius").into());
    }
    let unit = DistanceUnit::parse(args)?;
    Ok((Shape::Circle { radius_m: radius * unit.length_m }, unit))
}

pub fn parse_box(args: &mut Args) -> Result<(Shape, DistanceUnit)> {
    let (width, height) = (parse_length(args, "width")?, parse_length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(GeoError::Negative("height or width").into());
    }
    let unit = DistanceUnit::parse(args)?;
    Ok((Shape::Box { width_m: width * unit.length_m, height_m: height * unit.length_m }, unit))
}

fn parse_length(args: &mut Args, name: &'static str) -> Result<f64> {
    Ok(parse_f64(args.bytes()).ok_or(GeoError::NotNumeric(name))?)
}

pub fn position(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(Point::from_score)
}

pub fn reply_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    reply.double(point.longitude());
    reply.double(point.latitude());
}
