//! The replies that several stream commands share.

use rondo_store::Stream;
use rondo_store::stream::{Entries, Entry, Fields};

use crate::prelude::*;

/// A `COUNT` of which zero or less means all.
pub fn count_or_all(count: i64) -> usize {
    usize::try_from(count).ok().filter(|count| *count > 0).unwrap_or(usize::MAX)
}

/// Writes the entries that `select` gives of `stream`, as far as the budget lasts. Off the shard they
/// are counted first, which is much quicker than the first run of [`Reply::with_head`].
pub fn entries<'s, I: Iterator<Item = Entry<'s>>>(
    reply: &mut Reply,
    stream: &'s Stream,
    budget: &mut Budget,
    select: impl Fn(&'s Entries) -> I,
) {
    let all = stream.entries();
    if reply.output().is_drained() {
        reply.array(select(all).count());
        return select(all).for_each(|item| entry(reply, item));
    }
    let each_ns = work::of_elements(stream, all.len(), 1, work::BUILD_NS);
    reply.with_head(
        |reply, len| reply.array(len),
        |reply| {
            select(all)
                .take_while(|_| budget.allows(each_ns))
                .map(|item| entry(reply, item))
                .count()
        },
    );
}

pub fn entry(reply: &mut Reply, entry: Entry) {
    reply.array(2);
    reply.bulk(entry.id.text());
    fields(reply, entry.fields);
}

pub fn fields(reply: &mut Reply, fields: Fields) {
    reply.array(2 * fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

/// Answers a read of several streams. `write` gives the entries of one, and tells whether that
/// stream belongs in the reply. If none does, nothing is written and this returns `false`.
pub fn streams<'k, T>(
    reply: &mut Reply,
    streams: impl Iterator<Item = (&'k [u8], T)>,
    mut write: impl FnMut(&mut Reply, &'k [u8], T) -> Result<bool>,
) -> Result<bool> {
    let (start, mut len) = (reply.mark(), 0);
    for (key, stream) in streams {
        let mark = reply.mark();
        stream_name(reply, key);
        if write(reply, key, stream)? {
            len += 1;
        } else {
            reply.output().truncate(mark);
        }
    }
    if len > 0 {
        reply.prepend(start, |reply| stream_count(reply, len));
    }
    Ok(len > 0)
}

/// Opens the reply to a read of several streams.
pub fn stream_count(reply: &mut Reply, len: usize) {
    if reply.is_resp3() { reply.map(len) } else { reply.array(len) }
}

/// Opens one stream's part of such a reply.
pub fn stream_name(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}
