//! Trimming, for `XTRIM` and `XADD`.

use rondo_model::error::StreamError;
use rondo_shard::effects::Effect;
use rondo_shard::keys::Edit;
use rondo_store::stream::{StreamId, Threshold, Trim};
use rondo_store::{Garbage, Limits, Stream};

use super::delete::{DroppedReferences, References};
use super::{event, ids};
use crate::prelude::*;

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the next option if it is one of these.
    pub fn take(&mut self, args: &mut Args) -> Result<bool> {
        let has_value = args.len() > 1;
        if has_value && let Some(is_length) = args.choice(&[("MAXLEN", true), ("MINID", false)]) {
            if self.threshold.is_some() {
                return Err(StreamError::TwoThresholds.into());
            }
            self.is_approximate =
                args.len() > 1 && args.choice(&[("~", true), ("=", false)]) == Some(true);
            self.threshold = Some(if is_length {
                Threshold::MaxLen(size(args, "MAXLEN")?)
            } else {
                Threshold::MinId(ids::parse(args.bytes())?)
            });
        } else if has_value && args.flag("LIMIT") {
            self.limit = Some(size(args, "LIMIT")?);
        } else {
            return Ok(References::take_once(args, &mut self.references));
        }
        Ok(true)
    }

    pub fn finish(&self, cx: &Keys) -> Result<Option<Trimming>> {
        if self.threshold.is_none() && self.limit.is_some_and(|limit| limit > 0) {
            return Err(StreamError::LimitWithoutThreshold.into());
        }
        let limit = match (self.limit, self.is_approximate) {
            // Redis propagates an approximate trim as an exact one but keeps its `LIMIT`, so a
            // replay ignores that.
            (Some(_), false) if cx.is_replayed() => usize::MAX,
            (Some(_), false) => return Err(StreamError::LimitWithExactTrim.into()),
            (None, false) | (Some(0), true) => usize::MAX,
            (Some(limit), true) => limit,
            (None, true) => default_limit(&cx.limits()),
        };
        let references = self.references.unwrap_or_default();
        // `DELREF` and `ACKED` check every entry anyway, so stopping at a node's end would save
        // nothing.
        let whole_nodes_only = self.is_approximate && references == References::Keep;
        Ok(self.threshold.map(|threshold| Trimming {
            trim: Trim { threshold, whole_nodes_only, limit },
            references,
        }))
    }
}

fn size(args: &mut Args, option: &'static str) -> Result<usize> {
    Ok(usize::try_from(args.integer()?).map_err(|_| StreamError::Negative(option))?)
}

/// Unless told otherwise, an approximate trim takes about a hundred nodes at most.
fn default_limit(limits: &Limits) -> usize {
    match limits.stream_node_max_entries {
        0 => 10_000,
        node_len => node_len.min(10_000) * 100,
    }
}

#[derive(Clone, Copy)]
pub struct Trimming {
    trim: Trim,
    references: References,
}

impl Trimming {
    /// Trims and reports it, unless there is nothing to remove. The caller counts and propagates it.
    pub fn apply(self, stream: &mut Edit<Stream>, key: &[u8]) -> Option<Trimmed> {
        let (mut garbage, mut dropped) = (Garbage::default(), DroppedReferences::default());
        let (entries, groups) = stream.parts_mut();
        let must_check_groups = self.references != References::Keep && !groups.is_empty();
        let (mut has_kept, mut holes) = (false, Vec::new());
        let mut may_remove = |id: StreamId| {
            let is_removed = self.references.prepare_deletion(id, groups, &mut dropped);
            has_kept |= !is_removed;
            holes.extend((is_removed && has_kept).then_some(id));
            is_removed
        };
        let removed_count =
            entries.trim(self.trim, must_check_groups.then_some(&mut may_remove), &mut garbage);
        if removed_count == 0 {
            return None;
        }
        stream.discard(garbage);
        stream.changed_by(event("xtrim"), 0);
        dropped.propagate(stream, key);
        Some(Trimmed { removed_count, len: stream.entries().len(), holes })
    }
}

pub struct Trimmed {
    removed_count: usize,
    len: usize,
    /// The ids that `ACKED` removed after an entry that it had to keep.
    holes: Vec<StreamId>,
}

impl Trimmed {
    /// Writes the trim as an exact `MAXLEN`, which removes the same oldest entries on a replica
    /// whose nodes end elsewhere. [`Trimmed::propagate_holes`] has to follow.
    pub fn write_options(&self, effect: &mut Effect) {
        effect.args(["MAXLEN", "="]).integer(self.len + self.holes.len());
    }

    pub fn propagate(&self, stream: &mut Edit<Stream>, key: &[u8]) {
        stream.effect(|effect| self.write_options(effect.arg("XTRIM").arg(key)));
        self.propagate_holes(stream, key);
    }

    /// Propagates the other removals as `XDEL`, since only Redis 8.2 and later know `ACKED`.
    pub fn propagate_holes(&self, stream: &mut Edit<Stream>, key: &[u8]) {
        if !self.holes.is_empty() {
            let texts = self.holes.iter().map(|id| id.text());
            stream.effect(|effect| _ = effect.arg("XDEL").arg(key).args(texts));
        }
    }
}

pub fn xtrim(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, mut options) = (args.key(), TrimOptions::default());
    while options.take(args)? {}
    args.finish()?;
    if options.threshold.is_none() && options.limit == Some(0) {
        return Err(StreamError::NoThreshold.into());
    }
    let trimming = options.finish(cx)?.ok_or(StreamError::NoThreshold)?;
    let trimmed = cx.write::<Stream>(key)?.and_then(|mut stream| {
        let trimmed = trimming.apply(&mut stream, key)?;
        stream.changed_unnoticed(trimmed.removed_count);
        trimmed.propagate(&mut stream, key);
        Some(trimmed)
    });
    reply.integer(trimmed.map_or(0, |trimmed| trimmed.removed_count));
    Ok(())
}
