//! Adding positions and reading them back.

use rondo_derived::geo::Point;
use rondo_store::sorted_set::Entry;
use smallvec::SmallVec;

use super::values::{DistanceUnit, parse_point, position, reply_point};
use crate::prelude::*;
use crate::sorted_set::add::{AddOptions, add_all, propagate};

pub fn geoadd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let exclusive = AddOptions::NX | AddOptions::XX;
    let (key, options) = (args.key(), (exclusive | AddOptions::CH).take(args));
    if args.is_empty() || !args.len().is_multiple_of(3) || options.contains(exclusive) {
        return Err(Error::Syntax);
    }
    let mut entries = SmallVec::<[Entry; 8]>::new();
    while !args.is_empty() {
        let score = parse_point(args)?.score();
        entries.push((args.bytes(), score));
    }
    if add_all(cx, key, &entries, options, reply)? {
        propagate(cx, key, &entries, options);
    }
    Ok(())
}

pub fn geodist(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, from, to) = (args.key(), args.bytes(), args.bytes());
    let unit = if args.len() == 1 { DistanceUnit::parse(args)? } else { DistanceUnit::METRE };
    args.finish()?;
    let set = cx.read(key)?;
    match position(set, from).zip(position(set, to)) {
        Some((from, to)) => unit.reply(from.distance_m(to), reply),
        None => reply.null(),
    }
    Ok(())
}

pub fn geohash(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read(args.key())?;
    reply.array(args.len());
    args.rest().for_each(|member| reply.bulk_or_null(position(set, member).map(Point::geohash)));
    Ok(())
}

pub fn geopos(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read(args.key())?;
    reply.array(args.len());
    for member in args.rest() {
        match position(set, member) {
            Some(point) => reply_point(point, reply),
            None => reply.null_array(),
        }
    }
    Ok(())
}
