//! Handing entries to a consumer, for reads and claims alike.
//!
//! What a consumer gets depends on the clock, so it is propagated as its outcome: a forced `XCLAIM`
//! for each entry, and an `XGROUP SETID` for the group's progress.

use rondo_model::Result;
use rondo_model::error::StreamError;
use rondo_shard::keys::Edit;
use rondo_store::Stream;
use rondo_store::stream::{COUNT_MAX, Entries, Group, StreamId};
use smallvec::SmallVec;

use super::groups::CONSUMER_CREATED;
use super::ids::Ids;
use super::pending::propagate_acknowledgements;

#[derive(Clone, Copy)]
pub struct GroupConsumer<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

#[derive(Clone, Copy)]
struct Assignment {
    id: StreamId,
    time_ms: u64,
    delivery_count: u64,
}

/// One command's deliveries to a consumer, which are recorded so that they can be propagated.
pub struct ReadPass<'t> {
    pub entries: &'t Entries,
    pub group: &'t mut Group,
    pub consumer: &'t [u8],
    pub now_ms: u64,
    assignments: SmallVec<[Assignment; 8]>,
    is_active: bool,
    /// The pending ids that were dropped, because their entries are gone.
    pub dropped: Ids,
    /// How many changes the `save` rules count.
    pub change_count: usize,
}

impl ReadPass<'_> {
    /// Makes the consumer the holder of an entry.
    pub fn assign(&mut self, id: StreamId, time_ms: u64, delivery_count: u64) {
        self.is_active = true;
        self.record(id, time_ms, delivery_count);
    }

    /// Counts another delivery of an entry that the consumer holds, which is not new activity.
    pub fn repeat(&mut self, id: StreamId) {
        self.record(id, self.now_ms, self.delivery_count(id).saturating_add(1));
    }

    pub fn delivery_count(&self, id: StreamId) -> u64 {
        self.group.delivery(id).map_or(0, |delivery| delivery.count)
    }

    pub fn drop_pending(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.dropped.push(id);
            self.change_count += 1;
        }
    }

    fn record(&mut self, id: StreamId, time_ms: u64, delivery_count: u64) {
        let delivery_count = delivery_count.min(COUNT_MAX);
        self.group.assign(id, self.consumer, time_ms, delivery_count);
        self.assignments.push(Assignment { id, time_ms, delivery_count });
    }
}

impl GroupConsumer<'_> {
    /// Creates the consumer if it is new, lets `body` deliver entries to it, and propagates all
    /// changes.
    pub fn serve<T>(
        self,
        stream: &mut Edit<Stream>,
        now_ms: u64,
        body: impl FnOnce(&mut ReadPass) -> T,
    ) -> Result<T> {
        let GroupConsumer { key, group: name, consumer } = self;
        let (entries, groups) = stream.parts_mut();
        let group = groups.get_mut(name).ok_or_else(|| StreamError::no_key_or_group(key, name))?;
        let (old_progress, is_new) = (group.progress, group.create_consumer(consumer, now_ms));
        let (assignments, dropped) = Default::default();
        let mut pass = ReadPass {
            entries,
            group,
            consumer,
            now_ms,
            assignments,
            is_active: false,
            dropped,
            change_count: 0,
        };
        let result = body(&mut pass);

        let ReadPass { group, assignments, is_active, dropped, change_count, .. } = pass;
        if let Some(consumer) = group.consumer_mut(consumer) {
            consumer.seen_ms = now_ms;
            consumer.active_ms = is_active.then_some(now_ms).or(consumer.active_ms);
        }
        let progress = group.progress;
        if is_new {
            self.report_creation(stream, assignments.is_empty());
        }
        for assignment in assignments {
            self.propagate_assignment(stream, assignment, old_progress.last_id);
        }
        propagate_acknowledgements(stream, key, name, dropped.into_iter());
        if progress != old_progress {
            stream.effect(|effect| {
                effect.args(["XGROUP", "SETID"]).args([key, name]).arg(progress.last_id.text());
                let read_count = progress.read_count.and_then(|count| count.try_into().ok());
                effect.arg("ENTRIESREAD").integer(read_count.unwrap_or(-1_i64));
            });
        }
        if is_active || progress != old_progress {
            // Clients blocked with `CLAIM` are woken, to work out again when an entry will be idle
            // enough.
            stream.changed_quietly(change_count);
        } else if change_count > 0 {
            stream.changed_unnoticed(change_count);
        }
        Ok(result)
    }

    /// A propagated `XCLAIM` creates the consumer, so `CREATECONSUMER` is needed only without one.
    fn report_creation(self, stream: &mut Edit<Stream>, has_no_entries: bool) {
        stream.changed_unnoticed(1);
        stream.notify(CONSUMER_CREATED);
        if has_no_entries {
            let names = [self.key, self.group, self.consumer];
            stream.effect(|effect| _ = effect.args(["XGROUP", "CREATECONSUMER"]).args(names));
        }
    }

    fn propagate_assignment(
        self,
        stream: &mut Edit<Stream>,
        Assignment { id, time_ms, delivery_count }: Assignment,
        last_id: StreamId,
    ) {
        stream.effect(|effect| {
            effect
                .arg("XCLAIM")
                .args([self.key, self.group, self.consumer])
                .arg("0")
                .arg(id.text());
            effect.arg("TIME").integer(time_ms).arg("RETRYCOUNT").integer(delivery_count);
            effect.args(["FORCE", "JUSTID", "LASTID"]).arg(last_id.text());
        });
    }
}
