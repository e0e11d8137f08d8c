//! Random members of a collection, for `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER`.

use std::borrow::Cow;

use fastrand::Rng;
use foldhash::HashSet;
use rondo_model::error::CollectionError;
use rondo_store::Typed;
use smallvec::SmallVec;

use crate::prelude::*;

/// A negative count allows repeats, so the collection's size does not bound the reply. These do.
const MAX_REPEATING_DRAWS: usize = 1 << 24;
const MAX_REPEATED_BYTES: usize = 512 << 20;
/// Once a sample exceeds the collection's size divided by this, reading the whole collection is
/// cheaper than drawing members one by one.
const FULL_READ_DIVISOR: usize = 16;

/// A collection to draw from.
pub trait Sampled: Typed + Clone {
    type Item<'a>: Copy
    where
        Self: 'a;

    /// The word that asks for each member's value too, if members have values.
    const WITH_VALUES: Option<&'static str> = None;

    fn read<'c>(cx: &'c mut Keys, key: &[u8]) -> Result<Option<Cow<'c, Self>>> {
        Ok(cx.read(key)?.map(Cow::Borrowed))
    }

    fn size(&self) -> usize;
    fn items(&self) -> impl Iterator<Item = Self::Item<'_>>;
    fn draw(&self, rng: &mut Rng) -> Option<Self::Item<'_>>;
    fn name<'i>(item: &'i Self::Item<'_>) -> &'i [u8];
    fn reply_value(_item: &Self::Item<'_>, _reply: &mut Reply) {}
}

/// The handler of `key [count [WITH_VALUES]]`.
pub fn random_members<T: Sampled>(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, rng) = (args.key(), &mut cx.rng());
    if args.is_empty() {
        let collection = T::read(cx, key)?;
        let item = collection.as_ref().and_then(|collection| collection.draw(rng));
        reply.bulk_or_null(item.as_ref().map(T::name));
        return Ok(());
    }
    let sample = Sample::parse(args, T::WITH_VALUES)?;
    let (budget, collection) = (cx.budget(), T::read(cx, key)?);
    if let Some(collection) = collection.as_deref() {
        budget.spend(sample.work_ns(collection))?;
    }
    match collection.as_deref() {
        Some(collection) if sample.may_repeat => sample.reply_repeating(collection, rng, reply)?,
        Some(collection) => sample.reply_distinct(collection, rng, reply),
        None => reply.array(0),
    }
    Ok(())
}

/// Bounds a result that repeats stored data as often as a client asks.
pub fn check_repeated_bytes(byte_count: usize) -> Result<()> {
    if byte_count > MAX_REPEATED_BYTES {
        return Err(CollectionError::ResultTooLong(MAX_REPEATED_BYTES).into());
    }
    Ok(())
}

struct Sample {
    count: usize,
    may_repeat: bool,
    has_values: bool,
}

impl Sample {
    fn parse(args: &mut Args, with_values: Option<&str>) -> Result<Sample> {
        if with_values.is_none() && args.len() > 1 {
            return Err(Error::Syntax);
        }
        let count = args.integer_between(-i64::MAX, i64::MAX)?;
        let has_values = with_values.is_some_and(|word| args.flag(word));
        args.finish()?;
        if has_values && count.abs() > i64::MAX / 2 {
            return Err(CollectionError::OutOfRange.into());
        }
        Ok(Sample { count: count.unsigned_abs() as usize, may_repeat: count < 0, has_values })
    }

    fn work_ns<T: Sampled>(&self, collection: &T) -> usize {
        let size = collection.size();
        let count = if self.may_repeat { self.count } else { self.count.min(size) };
        work::of_elements(collection, size, count, work::BUILD_NS)
    }

    fn reply_repeating<T: Sampled>(
        &self,
        collection: &T,
        rng: &mut Rng,
        reply: &mut Reply,
    ) -> Result<()> {
        if self.count > MAX_REPEATING_DRAWS {
            return Err(CollectionError::TooManyDraws(MAX_REPEATING_DRAWS).into());
        }
        // Each draw from a listpack walks it, so for many draws the members are listed once
        // instead.
        let is_listed = self.count >= collection.size() / FULL_READ_DIVISOR;
        let listed: Vec<_> = if is_listed { collection.items().collect() } else { Vec::new() };
        let draw = || rng.choice(&listed).copied().or_else(|| collection.draw(rng));
        let start_len = reply.output().len();
        self.reply_header(self.count, reply);
        for item in std::iter::from_fn(draw).take(self.count) {
            self.reply_item::<T>(&item, reply);
            // Only what is still in memory counts, so a reply that is sent as it is made passes.
            check_repeated_bytes(reply.output().len() - start_len)?;
            if reply.output().has_overflowed() {
                break;
            }
        }
        Ok(())
    }

    fn reply_distinct<T: Sampled>(&self, collection: &T, rng: &mut Rng, reply: &mut Reply) {
        let size = collection.size();
        let mut wanted = self.count.min(size);
        self.reply_header(wanted, reply);
        if wanted == 1 {
            return collection
                .draw(rng)
                .into_iter()
                .for_each(|it| self.reply_item::<T>(&it, reply));
        }
        if wanted < size / FULL_READ_DIVISOR {
            let mut seen = HashSet::<SmallVec<[u8; 32]>>::default();
            std::iter::from_fn(|| collection.draw(rng))
                .filter(|item| seen.insert(T::name(item).into()))
                .take(wanted)
                .for_each(|item| self.reply_item::<T>(&item, reply));
            return;
        }
        // This is Knuth's selection sampling, which gives every subset the same chance.
        for (item, remaining) in collection.items().zip((1..=size).rev()) {
            if wanted == 0 {
                break;
            }
            if rng.usize(..remaining) < wanted {
                self.reply_item::<T>(&item, reply);
                wanted -= 1;
            }
        }
    }

    fn reply_header(&self, count: usize, reply: &mut Reply) {
        reply.array(if self.has_values && !reply.is_resp3() { count * 2 } else { count });
    }

    fn reply_item<T: Sampled>(&self, item: &T::Item<'_>, reply: &mut Reply) {
        if self.has_values && reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(T::name(item));
        if self.has_values {
            T::reply_value(item, reply);
        }
    }
}
