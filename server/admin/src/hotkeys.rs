//! `HOTKEYS`: finding the keys that cost the most time and traffic.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use foldhash::HashMap;
use rondo_model::error::CacheError;
use rondo_resp::slot::SLOT_COUNT;
use rondo_shard::monitoring::hotkeys::{HotKeysSession, KEY_BYTES_MAX, ShardHotKeys, TopKeys};

use super::cluster::read_slot;
use crate::prelude::*;

pub fn family() -> Family {
    let row = |name, arity, handler| {
        all_shards_row(name, arity, handler)
            .flags(Flags::ADMIN | Flags::NOSCRIPT)
            .tips("request_policy:special")
    };
    let commands = vec![
        Row::container("hotkeys", "8.6.0", "Finds the keys that cost the most."),
        row("hotkeys|start", -2, start).about(
            "8.6.0",
            "METRICS count:int [CPU] [NET] [COUNT k:int] [DURATION seconds:int] [SAMPLE ratio:int] \
             [SLOTS count:int slot:int...]",
            "Starts measuring each key's time, traffic or both.",
        ),
        row("hotkeys|stop", 2, stop).about("8.6.0", "", "Stops measuring, and keeps the results."),
        row("hotkeys|reset", 2, reset).about("8.6.0", "", "Forgets the results."),
        row("hotkeys|get", 2, get)
            .about("8.6.0", "", "Lists the costliest keys.")
            .tips("nondeterministic_output request_policy:special response_policy:special"),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}

/// The session, if it is still measuring.
pub fn active_session(cx: &Context) -> Option<Arc<HotKeysSession>> {
    cx.hotkeys_session().filter(|session| session.is_active(cx.now_ms(), &*cx.server.platform))
}

fn within(args: &mut Args, range: RangeInclusive<u32>, error: CacheError) -> Result<u32> {
    let value = args.integer_or(error)?;
    if range.contains(&value) { Ok(value) } else { Err(error.into()) }
}

/// Whether to measure time, and whether traffic. As in Redis, unknown metrics are passed over.
fn metrics(args: &mut Args) -> Result<(bool, bool)> {
    if !args.flag("METRICS") || args.is_empty() {
        return Err(CacheError::NoMetrics.into());
    }
    let count = within(args, 1..=2, CacheError::MetricCount)? as usize;
    if count > args.len() {
        return Err(CacheError::TooFewMetrics.into());
    }
    let names = args.split(count);
    let has = |metric: &'static str| {
        let same = names.clone().filter(|name| name.eq_ignore_ascii_case(metric.as_bytes()));
        match same.count() {
            2.. => Err(CacheError::RepeatedMetric(metric)),
            count => Ok(count == 1),
        }
    };
    match (has("CPU")?, has("NET")?) {
        (false, false) => Err(CacheError::UnknownMetrics.into()),
        metrics => Ok(metrics),
    }
}

fn select_slots(cx: &Context, args: &mut Args, slots: &mut BTreeSet<usize>) -> Result<()> {
    let map = cx.slot_map().ok_or(CacheError::SlotsWithoutCluster)?;
    slots.is_empty().then_some(()).ok_or(ClusterError::RepeatedSlots)?;
    let count @ 1..=SLOT_COUNT = args.integer_or(ClusterError::SlotCount)? else {
        return Err(ClusterError::SlotCount.into());
    };
    (count <= args.len()).then_some(()).ok_or(ClusterError::TooFewSlots)?;
    for _ in 0..count {
        let slot = read_slot(args)?;
        map.is_in_group(slot).then_some(()).ok_or(ClusterError::ForeignSlot(slot))?;
        slots.insert(slot).then_some(()).ok_or(ClusterError::RepeatedSlot)?;
    }
    Ok(())
}

fn start(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    if active_session(cx).is_some() {
        return Err(CacheError::AlreadyTracking.into());
    }
    let (by_time, by_traffic) = metrics(args)?;
    let mut session = HotKeysSession {
        by_time,
        by_traffic,
        shown_count: 10,
        sample_ratio: 1,
        slots: BTreeSet::new(),
        started_ms: cx.now_ms(),
        started_cpu: cx.server.platform.cpu_times(),
        expires_ms: None,
        end: OnceLock::new(),
    };
    while !args.is_empty() {
        if args.flag("COUNT") {
            session.shown_count = within(args, 1..=64, CacheError::HotkeyCount)? as usize;
        } else if args.flag("DURATION") {
            let seconds = within(args, 1..=1_000_000, CacheError::TrackingDuration)?;
            session.expires_ms = Some(cx.now_ms() + 1000 * u64::from(seconds));
        } else if args.flag("SAMPLE") {
            session.sample_ratio = within(args, 1..=i32::MAX as u32, CacheError::SampleRatio)?;
        } else if args.flag("SLOTS") && !args.is_empty() {
            select_slots(cx, args, &mut session.slots)?;
        } else {
            return Err(Error::Syntax);
        }
    }
    cx.set_hotkeys_session(Some(Arc::new(session)));
    reply.ok();
    Ok(())
}

fn stop(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    match active_session(cx) {
        Some(session) => {
            session.stop(cx.now_ms(), &*cx.server.platform);
            reply.ok();
        }
        None => reply.null(),
    }
    Ok(())
}

