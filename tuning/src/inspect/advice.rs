//! What to change. Each sentence names the figure that it rests on.

use super::node::Node;
use super::survey::Survey;
use crate::curve::Need;
use crate::units::{bytes, microseconds, percent, printable};

/// A key of this size takes milliseconds to send or to copy.
const BIG_KEY_BYTES: f64 = (1 << 20) as f64;
/// A share of fewer commands than this is chance.
const WATCHED_COMMANDS_MIN: usize = 200;

pub fn of(survey: &Survey, hit_rate: f64) -> Vec<String> {
    // Nodes that are set up alike get one sentence together.
    let mut shared: Vec<(String, Vec<&str>)> = Vec::new();
    for node in &survey.nodes {
        for sentence in about_node(node) {
            match shared.iter_mut().find(|entry| entry.0 == sentence) {
                Some((_, addresses)) => addresses.push(&node.address),
                None => shared.push((sentence, vec![&node.address])),
            }
        }
    }
    let placed = shared.into_iter().map(|(sentence, addresses)| match addresses.len() {
        all if all == survey.nodes.len() => sentence,
        1..=3 => format!("{}: {sentence}", addresses.join(", ")),
        many => format!("{many} nodes, such as {}: {sentence}", addresses[0]),
    });
    let whole = [
        about_size(survey, hit_rate),
        about_prefixes(survey),
        about_big_keys(survey),
        about_balance(survey),
        about_keys_command(survey),
    ];
    placed.chain(whole.into_iter().flatten()).collect()
}

fn about_node(node: &Node) -> Vec<String> {
    let mut advice = Vec::new();
    let mut say = |applies: bool, sentence: &str| advice.extend(applies.then(|| sentence.into()));
    let is = |field, value| node.info.text(field) == Some(value);
    say(is("master_link_status", "down"), "The link to the master is down, so the data is stale.");
    say(
        ["rdb_last_bgsave_status", "aof_last_write_status", "aof_last_bgrewrite_status"]
            .iter()
            .any(|field| is(field, "err")),
        "The last write to the disk failed. The server's log has the cause.",
    );
    say(
        node.number("rejected_connections") > 0.0,
        "Connections have been refused. Raise maxclients, or pool connections.",
    );
    if !node.holds_data {
        return advice;
    }
    let limit_bytes = node.number("maxmemory");
    let is_nearly_full =
        limit_bytes > 0.0 && node.info.counted_bytes().is_some_and(|used| used > 0.9 * limit_bytes);
    let policy = node.info.text("maxmemory_policy").unwrap_or_default();
    let (keys, expiring) = (node.info.keyspace("keys"), node.info.keyspace("expires"));
    say(
        node.info.number("maxmemory") == Some(0.0),
        "Set maxmemory. Without it the server grows until the system kills it.",
    );
    say(
        is_nearly_full && policy == "noeviction",
        "Over 90% of maxmemory is used, and at the limit noeviction refuses writes. Raise \
         maxmemory or, for a cache, choose a maxmemory-policy that evicts.",
    );
    say(
        limit_bytes > 0.0 && policy.starts_with("volatile") && expiring < keys / 2.0,
        "Most keys have no deadline, and a volatile policy cannot evict those. Give them \
         deadlines, or choose an allkeys policy.",
    );
    if let Some((key, share)) = node.hot_keys.shares.first() {
        let (key, part) = (printable(key), percent(*share));
        say(
            *share >= 0.2 && node.hot_keys.watched >= Some(WATCHED_COMMANDS_MIN),
            &format!(
                "The key “{key}” is in {part} of the commands, and one core serves it. Cache it in \
                 the clients with CLIENT TRACKING, or split it."
            ),
        );
    }
    advice.extend(node.doctor.iter().cloned());
    advice
}

fn about_size(survey: &Survey, hit_rate: f64) -> Option<String> {
    let (curve, limit_bytes) = (survey.curve().ok()?, survey.limit_bytes()?);
    let (goal, limit, need) = (percent(hit_rate), bytes(limit_bytes), curve.need(hit_rate));
    let over = if survey.masters().count() > 1 { ", over all masters" } else { "" };
    match need {
        Need::OutOfReach => {
            Some(format!("A hit rate of {goal} is out of reach: {}.", curve.reach()))
        }
        Need::Bytes(size) if size > 1.05 * limit_bytes => {
            Some(format!("For a hit rate of {goal}, raise maxmemory from {limit} to {need}{over}."))
        }
        Need::Bytes(size) | Need::AtMost(size) if size < 0.5 * limit_bytes => Some(format!(
            "If this is a cache, a hit rate of {goal} needs only {need} of its {limit}{over}."
        )),
        _ => None,
    }
}

fn about_prefixes(survey: &Survey) -> Option<String> {
    let prefixes = survey.prefixes();
    let [(prefix, largest), _, ..] = prefixes[..] else { return None };
    let share = largest.bytes / prefixes.iter().map(|(_, usage)| usage.bytes).sum::<f64>();
    let is_evicting = survey.total(|node| node.number("evicted_keys")) > 0.0;
    let can_limit = survey.masters().all(|node| node.is_rondo() && node.declared.is_empty());
    (share > 0.5 && !prefix.is_empty() && is_evicting && can_limit).then(|| {
        format!(
            "Keys have been evicted, and “{}” holds {} of the data. If it pushes out other \
             applications' keys, give it a LIMIT or them a RESERVE with PREFIX SET.",
            printable(prefix),
            percent(share)
        )
    })
}

fn about_big_keys(survey: &Survey) -> Option<String> {
    let (_, biggest) = *survey.big_keys().first()?;
    (biggest.bytes >= BIG_KEY_BYTES).then(|| {
        format!(
            "The key “{}” takes {}. It is evicted and moved only whole, so split it if it grows.",
            printable(&biggest.key),
            bytes(biggest.bytes)
        )
    })
}

fn about_balance(survey: &Survey) -> Option<String> {
    let used = |node: &Node| node.number("used_memory_dataset");
    let fullest = survey.masters().max_by(|one, other| used(one).total_cmp(&used(other)))?;
    let mean = survey.total(used) / survey.masters().count() as f64;
    (used(fullest) > 1.5 * mean + 16.0 * BIG_KEY_BYTES).then(|| {
        format!(
            "{} holds {} of data, and the average master {}. Look for big keys and hash tags, or \
             move slots.",
            fullest.address,
            bytes(used(fullest)),
            bytes(mean)
        )
    })
}

fn about_keys_command(survey: &Survey) -> Option<String> {
    let (_, [calls, time_us]) = survey.commands().into_iter().find(|entry| entry.0 == "keys")?;
    (time_us / calls > 1000.0)
        .then(|| format!("KEYS takes {} a call. Use SCAN.", microseconds(time_us / calls)))
}
