//! The commands of streams and consumer groups. This file has their rows in the command table, and
//! the others their handlers.

mod add;
mod claim;
mod delete;
mod delivery;
mod groups;
mod idempotence;
mod ids;
mod info;
mod nack;
mod pending;
mod read;
mod read_group;
mod replies;
mod trim;
pub(super) mod via_script;

use rondo_model::command::{Begin, Find};

use crate::common::rows::*;
use crate::prelude::*;

const fn event(name: &'static str) -> Event {
    Event::new(EventClasses::STREAM, name)
}

pub fn family() -> Family {
    let commands =
        [write_rows(), producer_rows(), read_rows(), consumer_rows(), group_rows(), info_rows()]
            .concat();
    Family { group: "stream", categories: Categories::STREAM, commands }
}

fn streams_keyword(searched_from: isize) -> KeySpec {
    KeySpec {
        begin: Begin::Keyword("STREAMS", searched_from),
        find: Find::Range { last: -1, step: 1, limit: 2 },
        flags: READ,
    }
}

fn write_rows() -> Vec<Row> {
    vec![
        writer("xadd", -5, add::xadd, UPDATE)
            .about(
                "5.0.0",
                "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO pid|IDMP pid iid] \
                 [(MAXLEN [=|~] length:int|MINID [=|~] min-id) [LIMIT count:int]] \
                 (*|id) (field value)...",
                "Appends an entry to a stream, and may trim it.",
            )
            .flags(Flags::DENYOOM | Flags::FAST)
            .tips("nondeterministic_output"),
        writer("xtrim", -4, trim::xtrim, DELETE)
            .about(
                "5.0.0",
                "key (MAXLEN [=|~] length:int|MINID [=|~] min-id) [LIMIT count:int] \
                 [KEEPREF|DELREF|ACKED]",
                "Removes a stream's oldest entries.",
            )
            .tips("nondeterministic_output")
            .cost(Cost::InPlace),
        writer("xdel", -3, delete::xdel, DELETE)
            .about("5.0.0", "key id...", "Deletes entries of a stream.")
            .flags(Flags::FAST),
        writer("xdelex", -5, delete::xdelex, DELETE)
            .about(
                "8.2.0",
                "key [KEEPREF|DELREF|ACKED] IDS numids:int id...",
                "Deletes entries of a stream, with regard to the groups that hold them.",
            )
            .flags(Flags::FAST),
        writer("xsetid", -3, add::xsetid, UPDATE)
            .about(
                "5.0.0",
                "key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]",
                "Sets a stream's last id and its counters.",
            )
            .flags(Flags::DENYOOM | Flags::FAST),
    ]
}

fn producer_rows() -> Vec<Row> {
    vec![
        writer("xcfgset", -2, idempotence::xcfgset, UPDATE)
            .about(
                "8.6.0",
                "key [IDMP-DURATION duration:int] [IDMP-MAXSIZE maxsize:int]",
                "Sets for how many seconds a stream remembers a producer's messages, and how many.",
            )
            .flags(Flags::FAST),
        writer("xidmprecord", 5, idempotence::xidmprecord, UPDATE)
            .about("8.6.2", "key pid iid id", "Remembers an entry as a producer's message.")
            .flags(Flags::DENYOOM | Flags::FAST),
    ]
}

fn read_rows() -> Vec<Row> {
    vec![
        fact_reader("xlen", 2, read::xlen).about("5.0.0", "key", "Counts a stream's entries."),
        reader("xrange", -4, read::xrange)
            .about("5.0.0", "key start end [COUNT count:int]", "Reads entries, oldest first.")
            .cost(Cost::LargeRead),
        reader("xrevrange", -4, read::xrevrange)
            .about("5.0.0", "key end start [COUNT count:int]", "Reads entries, newest first.")
            .cost(Cost::LargeRead),
        Row::new("xread", -4, read::xread)
            .about(
                "5.0.0",
                "[COUNT count:int] [BLOCK milliseconds:int] STREAMS key... id...",
                "Reads the entries after an id in each stream, and may wait for some.",
            )
            .flags(Flags::READONLY | Flags::BLOCKING)
            .keys(streams_keyword(1))
            .route(Route::Inspected(|request| read::inspect(request, Flags::READONLY)))
            .key_finder(read::find_keys)
            .cost(Cost::LargeRead),
    ]
}

