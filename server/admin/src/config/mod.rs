//! Reading and changing the directives of a running server.

mod rewrite;

use std::collections::BTreeMap;

use rondo_config::{Change, Config, DIRECTIVES, Directive};
use rondo_shard::monitoring::{LogKind, Traffic};

use crate::prelude::*;

pub fn family() -> Family {
    let admin = Flags::ADMIN | Flags::NOSCRIPT | Flags::LOADING | Flags::STALE;
    let commands = vec![
        Row::container("config", "2.0.0", "Reads and changes the configuration."),
        session_row("config|get", -3, get)
            .about("2.0.0", "parameter:pattern...", "Returns the directives that match.")
            .flags(admin),
        all_shards_row("config|set", -4, set)
            .about("2.0.0", "(parameter value)...", "Changes directives, all or none.")
            .flags(admin | Flags::ALONE)
            .tips(ON_ALL_NODES),
        all_shards_row("config|rewrite", 2, rewrite::rewrite)
            .about("2.8.0", "", "Writes the current settings to the configuration file.")
            .flags(admin)
            .tips(ON_ALL_NODES),
        all_shards_row("config|resetstat", 2, reset_stats)
            .about("2.0.0", "", "Sets the counters of `INFO` to zero.")
            .flags(admin)
            .tips(ON_ALL_NODES),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

fn get(cx: &mut Context, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let mut found = BTreeMap::new();
    for pattern in args.rest() {
        // A whole name comes back as the client spelled it.
        if let Some(directive) = Directive::find(pattern) {
            found.entry(pattern.to_ascii_lowercase()).or_insert((pattern, directive));
        }
        for directive in DIRECTIVES.iter().filter(|directive| !directive.is_hidden()) {
            let names = directive.names().map(str::as_bytes);
            for name in names.filter(|name| glob::matches_ignoring_case(pattern, name)) {
                found.entry(name.to_vec()).or_insert((name, directive));
            }
        }
    }
    reply.map(found.len());
    for (name, directive) in found.into_values() {
        reply.field(name).bulk(directive.value_in_force(cx.config()));
    }
    Ok(())
}

fn set(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let pairs = args.pairs().map_err(|_| Error::Syntax)?;
    let directives = changeable(cx, pairs.clone())?;
    let mut config = cx.config().clone();
    for (directive, (name, value)) in directives.iter().zip(pairs) {
        (directive.parse)(&mut config, value).map_err(|error| failure(name, error))?;
    }
    let names: Vec<_> = directives.iter().map(|directive| directive.name).collect();
    apply(cx, config, &names)?;
    reply.ok();
    Ok(())
}

/// The directives with these names, if the caller may change them all.
fn changeable<'a>(
    cx: &Context,
    pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<Vec<&'static Directive>> {
    let may_unprotect = cx.config().enable_protected_configs.allows(&cx.client().endpoints);
    let mut directives: Vec<&Directive> = Vec::new();
    for (name, value) in pairs {
        let directive = Directive::find(name);
        let directive =
            directive.ok_or_else(|| AdminError::UnknownDirective(Quoted::whole(name)))?;
        match directive.change {
            Change::Immutable if !directive.is_restated(cx.config(), value) => {
                return Err(failure(name, "can't set immutable config"));
            }
            Change::Protected if !may_unprotect => {
                return Err(failure(name, "can't set protected config"));
            }
            _ if directives.iter().any(|earlier| earlier.name == directive.name) => {
                return Err(failure(name, "duplicate parameter"));
            }
            _ => directives.push(directive),
        }
    }
    Ok(directives)
}

/// Makes `config` the server's. `names` are the directives that were set, changed or not.
fn apply(cx: &mut AllShards, mut config: Config, names: &[&str]) -> Result<()> {
    let platform = &cx.server.platform;
    let capacity = platform.facts().client_capacity;
    if names.contains(&"maxclients") && config.maxclients > capacity {
        let reason = "The operating system is not able to handle the specified number of clients";
        return Err(failure(b"maxclients", format!("{reason}, try with {capacity}")));
    }
    platform
        .reconfigure(cx.config(), &mut config, names)
        .map_err(|refusal| failure(refusal.directive.as_bytes(), refusal))?;
    // What the old limit has pushed out of the slow log must not come back under a higher one.
    LogKind::ALL.into_iter().for_each(|(_, kind)| _ = cx.command_log(kind));
    cx.change_settings(|settings| settings.config = Arc::new(config));
    cx.limit_tracked_keys();
    if let Ok(storage) = cx.server.storage() {
        storage.follow_config(cx);
    }
    if let Ok(replication) = cx.server.replication() {
        replication.follow_config(cx);
    }
    if let Ok(cluster) = cx.server.cluster() {
        cluster.follow_config(cx);
    }
    Ok(())
}

fn failure(name: &[u8], reason: impl ToString) -> Error {
    AdminError::ConfigSet { name: Quoted::whole(name), reason: reason.to_string().into() }.into()
}

fn reset_stats(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    cx.reset_stats();
    cx.server.storage().iter().for_each(|storage| storage.reset_stats());
    cx.server.replication().iter().for_each(|replication| replication.reset_stats());
    cx.server.cluster().iter().for_each(|cluster| cluster.reset_stats());
    cx.server.memory.reset_stats();
    cx.server.compaction.reset_stats();
    cx.server.traffic().for_each(Traffic::reset);
    cx.server.lazyfree().freed_objects.set(0);
    reply.ok();
    Ok(())
}
