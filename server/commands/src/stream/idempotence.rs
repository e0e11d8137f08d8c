//! Idempotent producers: `IDMP` and `IDMPAUTO` in `XADD`, `XCFGSET` and `XIDMPRECORD`.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use rondo_model::error::StreamError;
use rondo_shard::keys::Edit;
use rondo_store::stream::{Producers, Retention, StreamId};
use rondo_store::{Garbage, Stream};
use xxhash_rust::xxh3::Xxh3Default;

use super::{ids, via_script};
use crate::prelude::*;

/// The `IDMP` or `IDMPAUTO` option of `XADD`.
#[derive(Clone, Copy)]
pub struct Idempotence<'a> {
    producer: &'a [u8],
    /// The idempotent id, or `None` for `IDMPAUTO`, which computes it from the fields.
    iid: Option<&'a [u8]>,
}

impl<'a> Idempotence<'a> {
    /// Takes the next option if it is this one.
    pub fn take_once(args: &mut Args<'a>, chosen: &mut Option<Self>) -> Result<bool> {
        let (option, has_iid) = match args.len() {
            2.. if args.flag("IDMPAUTO") => ("IDMPAUTO", false),
            3.. if args.flag("IDMP") => ("IDMP", true),
            _ => return Ok(false),
        };
        let (producer, iid) = (args.bytes(), has_iid.then(|| args.bytes()));
        if chosen.replace(Idempotence { producer, iid }).is_some() {
            Err(StreamError::IdempotenceTwice.into())
        } else if producer.is_empty() {
            Err(StreamError::EmptyInOption { option, what: "producer" }.into())
        } else if iid.is_some_and(<[u8]>::is_empty) {
            Err(StreamError::EmptyInOption { option, what: "idempotent" }.into())
        } else {
            Ok(true)
        }
    }

    pub fn message<'f>(self, fields: impl Iterator<Item = (&'f [u8], &'f [u8])>) -> Message<'a> {
        let iid = self.iid.map_or_else(|| digest(fields).into(), Cow::Borrowed);
        Message { producer: self.producer, iid }
    }
}

/// The idempotent id for `IDMPAUTO`, which does not depend on the order of the fields. It is stored
/// in files and sent to replicas, so it has to be computed exactly as in Redis.
fn digest<'f>(fields: impl Iterator<Item = (&'f [u8], &'f [u8])>) -> Vec<u8> {
    let (mut sums, mut xors) = ([0_u64; 2], [0_u64; 2]);
    for (name, value) in fields {
        let mut hasher = Xxh3Default::new();
        [name, &(name.len() as u64).to_le_bytes(), value].iter().for_each(|it| hasher.update(it));
        let hash = hasher.digest128();
        for (index, half) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            sums[index] = sums[index].wrapping_add(half);
            xors[index] ^= half;
        }
    }
    [0, 1].map(|index| (sums[index] ^ xors[1 - index].rotate_left(1)).to_le_bytes()).concat()
}

/// A producer's id and an idempotent id, which together identify a message.
pub struct Message<'a> {
    producer: &'a [u8],
    iid: Cow<'a, [u8]>,
}

impl Message<'_> {
    /// The id under which it was added, if the stream still remembers that.
    pub fn earlier_id(&self, stream: &Stream) -> Option<StreamId> {
        stream.producers()?.find(self.producer, &self.iid)
    }

    pub fn record(&self, stream: &mut Edit<Stream>, key: &[u8], id: StreamId) {
        stream.producers_mut().record(self.producer, &self.iid, id);
        let text = id.text();
        via_script::propagate(
            stream,
            "XIDMPRECORD",
            key,
            &[self.producer, &self.iid, text.as_ref()],
        );
    }

    /// Counts a duplicate. It is propagated as an `XADD` with an id that is already taken, so that
    /// even a replica that has forgotten the message adds no entry.
    pub fn count_duplicate(&self, stream: &mut Edit<Stream>, key: &[u8], id: StreamId) {
        stream.producers_mut().duplicate_count += 1;
        let taken_id = id.min(stream.entries().last_id).text();
        stream.changed_unnoticed(1);
        let words: [&[u8]; _] = [b"IDMP", self.producer, &self.iid, taken_id.as_ref(), b"", b""];
        via_script::propagate(stream, "XADD", key, &words);
    }
}

