//! `SORT`: the elements of a list, set or sorted set in order, perhaps by way of other keys.

mod options;
mod order;
mod pattern;

use std::ops::Range;

use options::Options;
use rondo_model::command::{Begin, EffectiveFlags, Find};
use rondo_resp::slot::slot_of;
use rondo_resp::{Arguments, Requests};
use rondo_store::list::End;
use rondo_store::sorted_set::Order;
use rondo_store::{Content, Kind, List, Value};

use super::common::EFFECT_BATCH_LEN;
use crate::common::rows::*;
use crate::common::sampling::check_repeated_bytes;
use crate::prelude::*;

const SORT_FLAGS: Flags = Flags::WRITE.union(Flags::DENYOOM);
/// Added to each value that a `GET` finds, so that missing values also count toward the reply's
/// bound.
const VALUE_OVERHEAD_BYTES: usize = 5;

pub fn family() -> Family {
    let anywhere = |flags| KeySpec { begin: Begin::Unknown, find: Find::Unknown, flags };
    let commands = vec![
        Row::new("sort", -2, sort)
            .about(
                "1.0.0",
                "key [BY by-pattern:pattern] [LIMIT offset:int count:int] \
                 [GET get-pattern:pattern]... [ASC|DESC] [ALPHA] [STORE destination:key]",
                "Sorts the elements of a list, set or sorted set, and reads or stores them.",
            )
            .flags(SORT_FLAGS)
            .keys(KeySpec::at(1, READ))
            .keys(anywhere(READ))
            .keys(anywhere(OVERWRITE))
            .key_finder(find_keys)
            .route(Route::Inspected(|request| inspect(request, SORT_FLAGS)))
            .cost(Cost::LargeWrite),
        reader("sort_ro", -2, sort)
            .about(
                "7.0.0",
                "key [BY by-pattern:pattern] [LIMIT offset:int count:int] \
                 [GET get-pattern:pattern]... [ASC|DESC] [ALPHA]",
                "Reads the elements of a list, set or sorted set in order.",
            )
            .keys(anywhere(READ))
            .route(Route::Inspected(|request| inspect(request, Flags::READONLY)))
            .cost(Cost::LargeRead),
    ];
    let types = Categories::SET | Categories::SORTEDSET | Categories::LIST;
    Family { group: "generic", categories: types | Categories::DANGEROUS, commands }
}

fn find_keys<'a>(mut request: Arguments<'a>, visit: &mut dyn FnMut(&'a [u8], KeyFlags)) {
    request.split_front(2).skip(1).for_each(|key| visit(key, READ));
    options::destination(request).into_iter().for_each(|key| visit(key, OVERWRITE));
}

fn inspect(mut request: Arguments, flags: Flags) -> EffectiveFlags {
    request.split_front(2);
    EffectiveFlags { keeps_to_its_keys: !options::reads_other_keys(request), flags }
}

fn sort(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let may_read_all_keys = cx.may_read_all_keys(args);
    let key = args.key();
    let slot = (cx.slot_map().is_some() && !cx.is_replayed()).then(|| slot_of(key));
    let options = Options::parse(args, may_read_all_keys, slot)?;
    let Some(destination) = options.destination else {
        let (elements, kind) = read_elements(cx, key, &options, cx.budget())?;
        let (ordered, _) = order::arrange(cx, elements.all(), kind, &options)?;
        reply.array(ordered.len() * options.gets.len().max(1));
        return project(cx, &ordered, &options, |value| reply.bulk_or_null(value));
    };
    let (list, is_portable) = cx.compute(|cx, budget| {
        let (elements, kind) = read_elements(cx, key, &options, budget)?;
        let (ordered, is_portable) = order::arrange(cx, elements.all(), kind, &options)?;
        let (mut list, limits) = (List::default(), cx.limits());
        let push = |value: Option<&[u8]>| list.push(End::Back, value.unwrap_or(b""), &limits);
        project(cx, &ordered, &options, push)?;
        Ok((list, is_portable))
    })?;
    reply.integer(list.len());
    cx.count_elements(list.len());
    if !is_portable {
        propagate_result(cx, destination, &list);
    }
    cx.store_result(destination, list, Event::new(EventClasses::LIST, "sortstore"));
    Ok(())
}

fn propagate_result(cx: &mut Keys, key: &[u8], list: &List) {
    if cx.existing(key).is_some() {
        cx.effect(|effect| _ = effect.arg("DEL").arg(key));
    }
    for start in (0..list.len()).step_by(EFFECT_BATCH_LEN) {
        cx.effect(|effect| {
            effect.arg("RPUSH").arg(key);
            for element in list.walk(End::Front, start, EFFECT_BATCH_LEN) {
                element.with_bytes(|bytes| _ = effect.arg(bytes));
            }
        });
    }
}

/// Copies the elements, so that other keys can be read meanwhile. Where the collection's own order
/// is kept, this copies only those within the limit.
fn read_elements(
    cx: &mut Keys,
    key: &[u8],
    options: &Options,
    budget: Budget,
) -> Result<(Requests, Kind)> {
    // Off the shard, the keys that a pattern names could not be read.
    let has_patterns = options.by.is_some() || !options.gets.is_empty();
    let budget = if has_patterns { Budget::UNLIMITED } else { budget };
    let mut elements = Requests::default();
    let Some(content) = cx.lookup(key).map(|entry| entry.content()) else {
        return Ok((elements, Kind::List));
    };
    let wanted = |len: usize| -> Range<usize> {
        match options.window(len) {
            _ if options.is_sorted() => 0..len,
            window if options.is_descending => len - window.end..len - window.start,
            window => window,
        }
    };
    match content {
        Content::Value(Value::List(list)) => {
            budget.spend(work::of_whole(list, list.len(), work::BUILD_NS))?;
            let range = list.range(wanted(list.len()));
            range.for_each(|element| element.with_bytes(|bytes| elements.push(bytes)));
        }
        Content::Value(Value::SortedSet(set)) => {
            budget.spend(work::of_whole(set, set.len(), work::BUILD_NS))?;
            let range = set.range(wanted(set.len()), Order::Ascending);
            elements.extend(range.map(|(member, _)| member));
        }
        Content::Value(Value::Set(set)) => {
            budget.spend(work::of_whole(set, set.len(), work::BUILD_NS))?;
            elements.extend(set.iter());
        }
        _ => return Err(Error::WrongType),
    }
    Ok((elements, content.kind()))
}

/// Calls `emit` with each element, or with what each `GET` pattern finds for it.
fn project(
    cx: &mut Keys,
    elements: &[&[u8]],
    options: &Options,
    mut emit: impl FnMut(Option<&[u8]>),
) -> Result<()> {
    let mut byte_count = 0;
    for element in elements {
        if options.gets.is_empty() {
            emit(Some(element));
        }
        for pattern in &options.gets {
            let value = pattern.find(cx, element);
            byte_count += VALUE_OVERHEAD_BYTES + value.as_deref().map_or(0, <[u8]>::len);
            check_repeated_bytes(byte_count)?;
            emit(value.as_deref());
        }
    }
    Ok(())
}
