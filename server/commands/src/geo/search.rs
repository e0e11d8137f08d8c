//! Finding the members within an area, to reply or to store.

use rondo_derived::geo::{Found, Point};
use rondo_shard::keys::typed;
use rondo_store::SortedSet;
use rondo_store::sorted_set::Order;

use super::query::{Details, Form, GeoQuery};
use super::values::{DistanceUnit, reply_point};
use crate::prelude::*;
use crate::sorted_set::event;
use crate::sorted_set::portable::{are_portable, propagate_result};

pub fn georadius(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    search(cx, args, reply, Form::AroundPoint, None)
}

pub fn georadiusbymember(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    search(cx, args, reply, Form::AroundMember, None)
}

pub fn geosearch(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    search(cx, args, reply, Form::ByOptions, None)
}

pub fn geosearchstore(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let destination = args.key();
    search(cx, args, reply, Form::ByOptions, Some(destination))
}

fn search<'a>(
    cx: &mut Keys,
    args: &mut Args<'a>,
    reply: &mut Reply,
    form: Form,
    destination: Option<&'a [u8]>,
) -> Result<()> {
    let (limits, is_replayed, budget) = (cx.limits(), cx.is_replayed(), cx.budget());
    let has_portable_numbers = are_portable(args.clone().rest());
    let key = args.key();
    let set = cx.read::<SortedSet>(key)?;
    let query = GeoQuery::parse(args, set, form, destination, is_replayed)?;
    let unit = query.area().map_or(DistanceUnit::METRE, |(_, unit)| unit);
    let Some(destination) = query.destination else {
        let found = find(set, &query, budget)?;
        reply.array(found.len());
        found.into_iter().for_each(|found| reply_found(found, query.details, unit, reply));
        return Ok(());
    };

    let result = cx.compute(|cx, budget| {
        let found = find(cx.existing(key).map(typed).transpose()?, &query, budget)?;
        let entry = |Found { member, score, distance_m }| {
            (member, if query.stores_distances { unit.measure(distance_m) } else { score })
        };
        Ok(SortedSet::from_entries(found.into_iter().map(entry).collect(), &limits))
    })?;
    reply.integer(result.len());
    cx.count_elements(result.len());
    // A replica could find other members, so it gets the result instead. With `COUNT`, for example,
    // they may depend on the last digit of a distance.
    if !has_portable_numbers || query.count.is_some() || query.polygon.is_some() {
        propagate_result(cx, destination, &result);
    }
    let name = if form == Form::ByOptions { "geosearchstore" } else { "georadiusstore" };
    cx.store_result(destination, result, event(name));
    Ok(())
}

fn find<'s>(
    set: Option<&'s SortedSet>,
    query: &GeoQuery,
    mut budget: Budget,
) -> Result<Vec<Found<'s>>> {
    let Some((set, (area, _))) = set.zip(query.area()) else { return Ok(Vec::new()) };
    let count = query.count.unwrap_or(usize::MAX);
    let wants_nearest = query.count.is_some() && !query.takes_any;
    let is_within = |found: &Found| {
        query
            .polygon
            .as_ref()
            .is_none_or(|polygon| polygon.contains(Point::from_score(found.score)))
    };
    let mut found: Vec<_> = area
        .search(set, || budget.allows(work::BUILD_NS))
        .filter(is_within)
        .take(if wants_nearest { usize::MAX } else { count })
        .collect();
    budget.check()?;
    match query.order.or(wants_nearest.then_some(Order::Ascending)) {
        Some(Order::Ascending) => found.sort_by(|a, b| a.distance_m.total_cmp(&b.distance_m)),
        Some(Order::Descending) => found.sort_by(|a, b| b.distance_m.total_cmp(&a.distance_m)),
        None => {}
    }
    found.truncate(count);
    Ok(found)
}

fn reply_found(found: Found, details: Details, unit: DistanceUnit, reply: &mut Reply) {
    if details.count() > 0 {
        reply.array(1 + details.count());
    }
    reply.bulk(found.member);
    if details.distance {
        unit.reply(found.distance_m, reply);
    }
    if details.score {
        reply.integer(found.score as i64);
    }
    if details.position {
        reply_point(Point::from_score(found.score), reply);
    }
}
