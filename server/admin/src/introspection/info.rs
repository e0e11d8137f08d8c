//! A row as `COMMAND INFO` shows it.

use rondo_model::command::{Begin, Find};

use crate::prelude::*;

pub fn describe(command: &Command, reply: &mut Reply) {
    let (range, is_movable) = key_range(command);
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity);
    let flags = (command.flags & Flags::PUBLIC).iter_names().map(|(name, _)| name.to_lowercase());
    statuses(flags.chain(is_movable.then(|| "movablekeys".to_owned())), reply);
    range.into_iter().for_each(|number| reply.integer(number));
    let categories = command.categories.iter_names();
    statuses(categories.map(|(name, _)| format!("@{}", name.to_lowercase())), reply);
    reply.set(command.tips.split_whitespace().count());
    command.tips.split_whitespace().for_each(|tip| reply.bulk(tip));
    reply.set(command.keys.len());
    command.keys.iter().for_each(|spec| key_spec(spec, reply));
    match command.subcommands.len() {
        0 => reply.set(0),
        len => reply.array(len),
    }
    command.subcommands().for_each(|subcommand| describe(subcommand, reply));
}

/// The first key, the last and the step, for clients that do not read specifications; and whether
/// there are keys outside that range.
fn key_range(command: &Command) -> ([isize; 3], bool) {
    let (mut range, mut is_movable) = (None::<[isize; 3]>, false);
    for spec in &command.keys {
        is_movable |= spec.flags.contains(KeyFlags::INCOMPLETE);
        let (Begin::Index(first), Find::Range { last, step, .. }) = (spec.begin, spec.find) else {
            is_movable = true;
            continue;
        };
        let first = first as isize;
        let last = if last < 0 { last } else { first + last };
        match &mut range {
            None => range = Some([first, last, step as isize]),
            Some([_, end, 1]) if step == 1 && first == *end + 1 => *end = last,
            Some(_) => is_movable = true,
        }
    }
    (range.unwrap_or_default(), is_movable)
}

fn key_spec(spec: &KeySpec, reply: &mut Reply) {
    reply.map(3);
    key_flags(spec.flags, reply.field("flags"));
    reply.bulk("begin_search");
    match spec.begin {
        Begin::Index(index) => method("index", None, &[("index", index as isize)], reply),
        Begin::Keyword(word, from) => method("keyword", Some(word), &[("startfrom", from)], reply),
        Begin::Unknown => method("unknown", None, &[], reply),
    }
    reply.bulk("find_keys");
    match spec.find {
        Find::Range { last, step, limit } => {
            let numbers =
                [("lastkey", last), ("keystep", step as isize), ("limit", limit as isize)];
            method("range", None, &numbers, reply);
        }
        Find::Counted { step } => {
            let numbers = [("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)];
            method("keynum", None, &numbers, reply);
        }
        Find::Unknown => method("unknown", None, &[], reply),
    }
}

fn method(kind: &str, keyword: Option<&str>, numbers: &[(&str, isize)], reply: &mut Reply) {
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|text| reply.bulk(text));
    reply.map(usize::from(keyword.is_some()) + numbers.len());
    keyword.iter().flat_map(|word| ["keyword", word]).for_each(|text| reply.bulk(text));
    for (name, number) in numbers {
        reply.field(name).integer(*number);
    }
}

pub fn key_flags(flags: KeyFlags, reply: &mut Reply) {
    let modes = KeyFlags::RO | KeyFlags::RW | KeyFlags::OW | KeyFlags::RM;
    let spell = |(name, flag): (&str, KeyFlags)| {
        if modes.contains(flag) { name.to_owned() } else { name.to_lowercase() }
    };
    statuses(flags.iter_names().map(spell), reply);
}

pub fn statuses(names: impl IntoIterator<Item: AsRef<[u8]>>, reply: &mut Reply) {
    let names = Vec::from_iter(names);
    reply.set(names.len());
    names.iter().for_each(|name| reply.status(name));
}
