//! The rows of the sorted set commands.

use rondo_store::SortedSet;

use super::{add, algebra, members, pop, range};
use crate::common::rows::*;
use crate::common::sampling::random_members;
use crate::prelude::*;

pub fn all() -> Vec<Row> {
    [change_rows(), member_rows(), range_rows(), pop_rows(), algebra_rows()].concat()
}

fn storer(name: &'static str, arity: i32, handler: Handler, sources: KeySpec) -> Row {
    writer(name, arity, handler, OVERWRITE).flags(Flags::DENYOOM).keys(sources)
}

fn change_rows() -> Vec<Row> {
    vec![
        writer("zadd", -4, add::zadd, UPDATE)
            .about(
                "1.2.0",
                "key [NX|XX] [GT|LT] [CH] [INCR] (score:double member)...",
                "Adds members to a sorted set, or changes their scores.",
            )
            .flags(Flags::DENYOOM | Flags::FAST),
        writer("zincrby", 4, add::zincrby, READ_AND_UPDATE)
            .about("1.2.0", "key increment:double member", "Adds to a member's score.")
            .flags(Flags::DENYOOM | Flags::FAST),
        writer("zrem", -3, members::zrem, DELETE)
            .about("1.2.0", "key member...", "Removes members from a sorted set.")
            .flags(Flags::FAST),
        writer("zremrangebyrank", 4, range::zremrangebyrank, DELETE)
            .about("2.0.0", "key start:int stop:int", "Removes the members between two ranks.")
            .cost(Cost::Bounded),
        writer("zremrangebyscore", 4, range::zremrangebyscore, DELETE)
            .about("1.2.0", "key min:double max:double", "Removes the members between two scores.")
            .cost(Cost::Bounded),
        writer("zremrangebylex", 4, range::zremrangebylex, DELETE)
            .about("2.8.9", "key min max", "Removes the members between two strings.")
            .cost(Cost::Bounded),
    ]
}

fn member_rows() -> Vec<Row> {
    vec![
        fact_reader("zcard", 2, members::zcard).about(
            "1.2.0",
            "key",
            "Counts a sorted set's members.",
        ),
        reader("zscore", 3, members::zscore)
            .about("1.2.0", "key member", "Reads a member's score.")
            .flags(Flags::FAST),
        reader("zmscore", -3, members::zmscore)
            .about("6.2.0", "key member...", "Reads the scores of several members.")
            .flags(Flags::FAST),
        reader("zrank", -3, members::zrank)
            .about("2.0.0", "key member [WITHSCORE]", "Counts the members below a member.")
            .flags(Flags::FAST),
        reader("zrevrank", -3, members::zrevrank)
            .about("2.0.0", "key member [WITHSCORE]", "Counts the members above a member.")
            .flags(Flags::FAST),
        reader("zrandmember", -2, random_members::<SortedSet>)
            .about("6.2.0", "key [count:int [WITHSCORES]]", "Picks members at random.")
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
        reader("zscan", -3, members::zscan)
            .about(
                "2.8.0",
                "key cursor:int [MATCH pattern:pattern] [COUNT count:int]",
                "Lists members and scores, a few at a time.",
            )
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
    ]
}

fn range_rows() -> Vec<Row> {
    vec![
        reader("zcount", 4, range::zcount)
            .about("2.0.0", "key min:double max:double", "Counts the members between two scores.")
            .flags(Flags::FAST),
        reader("zlexcount", 4, range::zlexcount)
            .about("2.8.9", "key min max", "Counts the members between two strings.")
            .flags(Flags::FAST),
        reader("zrange", -4, range::zrange)
            .about(
                "1.2.0",
                "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset:int count:int] [WITHSCORES]",
                "Reads the members between two ranks, scores or strings.",
            )
            .cost(Cost::LargeRead),
        storer("zrangestore", -5, range::zrangestore, KeySpec::at(2, READ))
            .about(
                "6.2.0",
                "destination:key source:key start stop [BYSCORE|BYLEX] [REV] \
             [LIMIT offset:int count:int]",
                "Stores the members between two ranks, scores or strings.",
            )
            .cost(Cost::LargeWrite),
        reader("zrevrange", -4, range::zrevrange)
            .about(
                "1.2.0",
                "key start:int stop:int [WITHSCORES]",
                "Reads the members between two ranks, counted from the highest.",
            )
            .cost(Cost::LargeRead),
        reader("zrangebyscore", -4, range::zrangebyscore)
            .about(
                "1.0.5",
                "key min:double max:double [WITHSCORES] [LIMIT offset:int count:int]",
                "Reads the members between two scores.",
            )
            .cost(Cost::LargeRead),
        reader("zrevrangebyscore", -4, range::zrevrangebyscore)
            .about(
                "2.2.0",
                "key max:double min:double [WITHSCORES] [LIMIT offset:int count:int]",
                "Reads the members between two scores, highest first.",
            )
            .cost(Cost::LargeRead),
        reader("zrangebylex", -4, range::zrangebylex)
            .about(
                "2.8.9",
                "key min max [LIMIT offset:int count:int]",
                "Reads the members between two strings.",
            )
            .cost(Cost::LargeRead),
        reader("zrevrangebylex", -4, range::zrevrangebylex)
            .about(
                "2.8.9",
                "key max min [LIMIT offset:int count:int]",
                "Reads the members between two strings, highest first.",
            )
            .cost(Cost::LargeRead),
    ]
}

