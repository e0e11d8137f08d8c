//! Decides whether two replies to a request say the same.

use super::request::Request;
use super::vocabulary::{FAR_FUTURE_S, TIME_STEP_S};
use crate::support::*;

/// How far the two servers' clocks may be apart when they run the same command.
const SLACK_S: u64 = TIME_STEP_S as u64 / 10;
/// Longer whole numbers may be written with an exponent.
const LONGEST_PLAIN_NUMBER: usize = 15;

pub fn agree(request: &Request, expected: &Frame, actual: &Frame) -> bool {
    if expected == actual {
        return true;
    }
    let [(expected, expected_times), (actual, actual_times)] =
        [expected, actual].map(|reply| canonical(request, reply.clone()));
    let is_in_seconds =
        matches!(request.command.name, "ttl" | "httl" | "expiretime" | "hexpiretime");
    let slack = if is_in_seconds { SLACK_S } else { SLACK_S * 1000 };
    let mut times = expected_times.iter().zip(&actual_times);
    expected == actual && times.all(|(left, right)| left.abs_diff(*right) <= slack)
}

/// The reply with its undefined order settled, and the readings of the clock taken out of it.
fn canonical(request: &Request, mut reply: Frame) -> (Frame, Vec<i64>) {
    let command = request.command;
    if matches!(command.group, "sorted-set" | "geo") {
        visit(&mut reply, &mut shorten_number);
    }
    if command.group == "stream" {
        visit(&mut reply, &mut drop_tree_sizes);
    }
    // Rondo names a string's encoding after its content, and Redis after the command that made it.
    if command.name == "object|encoding" && matches!(&*reply.to_string(), "int" | "embstr") {
        reply = Frame::Bulk("raw".into());
    }
    let is_unordered = command.tips.contains("nondeterministic_output_order")
        || matches!(command.name, "pubsub|channels" | "pubsub|shardchannels");
    if is_unordered {
        sort(&mut reply, if command.name == "hgetall" { 2 } else { 1 });
    }
    let mut times = Vec::new();
    take_times(request, &mut reply, &mut |frame| {
        // Negative numbers are codes, such as that for no deadline.
        if let Frame::Integer(time @ 0..) = frame {
            times.push(std::mem::take(time));
        }
    });
    (reply, times)
}

fn take_times(request: &Request, reply: &mut Frame, take: &mut impl FnMut(&mut Frame)) {
    let name = request.command.name;
    let far_future = if name.contains("pexpiretime") { FAR_FUTURE_S * 1000 } else { FAR_FUTURE_S };
    visit(reply, &mut |frame| match (name, frame) {
        ("ttl" | "pttl" | "httl" | "hpttl", frame) => take(frame),
        (_, frame @ Frame::Integer(_))
            if name.ends_with("expiretime") && frame.integer() < far_future =>
        {
            take(frame)
        }
        ("xpending" | "xreadgroup" | "xinfo|stream" | "xinfo|consumers", frame) => {
            // A pending entry ends with a time and a number of deliveries.
            if let Frame::Array(items) = frame
                && let [Frame::Bulk(id), .., time, Frame::Integer(_)] = items.as_mut_slice()
                && id.first().is_some_and(u8::is_ascii_digit)
            {
                take(time);
            }
            fields(frame, &["idle", "inactive", "seen-time", "active-time"]).for_each(&mut *take);
        }
        _ => {}
    });
}

/// Redis's digits for a double are not always the fewest.
fn shorten_number(frame: &mut Frame) {
    let shortest = |text: &[u8]| {
        let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
        let is_plain = text.len() <= LONGEST_PLAIN_NUMBER && text.iter().all(u8::is_ascii_digit);
        (!is_plain).then(|| format!("{number:e}"))
    };
    match frame {
        Frame::Bulk(text) => *text = shortest(text).map_or(text.clone(), String::into_bytes),
        Frame::Double(text) => *text = shortest(text.as_bytes()).unwrap_or(text.clone()),
        _ => {}
    }
}

/// Rondo has no radix tree.
fn drop_tree_sizes(frame: &mut Frame) {
    fields(frame, &["radix-tree-keys", "radix-tree-nodes"]).for_each(|size| *size = Frame::Null);
}

/// The values under these names, in a map or in RESP2's flat form of one.
fn fields<'a>(frame: &'a mut Frame, names: &'a [&str]) -> impl Iterator<Item = &'a mut Frame> {
    let pairs: Vec<_> = match frame {
        Frame::Map(pairs) => pairs.iter_mut().map(|(name, value)| (name, value)).collect(),
        Frame::Array(items) => {
            items.as_chunks_mut().0.iter_mut().map(|[name, value]| (name, value)).collect()
        }
        _ => Vec::new(),
    };
    let is_named = |name: &Frame| names.iter().any(|&wanted| *name == Frame::Bulk(wanted.into()));
    pairs.into_iter().filter(move |(name, _)| is_named(name)).map(|(_, value)| value)
}

/// Shows `visitor` the frame and all that it holds.
fn visit(frame: &mut Frame, visitor: &mut impl FnMut(&mut Frame)) {
    visitor(frame);
    match frame {
        Frame::Array(items) | Frame::Set(items) => {
            items.iter_mut().for_each(|item| visit(item, visitor));
        }
        Frame::Map(pairs) => pairs.iter_mut().for_each(|(_, value)| visit(value, visitor)),
        _ => {}
    }
}

/// Sorts elements that are `width` frames each in a flat array.
fn sort(reply: &mut Frame, width: usize) {
    match reply {
        Frame::Array(items) | Frame::Set(items) => {
            let mut elements = Vec::from_iter(items.chunks(width));
            elements.sort();
            *items = elements.concat();
        }
        Frame::Map(pairs) => pairs.sort(),
        _ => {}
    }
}

#[test]
fn only_what_is_undefined_may_differ() {
    let array = |line: &str| Frame::Array(line.split(' ').map(|w| Frame::Bulk(w.into())).collect());
    let far_ms = FAR_FUTURE_S * 1000;
    let cases = [
        ("smembers", array("a b"), array("b a"), true),
        ("lrange", array("a b"), array("b a"), false),
        ("hgetall", array("a 1 b 2"), array("b 2 a 1"), true),
        ("hgetall", array("a 1 b 2"), array("a 2 b 1"), false),
        ("zmscore", array("0.30000000000000004"), array("0.30000000000000005"), true),
        ("zmscore", array("0.30000000000000004"), array("0.3"), false),
        ("zscan", array("2.0699999999999998"), array("2.07"), true),
        ("ttl", Frame::Integer(5000), Frame::Integer(4999), true),
        ("ttl", Frame::Integer(5000), Frame::Integer(6000), false),
        ("ttl", Frame::Integer(-1), Frame::Integer(-2), false),
        ("pexpiretime", Frame::Integer(far_ms), Frame::Integer(far_ms + 1), false),
    ];
    for (name, expected, actual, is_same) in cases {
        assert_eq!(agree(&Request::new(name, &[]), &expected, &actual), is_same, "{name} {actual}");
    }
}
