//! The HyperLogLog commands. A HyperLogLog, called a sketch here, is a string from which the number
//! of distinct elements added can be estimated.

use rondo_derived::hyperloglog::{self, Sketch, Union};
use rondo_model::error::{HyperLogLogError, Quoted};
use rondo_shard::keys::Edit;
use rondo_store::rope::CHUNK_BYTES;
use rondo_store::{Rope, Text};

use crate::common::rows::*;
use crate::prelude::*;

const PFADD: Event = Event::new(EventClasses::STRING, "pfadd");

pub fn family() -> Family {
    let writes = Flags::WRITE | Flags::DENYOOM;
    // Reading a sketch may change its cached estimate or its encoding.
    let refreshes = KeyFlags::RW | KeyFlags::ACCESS;
    let commands = vec![
        Row::new("pfadd", -2, pfadd)
            .about("2.8.9", "key [element...]", "Shows elements to a sketch.")
            .flags(writes | Flags::FAST)
            .keys(KeySpec::at(1, INSERT)),
        Row::new("pfcount", -2, pfcount)
            .about("2.8.9", "key...", "Estimates how many different elements sketches have seen.")
            .flags(Flags::READONLY | Flags::MAY_REPLICATE)
            .keys(KeySpec::from(1, refreshes))
            .cost(Cost::Bounded),
        Row::new("pfmerge", -2, pfmerge)
            .about("2.8.9", "destkey:key [sourcekey:key...]", "Adds sketches to another.")
            .flags(writes)
            .keys(KeySpec::at(1, refreshes | KeyFlags::INSERT))
            .keys(KeySpec::from(2, READ))
            .cost(Cost::Bounded),
        Row::new("pfdebug", 3, pfdebug)
            .about("2.8.9", "(GETREG|DECODE|ENCODING|TODENSE) key", "Looks inside a sketch.")
            .flags(writes | Flags::ADMIN)
            .keys(KeySpec::at(2, refreshes))
            .cost(Cost::Bounded),
        Row::new("pfselftest", 1, pfselftest)
            .about("2.8.9", "", "Checks the encodings and the estimates of sketches.")
            .flags(Flags::ADMIN),
    ];
    Family { group: "hyperloglog", categories: Categories::HYPERLOGLOG, commands }
}

fn pfadd(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let sparse_max_bytes = sparse_max_bytes(cx);
    let key = args.key();
    let mut rope = open(cx, key)?;
    let mut change_count = usize::from(rope.is_new());
    let mut sketch = sketch_mut(&mut rope)?;
    let outcome = args.rest().try_for_each(|element| {
        sketch
            .add(element, sparse_max_bytes)
            .map(|has_raised| change_count += usize::from(has_raised))
    });
    if change_count > 0 {
        sketch.mark_stale();
        rope.changed_by(PFADD, change_count);
        // A corrupt sketch may fail after some elements were added. A replay must not fail, so the
        // resulting string is propagated instead of the command.
        if outcome.is_err() {
            let value = Rope::clone(&rope);
            rope.effect(|effect| _ = effect.arg("SET").arg(key).text(value.text()).arg("KEEPTTL"));
        }
    }
    reply.integer(change_count > 0);
    Ok(outcome?)
}

fn pfcount(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let estimate = match args.len() {
        1 => estimate(cx, args.key())?,
        _ => merge(cx, args, &mut Union::default())?.estimate(),
    };
    reply.integer(estimate as i64);
    Ok(())
}

fn estimate(cx: &mut Keys, key: &[u8]) -> Result<u64> {
    let Some(sketch) = cx.read_text(key)?.map(sketch).transpose()? else { return Ok(0) };
    if let Some(estimate) = sketch.cached_estimate() {
        return Ok(estimate);
    }
    let estimate = sketch.estimate()?;
    let mut rope = open(cx, key)?;
    sketch_mut(&mut rope)?.cache_estimate(estimate);
    rope.changed_without_event();
    Ok(estimate)
}

fn pfmerge(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (destination, sparse_max_bytes) = (args.clone().key(), sparse_max_bytes(cx));
    let mut union = Union::default();
    merge(cx, args, &mut union)?;
    let mut rope = open(cx, destination)?;
    sketch_mut(&mut rope)?.absorb(&union, sparse_max_bytes)?;
    rope.changed(PFADD);
    reply.ok();
    Ok(())
}

/// Merges the sketches of all remaining arguments into `union`, which is too large to move.
fn merge<'u>(cx: &mut Keys, args: &mut Args, union: &'u mut Union) -> Result<&'u Union> {
    for key in args.rest() {
        if let Some(text) = cx.read_text(key)? {
            union.include(&sketch(text)?)?;
        }
    }
    Ok(union)
}

fn pfdebug(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (subcommand, key) = (args.bytes(), args.key());
    let mut rope = cx.write::<Rope>(key)?.ok_or(HyperLogLogError::NoSuchKey)?;
    let mut sketch = sketch_mut(&mut rope)?;
    let was_dense = sketch.is_dense();
    match subcommand.to_ascii_uppercase().as_slice() {
        b"ENCODING" => reply.status(if was_dense { "dense" } else { "sparse" }),
        b"DECODE" => reply.bulk(sketch.describe_runs().ok_or(HyperLogLogError::NotSparse)?),
        b"TODENSE" => {
            sketch.make_dense()?;
            reply.integer(!was_dense);
        }
        b"GETREG" => {
            sketch.make_dense()?;
            let mut union = Union::default();
            union.include(&sketch)?;
            reply.array(union.registers().len());
            union.registers().iter().for_each(|&rank| reply.integer(rank));
        }
        _ => return Err(HyperLogLogError::UnknownSubcommand(Quoted::whole(subcommand)).into()),
    }
    if sketch.is_dense() != was_dense {
        rope.changed_without_event();
    }
    Ok(())
}

fn pfselftest(cx: &mut Keys, _: &mut Args, reply: &mut Reply) -> Result<()> {
    hyperloglog::self_test(sparse_max_bytes(cx)).map_err(HyperLogLogError::TestFailed)?;
    reply.ok();
    Ok(())
}

/// `hll-sparse-max-bytes`, capped so that a sketch stays in one chunk of its string. Only a corrupt
/// sketch can reach the cap, since a valid one takes at most half a chunk.
fn sparse_max_bytes(cx: &Keys) -> usize {
    cx.limits().hll_sparse_max_bytes.min(CHUNK_BYTES)
}

/// Opens a string, which starts as an empty sketch if the key is missing.
fn open<'e, 'a>(cx: &'e mut Keys<'a>, key: &'e [u8]) -> Result<Edit<'e, 'a, Rope>> {
    let mut rope = cx.write_or_create::<Rope>(key)?;
    if rope.is_new() {
        rope.append(&hyperloglog::empty());
    }
    Ok(rope)
}

/// Reads only the string's first chunk. A longer string is no valid sketch, and is found to be
/// corrupt.
fn sketch(text: Text<'_>) -> Result<Sketch<&[u8]>> {
    Ok(Sketch::new(text.slices(..).next().unwrap_or_default())?)
}

fn sketch_mut(rope: &mut Rope) -> Result<Sketch<&mut Vec<u8>>> {
    sketch(rope.text())?;
    Ok(Sketch::new(rope.single_chunk_mut().ok_or(HyperLogLogError::Corrupt)?)?)
}
