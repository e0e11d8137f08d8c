//! Deleting entries by id. The newer commands are propagated as `XACK` and `XDEL`, which any
//! replica knows.

use rondo_model::error::StreamError;
use rondo_resp::Arguments;
use rondo_shard::keys::Edit;
use rondo_store::stream::{Groups, Name, StreamId};
use rondo_store::{Garbage, Stream};

use super::event;
use super::groups::open_if_grouped;
use super::ids::{self, Ids};
use super::pending::propagate_acknowledgements;
use crate::prelude::*;

/// `KEEPREF`, `DELREF` or `ACKED`: how a deletion treats the groups that still refer to an entry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum References {
    /// The id stays in their pending lists.
    #[default]
    Keep,
    /// The id leaves their pending lists.
    Delete,
    /// The entry stays until all have read and acknowledged it.
    Acked,
}

impl References {
    /// Takes the next argument if it is one of these options and none was given before.
    pub fn take_once(args: &mut Args, chosen: &mut Option<References>) -> bool {
        use References::{Acked, Delete, Keep};
        if chosen.is_some() {
            return false;
        }
        *chosen = args.choice(&[("KEEPREF", Keep), ("DELREF", Delete), ("ACKED", Acked)]);
        chosen.is_some()
    }

    /// Returns whether `id` may be deleted. For `DELREF`, it also takes the id off all pending
    /// lists.
    pub fn prepare_deletion(
        self,
        id: StreamId,
        groups: &mut Groups,
        dropped: &mut DroppedReferences,
    ) -> bool {
        if self == References::Delete {
            dropped.0.extend(groups.acknowledge(id).into_iter().map(|group| (group, id)));
        }
        self != References::Acked || !groups.need(id)
    }
}

/// The ids that removals have taken off pending lists, each with its group.
#[derive(Default)]
pub struct DroppedReferences(Vec<(Name, StreamId)>);

impl DroppedReferences {
    pub fn propagate(mut self, stream: &mut Edit<Stream>, key: &[u8]) {
        self.0.sort_unstable();
        for run in self.0.chunk_by(|(group, _), (other, _)| group == other) {
            propagate_acknowledgements(stream, key, &run[0].0, run.iter().map(|(_, id)| *id));
        }
    }
}

/// What became of one id, as the reply numbers it.
#[derive(Clone, Copy)]
enum Outcome {
    Missing = -1,
    Deleted = 1,
    StillNeeded = 2,
}

/// The deletions of one command.
#[derive(Default)]
struct Deletions {
    references: References,
    deleted: Ids,
    dropped: DroppedReferences,
    garbage: Garbage,
}

impl Deletions {
    fn delete(&mut self, stream: &mut Stream, id: StreamId) -> Outcome {
        if !self.references.prepare_deletion(id, stream.groups_mut(), &mut self.dropped) {
            Outcome::StillNeeded
        } else if stream.entries_mut().remove(id, &mut self.garbage) {
            self.deleted.push(id);
            Outcome::Deleted
        } else {
            Outcome::Missing
        }
    }

    /// Propagates the deletions and publishes their event. The `save` rules count `change_count`
    /// changes.
    fn report(self, stream: &mut Edit<Stream>, key: &[u8], change_count: usize) {
        self.dropped.propagate(stream, key);
        if change_count > 0 {
            stream.changed_unnoticed(change_count);
        }
        if !self.deleted.is_empty() {
            stream.discard(self.garbage);
            stream.changed_by(event("xdel"), 0);
            let texts = self.deleted.iter().map(|id| id.text());
            stream.effect(|effect| _ = effect.arg("XDEL").arg(key).args(texts));
        }
    }
}

pub fn xdel(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let Some(mut stream) = cx.write::<Stream>(key)? else {
        reply.integer(0);
        return Ok(());
    };
    let mut deletions = Deletions::default();
    for id in ids::parse_all(args.rest())? {
        deletions.delete(&mut stream, id);
    }
    let count = deletions.deleted.len();
    reply.integer(count);
    deletions.report(&mut stream, key, count);
    Ok(())
}

pub fn xdelex(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let key = args.key();
    let stream = cx.write::<Stream>(key)?;
    let (mut deletions, texts) = parse_options(args)?;
    reply.array(texts.len());
    let Some(mut stream) = stream else {
        texts.for_each(|_| reply.integer(Outcome::Missing as i64));
        return Ok(());
    };
    for id in ids::parse_all(texts)? {
        reply.integer(deletions.delete(&mut stream, id) as i64);
    }
    let count = deletions.deleted.len();
    deletions.report(&mut stream, key, count);
    Ok(())
}

pub fn xackdel(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.key(), args.bytes());
    let stream = open_if_grouped(cx, key, name)?;
    let (mut deletions, texts) = parse_options(args)?;
    reply.array(texts.len());
    let Some(mut stream) = stream else {
        texts.for_each(|_| reply.integer(Outcome::Missing as i64));
        return Ok(());
    };
    let mut acknowledged = Ids::new();
    for id in ids::parse_all(texts)? {
        let mut outcome = Outcome::Missing;
        if stream.groups_mut().get_mut(name).is_some_and(|group| group.acknowledge(id)) {
            acknowledged.push(id);
            outcome = match deletions.delete(&mut stream, id) {
                Outcome::StillNeeded => Outcome::StillNeeded,
                Outcome::Deleted | Outcome::Missing => Outcome::Deleted,
            };
        }
        reply.integer(outcome as i64);
    }
    propagate_acknowledgements(&mut stream, key, name, acknowledged.iter().copied());
    deletions.report(&mut stream, key, acknowledged.len());
    Ok(())
}

fn parse_options<'a>(args: &mut Args<'a>) -> Result<(Deletions, Arguments<'a>)> {
    let (mut references, mut texts) = (None, None);
    while !args.is_empty() {
        if args.len() > 1 && args.flag("IDS") {
            let count = args.integer_or::<usize>(StreamError::IdCount)?;
            if count == 0 {
                return Err(StreamError::IdCount.into());
            }
            if count > args.len() {
                return Err(StreamError::TooFewIds.into());
            }
            texts = Some(args.split(count));
        } else if !References::take_once(args, &mut references) {
            return Err(Error::Syntax);
        }
    }
    let references = references.unwrap_or_default();
    Ok((Deletions { references, ..Deletions::default() }, texts.ok_or(Error::Syntax)?))
}
