//! What follows when slots change hands, and the keys that belong to other masters' slots.

use rondo_config::settings::SlotMap;
use rondo_model::Event;
use rondo_shard::state::ForeignSlots;

use super::ImportEvent;
use crate::prelude::*;
use crate::{AllShards, Context, Task};

/// Keys that one slice of a lost slot's deletion removes.
const SLICE_LEN: usize = 256;

impl AllShards<'_, '_> {
    /// Puts a map in force, unless it already is. The caller must be alone in its round.
    pub fn install_slot_map(&mut self, map: SlotMap) {
        if self.slot_map() != Some(&map) {
            // A slot may come back within a lease, after writes that this node has not seen.
            let leaves = |old: &SlotMap, slot| map.has_left(slot) && !old.has_left(slot);
            let loses_any = |old: &SlotMap| (0..SLOT_COUNT).any(|slot| leaves(old, slot));
            let has_leases = self.shards().any(|shard| shard.leases.count() > 0);
            if has_leases && self.slot_map().is_some_and(loses_any) {
                self.void_all_leases();
            }
            for shard in self.shards.iter_mut() {
                shard.stats.slots.retain(|slot, _| !map.has_left(*slot));
            }
            self.change_settings(|settings| settings.routing = Some(Arc::new(Routing::new(map))));
            self.redirect_waiters();
            self.drop_shard_subscribers();
        }
    }

    /// Holds writes, expiry and eviction for a manual failover, or with 0 lets them go on. The
    /// caller must be alone in its round.
    pub fn pause_for_failover(&mut self, until_ms: u64) {
        self.change_settings(|settings| {
            settings.pause = Pause { failover_until_ms: until_ms, ..settings.pause }
        });
    }

    /// Deletes all keys of `slots` at this position, since the next command may fill them again.
    /// The removals are propagated key by key, which every kind of replica follows.
    pub fn empty_slots(&mut self, slots: &BTreeSet<usize>) {
        let selected = self.db;
        if slots.iter().any(|slot| self.foreign_slots(*slot).imported.contains_key(slot)) {
            self.shards.iter_mut().for_each(|shard| shard.foreign_slots.flush_count += 1);
        }
        for local_index in 0..self.shards.len() {
            for db in self.shards[local_index].databases.numbers() {
                self.db = db;
                for key in self.keys_in(local_index, slots).all() {
                    let place = self.place(key);
                    self.drop_key(place, Some(Event::DEL));
                }
            }
        }
        (self.db, self.call.has_effects) = (selected, true);
    }

    /// Marks the keys of slots that another master has taken as stale.
    pub fn lose_slots(&mut self, slots: impl Iterator<Item = usize>) {
        for slot in slots {
            let foreign = self.foreign_slots(slot);
            if !foreign.imported.contains_key(&slot) {
                foreign.lost.insert(slot);
            }
        }
    }

    /// The master of this replica imports the slot key by key, so its keys count from here on.
    pub fn keep_slot(&mut self, slot: usize) {
        let foreign = self.foreign_slots(slot);
        foreign.lost.remove(&slot);
        foreign.imported.remove(&slot);
    }

    pub fn stale_slots(&self) -> impl Iterator<Item = usize> {
        let lost = self.shards().flat_map(|shard| &shard.foreign_slots.lost);
        lost.copied().filter(|&slot| self.slot_len(slot) > 0)
    }

    /// An atomic migration does not outlive the master that was its target. Gives the names of
    /// those that it ends.
    pub fn abandon_imports(&mut self) -> BTreeSet<Arc<[u8]>> {
        let names = self.shards().flat_map(|shard| shard.foreign_slots.imported.values());
        let names = names.cloned().collect();
        self.shards.iter_mut().for_each(|shard| shard.foreign_slots.end_imports(|_| true, false));
        names
    }

    /// A Valkey replica leaves the keys of an import's slots out of `DBSIZE` and `SCAN` until its
    /// master says that the import has ended, so a new master has to say so.
    pub fn propagate_failed_imports(&mut self, names: &BTreeSet<Arc<[u8]>>) {
        for name in names.iter().filter(|name| ImportEvent::is_named_by_valkey(name)) {
            self.propagate_end_of_import(name, Some("The target was replaced"));
        }
    }

    pub fn propagate_end_of_import(&mut self, name: &[u8], failure: Option<&str>) {
        let state = if failure.is_some() { "FAILED" } else { "SUCCESS" };
        self.effect_for(Targets::REPLICAS, |effect| {
            effect.args(["CLUSTER", "SYNCSLOTS", "FINISH", "STATE", state, "NAME"]).arg(name);
            effect.args(["MESSAGE", failure.unwrap_or_default()]);
        });
    }

