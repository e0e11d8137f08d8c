//! Writes a stream, with its entries in nodes of the size that Redis makes by default.

use std::io::{Result, Write};
use std::ops::RangeInclusive;

use rondo_store::stream::{Entries, Entry, Group, Producers, StreamId};
use rondo_store::{Content, Stream, Value};

use super::RdbWriter;
use crate::format::{NO_CONSUMER, STREAM_SUPPLEMENT, code, opcode, stream_flag};
use crate::listpack::ListpackBuilder;

const NODE_MAX_ENTRIES: u8 = 100;
const NODE_MAX_BYTES: usize = 4096;
const ALL: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;

/// Whether the stream needs revision 3. A reader of older revisions takes each consumer to have
/// been active when it was last seen.
pub fn needs_active_times(stream: &Stream) -> bool {
    let mut consumers = stream.groups().iter().flat_map(|(_, group)| group.consumers());
    consumers.any(|(_, consumer)| consumer.active_ms != Some(consumer.seen_ms))
}

/// Whether a revision before Redis 8.8's needs a consumer added to hold the released entries.
fn needs_placeholder(group: &Group) -> bool {
    group.released().next().is_some() && group.consumer(NO_CONSUMER).is_none()
}

impl<W: Write> RdbWriter<'_, W> {
    pub(super) fn stream(&mut self, code: u8, stream: &Stream) -> Result<()> {
        let entries = stream.entries();
        let (node_lens, mut unwritten) = (node_lens(entries), entries.range(ALL));
        self.count(node_lens.len())?;
        for len in node_lens {
            let node: Vec<_> = unwritten.by_ref().take(len.into()).collect();
            self.count(16)?;
            self.raw_id(node[0].id)?;
            self.string(&pack(&node)?)?;
        }
        self.count(entries.len())?;
        for id in [entries.last_id, entries.first_id(), entries.max_deleted_id] {
            self.id(id)?;
        }
        self.length(entries.added_count)?;
        self.count(stream.groups().len())?;
        stream.groups().iter().try_for_each(|(name, group)| {
            self.string(name)?;
            self.group(code, group)
        })?;
        if code >= code::STREAM_4 { self.producers(stream) } else { Ok(()) }
    }

    /// Writes what revisions 2 and 3 leave out of a stream, if there is any such state.
    pub(crate) fn supplement(&mut self, content: Content) -> Result<()> {
        let Content::Value(Value::Stream(stream)) = content else { return Ok(()) };
        if stream.producers().is_none() && !stream.has_released() {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let mut inner = RdbWriter::new(&mut bytes, self.compressor, self.options);
        for (_, group) in stream.groups().iter() {
            inner.raw(&[needs_placeholder(group).into()])?;
            inner.raw_ids(&Vec::from_iter(group.released()))?;
        }
        inner.producers(stream)?;
        self.raw(&[opcode::AUX])?;
        self.string(STREAM_SUPPLEMENT)?;
        self.string(&bytes)
    }

    fn producers(&mut self, stream: &Stream) -> Result<()> {
        let blank = Producers::default();
        let producers = stream.producers().unwrap_or(&blank);
        self.count(producers.retention().duration_s)?;
        self.count(producers.retention().max_len)?;
        self.count(producers.iter().len())?;
        for (name, producer) in producers.iter() {
            self.string(name)?;
            self.count(producer.records().len())?;
            for (iid, id) in producer.records() {
                self.string(iid)?;
                self.id(*id)?;
            }
        }
        self.length(producers.added_count)?;
        self.length(producers.duplicate_count)
    }

    fn group(&mut self, code: u8, group: &Group) -> Result<()> {
        self.id(group.progress.last_id)?;
        self.length(group.progress.read_count.unwrap_or(u64::MAX))?;
        self.count(group.pending_len())?;
        for (id, delivery) in group.pending(ALL) {
            self.raw_id(id)?;
            self.time_ms(Some(delivery.time_ms))?;
            self.length(delivery.count)?;
        }
        let adds_placeholder = code < code::STREAM_5 && needs_placeholder(group);
        let mut released = Vec::from_iter(group.released());
        self.count(group.consumer_count() + usize::from(adds_placeholder))?;
        if adds_placeholder {
            self.consumer_head(code, NO_CONSUMER, 0, None)?;
            self.raw_ids(&released)?;
        }
        for (name, consumer) in group.consumers() {
            self.consumer_head(code, name, consumer.seen_ms, consumer.active_ms)?;
            let adopts = code < code::STREAM_5 && **name == *NO_CONSUMER;
            let adopted = if adopts { std::mem::take(&mut released) } else { Vec::new() };
            self.count(consumer.pending_len() + adopted.len())?;
            consumer.pending_ids(ALL).chain(adopted).try_for_each(|id| self.raw_id(id))?;
        }
        if code >= code::STREAM_5 { self.raw_ids(&released) } else { Ok(()) }
    }

    fn consumer_head(
        &mut self,
        code: u8,
        name: &[u8],
        seen_ms: u64,
        active_ms: Option<u64>,
    ) -> Result<()> {
        self.string(name)?;
        self.time_ms(Some(seen_ms))?;
        if code >= code::STREAM_3 { self.time_ms(active_ms) } else { Ok(()) }
    }

    fn raw_ids(&mut self, ids: &[StreamId]) -> Result<()> {
        self.count(ids.len())?;
        ids.iter().try_for_each(|id| self.raw_id(*id))
    }

    fn id(&mut self, id: StreamId) -> Result<()> {
        self.length(id.ms)?;
        self.length(id.sequence)
    }

    fn raw_id(&mut self, id: StreamId) -> Result<()> {
        self.raw(&u128::from(id).to_be_bytes())
    }
}

/// How many entries go in each node. The number of nodes comes first in the file.
fn node_lens(entries: &Entries) -> Vec<u8> {
    let (mut lens, mut node_bytes) = (Vec::new(), 0);
    for entry in entries.range(ALL) {
        let bytes: usize =
            entry.fields.map(|(name, value)| name.len() + value.as_ref().len()).sum();
        node_bytes += bytes;
        match lens.last_mut() {
            Some(len) if *len < NODE_MAX_ENTRIES && node_bytes <= NODE_MAX_BYTES => *len += 1,
            _ => {
                lens.push(1);
                node_bytes = bytes;
            }
        }
    }
    lens
}

/// A node starts with its counts and its first entry's names, which other entries may share.
fn pack(node: &[Entry]) -> Result<Vec<u8>> {
    fn names<'a>(entry: &Entry<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        entry.fields.clone().map(|(name, _)| name)
    }
    let (first, mut builder) = (&node[0], ListpackBuilder::new());
    for count in [node.len(), 0, first.fields.len()] {
        builder.push_integer(count as i64);
    }
    names(first).for_each(|name| builder.push(name));
    builder.push_integer(0);
    for entry in node {
        let (shares_names, count) = (names(entry).eq(names(first)), entry.fields.len() as i64);
        builder.push_integer(if shares_names { stream_flag::SAME_NAMES } else { 0 });
        builder.push_integer(entry.id.ms.wrapping_sub(first.id.ms) as i64);
        builder.push_integer(entry.id.sequence.wrapping_sub(first.id.sequence) as i64);
        if !shares_names {
            builder.push_integer(count);
        }
        for (name, value) in entry.fields.clone() {
            if !shares_names {
                builder.push(name);
            }
            builder.push(value.as_ref());
        }
        // The number of elements in the entry, for readers that go backwards.
        builder.push_integer(if shares_names { count + 3 } else { 2 * count + 4 });
    }
    builder.finish()
}