fn pop_rows() -> Vec<Row> {
    vec![
        writer("zpopmin", -2, pop::zpopmin, READ_AND_DELETE)
            .about("5.0.0", "key [count:int]", "Takes the lowest members.")
            .flags(Flags::FAST)
            .cost(Cost::LargePop),
        writer("zpopmax", -2, pop::zpopmax, READ_AND_DELETE)
            .about("5.0.0", "key [count:int]", "Takes the highest members.")
            .flags(Flags::FAST)
            .cost(Cost::LargePop),
        Row::new("bzpopmin", -3, pop::bzpopmin)
            .about("5.0.0", "key... timeout:double", "Takes the lowest member, or waits for one.")
            .flags(Flags::WRITE | Flags::BLOCKING | Flags::FAST)
            .keys(KeySpec::range(1, -2, 1, READ_AND_DELETE)),
        Row::new("bzpopmax", -3, pop::bzpopmax)
            .about("5.0.0", "key... timeout:double", "Takes the highest member, or waits for one.")
            .flags(Flags::WRITE | Flags::BLOCKING | Flags::FAST)
            .keys(KeySpec::range(1, -2, 1, READ_AND_DELETE)),
        Row::new("zmpop", -4, pop::zmpop)
            .about(
                "7.0.0",
                "numkeys:int key... (MIN|MAX) [COUNT count:int]",
                "Takes members from the first sorted set that exists.",
            )
            .flags(Flags::WRITE)
            .keys(KeySpec::counted(1, READ_AND_DELETE))
            .cost(Cost::LargePop),
        Row::new("bzmpop", -5, pop::bzmpop)
            .about(
                "7.0.0",
                "timeout:double numkeys:int key... (MIN|MAX) [COUNT count:int]",
                "Takes members from the first sorted set that exists, or waits for one.",
            )
            .flags(Flags::WRITE | Flags::BLOCKING)
            .keys(KeySpec::counted(2, READ_AND_DELETE))
            .cost(Cost::LargePop),
    ]
}

fn algebra_rows() -> Vec<Row> {
    const WEIGHED: &str = "numkeys:int key... [WEIGHTS weight:double...] \
                           [AGGREGATE (SUM|MIN|MAX|COUNT)] [WITHSCORES]";
    const WEIGHED_STORE: &str = "destination:key numkeys:int key... [WEIGHTS weight:double...] \
                                 [AGGREGATE (SUM|MIN|MAX|COUNT)]";
    let read = |name, handler: Handler| {
        Row::new(name, -3, handler).flags(Flags::READONLY).keys(KeySpec::counted(1, READ))
    };
    let store = |name, handler: Handler| storer(name, -4, handler, KeySpec::counted(2, READ));
    vec![
        read("zunion", algebra::zunion)
            .about("6.2.0", WEIGHED, "Reads a union.")
            .cost(Cost::LargeRead),
        read("zinter", algebra::zinter)
            .about("6.2.0", WEIGHED, "Reads an intersection.")
            .cost(Cost::LargeRead),
        read("zdiff", algebra::zdiff)
            .about(
                "6.2.0",
                "numkeys:int key... [WITHSCORES]",
                "Reads the members that only the first sorted set has.",
            )
            .cost(Cost::LargeRead),
        read("zintercard", algebra::zintercard)
            .about(
                "7.0.0",
                "numkeys:int key... [LIMIT limit:int]",
                "Counts the members of an intersection.",
            )
            .cost(Cost::LargeRead),
        store("zunionstore", algebra::zunionstore)
            .about("2.0.0", WEIGHED_STORE, "Stores a union.")
            .cost(Cost::LargeWrite),
        store("zinterstore", algebra::zinterstore)
            .about("2.0.0", WEIGHED_STORE, "Stores an intersection.")
            .cost(Cost::LargeWrite),
        store("zdiffstore", algebra::zdiffstore)
            .about(
                "6.2.0",
                "destination:key numkeys:int key...",
                "Stores the members that only the first sorted set has.",
            )
            .cost(Cost::LargeWrite),
    ]
}
