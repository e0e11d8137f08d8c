//! Sets.

mod algebra;
mod members;
mod random;

use rondo_store::Set;
use rondo_store::set::Member;

use crate::common::sampling::random_members;
use crate::prelude::*;

const READ: KeyFlags = KeyFlags::RO.union(KeyFlags::ACCESS);
const INSERT: KeyFlags = KeyFlags::RW.union(KeyFlags::INSERT);
const DELETE: KeyFlags = KeyFlags::RW.union(KeyFlags::DELETE);

pub fn family() -> Family {
    let commands = [changes(), reads(), combinations()].concat();
    Family { group: "set", categories: Categories::SET, commands }
}

fn changes() -> Vec<Row> {
    vec![
        Row::new("sadd", -3, members::sadd)
            .about("1.0.0", "key member...", "Adds members to a set.")
            .flags(Flags::WRITE | Flags::DENYOOM | Flags::FAST)
            .keys(KeySpec::at(1, INSERT)),
        Row::new("srem", -3, members::srem)
            .about("1.0.0", "key member...", "Removes members from a set.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETE)),
        Row::new("smove", 4, members::smove)
            .about("1.0.0", "source:key destination:key member", "Moves a member to another set.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETE | KeyFlags::ACCESS))
            .keys(KeySpec::at(2, INSERT)),
        Row::new("spop", -2, random::spop)
            .about("1.0.0", "key [count:int]", "Takes random members from a set.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETE | KeyFlags::ACCESS))
            .tips("nondeterministic_output"),
    ]
}

fn reads() -> Vec<Row> {
    vec![
        Row::new("scard", 2, members::scard)
            .about("1.0.0", "key", "Counts the members of a set.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::at(1, KeyFlags::RO)),
        Row::new("sismember", 3, members::sismember)
            .about("1.0.0", "key member", "Tells whether a set has a member.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::at(1, KeyFlags::RO)),
        Row::new("smismember", -3, members::smismember)
            .about("6.2.0", "key member...", "Tells for each member whether a set has it.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::at(1, READ)),
        Row::new("smembers", 2, members::smembers)
            .about("1.0.0", "key", "Reads all members of a set.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READ))
            .tips("nondeterministic_output_order"),
        Row::new("srandmember", -2, random_members::<Set>)
            .about("1.0.0", "key [count:int]", "Reads random members of a set.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READ))
            .tips("nondeterministic_output"),
        Row::new("sscan", -3, members::sscan)
            .about(
                "2.8.0",
                "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
                "Reads the members of a set, some at a time.",
            )
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READ))
            .tips("nondeterministic_output"),
    ]
}

fn combinations() -> Vec<Row> {
    let read = |name, handler, summary| {
        Row::new(name, -2, handler)
            .about("1.0.0", "key...", summary)
            .flags(Flags::READONLY)
            .keys(KeySpec::from(1, READ))
            .tips("nondeterministic_output_order")
    };
    let store = |name, handler, summary| {
        Row::new(name, -3, handler)
            .about("1.0.0", "destination:key key...", summary)
            .flags(Flags::WRITE | Flags::DENYOOM)
            .keys(KeySpec::at(1, KeyFlags::OW | KeyFlags::UPDATE))
            .keys(KeySpec::from(2, READ))
    };
    vec![
        read("sinter", algebra::sinter, "Reads the members that all the sets have."),
        read("sunion", algebra::sunion, "Reads the members that any of the sets has."),
        read("sdiff", algebra::sdiff, "Reads the members that only the first set has."),
        store("sinterstore", algebra::sinterstore, "Stores the members that all the sets have."),
        store("sunionstore", algebra::sunionstore, "Stores the members that any of the sets has."),
        store("sdiffstore", algebra::sdiffstore, "Stores the members that only the first set has."),
        Row::new("sintercard", -3, algebra::sintercard)
            .about(
                "7.0.0",
                "numkeys:int key... [LIMIT limit:int]",
                "Counts the members that all the sets have.",
            )
            .flags(Flags::READONLY)
            .keys(KeySpec::counted(1, READ)),
    ]
}

const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::SET, name)
}

fn reply_members<'a>(len: usize, members: impl Iterator<Item = Member<'a>>, reply: &mut Reply) {
    reply.set(len);
    members.for_each(|member| reply.bulk(member));
}
