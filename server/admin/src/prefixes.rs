//! `PREFIX`: declaring prefixes, and reading their figures.

use rondo_config::Config;
use rondo_model::error::CacheError;
use rondo_shard::keys::{Keys, PrefixStats, Walker};

use crate::prelude::*;

pub fn family() -> Family {
    let in_any_state = Flags::LOADING | Flags::STALE;
    let changing = Flags::ADMIN | Flags::NOSCRIPT | Flags::ALONE | in_any_state;
    let commands = vec![
        Row::container("prefix", "8.0.0", "Follows and governs the keys with a prefix."),
        all_shards_row("prefix|set", -3, set)
            .about(
                "8.0.0",
                "prefix [RESERVE reserve-bytes] [LIMIT limit-bytes]",
                "Declares a prefix, and answers once its keys are counted.",
            )
            .flags(changing)
            .tips(ON_ALL_NODES),
        all_shards_row("prefix|del", 3, del)
            .about("8.0.0", "prefix", "Forgets a prefix, and leaves its keys.")
            .flags(changing)
            .tips("request_policy:all_nodes response_policy:agg_max"),
        session_row("prefix|list", 2, list)
            .about("8.0.0", "", "Lists the declared prefixes.")
            .flags(in_any_state)
            .categories(Categories::KEYSPACE),
        all_shards_row("prefix|stats", 3, stats)
            .about("8.0.0", "prefix", "Reports a prefix's keys, bytes, hits and losses.")
            .flags(Flags::SESSION | in_any_state)
            .categories(Categories::KEYSPACE)
            .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn set(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (name, mut config) = (args.bytes(), cx.config().clone());
    let declared = config.declare_prefix(name, args.rest());
    declared.map_err(|error| AdminError::Prefix(error.to_string().into()))?;
    apply(cx, config, name);
    answer_once_counted(cx, Answer::Set, reply);
    Ok(())
}

fn del(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (name, mut config) = (args.bytes(), cx.config().clone());
    if Arc::make_mut(&mut config.prefixes).remove(name).is_some() {
        apply(cx, config, name);
        answer_once_counted(cx, Answer::Del, reply);
    } else {
        reply.integer(0);
    }
    Ok(())
}

fn apply(cx: &mut AllShards, config: Config, changed: &[u8]) {
    let is_counted = cx.are_prefixes_counted();
    cx.change_settings(|settings| {
        settings.prefixes.declare(&config.prefixes, config.shards, is_counted);
        settings.config = Arc::new(config);
    });
    cx.follow_prefixes(changed);
}

fn list(cx: &mut Context, _: &mut Args, reply: &mut Reply) -> Result<()> {
    let names = cx.config().prefixes.keys().filter(|name| may_see(cx, name));
    reply.bulks(Vec::from_iter(names));
    Ok(())
}

fn stats(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let name = args.bytes();
    let prefix = cx.settings().prefixes.table.get(name).filter(|_| may_see(cx, name));
    let answer = Answer::Stats(prefix.ok_or(CacheError::NoSuchPrefix)?.clone());
    answer_once_counted(cx, answer, reply);
    Ok(())
}

/// A user sees a prefix if it may read a key of that name.
fn may_see(cx: &Keys, name: &[u8]) -> bool {
    cx.restricted_user().is_none_or(|user| user.may_read(name))
}

enum Answer {
    Set,
    Del,
    Stats(rondo_prefix::Prefix),
}

/// Sees that one shard after another has counted its keys under the present prefixes.
struct Recount {
    answer: Answer,
    shards: std::ops::Range<usize>,
    stats: PrefixStats,
}

fn answer_once_counted(cx: &mut AllShards, answer: Answer, reply: &mut Reply) {
    let shards = 0..cx.server.shard_count();
    let recount = Recount { answer, shards, stats: PrefixStats::default() };
    if cx.are_prefixes_counted() {
        cx.walk_in_place(recount, reply)
    } else {
        cx.walk(recount, reply)
    }
}

impl Walker for Recount {
    fn next_shard(&self) -> Option<usize> {
        self.shards.clone().next()
    }

    fn advance(&mut self, cx: &mut Keys) {
        let Some(shard) = cx.recount_prefixes(self.shards.start) else { return };
        self.shards.start += 1;
        if let Answer::Stats(prefix) = &self.answer
            && let Some(prefix) = shard.settings.prefixes.table.get(&prefix.name)
        {
            self.stats.add_shard(shard, prefix);
        }
    }

    fn reply(self: Box<Self>, reply: &mut Reply) {
        let fields = match self.answer {
            Answer::Set => return reply.ok(),
            Answer::Del => return reply.integer(1),
            Answer::Stats(prefix) => self.stats.fields(&prefix),
        };
        reply.map(fields.len());
        fields.into_iter().for_each(|(name, value)| reply.field(name).integer(value));
    }

    fn outlives_caller(&self) -> bool {
        true
    }
}
