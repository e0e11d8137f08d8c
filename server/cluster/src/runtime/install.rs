//! Brings the engine in line with the protocol, and the protocol up to date with replication.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering;

use rondo_config::settings::{Endpoint, NodeIndex, SlotMap};
use rondo_engine::AllShards;
use rondo_engine::services::replication::ReplicationProgress;
use rondo_resp::slot::SLOT_COUNT;

use super::setup::master_of;
use super::{ClusterRuntime, lock};
use crate::SlotSet;
use crate::protocol::{Bus, NodeKey, OpenSlot};

impl ClusterRuntime {
    /// Queues a task that installs the bus's state as it is when the task runs.
    pub(super) fn queue_install(&self) {
        if !self.is_install_queued.swap(true, Ordering::AcqRel) {
            let this = self.shared();
            self.server.in_sequence(move |cx| {
                this.is_install_queued.store(false, Ordering::Release);
                this.install(cx);
                this.retry_postponed(cx);
            });
        }
    }

    pub(super) fn install(&self, cx: &mut AllShards) {
        self.install_without_waking(cx);
        self.waker.wake();
    }

    /// The slot map, the role and the pause change at one position.
    pub(super) fn install_without_waking(&self, cx: &mut AllShards) {
        let mut bus = self.bus();
        bus.judge_health();
        let master = master_of(&bus, cx.config());
        cx.lose_slots(bus.take_lost_slots().iter());
        let master_id = bus.my_master().map(|master| master.id);
        let mut abandoned = BTreeSet::new();
        if master != cx.config().replication.master {
            abandoned = cx.abandon_imports();
            if master.is_none() {
                slots_with_sound_keys(cx).for_each(|slot| bus.inherit_keys(slot));
            }
        }
        let (map, hold, first_offset) = (slot_map_of(&bus), bus.hold(), bus.take_first_offset());
        bus.note_installed();
        drop(bus);

        cx.install_slot_map(map);
        let Ok(replication) = self.server.replication() else { return };
        if master != cx.config().replication.master {
            if master_id.is_some() && master_id == *lock(&self.followed) {
                replication.follow_moved_master(cx, master);
            } else {
                replication.follow(cx, master);
            }
            cx.propagate_failed_imports(&abandoned);
        }
        *lock(&self.followed) = master_id;
        if let Some(offset) = first_offset {
            replication.count_from(offset);
        }
        self.has_stale_keys.store(cx.delete_stale_keys(), Ordering::Relaxed);
        if hold.is_some() != (cx.settings().pause.failover_until_ms != 0) {
            cx.pause_for_failover(if hold.is_some() { u64::MAX } else { 0 });
            replication.hold_stream(cx, hold.is_some());
        }
        if let Some(hold) = hold {
            let offset = replication.progress().offset;
            self.bus().note_held(hold, offset);
        }
    }

    /// Checks a master's loaded keys against its slots. Only the first call counts.
    pub(super) fn account_for_keys(&self, cx: &mut AllShards) {
        if !self.has_accounted.swap(true, Ordering::AcqRel) && !cx.settings().is_replica() {
            cx.abandon_imports();
            let mut bus = self.bus();
            slots_with_sound_keys(cx).for_each(|slot| bus.account_for_keys(slot));
        }
    }

    /// Locks the bus, and updates its replication offset. A replica's offset counts only if its
    /// data is a copy of its present master's, which it is not while the cores have yet to follow
    /// that master.
    pub(super) fn informed_bus(&self) -> MutexGuard<'_, Bus> {
        let followed = *lock(&self.followed);
        let progress = self.server.replication().map(|it| it.progress()).unwrap_or_default();
        let mut bus = self.bus();
        let is_following = bus.my_master().map(|master| master.id) == followed;
        let silence_ms = progress.silence_ms.filter(|_| is_following);
        let has_stopped = progress.has_stopped && bus.me().is_replica();
        let counts = bus.me().is_master() || silence_ms.is_some() && !has_stopped;
        let offset = if counts { progress.offset } else { 0 };
        bus.progress = ReplicationProgress { offset, silence_ms, has_stopped };
        bus
    }
}

fn slots_with_sound_keys(cx: &AllShards) -> impl Iterator<Item = usize> {
    let stale = SlotSet::from_iter(cx.stale_slots());
    (0..SLOT_COUNT).filter(move |&slot| cx.slot_len(slot) > 0 && !stale.contains(slot))
}

/// A replica's open slots take effect when it is promoted.
fn slot_map_of(bus: &Bus) -> SlotMap {
    let (table, mut map) = (bus.table(), SlotMap { is_up: bus.is_up(), ..SlotMap::default() });
    map.has_checked_data = !bus.is_recovering();
    let (mut keys, mut indexes) = (Vec::new(), BTreeMap::new());
    let mut index_of = |key: NodeKey| {
        *indexes.entry(key).or_insert_with(|| {
            keys.push(key);
            (keys.len() - 1) as NodeIndex
        })
    };
    index_of(bus.my_key());
    map.master = bus.me().master.map(&mut index_of);
    for (run, owner) in table.runs() {
        map.owners[run].fill(index_of(owner));
    }
    for (&slot, open) in table.moves.iter().filter(|_| bus.me().is_master()) {
        match *open {
            OpenSlot::To(target) => _ = map.migrating.insert(slot, index_of(target)),
            OpenSlot::From(_) => _ = map.importing.insert(slot),
        }
    }
    let endpoints = keys.into_iter().map(|key| &table[key]).map(|node| Endpoint {
        ip: node.host.clone(),
        hostname: node.hostname.clone(),
        port: bus.rules().port_of(node, false),
        tls_port: bus.rules().port_of(node, true),
    });
    SlotMap { nodes: endpoints.collect(), ..map }
}
