//! Streams and their consumer groups.

mod add;
mod claim;
mod delete;
mod groups;
pub(super) mod guarded;
mod idempotence;
mod ids;
mod info;
mod pending;
mod read;
mod read_group;
mod recipient;
mod release;
mod replies;
mod trim;

use rondo_model::command::{Begin, Find};

use crate::prelude::*;

const READS: KeyFlags = KeyFlags::RO.union(KeyFlags::ACCESS);
const INSERTS: KeyFlags = KeyFlags::RW.union(KeyFlags::INSERT);
const UPDATES: KeyFlags = KeyFlags::RW.union(KeyFlags::UPDATE);
const DELETES: KeyFlags = KeyFlags::RW.union(KeyFlags::DELETE);
const UNPREDICTABLE: &str = "nondeterministic_output";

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
        flags: READS,
    }
}

fn write_rows() -> Vec<Row> {
    vec![
        Row::new("xadd", -5, add::xadd)
            .about(
                "5.0.0",
                "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO pid|IDMP pid iid] \
                 [(MAXLEN [=|~] length:int|MINID [=|~] min-id) [LIMIT count:int]] \
                 (*|id) (field value)...",
                "Appends an entry to a stream, and may trim it.",
            )
            .flags(Flags::WRITE | Flags::DENYOOM | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES))
            .tips(UNPREDICTABLE),
        Row::new("xtrim", -4, trim::xtrim)
            .about(
                "5.0.0",
                "key (MAXLEN [=|~] length:int|MINID [=|~] min-id) [LIMIT count:int] \
                 [KEEPREF|DELREF|ACKED]",
                "Removes a stream's oldest entries.",
            )
            .flags(Flags::WRITE)
            .keys(KeySpec::at(1, DELETES))
            .tips(UNPREDICTABLE),
        Row::new("xdel", -3, delete::xdel)
            .about("5.0.0", "key id...", "Deletes entries of a stream.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETES)),
        Row::new("xdelex", -5, delete::xdelex)
            .about(
                "8.2.0",
                "key [KEEPREF|DELREF|ACKED] IDS numids:int id...",
                "Deletes entries of a stream, with regard to the groups that hold them.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETES)),
        Row::new("xsetid", -3, add::xsetid)
            .about(
                "5.0.0",
                "key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]",
                "Sets a stream's last id and its counters.",
            )
            .flags(Flags::WRITE | Flags::DENYOOM | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES)),
    ]
}

fn producer_rows() -> Vec<Row> {
    vec![
        Row::new("xcfgset", -2, idempotence::xcfgset)
            .about(
                "8.6.0",
                "key [IDMP-DURATION duration:int] [IDMP-MAXSIZE maxsize:int]",
                "Sets for how many seconds a stream remembers a producer's messages, and how many.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES)),
        Row::new("xidmprecord", 5, idempotence::xidmprecord)
            .about("8.6.2", "key pid iid id", "Remembers an entry as a producer's message.")
            .flags(Flags::WRITE | Flags::DENYOOM | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES)),
    ]
}

