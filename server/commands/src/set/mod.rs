//! The set commands. This file has their rows in the command table, and the others their handlers.

mod algebra;
mod members;
mod random;

use rondo_store::Set;
use rondo_store::set::Member;

use crate::common::rows::*;
use crate::common::sampling::random_members;
use crate::prelude::*;

pub fn family() -> Family {
    let commands = [changes(), reads(), combinations()].concat();
    Family { group: "set", categories: Categories::SET, commands }
}

fn changes() -> Vec<Row> {
    vec![
        writer("sadd", -3, members::sadd, INSERT)
            .about("1.0.0", "key member...", "Adds members to a set.")
            .flags(Flags::DENYOOM | Flags::FAST),
        writer("srem", -3, members::srem, DELETE)
            .about("1.0.0", "key member...", "Removes members from a set.")
            .flags(Flags::FAST),
        writer("smove", 4, members::smove, READ_AND_DELETE)
            .about("1.0.0", "source:key destination:key member", "Moves a member to another set.")
            .flags(Flags::FAST)
            .keys(KeySpec::at(2, INSERT)),
        writer("spop", -2, random::spop, READ_AND_DELETE)
            .about("1.0.0", "key [count:int]", "Takes random members from a set.")
            .flags(Flags::FAST)
            .tips("nondeterministic_output")
            .cost(Cost::LargePop),
    ]
}

fn reads() -> Vec<Row> {
    vec![
        fact_reader("scard", 2, members::scard).about(
            "1.0.0",
            "key",
            "Counts the members of a set.",
        ),
        fact_reader("sismember", 3, members::sismember).about(
            "1.0.0",
            "key member",
            "Tells whether a set has a member.",
        ),
        reader("smismember", -3, members::smismember)
            .about("6.2.0", "key member...", "Tells for each member whether a set has it.")
            .flags(Flags::FAST),
        reader("smembers", 2, members::smembers)
            .about("1.0.0", "key", "Reads all members of a set.")
            .tips("nondeterministic_output_order")
            .cost(Cost::LargeRead),
        reader("srandmember", -2, random_members::<Set>)
            .about("1.0.0", "key [count:int]", "Reads random members of a set.")
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
        reader("sscan", -3, members::sscan)
            .about(
                "2.8.0",
                "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
                "Reads the members of a set, some at a time.",
            )
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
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
        writer(name, -3, handler, OVERWRITE)
            .about("1.0.0", "destination:key key...", summary)
            .flags(Flags::DENYOOM)
            .keys(KeySpec::from(2, READ))
    };
    vec![
        read("sinter", algebra::sinter, "Reads the members that all the sets have.")
            .cost(Cost::LargeRead),
        read("sunion", algebra::sunion, "Reads the members that any of the sets has.")
            .cost(Cost::LargeRead),
        read("sdiff", algebra::sdiff, "Reads the members that only the first set has.")
            .cost(Cost::LargeRead),
        store("sinterstore", algebra::sinterstore, "Stores the members that all the sets have.")
            .cost(Cost::LargeWrite),
        store("sunionstore", algebra::sunionstore, "Stores the members that any of the sets has.")
            .cost(Cost::LargeWrite),
        store("sdiffstore", algebra::sdiffstore, "Stores the members that only the first set has.")
            .cost(Cost::LargeWrite),
        Row::new("sintercard", -3, algebra::sintercard)
            .about(
                "7.0.0",
                "numkeys:int key... [LIMIT limit:int]",
                "Counts the members that all the sets have.",
            )
            .flags(Flags::READONLY)
            .keys(KeySpec::counted(1, READ))
            .cost(Cost::LargeRead),
    ]
}

const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::SET, name)
}

fn reply_members<'a>(len: usize, members: impl Iterator<Item = Member<'a>>, reply: &mut Reply) {
    reply.set(len);
    members.for_each(|member| reply.bulk(member));
}
