//! Reads a stream in any of its five revisions.
//!
//! | Revision | From Redis | Adds |
//! |---|---|---|
//! | 1 | 5.0 | |
//! | 2 | 7.0 | the counters behind a group's lag |
//! | 3 | 7.2 | when each consumer was last active |
//! | 4 | 8.6 | what idempotent producers have lately added |
//! | 5 | 8.8 | pending entries that were released and have no consumer |

use std::collections::BTreeMap;

use rondo_store::stream::{COUNT_MAX, Entries, Group, Producers, Progress, Retention, StreamId};
use rondo_store::{Contents, Limits, Stream, Value};

use super::Input;
use crate::ErrorKind;
use crate::error::ensure;
use crate::format::{NO_CONSUMER, stream_flag};
use crate::listpack::{self, Element};

/// A node holds its entries' shared names once, and the store may hold them once for each entry.
/// This bounds what a small forged node can be made to cost.
const EXPANSION_MAX: usize = 1024;

pub fn decode(revision: u8, input: &mut Input, limits: &Limits) -> Result<Stream, ErrorKind> {
    let mut stream = Stream::default();
    let (entries, groups) = stream.parts_mut();
    for _ in 0..input.length()? {
        let base_id = <[u8; 16]>::try_from(&*input.string()?).map(u128::from_be_bytes);
        let base_id = base_id.map_err(|_| ErrorKind::Damaged("a stream's node has a bad id"))?;
        node(entries, base_id.into(), &input.string()?, limits)?;
    }
    counters(entries, revision, input)?;
    for _ in 0..input.length()? {
        let name = input.string()?;
        let progress = progress(entries, revision, input)?;
        let group = groups.create(&name, progress);
        fill_group(
            group.ok_or(ErrorKind::Damaged("a stream has a group twice"))?,
            revision,
            input,
        )?;
    }
    if revision >= 4 {
        producers(&mut stream, input)?;
    }
    Ok(stream)
}

/// Gives a stream of revision 2 or 3 what Rondo has written beside it.
pub fn apply_supplement(bytes: &[u8], contents: Option<&mut Contents>) -> Result<(), ErrorKind> {
    const MISFIT: &str = "a stream's supplement does not fit it";
    let Some(Contents::Value(Value::Stream(stream))) = contents else {
        return Err(ErrorKind::Damaged(MISFIT));
    };
    Input::parse_packed(bytes, MISFIT, |input| {
        for name in Vec::from_iter(stream.groups().iter().map(|(name, _)| name.clone())) {
            let group = stream.groups_mut().get_mut(&name).ok_or(ErrorKind::Damaged(MISFIT))?;
            let has_placeholder = input.byte()? != 0;
            for _ in 0..input.length()? {
                let id = raw_id(input)?;
                group.release(id, group.delivery(id).ok_or(ErrorKind::Damaged(MISFIT))?.count);
            }
            if has_placeholder {
                let held_count = group.remove_consumer(NO_CONSUMER, &mut Default::default());
                ensure(held_count == Some(0), MISFIT)?;
            }
        }
        producers(stream, input)
    })
}

/// The elements of a node that are yet to be read.
struct Cursor<'a>(&'a [Element<'a>]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [Element<'a>], ErrorKind> {
        self.0.split_off(..count).ok_or(ErrorKind::Damaged("a stream's node is cut short"))
    }

    fn integer(&mut self) -> Result<i64, ErrorKind> {
        self.take(1)?[0].integer()
    }

    fn count(&mut self) -> Result<usize, ErrorKind> {
        usize::try_from(self.integer()?).map_err(|_| ErrorKind::Damaged("a count is negative"))
    }
}

fn node(
    entries: &mut Entries,
    base: StreamId,
    bytes: &[u8],
    limits: &Limits,
) -> Result<(), ErrorKind> {
    let elements = listpack::parse(bytes)?;
    let mut cursor = Cursor(&elements);
    let (live_count, deleted_count, name_count) =
        (cursor.count()?, cursor.count()?, cursor.count()?);
    let names: Vec<_> = cursor.take(name_count)?.iter().map(|name| name.text()).collect();
    ensure(cursor.integer()? == 0, "a stream's node has a bad header")?;
    let names_bytes: usize = names.iter().map(|name| name.len()).sum();
    let mut budget_bytes = bytes.len() * EXPANSION_MAX;
    let (old_len, mut fields) = (entries.len(), Vec::new());
    for _ in 0..live_count + deleted_count {
        let (unread, flags) = (cursor.0.len(), cursor.integer()?);
        let ms = base.ms.wrapping_add_signed(cursor.integer()?);
        let id = StreamId::new(ms, base.sequence.wrapping_add_signed(cursor.integer()?));
        fields.clear();
        if flags & stream_flag::SAME_NAMES != 0 {
            let values = cursor.take(names.len())?.iter().map(|value| value.text());
            fields.extend(names.iter().copied().zip(values));
            budget_bytes = budget_bytes.saturating_sub(names_bytes);
        } else {
            let count = cursor.count()?;
            let (pairs, _) = cursor.take(2 * count)?.as_chunks();
            fields.extend(pairs.iter().map(|[name, value]| (name.text(), value.text())));
        }
        ensure(unread - cursor.0.len() == cursor.count()?, "a stream entry has the wrong size")?;
        if flags & stream_flag::DELETED == 0 {
            ensure(budget_bytes > 0, "a stream's node repeats too long names too often")?;
            ensure(!fields.is_empty(), "a stream entry has no field")?;
            let fields = fields.iter().map(|(name, value)| (&**name, &**value));
            ensure(id >= base && entries.push(id, fields, limits), "a stream is out of order")?;
        }
    }
    let is_exact = cursor.0.is_empty() && entries.len() - old_len == live_count;
    ensure(is_exact, "a stream's node has the wrong count")
}