fn read_rows() -> Vec<Row> {
    vec![
        Row::new("xlen", 2, read::xlen)
            .about("5.0.0", "key", "Counts a stream's entries.")
            .flags(Flags::READONLY | Flags::FAST)
            .keys(KeySpec::at(1, KeyFlags::RO)),
        Row::new("xrange", -4, read::xrange)
            .about("5.0.0", "key start end [COUNT count:int]", "Reads entries, oldest first.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READS)),
        Row::new("xrevrange", -4, read::xrevrange)
            .about("5.0.0", "key end start [COUNT count:int]", "Reads entries, newest first.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READS)),
        Row::new("xread", -4, read::xread)
            .about(
                "5.0.0",
                "[COUNT count:int] [BLOCK milliseconds:int] STREAMS key... id...",
                "Reads the entries after an id in each stream, and may wait for some.",
            )
            .flags(Flags::READONLY | Flags::BLOCKING)
            .keys(streams_keyword(1))
            .route(Route::Inspected(|request| read::inspect(request, Flags::READONLY)))
            .key_finder(read::find_keys),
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
            .key_finder(read::find_keys),
        Row::new("xack", -4, pending::xack)
            .about("5.0.0", "key group id...", "Takes entries off a group's pending list.")
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES)),
        Row::new("xnack", -7, release::xnack)
            .about(
                "8.8.0",
                "key group (SILENT|FAIL|FATAL) IDS numids:int id... [RETRYCOUNT count:int] [FORCE]",
                "Gives pending entries back, for any consumer to claim at once.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES)),
        Row::new("xackdel", -6, delete::xackdel)
            .about(
                "8.2.0",
                "key group [KEEPREF|DELREF|ACKED] IDS numids:int id...",
                "Acknowledges entries and deletes them.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES | DELETES)),
        Row::new("xpending", -3, pending::xpending)
            .about(
                "5.0.0",
                "key group [[IDLE min-idle-time:int] start end count:int [consumer]]",
                "Sums up or lists the entries that a group has not acknowledged.",
            )
            .flags(Flags::READONLY)
            .keys(KeySpec::at(1, READS))
            .tips(UNPREDICTABLE),
        Row::new("xclaim", -6, claim::xclaim)
            .about(
                "5.0.0",
                "key group consumer min-idle-time:int id... [IDLE ms:int] \
                 [TIME unix-time-milliseconds:time] [RETRYCOUNT count:int] [FORCE] [JUSTID] \
                 [LASTID last-id]",
                "Hands the named pending entries to a consumer.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, UPDATES))
            .tips(UNPREDICTABLE),
        Row::new("xautoclaim", -6, claim::xautoclaim)
            .about(
                "6.2.0",
                "key group consumer min-idle-time:int start [COUNT count:int] [JUSTID]",
                "Scans for idle pending entries and hands them to a consumer.",
            )
            .flags(Flags::WRITE | Flags::FAST)
            .keys(KeySpec::at(1, DELETES))
            .tips(UNPREDICTABLE),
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
            .keys(KeySpec::at(2, INSERTS)),
        Row::new("xgroup|setid", -5, groups::set_id)
            .about(
                "5.0.0",
                "key group (id|$) [ENTRIESREAD entries-read:int]",
                "Sets the id after which a group goes on reading.",
            )
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, UPDATES)),
        Row::new("xgroup|destroy", 4, groups::destroy)
            .about("5.0.0", "key group", "Removes a group.")
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, DELETES)),
        Row::new("xgroup|createconsumer", 5, groups::create_consumer)
            .about("6.2.0", "key group consumer", "Adds a consumer to a group.")
            .flags(Flags::WRITE | Flags::DENYOOM)
            .keys(KeySpec::at(2, INSERTS)),
        Row::new("xgroup|delconsumer", 5, groups::delete_consumer)
            .about("5.0.0", "key group consumer", "Removes a consumer and its pending entries.")
            .flags(Flags::WRITE)
            .keys(KeySpec::at(2, DELETES)),
    ]
}

fn info_rows() -> Vec<Row> {
    vec![
        Row::container("xinfo", "5.0.0", "Describes streams, groups and consumers."),
        Row::new("xinfo|stream", -3, info::stream)
            .about("5.0.0", "key [FULL [COUNT count:int]]", "Describes a stream.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READS)),
        Row::new("xinfo|groups", 3, info::groups)
            .about("5.0.0", "key", "Describes a stream's groups.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READS)),
        Row::new("xinfo|consumers", 4, info::consumers)
            .about("5.0.0", "key group", "Describes a group's consumers.")
            .flags(Flags::READONLY)
            .keys(KeySpec::at(2, READS))
            .tips(UNPREDICTABLE),
    ]
}
