//! The arguments of a search, in all its forms.

use rondo_derived::geo::{Area, Point, Shape};
use rondo_model::error::GeoError;
use rondo_resp::Arguments;
use rondo_store::SortedSet;
use rondo_store::sorted_set::Order;

use super::polygon::Polygon;
use super::values::{DistanceUnit, parse_box, parse_circle, parse_point, position};
use crate::common::rows::{OVERWRITE, READ};
use crate::prelude::*;

/// How a command gives its area.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `GEORADIUS`.
    AroundPoint,
    /// `GEORADIUSBYMEMBER`.
    AroundMember,
    /// `GEOSEARCH`.
    ByOptions,
}

/// What a reply gives beside each member.
#[derive(Clone, Copy, Default)]
pub struct Details {
    pub distance: bool,
    pub score: bool,
    pub position: bool,
}

impl Details {
    pub fn count(self) -> usize {
        usize::from(self.distance) + usize::from(self.score) + usize::from(self.position)
    }
}

#[derive(Default)]
pub struct GeoQuery<'a> {
    /// This is `None` if the centre is a member's position and the key is missing.
    centre: Option<Point>,
    /// Which option gave the centre: `FROMMEMBER`, or else `FROMLONLAT`.
    is_from_member: Option<bool>,
    shape: Option<(Shape, DistanceUnit)>,
    pub polygon: Option<Polygon>,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first members found will do, rather than the nearest.
    pub takes_any: bool,
    pub details: Details,
    pub destination: Option<&'a [u8]>,
    pub stores_distances: bool,
}

impl<'a> GeoQuery<'a> {
    /// Reads all that follows the key of `set`.
    pub fn parse(
        args: &mut Args<'a>,
        set: Option<&SortedSet>,
        form: Form,
        destination: Option<&'a [u8]>,
        is_replayed: bool,
    ) -> Result<Self> {
        let mut query = GeoQuery { destination, ..GeoQuery::default() };
        match form {
            Form::ByOptions => {}
            // Redis does not check the member, radius or unit if the key is missing.
            Form::AroundMember if set.is_none() => _ = args.split(3),
            Form::AroundMember => {
                (query.centre, query.shape) = (parse_member(args, set)?, Some(parse_circle(args)?));
            }
            Form::AroundPoint => {
                (query.centre, query.shape) = (Some(parse_point(args)?), Some(parse_circle(args)?));
            }
        }
        while !args.is_empty() {
            let is_taken = query.take_common_option(args)?
                || match form {
                    Form::ByOptions if is_replayed && args.flag("BYPOLYGON") => {
                        query.polygon = Some(Polygon::parse(args)?);
                        true
                    }
                    Form::ByOptions => query.take_search_option(args, set)?,
                    Form::AroundPoint | Form::AroundMember => query.take_destination(args),
                };
            if !is_taken {
                return Err(Error::Syntax);
            }
        }
        query.check(form, args.command().name)?;
        Ok(query)
    }

    /// The area and the unit that it was given in. Only a search of a missing key can lack them.
    pub fn area(&self) -> Option<(Area, DistanceUnit)> {
        if let Some(polygon) = &self.polygon {
            return Some((polygon.area()?, DistanceUnit::METRE));
        }
        let (shape, unit) = self.shape?;
        Some((Area { centre: self.centre?, shape }, unit))
    }

    fn take_common_option(&mut self, args: &mut Args) -> Result<bool> {
        if args.flag("WITHDIST") {
            self.details.distance = true;
        } else if args.flag("WITHHASH") {
            self.details.score = true;
        } else if args.flag("WITHCOORD") {
            self.details.position = true;
        } else if args.flag("ANY") {
            self.takes_any = true;
        } else if args.flag("ASC") {
            self.order = Some(Order::Ascending);
        } else if args.flag("DESC") {
            self.order = Some(Order::Descending);
        } else if args.flag("COUNT") {
            let count = usize::try_from(args.integer()?).ok().filter(|count| *count > 0);
            self.count = Some(count.ok_or(GeoError::Count)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// An option may be repeated, but not mixed with its alternative.
    fn take_search_option(&mut self, args: &mut Args, set: Option<&SortedSet>) -> Result<bool> {
        let value_count = args.len() - 1;
        let is_box = self.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
        if self.destination.is_some() && args.flag("STOREDIST") {
            self.stores_distances = true;
        } else if value_count >= 1 && self.is_from_member != Some(false) && args.flag("FROMMEMBER")
        {
            (self.centre, self.is_from_member) = (parse_member(args, set)?, Some(true));
        } else if value_count >= 2 && self.is_from_member != Some(true) && args.flag("FROMLONLAT") {
            (self.centre, self.is_from_member) = (Some(parse_point(args)?), Some(false));
        } else if value_count >= 2 && is_box != Some(true) && args.flag("BYRADIUS") {
            self.shape = Some(parse_circle(args)?);
        } else if value_count >= 3 && is_box != Some(false) && args.flag("BYBOX") {
            self.shape = Some(parse_box(args)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn take_destination(&mut self, args: &mut Args<'a>) -> bool {
        if args.len() > 1
            && args.command().flags.contains(Flags::WRITE)
            && let Some(stores_distances) = args.choice(&STORE_OPTIONS)
        {
            (self.destination, self.stores_distances) = (Some(args.key()), stores_distances);
            return true;
        }
        false
    }

    fn check(&self, form: Form, command: &'static str) -> Result<()> {
        let is_by_options = form == Form::ByOptions && self.polygon.is_none();
        let error = if self.destination.is_some() && self.details.count() > 0 {
            let subject =
                if is_by_options { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            GeoError::StoreWithDetails(subject)
        } else if is_by_options && self.is_from_member.is_none() {
            GeoError::NoCentre(command)
        } else if is_by_options && self.shape.is_none() {
            GeoError::NoShape(command)
        } else if self.takes_any && self.count.is_none() {
            GeoError::AnyWithoutCount
        } else {
            return Ok(());
        };
        Err(error.into())
    }
}

/// The two options that name a destination, and whether each stores distances as the scores.
const STORE_OPTIONS: [(&str, bool); 2] = [("STORE", false), ("STOREDIST", true)];

fn parse_member(args: &mut Args, set: Option<&SortedSet>) -> Result<Option<Point>> {
    match position(set, args.bytes()) {
        None if set.is_some() => Err(GeoError::NoSuchMember.into()),
        point => Ok(point),
    }
}

/// Finds every destination, since the last `STORE` counts and a key specification finds only the
/// first.
pub fn find_keys<'a, const OPTIONS: usize>(
    mut request: Arguments<'a>,
    visit: &mut dyn FnMut(&'a [u8], KeyFlags),
) {
    request.split_front(OPTIONS).get(1).into_iter().for_each(|key| visit(key, READ));
    while let Some(word) = request.next() {
        if STORE_OPTIONS.iter().any(|(option, _)| word.eq_ignore_ascii_case(option.as_bytes())) {
            request.next().into_iter().for_each(|key| visit(key, OVERWRITE));
        }
    }
}