fn reset(cx: &mut AllShards, _: &mut Args, reply: &mut Reply) -> Result<()> {
    if active_session(cx).is_some() {
        return Err(CacheError::StillTracking.into());
    }
    cx.set_hotkeys_session(None);
    reply.ok();
    Ok(())
}

/// One metric over all shards.
struct Metric<'a>(Vec<&'a TopKeys>);

impl<'a> Metric<'a> {
    fn of(cx: &'a Context, top_keys: fn(&ShardHotKeys) -> &TopKeys) -> Self {
        Metric(cx.shards().filter_map(|shard| shard.hot_keys.as_deref()).map(top_keys).collect())
    }

    fn sum(&self, part: fn(&TopKeys) -> u64) -> u64 {
        self.0.iter().map(|top_keys| part(top_keys)).sum()
    }

    /// A key that was used under a loan may be counted on several shards.
    fn reply_costliest(
        &self,
        count: usize,
        unit: u64,
        is_shown: impl Fn(&[u8]) -> bool,
        reply: &mut Reply,
    ) {
        let mut costs = HashMap::<&[u8], u64>::default();
        for (key, cost) in self.0.iter().flat_map(|top_keys| top_keys.costs()) {
            *costs.entry(key).or_default() += cost;
        }
        costs.retain(|key, _| is_shown(key));
        let mut costs: Vec<_> = costs.into_iter().map(|(key, cost)| (Reverse(cost), key)).collect();
        costs.sort_unstable();
        costs.truncate(count);
        reply.array(2 * costs.len());
        for (Reverse(cost), key) in costs {
            reply.bulk(key);
            reply.integer(cost.div_ceil(unit));
        }
    }
}

fn get(cx: &mut AllShards, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let Some(session) = cx.hotkeys_session() else {
        reply.null();
        return Ok(());
    };
    let is_active = active_session(cx).is_some();
    let (ended_ms, ended_cpu) =
        session.end.get().copied().unwrap_or_else(|| (cx.now_ms(), cx.server.platform.cpu_times()));
    let time = Metric::of(cx, |hot_keys| &hot_keys.time_ns);
    let traffic = Metric::of(cx, |hot_keys| &hot_keys.traffic_bytes);
    let selects = !session.slots.is_empty();
    let samples = selects && session.sample_ratio > 1;
    let totals = [
        (samples, "sampled-commands-selected-slots-us", time.sum(|it| it.sampled_total) / 1000),
        (selects, "all-commands-selected-slots-us", time.sum(|it| it.selected_total) / 1000),
        (true, "all-commands-all-slots-us", time.sum(|it| it.total) / 1000),
        (samples, "net-bytes-sampled-commands-selected-slots", traffic.sum(|it| it.sampled_total)),
        (selects, "net-bytes-all-commands-selected-slots", traffic.sum(|it| it.selected_total)),
        (true, "net-bytes-all-commands-all-slots", traffic.sum(|it| it.total)),
        (true, "collection-start-time-unix-ms", session.started_ms),
        (true, "collection-duration-ms", ended_ms - session.started_ms),
    ];
    let shown = totals.into_iter().filter(|(is_shown, ..)| *is_shown);
    let mut totals: Vec<_> = shown.map(|(_, name, total)| (name, total)).collect();
    if session.by_time {
        let user = ended_cpu.user.saturating_sub(session.started_cpu.user);
        let system = ended_cpu.system.saturating_sub(session.started_cpu.system);
        totals.push(("total-cpu-time-user-ms", user.as_millis() as u64));
        totals.push(("total-cpu-time-sys-ms", system.as_millis() as u64));
    }
    if session.by_traffic {
        totals.push(("total-net-bytes", traffic.sum(|top_keys| top_keys.sampled_total)));
    }

    // The first bytes of a longer name do not tell whether a pattern covers it.
    let (user, reads_all) = (cx.restricted_user(), cx.may_read_all_keys(args));
    let is_shown = |key: &[u8]| {
        reads_all || key.len() < KEY_BYTES_MAX && user.is_some_and(|user| user.may_read(key))
    };

    reply.array(1);
    reply.map(3 + totals.len() + usize::from(session.by_time) + usize::from(session.by_traffic));
    reply_settings(cx, &session, is_active, reply);
    for (name, total) in totals {
        reply.field(name).integer(total);
    }
    if session.by_time {
        reply.bulk("by-cpu-time-us");
        time.reply_costliest(session.shown_count, 1000, is_shown, reply);
    }
    if session.by_traffic {
        reply.bulk("by-net-bytes");
        traffic.reply_costliest(session.shown_count, 1, is_shown, reply);
    }
    Ok(())
}

fn reply_settings(cx: &Context, session: &HotKeysSession, is_active: bool, reply: &mut Reply) {
    reply.field("tracking-active").integer(is_active);
    reply.field("sample-ratio").integer(session.sample_ratio);
    reply.bulk("selected-slots");
    let is_selected = |slot: &usize| match session.slots.is_empty() {
        true => cx.slot_map().is_none_or(|map| map.is_in_group(*slot)),
        false => session.slots.contains(slot),
    };
    let slots: Vec<_> = (0..SLOT_COUNT).filter(is_selected).collect();
    let runs: Vec<_> = slots.chunk_by(|slot, next| slot + 1 == *next).collect();
    reply.array(runs.len());
    for run in runs {
        let ends = &[run[0], run[run.len() - 1]][..run.len().min(2)];
        reply.array(ends.len());
        ends.iter().for_each(|&slot| reply.integer(slot));
    }
}
