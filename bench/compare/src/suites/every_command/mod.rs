//! Every data command of Rondo's table, with small and with large arguments, beside a peer.
//!
//! Requests come from the required arguments in `COMMAND DOCS`, on 8 connections at depth 64 to a
//! pinned server, with half the repeats. *Small* is one element or key at a time, 16-byte values
//! and collections of 10. *Large* is ten at a time, 1 KB and collections of 1,000. A command that
//! adds or removes is timed with one that undoes it. The peer is Valkey, or Redis where Valkey
//! lacks the command.

mod requests;

use rondo_harness::Frame;
use rondo_tune::server::run_load;
use rondo_tune::statistics::interleaved;

use super::*;
use requests::{SIZES, Size, field};

const RUN_SECONDS: f64 = 0.025;
/// Deep pipelines keep the kernel's share small, which is the same for every command.
const CONNECTIONS: u64 = 8;
const DEPTH: u64 = 64;

#[rustfmt::skip]
const DATA_GROUPS: [&str; 11] =
    ["string", "generic", "bitmap", "hash", "list", "set", "sorted-set", "geo", "hyperloglog", "stream", "bf"];

/// These need another server, a binary argument or a token from an earlier reply, or are no work on data.
#[rustfmt::skip]
const LEFT_OUT: [&str; 13] = [
    "migrate", "wait", "waitaof", "restore", "bf.loadchunk", "lease.set", "lease.release", "xidmprecord",
    "xcfgset", "pfdebug", "pfselftest", "object|freq", "unlink.match",
];

struct Command {
    name: String,
    /// The kind of data that its keys hold.
    group: String,
    operation: String,
}

pub fn run(bench: &Benchmark) -> Result<()> {
    let servers = bench.start_all(Setup::PINNED, |_| Ok(()))?;
    let [rondo, redis, valkey] = &servers[..] else { unreachable!("there are three products") };
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for command in commands_of(&rondo.client()?.call("COMMAND DOCS")?)? {
        let Command { name, .. } = &command;
        let chosen = &bench.arguments.commands;
        if !chosen.is_empty() && !chosen.iter().any(|it| it.eq_ignore_ascii_case(name)) {
            continue;
        }
        let peer = [valkey, redis].into_iter().find(|peer| knows(peer, name));
        let pair = Vec::from_iter([rondo].into_iter().chain(peer));
        for size in &SIZES {
            let label = format!("{}, {}", name.replace('|', " ").to_uppercase(), size.name);
            match time(&pair, &command, size) {
                Ok(row) => rows.push((label, row, peer.map(|peer| peer.product))),
                Err(error) => failures.push(format!("{label}: {error:#}")),
            }
        }
    }
    let lead = |row: &Row| row.lead().unwrap_or(f64::INFINITY);
    rows.sort_by(|(_, left, _), (_, right, _)| lead(left).total_cmp(&lead(right)));
    for (label, row, peer) in &rows {
        let baseline = peer.map(|peer| if peer == Product::Valkey { Valkey } else { Redis });
        bench.table.print(label, row, baseline.map(|baseline| AtLeast(1.0, baseline)))?;
    }
    let rows = Vec::from_iter(rows.into_iter().map(|(_, row, _)| row));
    bench.table.print("geometric mean", &Row::mean_lead(&rows), None)?;
    ensure!(failures.is_empty(), "\n{}", failures.join("\n"));
    Ok(())
}

/// The data commands and their subcommands, from the reply to `COMMAND DOCS`.
fn commands_of(all_docs: &Frame) -> Result<Vec<Command>> {
    let mut commands = Vec::new();
    for [name, docs] in all_docs.items().as_chunks().0 {
        let (name, group) = (name.text(), docs.field("group").text());
        if !DATA_GROUPS.contains(&&*group) || LEFT_OUT.contains(&&*name) || name.ends_with("|help")
        {
            continue;
        }
        if let Some(subcommands) = field(docs, "subcommands") {
            commands.extend(commands_of(subcommands)?);
        } else {
            let group = if name.starts_with("sort") { "list".into() } else { group };
            let operation = requests::operation(&name, &group, docs).context(name.clone())?;
            commands.push(Command { name, group, operation });
        }
    }
    Ok(commands)
}

fn knows(server: &Server, name: &str) -> bool {
    let info = server.client().and_then(|mut client| client.call(&format!("COMMAND INFO {name}")));
    info.is_ok_and(|info| matches!(info.items(), [Frame::Array(_)]))
}

fn time(servers: &[&Server], command: &Command, size: &Size) -> Result<Row> {
    let load = |server: &Server, template: &str| Options {
        keys: size.indexes,
        value_size: size.value_bytes,
        connections: CONNECTIONS,
        depth: DEPTH,
        seconds: server.bench.duration(RUN_SECONDS).as_secs_f64().max(0.001),
        ..server.load_of(template)
    };
    for server in servers {
        server.client()?.call("FLUSHALL")?;
        for template in requests::fill(&command.group, &command.name) {
            // One connection keeps the order, which the IDs of a stream need.
            let fill = load(server, &size.expand_for_all(&template, &command.group));
            run_load(&Options { fill: true, connections: 1, ..fill }).context(server.product)?;
        }
    }
    let operation = size.expand(&command.operation, &command.group);
    let order = interleaved(servers.len(), servers[0].bench.repeats.div_ceil(2));
    let sample = |server: &Server| {
        let work = server.run_with_misses(&load(server, &operation));
        Ok((server.product, Sample::efficiency(work.context(server.product)?)))
    };
    order.map(|(_, index)| sample(servers[index])).collect()
}