    /// Marks the keys of this master's import as stale. They stay hidden until the import is ended.
    pub fn lose_import(&mut self, name: &[u8]) {
        for shard in self.shards.iter_mut() {
            let ForeignSlots { lost, imported, .. } = &mut shard.foreign_slots;
            lost.extend(imported.iter().filter(|(_, it)| ***it == *name).map(|(slot, _)| *slot));
        }
    }

    pub fn follow_import(&mut self, event: ImportEvent) {
        match event {
            ImportEvent::Running { name, ranges } if self.slot_map().is_some() => {
                let name = Arc::from(name);
                for slot in ranges.into_iter().flatten() {
                    self.keep_slot(slot);
                    self.foreign_slots(slot).imported.insert(slot, Arc::clone(&name));
                }
            }
            ImportEvent::Ended { name, has_succeeded } => {
                for shard in self.shards.iter_mut() {
                    shard.foreign_slots.end_imports(|other| other == name, has_succeeded);
                }
            }
            ImportEvent::Running { .. } | ImportEvent::Export => {}
        }
    }

    /// A replica's data is about to be replaced, so what it knew of the old data no longer holds.
    pub(crate) fn forget_migrations(&mut self) {
        if let (true, Ok(cluster)) = (self.settings().is_replica(), self.server.cluster()) {
            cluster.copy_open_slots(b"");
            for shard in self.shards.iter_mut() {
                shard.foreign_slots.lost.clear();
                shard.foreign_slots.imported.clear();
            }
        }
    }

    /// Has a master delete its stale keys, a slice at a time. Returns whether there are any. A
    /// pause ends the deletion, so call this again until there are none.
    pub fn delete_stale_keys(&mut self) -> bool {
        // The keys of a marked slot may not have been loaded yet.
        if self.settings().is_loading {
            return false;
        }
        let mut is_unfinished = false;
        for local_index in 0..self.shards.len() {
            let mut lost = std::mem::take(&mut self.shards[local_index].foreign_slots.lost);
            let has_left = |slot| self.slot_map().is_some_and(|map| map.has_left(slot));
            lost.retain(|&slot| has_left(slot) && self.slot_len(slot) > 0);
            let is_due = !lost.is_empty() && !self.settings().is_replica();
            self.shards[local_index].foreign_slots.lost = lost;
            if is_due && !self.shards[local_index].foreign_slots.is_deleting {
                self.submit_slice(local_index);
            }
            is_unfinished |= is_due;
        }
        is_unfinished
    }
}

impl Context<'_> {
    /// Runs before each command from the master. A master does not say when it begins to import a
    /// slot that it had lost, but it has emptied the slot by then, and the keys arrive by
    /// `RESTORE`. Either sign shows that the slot's keys are no longer the stale ones.
    #[inline]
    pub fn notice_returning_slot(&mut self, command: &Command, request: Arguments) {
        if self.shards.iter().all(|shard| shard.foreign_slots.lost.is_empty()) {
            return;
        }
        command.for_each_key(request, |key, _| {
            let slot = slot_of(key);
            if self.slot_len(slot) == 0 || command.name.starts_with("restore") {
                self.foreign_slots(slot).lost.remove(&slot);
            }
        });
    }

    fn submit_slice(&mut self, local_index: usize) {
        self.shards[local_index].foreign_slots.is_deleting = true;
        let shards = ShardSet::of(self.shards[local_index].index);
        self.server.submit(Task::new(shards, |cx| cx.delete_slice()));
    }

    /// Deletes some stale keys of one shard. It stops while writes are paused, because a replica
    /// may be catching up to take over, and the stream has to stand still for that.
    fn delete_slice(&mut self) {
        self.shards[0].foreign_slots.is_deleting = false;
        if !self.settings().may_expire(self.now_ms) {
            return;
        }
        let mut budget = SLICE_LEN;
        while let Some(&slot) = self.shards[0].foreign_slots.lost.first() {
            if budget == 0 {
                return self.submit_slice(0);
            }
            let keys = self.slot_keys(slot, budget);
            if keys.len() < budget {
                self.shards[0].foreign_slots.lost.remove(&slot);
            }
            budget -= keys.len();
            for key in keys.all() {
                let place = self.place(key);
                // The key lives on at its owner, so no subscriber is told that it was deleted.
                self.drop_key(place, None);
                // Each removal is a record of its own.
                self.position.index += 1;
            }
        }
    }

    fn foreign_slots(&mut self, slot: usize) -> &mut ForeignSlots {
        &mut self.keys.shards[self.keys.local_index_of_slot(slot)].foreign_slots
    }
}
