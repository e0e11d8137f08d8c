//! `COMMAND`, with every row of the table held against the real Redis.

use crate::support::*;
use rondo_admin::install_commands;
use rondo_model::command::syntax::Syntax;
use rondo_model::command::{Categories, Cost, Flags};

fn with_redis(test: impl FnOnce(&mut Client, &mut Client)) {
    let (rondo, redis) = (Server::start(BINARY, 1, &[]), Server::redis(&[]));
    test(&mut rondo.resp3_client(), &mut redis.resp3_client());
}

/// Without the subcommands, which are compared as rows of their own, and Redis's prose.
fn description(client: &mut Client, name: &str) -> Option<String> {
    let reply = client.call_args(&["COMMAND", "INFO", name]);
    let Frame::Array(mut fields) = reply.items()[0].clone() else { return None };
    fields.pop();
    let Some(Frame::Set(specs)) = fields.last_mut() else { panic!("{name} has no specifications") };
    for spec in specs {
        let Frame::Map(pairs) = spec else { panic!("a specification of {name} is no map") };
        pairs.retain(|(field, _)| field.text() != "notes");
    }
    let docs = client.call_args(&["COMMAND", "DOCS", name]);
    fields.push(docs.field(name).field("group").clone());
    if !name.ends_with("|help") {
        fields.push(docs.field(name).field("since").clone());
    }
    Some(Frame::Array(fields).to_string())
}

#[test]
fn every_row_that_redis_has_is_described_as_redis_describes_it() {
    with_redis(|rondo, redis| {
        let differences = install_commands().iter().filter_map(|command| {
            let theirs = description(redis, command.name)?;
            let ours = description(rondo, command.name).unwrap();
            (ours != theirs).then(|| format!("Rondo: {ours}\nRedis: {theirs}\n"))
        });
        let differences: String = differences.collect();
        assert!(differences.is_empty(), "{differences}");
    });
}

#[test]
fn no_syntax_allows_fewer_arguments_than_its_arity() {
    let rows = install_commands().iter().filter(|command| command.subcommands.is_empty());
    let lax = rows.filter(|row| !row.accepts(row.depth + row.arguments().least_len()));
    assert_eq!(Vec::from_iter(lax.map(|row| row.name)), [""; 0]);
}

#[test]
fn keys_are_found_as_redis_finds_them() {
    let requests = "get k; get; ping x; nothing k; set k v; set k get; set k v ex 1 GET; \
        set k v ifeq w; delex k; delex k ifeq v; bitfield k get u8 0; bitfield k incrby u8 0 1; \
        mset a 1 b 2; lmove a b left right; sort a store b; eval s 0; eval s 1 k v; \
        zunionstore d 2 a b; zunion 3 a b; xread streams a b 0 0; memory usage k; spublish c m";
    with_redis(|rondo, redis| {
        for request in requests.split("; ") {
            for subcommand in ["GETKEYS", "GETKEYSANDFLAGS"] {
                let line = format!("COMMAND {subcommand} {request}");
                rondo.check(&line, &redis.call(&line).to_string());
            }
        }
    });
}

#[test]
fn commands_are_listed_by_filter() {
    check_transcript(
        "COMMAND LIST FILTERBY PATTERN CONFIG|*ET => [config|get, config|set]
         COMMAND LIST FILTERBY ACLCAT nothing => []
         COMMAND LIST FILTERBY MODULE json => []
         COMMAND LIST FILTERBY PATTERN => -ERR syntax error
         COMMAND INFO get|key config|get|key nothing => [nil, nil, nil]
         COMMAND DOCS nothing => []",
    );
}

#[test]
fn the_whole_table_is_well_formed() {
    let server = Server::start(BINARY, 1, &[]);
    let mut client = server.client();
    let count = client.call("COMMAND COUNT").integer() as usize;
    assert_eq!(client.call("COMMAND").items().len(), count);
    assert_eq!(client.call("COMMAND DOCS").items().len(), 2 * count);
    assert!(client.call("COMMAND LIST FILTERBY ACLCAT Hash").texts().contains(&"hset".to_owned()));
    assert_eq!(
        server.resp3_client().call("COMMAND DOCS scan").field("scan").field("arguments").items()[2]
            .to_string(),
        "{name: count, type: integer, display_text: count, token: COUNT, flags: ~[+optional]}"
    );
    let help = client.call("SLOWLOG HELP").texts();
    assert_eq!([&help[1], &help[help.len() - 2]], ["GET [<count>]", "HELP"]);
}

#[test]
fn only_lease_get_is_taken_for_it() {
    for command in install_commands() {
        assert_eq!(command.is_lease_get(), command.name == "lease.get", "{}", command.name);
    }
}

#[test]
fn every_row_parses() {
    for command in install_commands() {
        assert_eq!(Syntax::parse(command.syntax).err(), None, "{}", command.name);
    }
}

#[test]
fn every_row_that_reads_or_writes_keys_says_how_its_work_grows() {
    let mut missing = Vec::new();
    for command in install_commands() {
        let uses_keys = command.flags.intersects(Flags::READONLY | Flags::WRITE)
            && !command.categories.contains(Categories::SCRIPTING);
        missing.extend((uses_keys && command.cost.is_none()).then_some(command.name));
        let may_leave =
            matches!(command.cost, Some(Cost::LargeRead | Cost::LargeWrite | Cost::Listing));
        let is_timed_alone = !command.flags.contains(Flags::BRIEF);
        assert!(is_timed_alone || !may_leave, "{} is brief, and yet may be slow", command.name);
    }
    assert!(missing.is_empty(), "these rows have no cost: {missing:?}");
}
