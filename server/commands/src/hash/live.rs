//! A view of a hash that hides its expired fields.
//!
//! A lookup normally removes expired fields before a handler gets the hash. It cannot while writes
//! are paused or on a replica, and does not if they are many, so every read goes through this view.

use std::borrow::Cow;

use fastrand::Rng;
use rondo_store::hash::Field;
use rondo_store::{Hash, Object};

use crate::common::sampling::Sampled;
use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct LiveHash<'a> {
    hash: Option<&'a Hash>,
    now_ms: u64,
}

impl<'a> LiveHash<'a> {
    /// A missing key is a hash with no fields.
    #[inline]
    pub fn read(cx: &'a mut Keys, key: &[u8]) -> Result<Self> {
        let now_ms = cx.expiry_clock_ms();
        Ok(LiveHash { hash: cx.read(key)?, now_ms })
    }

    #[inline]
    pub fn get(self, name: &'a [u8]) -> Option<Field<'a>> {
        self.hash?.get(name).filter(|field| self.shows(field.deadline_ms))
    }

    #[inline]
    pub fn value(self, name: &'a [u8]) -> Option<&'a [u8]> {
        self.get(name).map(|field| field.value)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.hash.map_or(0, |hash| match self.shows(hash.next_deadline_ms()) {
            true => hash.len(),
            false => hash.len() - hash.count_due(self.now_ms, usize::MAX),
        })
    }

    /// With the expired fields.
    pub fn stored(self) -> Option<&'a Hash> {
        self.hash
    }

    /// Like [`Hash::scan`], with `None` for each hidden field.
    pub fn scan(self, cursor: u64, mut visit: impl FnMut(Option<Field>)) -> u64 {
        let visit = |field: Field| visit(self.shows(field.deadline_ms).then_some(field));
        self.hash.map_or(0, |hash| hash.scan(cursor, visit))
    }

    /// The hash without its expired fields, unless that is empty. Hiding a field takes a copy,
    /// which is cheap since it shares all unchanged chunks.
    #[inline]
    pub fn whole(self) -> Option<Cow<'a, Hash>> {
        let mut hash = Cow::Borrowed(self.hash?);
        if !self.shows(hash.next_deadline_ms()) {
            hash.to_mut().remove_expired(self.now_ms, usize::MAX, |_| {});
        }
        (!hash.is_empty()).then_some(hash)
    }

    #[inline]
    fn shows(self, deadline_ms: Option<u64>) -> bool {
        deadline_ms.is_none_or(|deadline_ms| deadline_ms >= self.now_ms)
    }
}

impl Sampled for Hash {
    type Item<'a> = Field<'a>;

    const WITH_VALUES: Option<&'static str> = Some("WITHVALUES");

    fn read<'c>(cx: &'c mut Keys, key: &[u8]) -> Result<Option<Cow<'c, Hash>>> {
        cx.expire_all_fields(key);
        Ok(LiveHash::read(cx, key)?.whole())
    }

    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Field<'_>> {
        self.iter()
    }

    fn draw(&self, rng: &mut Rng) -> Option<Field<'_>> {
        self.random(rng)
    }

    fn name<'i>(field: &'i Field<'_>) -> &'i [u8] {
        field.name
    }

    fn reply_value(field: &Field<'_>, reply: &mut Reply) {
        reply.bulk(field.value);
    }
}