/// Forgets all expired ids of the message's producer, and a bounded number of other producers'.
/// Every `XADD` calls this and can forget more ids than it records, so no timer is needed.
#[inline]
pub fn forget_expired(stream: &mut Stream, message: Option<&Message>, now_ms: u64) {
    const SLICE_LEN: usize = 64;
    if stream.producers().is_some() {
        let producers = stream.producers_mut();
        producers.forget_expired(now_ms, SLICE_LEN);
        message
            .into_iter()
            .for_each(|message| producers.forget_expired_of(message.producer, now_ms));
    }
}

pub fn xidmprecord(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, producer, iid) = (args.key(), args.bytes(), args.bytes());
    let (id, now_ms, is_replayed) = (ids::parse(args.bytes())?, cx.now_ms(), cx.is_replayed());
    if producer.is_empty() || iid.is_empty() {
        let what = if producer.is_empty() { "producer" } else { "idempotent" };
        return Err(StreamError::EmptyName(what).into());
    }
    let mut stream = cx.write::<Stream>(key)?.ok_or(Error::NoSuchKey)?;
    stream.entries().get(id).ok_or(StreamError::NoSuchEntry)?;
    let message = Message { producer, iid: iid.into() };
    forget_expired(&mut stream, Some(&message), now_ms);
    match message.earlier_id(&stream) {
        Some(earlier_id) if earlier_id == id => {}
        // A replay replaces the earlier record, since that had expired by the master's clock.
        Some(_) if !is_replayed => return Err(StreamError::IidTaken.into()),
        _ => {
            message.record(&mut stream, key, id);
            stream.changed_unnoticed(1);
        }
    }
    reply.ok();
    Ok(())
}

pub fn xcfgset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let mut stream = cx.write::<Stream>(key)?.ok_or(Error::NoSuchKey)?;
    let old = stream.producers().map(Producers::retention).unwrap_or_default();
    let new = parse_retention(args, old)?;
    if new != old {
        let producers = stream.producers_mut();
        let forgotten = std::mem::replace(producers, Producers::new(new));
        producers.added_count = forgotten.added_count;
        producers.duplicate_count = forgotten.duplicate_count;
        let drop_cost = forgotten.drop_cost();
        stream.discard(Garbage::new(forgotten, drop_cost));
        stream.changed_unnoticed(1);
        let [duration, max_len] = [new.duration_s, new.max_len].map(|value| value.to_string());
        let words = ["IDMP-DURATION", &duration, "IDMP-MAXSIZE", &max_len].map(str::as_bytes);
        via_script::propagate(&mut stream, "XCFGSET", key, &words);
    }
    reply.ok();
    Ok(())
}

fn parse_retention(args: &mut Args, old: Retention) -> Result<Retention> {
    if args.is_empty() {
        return Err(StreamError::NoSetting.into());
    }
    let (mut duration_s, mut max_len) = (None, None);
    while !args.is_empty() {
        let is_taken =
            take_setting(
                args,
                "IDMP-DURATION",
                Retention::DURATIONS_S,
                "seconds",
                &mut duration_s,
            )? || take_setting(args, "IDMP-MAXSIZE", Retention::MAX_LENS, "entries", &mut max_len)?;
        if !is_taken {
            return Err(Error::Syntax);
        }
    }
    Ok(Retention {
        duration_s: duration_s.unwrap_or(old.duration_s),
        max_len: max_len.unwrap_or(old.max_len),
    })
}

fn take_setting(
    args: &mut Args,
    name: &'static str,
    range: RangeInclusive<usize>,
    unit: &'static str,
    chosen: &mut Option<usize>,
) -> Result<bool> {
    if args.len() < 2 || !args.flag(name) {
        return Ok(false);
    }
    if chosen.is_some() {
        return Err(StreamError::SettingTwice(name).into());
    }
    let value = args.integer()?.try_into().ok().filter(|value| range.contains(value));
    let (least, most) = range.into_inner();
    *chosen = Some(value.ok_or(StreamError::SettingRange { name, least, most, unit })?);
    Ok(true)
}
