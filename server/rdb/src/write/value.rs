//! Writes values element by element, in encodings that need no value to be held whole.
//!
//! Every reader packs a small collection again as it loads it.

use std::io::{Result, Write};

use rondo_store::sorted_set::Order;
use rondo_store::{Content, Hash, Object, Value};

use super::{Options, RdbWriter, stream};
use crate::format::{REDIS_FIELD_DEADLINE_MAX_MS, code};
use crate::{Flavor, Version};

/// The code under which `content` is written, and the lowest version that has it.
#[inline]
pub fn encoding_of(content: Content, options: Options) -> (u8, Version) {
    let Options { flavor, has_active_times, has_newest_streams, .. } = options;
    let has_newest_streams = has_newest_streams && flavor == Flavor::Redis;
    let Content::Value(value) = content else { return (code::STRING, Version::BASE) };
    match value {
        Value::String(_) => (code::STRING, Version::BASE),
        Value::List(_) => (code::LIST, Version::BASE),
        Value::Set(_) => (code::SET, Version::BASE),
        Value::SortedSet(_) => (code::SORTED_SET, Version::BASE),
        Value::Hash(hash) if hash.next_deadline_ms().is_none() || !options.has_field_deadlines => {
            (code::HASH, Version::BASE)
        }
        Value::Hash(_) => match flavor {
            Flavor::Redis => (code::TIMED_HASH, Version::FIELD_DEADLINES),
            Flavor::Valkey => (code::VALKEY_TIMED_HASH, flavor.highest_version()),
        },
        Value::Stream(stream) if has_newest_streams && stream.has_released() => {
            (code::STREAM_5, Version::RELEASED_ENTRIES)
        }
        Value::Stream(stream) if has_newest_streams && stream.producers().is_some() => {
            (code::STREAM_4, Version::PRODUCERS)
        }
        Value::Stream(stream) if has_active_times && stream::needs_active_times(stream) => {
            (code::STREAM_3, Version::CONSUMER_ACTIVITY)
        }
        Value::Stream(_) => (code::STREAM_2, Version::BASE),
        Value::Bloom(_) => (code::MODULE, Version::BASE),
    }
}

impl<W: Write> RdbWriter<'_, W> {
    /// `code` is what [`encoding_of`] gave.
    #[inline]
    pub fn value(&mut self, code: u8, content: Content) -> Result<()> {
        match content {
            Content::Inline(bytes) => self.string(bytes),
            Content::Value(Value::String(rope)) => self.text(rope.text()),
            Content::Value(Value::List(list)) => {
                self.count(list.len())?;
                list.iter().try_for_each(|element| element.with_bytes(|bytes| self.string(bytes)))
            }
            Content::Value(Value::Set(set)) => {
                self.count(set.len())?;
                set.iter().try_for_each(|member| self.string(&member))
            }
            Content::Value(Value::SortedSet(set)) => {
                self.count(set.len())?;
                // Redis builds its skip list fastest from the top down.
                set.range(0..set.len(), Order::Descending).try_for_each(|(member, score)| {
                    self.string(member)?;
                    self.raw(&score.to_le_bytes())
                })
            }
            Content::Value(Value::Hash(hash)) => self.hash(code, hash),
            Content::Value(Value::Stream(stream)) => self.stream(code, stream),
            Content::Value(Value::Bloom(bloom)) => self.bloom(bloom),
            Content::Compressed(_) => unreachable!("a value is expanded before it is saved"),
        }
    }

    fn hash(&mut self, code: u8, hash: &Hash) -> Result<()> {
        let for_redis = |deadline_ms: u64| deadline_ms.min(REDIS_FIELD_DEADLINE_MAX_MS);
        let earliest_ms = hash.next_deadline_ms().map_or(0, for_redis);
        if code == code::TIMED_HASH {
            self.time_ms(Some(earliest_ms))?;
        }
        self.count(hash.len())?;
        hash.iter().try_for_each(|field| {
            if code == code::TIMED_HASH {
                self.length(field.deadline_ms.map_or(0, |ms| for_redis(ms) - earliest_ms + 1))?;
            }
            self.string(field.name)?;
            self.string(field.value)?;
            if code == code::VALKEY_TIMED_HASH {
                self.time_ms(field.deadline_ms)?;
            }
            Ok(())
        })
    }
}
