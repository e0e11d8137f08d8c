//! Setting and removing whole keys, and telling everyone of a change.

use rondo_store::{Content, Contents, Garbage, Value};

use crate::effects::Effect;
use crate::eviction::KeyId;
use crate::prelude::*;

/// What a key's deadline is to be when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Keep,
    Never,
    AtMs(u64),
}

impl From<Option<u64>> for Deadline {
    fn from(deadline_ms: Option<u64>) -> Self {
        deadline_ms.map_or(Deadline::Never, Deadline::AtMs)
    }
}

/// Why a value goes, which picks the `lazyfree-lazy-*` directive that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeReason {
    Del,
    Unlink,
    Expiry,
    Eviction,
    Replacement,
}

/// A value outside any key, for `RENAME`, `MOVE` and `COPY`.
pub struct Detached {
    short_string: SmallVec<[u8; 64]>,
    value: Option<Value>,
    pub deadline_ms: Option<u64>,
}

impl Detached {
    /// A large value shares its chunks with the copy.
    pub fn copy_of(entry: EntryRef) -> Self {
        match entry.content() {
            Content::Inline(_) | Content::Compressed(_) => Detached::without_value(entry),
            Content::Value(value) => {
                Detached { value: Some(value.clone()), ..Detached::without_value(entry) }
            }
        }
    }

    pub fn content(&self) -> Content<'_> {
        self.value.as_ref().map_or(Content::Inline(&self.short_string), Content::Value)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.value.as_ref().map_or(self.short_string.len(), Value::heap_bytes)
    }

    pub(super) fn take_contents(&mut self) -> Contents<'_> {
        self.value.take().map_or(Contents::Bytes(&self.short_string), Contents::Value)
    }

    fn without_value(entry: EntryRef) -> Self {
        let short_string = match entry.content() {
            Content::Inline(bytes) => SmallVec::from_slice(bytes),
            Content::Value(_) => SmallVec::new(),
            Content::Compressed(_) => unreachable!("a value is expanded before it is detached"),
        };
        Detached { short_string, value: None, deadline_ms: entry.deadline_ms() }
    }
}

#[inline]
fn overwrite_events(old: Kind, new: Kind) -> &'static [Event] {
    if old == new { &[Event::OVERWRITTEN] } else { &[Event::OVERWRITTEN, Event::RETYPED] }
}

