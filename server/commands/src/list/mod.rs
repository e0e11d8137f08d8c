//! The list commands. This file has their rows in the command table, and the others their handlers.

mod change;
mod ends;
mod read;
mod transfer;

use std::ops::Range;

use rondo_store::list::End::{Back, Front};
use rondo_store::list::{Element, End};

use crate::common::rows::*;
use crate::prelude::*;

const ENDS: [(&str, End); 2] = [("LEFT", Front), ("RIGHT", Back)];

pub fn family() -> Family {
    let commands = [pushes(), pops(), transfers(), reads(), changes()].concat();
    Family { group: "list", categories: Categories::LIST, commands }
}

fn pushes() -> Vec<Row> {
    let push = |name, handler, since, summary| {
        writer(name, -3, handler, INSERT)
            .about(since, "key element...", summary)
            .flags(Flags::DENYOOM | Flags::FAST)
    };
    vec![
        push("lpush", ends::lpush, "1.0.0", "Adds elements at the front of a list."),
        push("rpush", ends::rpush, "1.0.0", "Adds elements at the back of a list."),
        push("lpushx", ends::lpushx, "2.2.0", "Adds elements at the front of a list that exists."),
        push("rpushx", ends::rpushx, "2.2.0", "Adds elements at the back of a list that exists."),
    ]
}

fn pops() -> Vec<Row> {
    let pop = |name, handler, summary| {
        writer(name, -2, handler, READ_AND_DELETE)
            .about("1.0.0", "key [count:int]", summary)
            .flags(Flags::FAST)
    };
    let blocking_pop = |name, handler, summary| {
        Row::new(name, -3, handler)
            .about("2.0.0", "key... timeout:double", summary)
            .flags(Flags::WRITE | Flags::BLOCKING)
            .keys(KeySpec::range(1, -2, 1, READ_AND_DELETE))
    };
    vec![
        pop("lpop", ends::lpop, "Takes elements from the front of a list.").cost(Cost::LargePop),
        pop("rpop", ends::rpop, "Takes elements from the back of a list.").cost(Cost::LargePop),
        blocking_pop("blpop", ends::blpop, "Takes the first element of a list, or waits for one.")
            .cost(Cost::Bounded),
        blocking_pop("brpop", ends::brpop, "Takes the last element of a list, or waits for one.")
            .cost(Cost::Bounded),
        Row::new("lmpop", -4, ends::lmpop)
            .about(
                "7.0.0",
                "numkeys:int key... (LEFT|RIGHT) [COUNT count:int]",
                "Takes elements from the first list that has any.",
            )
            .flags(Flags::WRITE)
            .keys(KeySpec::counted(1, READ_AND_DELETE))
            .cost(Cost::LargePop),
        Row::new("blmpop", -5, ends::blmpop)
            .about(
                "7.0.0",
                "timeout:double numkeys:int key... (LEFT|RIGHT) [COUNT count:int]",
                "Takes elements from the first list that has any, or waits for some.",
            )
            .flags(Flags::WRITE | Flags::BLOCKING)
            .keys(KeySpec::counted(2, READ_AND_DELETE))
            .cost(Cost::LargePop),
    ]
}

fn transfers() -> Vec<Row> {
    let transfer = |name, arity, handler| {
        writer(name, arity, handler, READ_AND_DELETE)
            .flags(Flags::DENYOOM)
            .keys(KeySpec::at(2, INSERT))
    };
    vec![
        transfer("lmove", 5, transfer::lmove)
            .about(
                "6.2.0",
                "source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT)",
                "Moves an element from an end of one list to an end of another.",
            )
            .cost(Cost::Bounded),
        transfer("blmove", 6, transfer::blmove)
            .flags(Flags::BLOCKING)
            .about(
                "6.2.0",
                "source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT) timeout:double",
                "Moves an element from one list to another, or waits for one.",
            )
            .cost(Cost::Bounded),
        transfer("rpoplpush", 3, transfer::rpoplpush)
            .about(
                "1.2.0",
                "source:key destination:key",
                "Moves the last element of one list to the front of another.",
            )
            .cost(Cost::Bounded),
        transfer("brpoplpush", 4, transfer::brpoplpush)
            .flags(Flags::BLOCKING)
            .about(
                "2.2.0",
                "source:key destination:key timeout:double",
                "Moves the last element of one list to the front of another, or waits for one.",
            )
            .cost(Cost::Bounded),
    ]
}

fn reads() -> Vec<Row> {
    vec![
        fact_reader("llen", 2, read::llen).about("1.0.0", "key", "Counts the elements of a list."),
        reader("lindex", 3, read::lindex)
            .about("1.0.0", "key index:int", "Reads the element at an index.")
            .cost(Cost::Bounded),
        reader("lrange", 4, read::lrange)
            .about("1.0.0", "key start:int stop:int", "Reads the elements between two indexes.")
            .cost(Cost::LargeRead),
        reader("lpos", -3, read::lpos)
            .about(
                "6.0.6",
                "key element [RANK rank:int] [COUNT num-matches:int] [MAXLEN len:int]",
                "Finds the indexes at which an element stands.",
            )
            .cost(Cost::LargeRead),
    ]
}

fn changes() -> Vec<Row> {
    vec![
        writer("linsert", 5, change::linsert, INSERT)
            .about("2.2.0", "key (BEFORE|AFTER) pivot element", "Adds an element beside another.")
            .flags(Flags::DENYOOM)
            .cost(Cost::InPlace),
        writer("lset", 4, change::lset, UPDATE)
            .about("1.0.0", "key index:int element", "Replaces the element at an index.")
            .flags(Flags::DENYOOM)
            .cost(Cost::Bounded),
        writer("lrem", 4, change::lrem, DELETE)
            .about("1.0.0", "key count:int element", "Removes elements that equal a given one.")
            .cost(Cost::InPlace),
        writer("ltrim", 4, change::ltrim, DELETE)
            .about("1.0.0", "key start:int stop:int", "Keeps the elements between two indexes.")
            .cost(Cost::Bounded),
    ]
}

const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::LIST, name)
}

/// The place that an index names, which counts from the back if it is negative.
fn place_of(index: i64, len: usize) -> Option<usize> {
    let place = if index < 0 { index + len as i64 } else { index };
    usize::try_from(place).ok().filter(|&place| place < len)
}

/// The places from `start` through `stop` that exist. Negative indexes count from the back.
pub(super) fn places_between(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_front = |index: i64| if index < 0 { index + len } else { index };
    let start = from_front(start).clamp(0, len);
    start as usize..from_front(stop).saturating_add(1).clamp(start, len) as usize
}

/// The end from which a signed count or rank starts.
fn starting_end(signed: i64) -> End {
    if signed < 0 { Back } else { Front }
}

#[inline]
fn reply_element(element: Element, reply: &mut Reply) {
    element.with_bytes(|bytes| reply.bulk(bytes));
}
