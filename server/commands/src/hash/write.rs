//! Storing values in the fields of a hash.

use rondo_model::error::HashError;
use rondo_resp::Arguments;
use rondo_resp::number::{LongDouble, parse_i64};
use rondo_shard::keys::Edit;
use rondo_store::hash::Field;
use rondo_store::{Hash, Limits, Object};

use super::change::Change;
use super::event;
use super::options::FieldOptions;
use crate::prelude::*;

const HSET: Event = event("hset");

pub fn hset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    reply.integer(set_pairs(cx, args)?);
    Ok(())
}

pub fn hmset(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    set_pairs(cx, args)?;
    reply.ok();
    Ok(())
}

pub fn hsetnx(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, value, limits) = (args.key(), args.bytes(), args.bytes(), cx.limits());
    let mut hash = open(cx, key, [name])?;
    let is_new = hash.get(name).is_none();
    if is_new {
        hash.insert(Field { name, value, deadline_ms: None }, &limits);
        hash.changed_subkeys(HSET, 1, [name]);
    }
    reply.integer(is_new);
    Ok(())
}

pub fn hsetex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, limits) = (args.key(), cx.limits());
    let FieldOptions { deadline_ms, has_alternative: keeps_deadlines, presence, fields } =
        FieldOptions::parse_set(cx, args)?;
    let change = deadline_ms.map(|deadline_ms| Change::for_deadline(cx, deadline_ms));
    let names = fields.clone().step_by(2);
    let mut hash = open(cx, key, names.clone())?;
    let is_allowed =
        presence.is_none_or(|wanted| names.clone().all(|name| hash.get(name).is_some() == wanted));
    reply.integer(is_allowed);
    if is_allowed {
        store(&mut hash, fields.clone(), keeps_deadlines, &limits);
        propagate(&mut hash, key, fields, keeps_deadlines);
        if let Some(change) = change {
            change.apply_to_stored(&mut hash, key, names);
        }
    }
    Ok(())
}

pub fn hincrby(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, increment, limits) = (args.key(), args.bytes(), args.integer()?, cx.limits());
    let mut hash = open(cx, key, [name])?;
    let (old, deadline_ms) = number_in(&hash, name, parse_i64).ok_or(HashError::NotInteger)?;
    let sum = old.checked_add(increment).ok_or(Error::Overflow)?;
    let mut digits = itoa::Buffer::new();
    hash.insert(Field { name, value: digits.format(sum).as_bytes(), deadline_ms }, &limits);
    hash.changed_subkeys(event("hincrby"), 1, [name]);
    reply.integer(sum);
    Ok(())
}

pub fn hincrbyfloat(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name, limits) = (args.key(), args.bytes(), cx.limits());
    let increment = LongDouble::parse(args.bytes()).ok_or(Error::NotFloat)?;
    if !increment.is_finite() {
        return Err(HashError::InfiniteIncrement.into());
    }
    let mut hash = open(cx, key, [name])?;
    let (old, deadline_ms) =
        number_in(&hash, name, LongDouble::parse).ok_or(HashError::NotFloat)?;
    let sum = Some(old + increment).filter(|sum| sum.is_finite()).ok_or(Error::NotFinite)?;
    let text = sum.to_string();
    hash.insert(Field { name, value: text.as_bytes(), deadline_ms }, &limits);
    hash.changed_subkeys(event("hincrbyfloat"), 1, [name]);
    propagate(&mut hash, key, [name, text.as_bytes()].into_iter(), true);
    reply.bulk(text);
    Ok(())
}

/// Returns how many of the fields are new.
#[inline]
fn set_pairs(cx: &mut Keys, args: &mut Args) -> Result<usize> {
    let (key, limits) = (args.key(), cx.limits());
    if args.len() % 2 == 1 {
        return Err(args.wrong_arity());
    }
    let pairs = args.rest();
    Ok(store(&mut open(cx, key, pairs.clone().step_by(2))?, pairs, false, &limits))
}

/// Opens a hash in order to set the fields with these names.
#[inline]
fn open<'e, 'a, 'n>(
    cx: &'e mut Keys<'a>,
    key: &'e [u8],
    names: impl IntoIterator<Item = &'n [u8]>,
) -> Result<Edit<'e, 'a, Hash>> {
    let mut hash = cx.write_or_create::<Hash>(key)?;
    hash.expire_fields(names);
    Ok(hash)
}

/// Stores names and values that alternate, and returns how many of the names are new.
#[inline]
fn store(hash: &mut Edit<Hash>, pairs: Arguments, keeps_deadlines: bool, limits: &Limits) -> usize {
    let (fields, mut rest, mut new_count) = (&mut **hash, pairs.clone(), 0);
    fields.reserve(pairs.len() / 2, limits);
    while let Some((name, value)) = rest.next().zip(rest.next()) {
        let deadline_ms = keeps_deadlines.then(|| fields.get(name)?.deadline_ms).flatten();
        new_count += usize::from(fields.insert(Field { name, value, deadline_ms }, limits));
    }
    hash.changed_subkeys(HSET, pairs.len() / 2, pairs.step_by(2));
    new_count
}

/// Propagates stored values as `HSET`, which any server knows, unless that could lose a deadline.
fn propagate<'p>(
    hash: &mut Edit<Hash>,
    key: &[u8],
    pairs: impl ExactSizeIterator<Item = &'p [u8]>,
    keeps_deadlines: bool,
) {
    let has_deadlines = keeps_deadlines && hash.next_deadline_ms().is_some();
    hash.effect(|effect| {
        if has_deadlines {
            effect.arg("HSETEX").arg(key).args(["KEEPTTL", "FIELDS"]).integer(pairs.len() / 2);
        } else {
            effect.arg("HSET").arg(key);
        }
        effect.args(pairs);
    });
}

/// A field's number and its deadline. A missing field counts as zero.
fn number_in<N: From<i64>>(
    hash: &Hash,
    name: &[u8],
    parse: impl FnOnce(&[u8]) -> Option<N>,
) -> Option<(N, Option<u64>)> {
    match hash.get(name) {
        Some(field) => Some((parse(field.value)?, field.deadline_ms)),
        None => Some((0.into(), None)),
    }
}