fn counters(entries: &mut Entries, revision: u8, input: &mut Input) -> Result<(), ErrorKind> {
    ensure(input.length()? == entries.len() as u64, "a stream has the wrong length")?;
    let last_id = id(input)?;
    ensure(last_id >= entries.last_id, "a stream's last id is below its last entry's")?;
    entries.last_id = last_id;
    if revision >= 2 {
        // Skip the first id, which is already known from the entries.
        id(input)?;
        entries.max_deleted_id = id(input)?;
        // Redis lets the count run past its greatest signed value.
        entries.added_count = input.length()?.min(COUNT_MAX);
        let is_possible = entries.added_count >= entries.len() as u64;
        ensure(is_possible, "a stream's count of additions is wrong")?;
    }
    Ok(())
}

fn progress(entries: &Entries, revision: u8, input: &mut Input) -> Result<Progress, ErrorKind> {
    let mut progress = Progress { last_id: id(input)?, read_count: None };
    if revision >= 2 {
        progress.read_count = u64::try_from(input.length()? as i64).ok();
    } else if entries.is_empty() {
        progress.read_count = Some(0);
    } else {
        // Revision 1 has no read count. Advancing to the same id works it out where the stream
        // allows.
        progress.advance(progress.last_id, entries);
    }
    Ok(progress)
}

/// The time and the count of the latest delivery of each pending entry that has no consumer yet.
type Unowned = BTreeMap<StreamId, (u64, u64)>;

fn fill_group(group: &mut Group, revision: u8, input: &mut Input) -> Result<(), ErrorKind> {
    let mut unowned = Unowned::new();
    for _ in 0..input.length()? {
        let (id, delivery) =
            (raw_id(input)?, (input.time_ms()?.unwrap_or(0), input.length()?.min(COUNT_MAX)));
        ensure(unowned.insert(id, delivery).is_none(), "an entry is pending twice")?;
    }
    for _ in 0..input.length()? {
        let (name, seen_ms) = (input.string()?, input.time_ms()?.unwrap_or(0));
        let active_ms = if revision >= 3 { input.time_ms()? } else { Some(seen_ms) };
        ensure(group.create_consumer(&name, seen_ms), "a group has a consumer twice")?;
        if let Some(consumer) = group.consumer_mut(&name) {
            consumer.active_ms = active_ms;
        }
        take_pending(&mut unowned, input, |id, time_ms, count| {
            group.assign(id, &name, time_ms, count)
        })?;
    }
    if revision >= 5 {
        take_pending(&mut unowned, input, |id, _, count| group.release(id, count))?;
    }
    ensure(unowned.is_empty(), "a pending entry has no consumer")
}

/// Reads a list of pending ids, and shows `take` each with its time and its count.
fn take_pending(
    unowned: &mut Unowned,
    input: &mut Input,
    mut take: impl FnMut(StreamId, u64, u64),
) -> Result<(), ErrorKind> {
    for _ in 0..input.length()? {
        let id = raw_id(input)?;
        let delivery = unowned.remove(&id);
        let (time_ms, count) =
            delivery.ok_or(ErrorKind::Damaged("a consumer holds an entry that is not its own"))?;
        take(id, time_ms, count);
    }
    Ok(())
}

fn producers(stream: &mut Stream, input: &mut Input) -> Result<(), ErrorKind> {
    let (duration_s, max_len) = (input.length()? as usize, input.length()? as usize);
    let is_possible =
        Retention::DURATIONS_S.contains(&duration_s) && Retention::MAX_LENS.contains(&max_len);
    ensure(is_possible, "a stream's idempotency settings are out of range")?;
    let mut producers = Producers::new(Retention { duration_s, max_len });
    for _ in 0..input.length()? {
        let name = input.string()?;
        for _ in 0..input.length()? {
            producers.record(&name, &input.string()?, id(input)?);
        }
    }
    producers.added_count = input.length()?.min(COUNT_MAX);
    producers.duplicate_count = input.length()?.min(COUNT_MAX);
    // Redis writes this section for every stream. A blank one must not raise the version of a save.
    let is_blank = producers.retention() == Retention::default()
        && (producers.iid_count(), producers.added_count, producers.duplicate_count) == (0, 0, 0);
    if !is_blank {
        *stream.producers_mut() = producers;
    }
    Ok(())
}

fn id(input: &mut Input) -> Result<StreamId, ErrorKind> {
    Ok(StreamId::new(input.length()?, input.length()?))
}

fn raw_id(input: &mut Input) -> Result<StreamId, ErrorKind> {
    input.mark();
    Ok(u128::from_be_bytes(input.array()?).into())
}
