//! Changing a value in place.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use rondo_model::{Error, Event, Result, Targets};
use rondo_resp::Requests;
use rondo_store::{Contents, Garbage, Hash, Kind, Object, Opened, Slot, Typed};

use super::{FreeReason, KeyLocation, Keys, typed};
use crate::effects::Effect;

/// A value that is open for changes, which the handler reports with [`Edit::changed`].
///
/// When this is dropped, a collection that has become empty is removed, with the event `del`. So
/// is a key that was created and never changed, without a trace.
pub struct Edit<'e, 'a, T: Typed> {
    pub(super) cx: &'e mut Keys<'a>,
    pub(super) place: KeyLocation<'e>,
    slot: Slot,
    opened: Opened,
    /// The key was created by opening it, and its `new` event has not been published yet.
    is_new: bool,
    value: PhantomData<T>,
}

impl<'a> Keys<'a> {
    /// Opens a value. A string is opened as a `Rope`.
    #[inline]
    pub fn write<'e, T: Typed>(&'e mut self, key: &'e [u8]) -> Result<Option<Edit<'e, 'a, T>>> {
        let place = self.place(key);
        self.find(place).map(|slot| self.open(place, slot, false)).transpose()
    }

    /// Opens a value, which starts empty if the key is missing.
    #[inline]
    pub fn write_or_create<'e, T: Typed>(&'e mut self, key: &'e [u8]) -> Result<Edit<'e, 'a, T>> {
        let place = self.place(key);
        let found = self.find(place);
        if found.is_none() {
            self.note_needed(place);
        }
        let slot =
            found.unwrap_or_else(|| self.create(place, Contents::Value(T::default().into()), None));
        self.open(place, slot, found.is_none())
    }

    #[inline(always)]
    fn open<'e, T: Typed>(
        &'e mut self,
        place: KeyLocation<'e>,
        slot: Slot,
        is_new: bool,
    ) -> Result<Edit<'e, 'a, T>> {
        let entry = self.touch(place, slot);
        if entry.content().kind() != T::KIND {
            return Err(Error::WrongType);
        }
        self.preserve(place, slot);
        let opened = self.keyspace_mut(place).open::<T>(slot);
        Ok(Edit { cx: self, place, slot, opened, is_new, value: PhantomData })
    }
}

impl<T: Typed> Edit<'_, '_, T> {
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Reports a change. Each call publishes one event.
    #[inline]
    pub fn changed(&mut self, event: Event) {
        self.changed_by(event, 1);
    }

    /// Like [`Edit::changed`], for what the `save` rules are to see as `count` changes. That is
    /// mostly the number of elements, and zero where Redis counts another part of the command.
    #[inline]
    pub fn changed_by(&mut self, event: Event, count: usize) {
        let new = std::mem::take(&mut self.is_new).then_some(Event::NEW);
        self.cx.announce_changes(self.place, count, new.into_iter().chain([event]));
    }

    /// Like [`Edit::changed_by`], for a change to some fields of a hash.
    #[inline]
    pub fn changed_subkeys<'s>(
        &mut self,
        event: Event,
        count: usize,
        names: impl IntoIterator<Item = &'s [u8]>,
    ) {
        self.changed_by(event, count);
        self.cx.notify_subkeys(self.place.key, event, names);
    }

    /// Reports a change that has no keyspace event, such as one to a sketch's cached estimate.
    pub fn changed_without_event(&mut self) {
        self.cx.announce_at(self.place, []);
    }

    /// Reports a change that is propagated and seen by waiters, but by no watcher, subscriber or
    /// tracking client, such as one to a stream's pending entries.
    pub fn changed_quietly(&mut self, count: usize) {
        self.changed_unnoticed(count);
        self.cx.signal(self.place.local_index, self.cx.db, self.place.key, true);
    }

    /// Like [`Edit::changed_quietly`], for a change that can end no wait.
    pub fn changed_unnoticed(&mut self, count: usize) {
        self.cx.count_changes(self.place.local_index, count);
    }

    /// Publishes an event that does not count as a change.
    pub fn notify(&mut self, event: Event) {
        self.cx.notify(self.place.key, event);
    }

    pub fn config(&self) -> &rondo_config::Config {
        self.cx.config()
    }

    pub fn stats(&mut self) -> &mut crate::monitoring::Stats {
        self.cx.stats()
    }

    /// See [`Keys::discard`].
    pub fn discard(&self, garbage: Garbage) {
        self.cx.discard(garbage);
    }

    /// See [`Keys::effect`].
    pub fn effect(&mut self, write: impl FnOnce(&mut Effect)) {
        self.cx.effect(write);
    }

    /// Whether an effect for these targets would reach any.
    pub fn propagates_to(&self, targets: Targets) -> bool {
        self.cx.settings().effect_targets.intersects(self.cx.targets & targets)
    }

    /// See [`Keys::effect_for`].
    pub fn effect_for(&mut self, targets: Targets, write: impl FnOnce(&mut Effect)) {
        self.cx.effect_for(targets, write);
    }
}

impl Edit<'_, '_, Hash> {
    /// Removes those of the named fields that are due. A hash with many due fields still has them
    /// when it is opened, so a handler calls this for the fields that it is about to use.
    #[inline]
    pub fn expire_fields<'n>(&mut self, names: impl IntoIterator<Item = &'n [u8]>) {
        let now_ms = self.cx.expiry_clock_ms;
        if self.next_deadline_ms().is_some_and(|deadline_ms| deadline_ms < now_ms) {
            self.remove_due_fields(&mut names.into_iter(), now_ms);
        }
    }

    #[cold]
    fn remove_due_fields(&mut self, names: &mut dyn Iterator<Item = &[u8]>, now_ms: u64) {
        if !self.cx.settings().may_expire(self.cx.now_ms) {
            return;
        }
        let due_names = names.filter(|name| {
            let deadline_ms = self.get(name).and_then(|field| field.deadline_ms);
            deadline_ms.is_some_and(|deadline_ms| deadline_ms < now_ms) && self.remove(name)
        });
        let due_names = Requests::from_iter(due_names);
        if !due_names.is_empty() {
            self.cx.announce_expired_fields(self.place, &due_names);
            self.cx.tell_observers(self.place, false);
        }
    }
}

impl<T: Typed> Deref for Edit<'_, '_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        typed(self.cx.keyspace(self.place).entry(self.slot)).expect("opening checked the type")
    }
}

impl<T: Typed> DerefMut for Edit<'_, '_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        let value = self.cx.keyspace_mut(self.place).value_mut(self.slot);
        T::of_mut(value).expect("opening checked the type")
    }
}

impl<T: Typed> Drop for Edit<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        let (is_spent, due_ms) =
            self.cx.keyspace_mut(self.place).close::<T>(self.slot, self.opened);
        self.cx.shards[self.place.local_index].note_due(due_ms);
        if is_spent || self.is_new {
            self.cx.erase(self.place, self.slot, FreeReason::Replacement);
            self.cx.note_use(self.place);
        } else if matches!(T::KIND, Kind::String | Kind::Hash) {
            self.cx.offer_to_compress(self.place, self.slot);
        }
        if is_spent && !self.is_new {
            self.cx.notify(self.place.key, Event::DEL);
        }
    }
}
