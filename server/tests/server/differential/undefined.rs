//! Compares the commands that pick at random, or whose result depends on a table's order. Each
//! takes several calls, so none goes in a pipeline, a transaction or a script.

use std::collections::BTreeSet;

use super::comparison::{Comparison, Outcome};
use super::replies::agree;
use super::request::Request;
use super::vocabulary::FAR_FUTURE_S;
use crate::support::*;

type Check = fn(&mut Comparison, Request) -> Outcome;

/// How to compare the request, if its replies cannot simply be set side by side.
pub fn special_check(request: &Request) -> Option<Check> {
    let name = request.command.name;
    match name {
        "scan" | "sscan" | "hscan" | "zscan" => Some(whole_scan),
        "srandmember" | "hrandfield" | "zrandmember" | "randomkey" => Some(sample),
        "spop" => Some(random_removal),
        "xadd" if request.has("*") => Some(automatic_id),
        _ if has_own_events(request) => {
            Some(|comparison, request| comparison.call(request).map(drop))
        }
        "sort" | "sort_ro" if request.after("BY").any(|by| !by.contains(&b'*')) => Some(unsorted),
        _ if name.contains("lex") || request.has("BYLEX") => Some(range_by_name),
        _ => None,
    }
}

/// The check of `SPOP` makes changes of its own. A `BITFIELD` that overflows may still lengthen
/// the string, which Rondo reports as a change and Redis does not.
pub fn has_own_events(request: &Request) -> bool {
    request.command.name == "spop" || request.command.name == "bitfield" && request.has("FAIL")
}

/// Follows each server's own cursors to the end.
fn whole_scan(comparison: &mut Comparison, request: Request) -> Outcome {
    let expected = scan_to_end(&mut comparison.oracle, &request);
    comparison.record(&request, &expected);
    for index in 0..comparison.subjects.len() {
        let actual = scan_to_end(&mut comparison.subjects[index], &request);
        let is_same = agree(&request, &expected, &actual);
        comparison.require(is_same, &request, index, &expected, &actual)?;
    }
    Ok(())
}

fn scan_to_end(client: &mut Client, request: &Request) -> Frame {
    let name = request.command.name;
    let has_values = name == "zscan" || name == "hscan" && !request.has("NOVALUES");
    let mut words = request.words.clone();
    let mut found = BTreeSet::new();
    loop {
        let reply = client.call_args(&words);
        let Frame::Array(page) = &reply else { return reply };
        found.extend(elements(&page[1], has_values));
        if page[0].bytes() == b"0" {
            return Frame::Array(found.into_iter().flatten().collect());
        }
        words[if name == "scan" { 1 } else { 2 }] = page[0].bytes().into();
    }
}

/// A subject must pick as many as the oracle does, from what it holds, and repeat none unasked.
fn sample(comparison: &mut Comparison, request: Request) -> Outcome {
    let has_values = request.has("WITHVALUES") || request.has("WITHSCORES");
    let may_repeat = request.words.get(2).is_some_and(|count| count.starts_with(b"-"));
    let expected = comparison.oracle.call_args(&request.words);
    comparison.record(&request, &expected);
    for index in 0..comparison.subjects.len() {
        let subject = &mut comparison.subjects[index];
        let actual = subject.call_args(&request.words);
        let is_sound = expected == actual
            || is_alike(&expected, &actual) && {
                let all = elements(&subject.call_args(&population(&request).words), has_values);
                let picks = elements(&actual, has_values);
                picks.iter().all(|pick| all.contains(pick))
                    && (may_repeat || BTreeSet::from_iter(&picks).len() == picks.len())
            };
        comparison.require(is_sound, &request, index, &expected, &actual)?;
    }
    Ok(())
}

/// The request for all that a valid `request` picks from.
fn population(request: &Request) -> Request {
    let Some(key) = request.words.get(1) else { return Request::new("keys", &[b"*"]) };
    let mut all = Request::new(request.command.name, &[key, b"1000000"]);
    all.words.extend(request.words.get(3).cloned());
    all
}

/// After `SPOP`, each subject trades the members that it removed for those that the oracle did.
fn random_removal(comparison: &mut Comparison, request: Request) -> Outcome {
    let expected = comparison.oracle.call_args(&request.words);
    comparison.record(&request, &expected);
    for index in 0..comparison.subjects.len() {
        let subject = &mut comparison.subjects[index];
        let actual = subject.call_args(&request.words);
        let mut changes_all = |name, members: &Frame| {
            let members = elements(members, false).concat();
            let mut change = Request::new(name, &[&request.words[1]]);
            change.words.extend(members.iter().map(|member| member.bytes().into()));
            subject.call_args(&change.words) == Frame::Integer(members.len() as i64)
        };
        let is_sound = expected.clone().sorted() == actual.clone().sorted()
            || is_alike(&expected, &actual)
                && changes_all("sadd", &actual)
                && changes_all("srem", &expected);
        comparison.require(is_sound, &request, index, &expected, &actual)?;
    }
    Ok(())
}

/// The id comes from the clock, unless the stream is ahead of it.
fn automatic_id(comparison: &mut Comparison, request: Request) -> Outcome {
    let info = comparison.call(Request::new("xinfo|stream", &[&request.words[1]]))?;
    if !matches!(info, Frame::Error(_)) {
        let last_id = info.field("last-generated-id").text();
        let last_ms: u64 = last_id.split_once('-').unwrap().0.parse().unwrap();
        if last_ms >= FAR_FUTURE_S as u64 * 1000 {
            comparison.call(request)?;
        }
    }
    Ok(())
}

/// A set has no order for `SORT` to keep.
fn unsorted(comparison: &mut Comparison, request: Request) -> Outcome {
    if comparison.call(Request::new("type", &[&request.words[1]]))?.text() != "set" {
        comparison.call(request)?;
    }
    Ok(())
}

/// The result is defined only if all scores are equal.
fn range_by_name(comparison: &mut Comparison, request: Request) -> Outcome {
    let source = request.keys().last().cloned().unwrap_or_default();
    let members = comparison.call(Request::new("zrange", &[&source]).and("0 -1 WITHSCORES"))?;
    let scores = elements(&members, true).into_iter().filter_map(|pair| pair.get(1).cloned());
    if BTreeSet::from_iter(scores).len() <= 1 {
        comparison.call(request)?;
    }
    Ok(())
}

/// Whether both are a pick, or the same kind of list with as many picks.
fn is_alike(expected: &Frame, actual: &Frame) -> bool {
    match (expected, actual) {
        (Frame::Bulk(_), Frame::Bulk(_)) => true,
        (Frame::Array(left), Frame::Array(right)) | (Frame::Set(left), Frame::Set(right)) => {
            left.len() == right.len()
        }
        _ => false,
    }
}

/// Each element with its value, which RESP3 may nest and RESP2 does not.
fn elements(reply: &Frame, has_values: bool) -> Vec<Vec<Frame>> {
    match reply {
        Frame::Array(items) if matches!(items.first(), Some(Frame::Array(_))) => {
            items.iter().map(|pair| pair.items().into()).collect()
        }
        Frame::Array(items) | Frame::Set(items) => {
            items.chunks(1 + usize::from(has_values)).map(Vec::from).collect()
        }
        single => vec![vec![single.clone()]],
    }
}