fn consumer_rows() -> Vec<Row> {
    vec![
        Row::new("xreadgroup", -7, read_group::xreadgroup)
            .about(
                "5.0.0",
                "GROUP group consumer [COUNT count:int] [BLOCK milliseconds:int] \
                 [CLAIM min-idle-time:int] [NOACK] STREAMS key... id...",
                "Gives a consumer new entries, or those that it holds, and may wait for some.",
            )
            .flags(Flags::WRITE | Flags::BLOCKING)
            .keys(streams_keyword(4))
            .route(Route::Inspected(|request| read::inspect(request, Flags::WRITE)))
            .key_finder(read::find_keys)
            .cost(Cost::InPlace),
        writer("xack", -4, pending::xack, UPDATE)
            .about("5.0.0", "key group id...", "Takes entries off a group's pending list.")
            .flags(Flags::FAST),
        writer("xnack", -7, nack::xnack, UPDATE)
            .about(
                "8.8.0",
                "key group (SILENT|FAIL|FATAL) IDS numids:int id... [RETRYCOUNT count:int] [FORCE]",
                "Gives pending entries back, for any consumer to claim at once.",
            )
            .flags(Flags::FAST),
        writer("xackdel", -6, delete::xackdel, UPDATE | DELETE)
            .about(
                "8.2.0",
                "key group [KEEPREF|DELREF|ACKED] IDS numids:int id...",
                "Acknowledges entries and deletes them.",
            )
            .flags(Flags::FAST),
        reader("xpending", -3, pending::xpending)
            .about(
                "5.0.0",
                "key group [[IDLE min-idle-time:int] start end count:int [consumer]]",
                "Sums up or lists the entries that a group has not acknowledged.",
            )
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
        writer("xclaim", -6, claim::xclaim, UPDATE)
            .about(
                "5.0.0",
                "key group consumer min-idle-time:int id... [IDLE ms:int] \
                 [TIME unix-time-milliseconds:time] [RETRYCOUNT count:int] [FORCE] [JUSTID] \
                 [LASTID last-id]",
                "Hands the named pending entries to a consumer.",
            )
            .flags(Flags::FAST)
            .tips("nondeterministic_output"),
        writer("xautoclaim", -6, claim::xautoclaim, DELETE)
            .about(
                "6.2.0",
                "key group consumer min-idle-time:int start [COUNT count:int] [JUSTID]",
                "Scans for idle pending entries and hands them to a consumer.",
            )
            .flags(Flags::FAST)
            .tips("nondeterministic_output")
            .cost(Cost::InPlace),
    ]
}

fn group_rows() -> Vec<Row> {
    vec![
        Row::container("xgroup", "5.0.0", "Manages consumer groups."),
        Row::new("xgroup|create", -5, groups::create)
            .about(
                "5.0.0",
                "key group (id|$) [MKSTREAM] [ENTRIESREAD entries-read:int]",
                "Creates a group that reads what follows an id.",
            )
            .flags(Flags::WRITE | Flags::DENYOOM)
            .keys(KeySpec::at(2, INSERT))
            .cost(Cost::Bounded),
        Row::new("xgroup|setid", -5, groups::set_id)
            .about(
                "5.0.0",
                "key group (id|$) [ENTRIESREAD entries-read:int]",
                "Sets the id after which a group goes on reading.",
            )
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, UPDATE))
            .cost(Cost::Bounded),
        Row::new("xgroup|destroy", 4, groups::destroy)
            .about("5.0.0", "key group", "Removes a group.")
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, DELETE))
            .cost(Cost::Bounded),
        Row::new("xgroup|createconsumer", 5, groups::create_consumer)
            .about("6.2.0", "key group consumer", "Adds a consumer to a group.")
            .flags(Flags::WRITE | Flags::DENYOOM)
            .keys(KeySpec::at(2, INSERT))
            .cost(Cost::Bounded),
        Row::new("xgroup|delconsumer", 5, groups::delete_consumer)
            .about("5.0.0", "key group consumer", "Removes a consumer and its pending entries.")
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, DELETE))
            .cost(Cost::InPlace),
    ]
}

fn info_rows() -> Vec<Row> {
    vec![
        Row::container("xinfo", "5.0.0", "Describes streams, groups and consumers."),
        Row::new("xinfo|stream", -3, info::stream)
            .about("5.0.0", "key [FULL [COUNT count:int]]", "Describes a stream.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READ))
            .cost(Cost::LargeRead),
        Row::new("xinfo|groups", 3, info::groups)
            .about("5.0.0", "key", "Describes a stream's groups.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READ))
            .cost(Cost::LargeRead),
        Row::new("xinfo|consumers", 4, info::consumers)
            .about("5.0.0", "key group", "Describes a group's consumers.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READ))
            .tips("nondeterministic_output")
            .cost(Cost::LargeRead),
    ]
}
