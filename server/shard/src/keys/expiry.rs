//! Removing keys and hash fields whose time has come, on access and in slices.

use rondo_store::Hash;

use crate::prelude::*;

/// One slice removes this many keys or fields, and one more for each deadline set since the last
/// slice, so that expiry keeps up with the writes.
const SLICE_LEN: usize = 128;
const CATCH_UP_MAX: usize = 2048;
/// How long expiry waits for a migration's source to remove the key that is due first.
const IMPORT_WAIT_MS: u64 = 10;

impl Keys<'_> {
    /// Whether an entry that was not found by its key, as in a scan, is still to be seen.
    #[inline]
    pub fn is_live(&self, entry: EntryRef) -> bool {
        entry.deadline_ms().is_none_or(|deadline_ms| deadline_ms >= self.expiry_clock_ms)
    }

    /// Expires a key or its due fields. Returns its slot if the key still exists for the caller.
    #[cold]
    pub(super) fn expire(
        &mut self,
        place: KeyLocation,
        slot: Slot,
        field_limit: Option<usize>,
    ) -> Option<Slot> {
        let is_live = self.is_live(self.keyspace(place).entry(slot));
        if !is_live {
            self.note_missing(place);
        }
        if !self.settings().may_expire(self.now_ms) {
            return is_live.then_some(slot);
        }
        self.remove_due(place, slot, is_live, field_limit)
    }

    /// Removes all due fields of a hash, for a command that could not hide them any faster.
    pub fn expire_all_fields(&mut self, key: &[u8]) {
        let place = self.place(key);
        if let Some((slot, entry)) = self.keyspace(place).find_entry(place.hash, key)
            && self.is_live(entry)
            && entry.due_ms().is_some_and(|due_ms| due_ms < self.expiry_clock_ms)
        {
            self.expire(place, slot, Some(usize::MAX));
        }
    }

    /// Removes the key, or if it `is_live` its fields that are due.
    fn remove_due(
        &mut self,
        place: KeyLocation,
        slot: Slot,
        is_live: bool,
        field_limit: Option<usize>,
    ) -> Option<Slot> {
        if is_live {
            return self.expire_fields(place, slot, field_limit);
        }
        self.erase(place, slot, FreeReason::Expiry);
        self.shards[place.local_index].count_expired(place.key);
        self.propagate_removal(place.key);
        self.notify(place.key, Event::EXPIRED);
        let watches = &mut self.shards[place.local_index].watches;
        if watches.key_count() > 0 {
            watches.touch_expired(self.db, place.key, self.now_ms);
        }
        self.tell_waiters_and_trackers(place, false);
        None
    }

    /// Removes up to `limit` due fields. Without a limit this is for a command, which removes them
    /// only if they are few. Otherwise handlers hide them, and the slices remove them.
    fn expire_fields(
        &mut self,
        place: KeyLocation,
        slot: Slot,
        limit: Option<usize>,
    ) -> Option<Slot> {
        let hash = self.keyspace(place).entry(slot).object::<Hash>();
        let hash = hash.expect("only fields have deadlines");
        let (due_count, len) = (hash.count_due(self.now_ms, SLICE_LEN), hash.len());
        let is_spent =
            if due_count == len && len > SLICE_LEN && !self.names_subkeys(Event::FIELDS_EXPIRED) {
                self.shards[place.local_index].stats.expired_subkeys += len as u64;
                self.propagate_removal(place.key);
                self.notify(place.key, Event::FIELDS_EXPIRED);
                true
            } else if limit.is_none() && (SLICE_LEN + 1..len).contains(&due_count) {
                return Some(slot);
            } else {
                self.preserve(place, slot);
                let (now_ms, keyspace) = (self.now_ms, self.keyspace_mut(place));
                let opened = keyspace.open::<Hash>(slot);
                let hash = Hash::of_mut(keyspace.value_mut(slot)).expect("it is a hash");
                let mut names = Requests::default();
                hash.remove_expired(now_ms, limit.unwrap_or(usize::MAX), |name| names.push(name));
                let (is_spent, _) = keyspace.close::<Hash>(slot, opened);
                self.announce_expired_fields(place, &names);
                is_spent
            };
        if is_spent {
            self.erase(place, slot, FreeReason::Expiry);
            self.notify(place.key, Event::DEL);
        }
        self.tell_observers(place, false);
        (!is_spent).then_some(slot)
    }

    pub(super) fn announce_expired_fields(&mut self, place: KeyLocation, names: &Requests) {
        self.shards[place.local_index].stats.expired_subkeys += names.len() as u64;
        self.side_effect(|effect| _ = effect.arg("HDEL").arg(place.key).args(names.all()));
        self.notify(place.key, Event::FIELDS_EXPIRED);
        self.notify_subkeys(place.key, Event::FIELDS_EXPIRED, names.all());
    }

    /// Records the deadline of a key that a client wrote to a replica, since no master expires it.
    #[cold]
    pub(super) fn note_local_change(&mut self, place: KeyLocation) {
        let found = self.keyspace(place).find_entry(place.hash, place.key);
        let due_ms = found.and_then(|(_, entry)| entry.due_ms());
        self.shards[place.local_index].local_deadlines.set(self.db, place.key, due_ms);
    }

    fn expire_local_keys(&mut self, budget: usize) {
        for _ in 0..budget {
            let due = self.shards[0].local_deadlines.take_due(self.now_ms);
            let Some((due_ms, db, key)) = due else { return };
            self.db = db;
            let place = self.place(&key);
            // If the deadline has changed, the master has written the key since, and will expire
            // it.
            if let Some((slot, entry)) = self.keyspace(place).find_entry(place.hash, place.key)
                && entry.due_ms() == Some(due_ms)
            {
                self.remove_due(place, slot, self.is_live(entry), Some(SLICE_LEN));
                self.note_local_change(place);
                self.position.index += 1;
            }
        }
    }

    /// Removes a bounded number of the due keys of the one held shard.
    pub fn expire_slice(&mut self) {
        self.clear_backlog_slice();
        if self.shards[0].expiry_due_ms() > self.now_ms {
            return;
        }
        let mut budget =
            SLICE_LEN + std::mem::take(&mut self.shards[0].new_deadlines).min(CATCH_UP_MAX);
        if self.settings().is_replica() {
            return self.expire_local_keys(budget);
        }
        self.shards[0].local_deadlines = Default::default();
        self.shards[0].leases.forget_lapsed(self.now_ms, budget);
        // A removal leaves its bucket's lower bound too early, and raising that takes a step too.
        let mut effort = 2 * budget;
        while budget > 0
            && effort > 0
            && let Some((_, db)) = self.shards[0].databases.due_bound_ms()
            && let Some(slot) = self.shards[0].databases[db].first_due(&mut effort)
        {
            let databases = &self.shards[0].databases;
            let entry = databases[db].entry(slot);
            if entry.due_ms() >= Some(self.now_ms) {
                // This database has nothing due, but another database may.
                if databases.due_bound_ms().is_some_and(|(_, first)| first == db) {
                    break;
                }
                continue;
            }
            if self.shards[0].foreign_slots.hides(entry.key()) {
                self.shards[0].earliest_due_ms = self.now_ms + IMPORT_WAIT_MS;
                return;
            }
            let key = SmallVec::<[u8; 64]>::from_slice(entry.key());
            let fields_before = self.stats().expired_subkeys;
            self.db = db;
            self.expire(
                KeyLocation { key: &key, local_index: 0, hash: slot.hash() },
                slot,
                Some(budget),
            );
            let removed_count = self.stats().expired_subkeys - fields_before;
            budget -= (removed_count as usize).clamp(1, budget);
            // Each removal is a record of its own.
            self.position.index += 1;
        }
        let shard = &mut *self.shards[0];
        let bound_ms = shard.databases.due_bound_ms().map(|(bound_ms, _)| bound_ms);
        shard.earliest_due_ms =
            bound_ms.into_iter().chain(shard.leases.next_lapse_ms()).min().unwrap_or(NEVER);
    }
}
