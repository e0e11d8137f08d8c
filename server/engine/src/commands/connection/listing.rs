//! `CLIENT LIST` and `CLIENT INFO`.

use std::fmt::Display;

use super::filter::{Class, Filter, seconds_since};
use crate::client::{Client, ClientFlags};
use crate::command::COMMANDS;
use crate::commands::prelude::*;
use crate::error::AdminError;
use crate::io::Transport;

pub fn info(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.verbatim(describe_client(cx, cx.client(), args.command().name));
    Ok(())
}

pub fn list(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut clients = Vec::new();
    if args.len() == 2 && args.flag("type") {
        clients = Filter::of_class(Class::read(args)?).clients(cx);
    } else if args.len() > 1 && args.flag("id") {
        while !args.is_empty() {
            clients.extend(cx.server.client(args.integer_or::<i64>(AdminError::ClientId)? as u64));
        }
    } else {
        args.finish()?;
        clients = Filter::default().clients(cx);
    }
    let lines = clients.iter().map(|client| describe_client(cx, client, args.command().name));
    reply.verbatim(lines.collect::<String>());
    Ok(())
}

pub fn describe_client(cx: &Context, client: &Client, running: &str) -> String {
    let (flags, labels, activity) = (client.flags(), client.labels.load(), &client.activity);
    let (last_command, idle_s) = if client.id() == cx.client().id() {
        (running, 0)
    } else {
        let id = activity.last_command.get().checked_sub(1);
        let idle_s = seconds_since(cx, activity.last_active_ms.get());
        (id.map_or("NULL", |id| COMMANDS[id as usize].name), idle_s)
    };
    let if_set = |flag, value: u64| if flags.contains(flag) { value as i64 } else { -1 };
    let buffers = &client.buffers;
    let (input_bytes, output_bytes) = (buffers.input_bytes.get(), buffers.unsent_bytes());
    // Redis has one reply buffer, and behind it a list of blocks of the same size.
    const BLOCK_BYTES: usize = 16 * 1024;
    let first_block_bytes = BLOCK_BYTES.min(buffers.output_capacity.get() as usize);
    let fields: [(&str, &dyn Display); _] = [
        ("id", &client.id()),
        ("addr", &client.endpoints.peer),
        ("laddr", &client.endpoints.local),
        ("fd", &client.endpoints.descriptor),
        ("name", &labels.name),
        ("age", &seconds_since(cx, client.created_ms.get())),
        ("idle", &idle_s),
        ("flags", &letters(cx, client)),
        ("db", &client.db.get()),
        ("sub", &activity.subscriptions[0].get()),
        ("psub", &activity.subscriptions[1].get()),
        ("ssub", &activity.subscriptions[2].get()),
        ("multi", &if_set(ClientFlags::MULTI, activity.queued_commands.get())),
        ("watch", &activity.watched_keys.get()),
        ("qbuf", &input_bytes),
        ("qbuf-free", &buffers.input_capacity.get().saturating_sub(input_bytes)),
        ("argv-mem", &buffers.request_bytes.get()),
        ("multi-mem", &buffers.queued_bytes.get()),
        ("rbs", &first_block_bytes),
        ("rbp", &first_block_bytes),
        ("obl", &output_bytes.min(first_block_bytes)),
        ("oll", &output_bytes.saturating_sub(first_block_bytes).div_ceil(BLOCK_BYTES)),
        ("omem", &output_bytes),
        ("tot-mem", &client.usage().total_bytes),
        ("events", &if output_bytes > 0 { "rw" } else { "r" }),
        ("cmd", &last_command),
        ("user", &String::from_utf8_lossy(cx.users().of(client).name())),
        ("redir", &if_set(ClientFlags::TRACKING, activity.redirect.get())),
        ("resp", &if flags.contains(ClientFlags::RESP3) { 3 } else { 2 }),
        ("lib-name", &labels.library_name),
        ("lib-ver", &labels.library_version),
        ("io-thread", &client.address.core),
        ("tot-net-in", &activity.received_bytes.get()),
        ("tot-net-out", &activity.sent_bytes.get()),
        ("tot-cmds", &activity.commands.get()),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
}

fn letters(cx: &Context, client: &Client) -> String {
    let has = |flag| client.flags().contains(flag);
    let letters = [
        ('O', has(ClientFlags::MONITOR)),
        ('S', has(ClientFlags::REPLICA)),
        ('P', has(ClientFlags::SUBSCRIBED)),
        ('x', has(ClientFlags::MULTI)),
        ('b', has(ClientFlags::BLOCKED)),
        ('t', has(ClientFlags::TRACKING)),
        ('R', has(ClientFlags::BROKEN_REDIRECT)),
        ('B', has(ClientFlags::BROADCAST)),
        ('d', cx.shards().any(|shard| shard.watches.is_spoiled(client.id(), 0))),
        ('c', has(ClientFlags::CLOSE_AFTER_REPLY)),
        ('A', has(ClientFlags::CLOSING)),
        ('U', client.endpoints.transport == Transport::Unix),
        ('r', has(ClientFlags::READS_REPLICA)),
        ('e', has(ClientFlags::NO_EVICT)),
        ('T', has(ClientFlags::NO_TOUCH)),
    ];
    let letters: String = letters.iter().filter(|(_, is_set)| *is_set).map(|pair| pair.0).collect();
    if letters.is_empty() { "N".to_owned() } else { letters }
}
