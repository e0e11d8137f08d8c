//! What a command can do to connections: describe them, end them, and keep their `WATCH` marks.

use std::fmt::Display;

use rondo_model::command::COMMANDS;

use super::Context;
use crate::prelude::*;

impl Context<'_> {
    pub fn watch(&mut self, key: &[u8]) {
        if self.is_outside_sequence {
            let key = key.to_vec();
            return self.after_busy_script(move |cx| cx.add_watch(&key));
        }
        self.add_watch(key);
    }

    /// Forgets the keys that the caller watches.
    pub(crate) fn unwatch_caller(&mut self) {
        if self.is_outside_sequence {
            return self.after_busy_script(|cx| cx.unwatch_caller());
        }
        let client = Arc::clone(self.client());
        self.unwatch(&client);
    }

    /// Disconnects a client: the caller after this reply, and any other at once.
    pub fn kill(&mut self, client: &Client) {
        if client.id() == self.client().id() {
            client.set_flags(ClientFlags::CLOSE_AFTER_REPLY, true);
        } else {
            client.set_flags(ClientFlags::CLOSING, true);
            self.post(client.address.core, Delivery::Close(client.address));
        }
        self.forget_client(client);
    }

    /// Makes a closing client invisible from this position on. Its core would do that too, but
    /// only after a reply may have told someone that it is gone.
    pub(crate) fn forget_client(&mut self, client: &Client) {
        self.server.clients.remove(&client.id());
        if client.flags().intersects(ClientFlags::LISTENING)
            && let Some(mut all) = self.all_shards()
        {
            all.change_subscribers(|table| table.forget(client.address));
        }
    }

    pub fn describe_client(&self, client: &Client, running: &str) -> String {
        let (flags, labels, activity) = (client.flags(), client.labels.load(), &client.activity);
        let (last_command, idle_s) = if client.id() == self.client().id() {
            (running, 0)
        } else {
            let id = activity.last_command.get().checked_sub(1);
            let idle_s = self.seconds_since(activity.last_active_ms.get());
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
            ("age", &self.seconds_since(client.created_ms.get())),
            ("idle", &idle_s),
            ("flags", &self.flag_letters(client)),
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
            ("user", &String::from_utf8_lossy(self.users().of(client).name())),
            ("redir", &if_set(ClientFlags::TRACKING, activity.redirect.get())),
            ("resp", &if flags.contains(ClientFlags::RESP3) { 3 } else { 2 }),
            ("lib-name", &labels.library_name),
            ("lib-ver", &labels.library_version),
            ("io-thread", &client.address.core),
            ("tot-net-in", &activity.received_bytes.get()),
            ("tot-net-out", &activity.sent_bytes.get()),
            ("tot-cmds", &activity.commands.get()),
            // Redis has it after `omem`, where it breaks patterns that were written for Valkey.
            ("omem-shared", &buffers.shared_bytes()),
            ("read-events", &activity.reads.get()),
            ("avg-pipeline-len-sum", &activity.batched_requests.get()),
            ("avg-pipeline-len-cnt", &activity.batches.get()),
        ];
        fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
    }

    fn flag_letters(&self, client: &Client) -> String {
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
            ('d', self.shards().any(|shard| shard.watches.is_spoiled(client.id(), 0))),
            ('c', has(ClientFlags::CLOSE_AFTER_REPLY)),
            ('A', has(ClientFlags::CLOSING)),
            ('U', client.endpoints.transport == Transport::Unix),
            ('r', has(ClientFlags::READS_REPLICA)),
            ('e', has(ClientFlags::NO_EVICT)),
            ('T', has(ClientFlags::NO_TOUCH)),
        ];
        let letters: String =
            letters.iter().filter(|(_, is_set)| *is_set).map(|pair| pair.0).collect();
        if letters.is_empty() { "N".to_owned() } else { letters }
    }

    /// A client's times are 0 until the end of the poll that accepted it.
    pub fn seconds_since(&self, time_ms: u64) -> u64 {
        if time_ms == 0 { 0 } else { self.now_ms().saturating_sub(time_ms) / 1000 }
    }
}