impl Keys<'_> {
    /// Gives a key a new value, whatever it held.
    #[inline]
    pub fn put(&mut self, key: &[u8], contents: Contents, deadline: Deadline, event: Event) {
        let place = self.place(key);
        let old_kind = self.store(place, contents, deadline);
        let new = old_kind.is_none().then_some(Event::NEW);
        self.announce_at(place, new.into_iter().chain([event]));
    }

    /// Like [`Keys::put`], for `SET` and the commands that store a result. These also give
    /// the events `overwritten` and `type_changed`.
    #[inline]
    pub fn overwrite(&mut self, key: &[u8], contents: Contents, deadline: Deadline, event: Event) {
        let place = self.place(key);
        let kind = contents.kind();
        let side_events = match self.store(place, contents, deadline) {
            None => &[Event::NEW],
            Some(old_kind) => overwrite_events(old_kind, kind),
        };
        self.announce_at(place, side_events.iter().copied().chain([event]));
    }

    /// Stores a command's result, or removes the key if the result is an empty collection.
    pub fn store_result(&mut self, key: &[u8], result: impl Into<Value>, event: Event) {
        let result = result.into();
        if result.is_spent() {
            self.remove(key, FreeReason::Replacement);
        } else {
            self.overwrite(key, Contents::Value(result), Deadline::Never, event);
        }
    }

    /// Removes a key with the event `del`, and tells whether it existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8], free_reason: FreeReason) -> bool {
        let place = self.place(key);
        let Some(slot) = self.find(place) else {
            // A larger cache might still have had the key.
            self.note_use(place);
            return false;
        };
        self.erase(place, slot, free_reason);
        self.announce_at(place, [Event::DEL]);
        true
    }

    /// Removes a key and gives back what it held. Its event and its count are left to
    /// [`Keys::attach`].
    pub fn detach(&mut self, key: &[u8]) -> Option<Detached> {
        let place = self.place(key);
        let slot = self.find(place)?;
        self.preserve(place, slot);
        // The value may be bound for another database, which must not share this one's dictionary.
        self.keyspace_mut(place).decompress(slot);
        let mut detached = Detached::without_value(self.keyspace(place).entry(slot));
        detached.value = self.keyspace_mut(place).remove(slot);
        self.announce_changes(place, 0, []);
        Some(detached)
    }

    /// Overwrites a key with a detached value and its deadline. `notify` publishes the command's
    /// own events, which Redis puts between `new` and `overwritten`.
    pub fn attach(&mut self, key: &[u8], mut detached: Detached, notify: impl FnOnce(&mut Self)) {
        self.follow_backlog(key, detached.value.as_ref());
        let (deadline, contents) = (detached.deadline_ms.into(), detached.take_contents());
        let (place, kind) = (self.place(key), contents.kind());
        let old_kind = self.store(place, contents, deadline);
        self.announce_at(place, [Event::NEW]);
        notify(self);
        for &event in old_kind.map_or(&[][..], |old_kind| overwrite_events(old_kind, kind)) {
            self.notify(key, event);
        }
    }

    /// Sets or clears the deadline of a key that exists, with the event `expire` or `persist`.
    pub fn set_deadline(&mut self, key: &[u8], deadline_ms: Option<u64>) {
        let place = self.place(key);
        let Some(slot) = self.find(place) else { return };
        self.preserve(place, slot);
        self.keyspace_mut(place).set_deadline(slot, deadline_ms);
        self.shards[place.local_index].note_due(deadline_ms);
        self.announce_at(place, [deadline_ms.map_or(Event::PERSIST, |_| Event::EXPIRE)]);
    }

    /// Drops pieces that were cut out of a value, off the core if they are large.
    pub(crate) fn discard(&self, garbage: Garbage) {
        let (drop_cost, is_lazy) = (garbage.drop_cost(), self.config().lazyfree_lazy_server_del);
        self.shared.lazyfree().dispose(garbage, drop_cost, 1, is_lazy);
    }

    /// Returns the type that the key had.
    #[inline(always)]
    fn store(
        &mut self,
        place: KeyLocation,
        contents: Contents,
        deadline: Deadline,
    ) -> Option<Kind> {
        let (slot, mut old_kind) = (self.find(place), None);
        let mut deadline_ms = if let Deadline::AtMs(ms) = deadline { Some(ms) } else { None };
        if let Some(slot) = slot {
            let old = self.touch_to_overwrite(place, slot);
            old_kind = Some(old.content().kind());
            if deadline == Deadline::Keep {
                deadline_ms = old.deadline_ms();
            }
        }
        self.shards[place.local_index].note_due(contents.due_ms(deadline_ms));
        match slot {
            Some(slot) => {
                self.preserve(place, slot);
                let value = self.keyspace_mut(place).replace(slot, contents, deadline_ms);
                self.dispose(value, FreeReason::Replacement);
                self.offer_to_compress(place, slot);
            }
            None => _ = self.create(place, contents, deadline_ms),
        }
        old_kind
    }

    /// Adds a key that [`Keys::find`] did not find.
    #[inline]
    pub(super) fn create(
        &mut self,
        place: KeyLocation,
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Slot {
        if !self.settings().may_expire(self.now_ms)
            && let Some(hidden) = self.keyspace(place).find(place.hash, place.key)
        {
            self.erase(place, hidden, FreeReason::Expiry);
            self.propagate_removal(place.key);
        }
        self.insert(place, contents, deadline_ms)
    }

    /// Adds a key that is not in its table.
    #[inline]
    pub fn insert(
        &mut self,
        place: KeyLocation,
        contents: Contents,
        deadline_ms: Option<u64>,
    ) -> Slot {
        let recorder = &mut self.shards[place.local_index].recorder;
        let access = recorder.inserted(&self.access_tracker, KeyId::new(self.db, place.hash));
        let keyspace = self.keyspace_mut(place);
        debug_assert!(keyspace.find(place.hash, place.key).is_none(), "a key is stored once");
        let slot = keyspace.insert(place.hash, place.key, contents, deadline_ms);
        keyspace.set_access(slot, access);
        self.exclude_from_snapshot(place, slot);
        self.offer_to_compress(place, slot);
        slot
    }

    #[inline]
    pub fn erase(&mut self, place: KeyLocation, slot: Slot, free_reason: FreeReason) {
        self.preserve(place, slot);
        let value = self.keyspace_mut(place).remove(slot);
        self.dispose(value, free_reason);
    }

    #[inline(always)]
    fn dispose(&self, value: Option<Value>, free_reason: FreeReason) {
        if let Some(value) = value {
            self.drop_value(value, free_reason);
        }
    }

    fn drop_value(&self, value: Value, free_reason: FreeReason) {
        let is_lazy = match free_reason {
            FreeReason::Del => self.config().lazyfree_lazy_user_del,
            FreeReason::Unlink => true,
            FreeReason::Expiry => self.config().lazyfree_lazy_expire,
            FreeReason::Eviction => self.config().lazyfree_lazy_eviction,
            FreeReason::Replacement => self.config().lazyfree_lazy_server_del,
        };
        let drop_cost = value.drop_cost();
        self.shared.lazyfree().dispose(value, drop_cost, 1, is_lazy);
    }

    /// Marks the running command as a write, so that it is propagated. `count` is what Redis adds
    /// to its `dirty` counter, which the `save` rules read.
    #[inline]
    pub(super) fn count_changes(&mut self, local_index: usize, count: usize) {
        self.shards[local_index].changes += count as u64;
        self.call.has_changed = true;
    }

    /// Makes the last change count once for each of the key's `len` elements, as Redis does.
    pub fn count_elements(&mut self, len: usize) {
        self.shards[0].changes += len.saturating_sub(1) as u64;
    }

    /// Like [`Keys::effect`], for only some of those who take effects.
    pub fn effect_for(&mut self, targets: Targets, write: impl FnOnce(&mut Effect)) {
        let all_targets = self.targets;
        self.targets &= targets;
        self.effect(write);
        self.targets = all_targets;
    }

    #[inline]
    pub(super) fn announce_at(
        &mut self,
        place: KeyLocation,
        events: impl IntoIterator<Item = Event>,
    ) {
        self.announce_changes(place, 1, events);
    }

    #[inline]
    pub(super) fn announce_changes(
        &mut self,
        place: KeyLocation,
        count: usize,
        events: impl IntoIterator<Item = Event>,
    ) {
        self.count_changes(place.local_index, count);
        self.note_modification(place);
        self.note_use(place);
        if self.settings().is_replica() && !self.is_replayed() {
            self.note_local_change(place);
        }
        self.tell_observers(place, true);
        if self.subscriber_table().is_some() {
            events.into_iter().for_each(|event| self.notify(place.key, event));
        }
    }

    /// Tells watchers, waiters and tracking clients that a key has changed.
    #[inline]
    pub fn tell_observers(&mut self, place: KeyLocation, is_by_caller: bool) {
        let shard = &mut *self.shards[place.local_index];
        if shard.watches.key_count() > 0 {
            shard.watches.touch(self.db, place.key);
        }
        self.tell_waiters_and_trackers(place, is_by_caller);
    }

    #[inline(always)]
    pub(super) fn tell_waiters_and_trackers(&mut self, place: KeyLocation, is_by_caller: bool) {
        if self.shards[place.local_index].blocked.key_count() > 0 {
            self.signal(place.local_index, self.db, place.key, true);
        }
        if self.subscriber_table().is_some() {
            self.invalidate(place, is_by_caller);
        }
    }
}
