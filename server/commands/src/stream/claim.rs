//! `XCLAIM` and `XAUTOCLAIM`: moving pending entries from one consumer to another.

use rondo_model::error::{Quoted, StreamError};
use rondo_store::stream::StreamId;

use super::delivery::{GroupConsumer, ReadPass};
use super::groups::open_if_grouped;
use super::ids::{self, Ids};
use super::replies;
use crate::prelude::*;

const DEFAULT_SCAN_COUNT: usize = 100;
/// The greatest `COUNT` that Redis accepts for `XAUTOCLAIM`.
const SCAN_COUNT_MAX: usize = i64::MAX as usize / 16;
/// How many pending entries a scan may look at for each that it is to claim.
const ATTEMPTS_PER_CLAIM: usize = 10;

#[derive(Default)]
struct Claim {
    min_idle_ms: u64,
    /// The time of delivery to record, if not the present.
    time_ms: Option<u64>,
    delivery_count: Option<u64>,
    /// `FORCE` also claims entries that are not pending.
    is_forced: bool,
    replies_ids_only: bool,
    last_id: StreamId,
}

impl Claim {
    fn parse_idle(args: &mut Args, command: &'static str) -> Result<Claim> {
        let min_idle_ms = args.integer_or::<i64>(StreamError::ClaimIdle(command))?.max(0) as u64;
        Ok(Claim { min_idle_ms, ..Claim::default() })
    }

    fn parse_options(&mut self, args: &mut Args, now_ms: u64) -> Result<()> {
        let unless_negative = |args: &mut Args, option| -> Result<Option<u64>> {
            Ok(args.integer_or::<i64>(StreamError::ClaimOptionValue(option))?.try_into().ok())
        };
        while let Some(word) = args.peek() {
            let has_value = args.len() > 1;
            if args.flag("FORCE") {
                self.is_forced = true;
            } else if args.flag("JUSTID") {
                self.replies_ids_only = true;
            } else if has_value && args.flag("IDLE") {
                self.time_ms = unless_negative(args, "IDLE")?.and_then(|ms| now_ms.checked_sub(ms));
            } else if has_value && args.flag("TIME") {
                self.time_ms = unless_negative(args, "TIME")?.filter(|ms| *ms <= now_ms);
            } else if has_value && args.flag("RETRYCOUNT") {
                self.delivery_count = unless_negative(args, "RETRYCOUNT")?;
            } else if has_value && args.flag("LASTID") {
                self.last_id = ids::parse(args.bytes())?;
            } else {
                return Err(StreamError::ClaimOption(Quoted::whole(word)).into());
            }
        }
        Ok(())
    }

    /// Claims one entry and replies it, if it qualifies.
    fn attempt(&self, pass: &mut ReadPass, id: StreamId, reply: &mut Reply) -> bool {
        let Some(entry) = pass.entries.get(id) else {
            pass.drop_pending(id);
            return false;
        };
        let old_count = match pass.group.delivery(id) {
            Some(delivery) if delivery.has_idled(self.min_idle_ms, pass.now_ms) => delivery.count,
            None if self.is_forced => 1,
            _ => return false,
        };
        let count = old_count.saturating_add(u64::from(!self.replies_ids_only));
        pass.change_count += 1;
        pass.assign(id, self.time_ms.unwrap_or(pass.now_ms), self.delivery_count.unwrap_or(count));
        if self.replies_ids_only {
            reply.bulk(id.text());
        } else {
            replies::entry(reply, entry);
        }
        true
    }

    /// Claims or drops up to `count` entries from `start` on, and replies as `XAUTOCLAIM` does.
    fn scan(&self, pass: &mut ReadPass, start: StreamId, count: usize, reply: &mut Reply) {
        let first_from = |pass: &ReadPass, start| {
            pass.group.pending(start..=StreamId::MAX).next().map(|(id, _)| id)
        };
        let (mark, mut claimed_count, mut next) = (reply.mark(), 0, first_from(pass, start));
        for _ in 0..count * ATTEMPTS_PER_CLAIM {
            let Some(id) = next.filter(|_| claimed_count + pass.dropped.len() < count) else {
                break;
            };
            claimed_count += usize::from(self.attempt(pass, id, reply));
            next = id.successor().and_then(|start| first_from(pass, start));
        }
        reply.prepend(mark, |reply| {
            reply.array(3);
            reply.bulk(next.unwrap_or_default().text());
            reply.array(claimed_count);
        });
        reply.bulks(pass.dropped.iter().map(|id| id.text()));
    }
}

pub fn xclaim(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, group, consumer, now_ms) = (args.key(), args.bytes(), args.bytes(), cx.now_ms());
    let stream = open_if_grouped(cx, key, group)?;
    let mut stream = stream.ok_or_else(|| StreamError::no_key_or_group(key, group))?;
    let mut claim = Claim::parse_idle(args, "XCLAIM")?;
    let ids: Ids = args.clone().rest().map_while(|text| ids::parse(text).ok()).collect();
    args.split(ids.len());
    claim.parse_options(args, now_ms)?;

    GroupConsumer { key, group, consumer }.serve(&mut stream, now_ms, |pass| {
        let moves_last_id = claim.last_id > pass.group.progress.last_id;
        pass.group.progress.last_id = pass.group.progress.last_id.max(claim.last_id);
        let mark = reply.mark();
        let claimed_count = ids.into_iter().filter(|id| claim.attempt(pass, *id, reply)).count();
        reply.prepend(mark, |reply| reply.array(claimed_count));
        pass.change_count = pass.change_count.max(moves_last_id.into());
    })
}

pub fn xautoclaim(cx: &mut Keys, args: &mut Args, reply: &mut Reply) -> Result<()> {
    let (key, group, consumer, now_ms) = (args.key(), args.bytes(), args.bytes(), cx.now_ms());
    // Redis looks the key up first, so a bad request is still a hit or a miss.
    let (claim, start, count) = parse_scan(args).inspect_err(|_| _ = cx.lookup(key))?;
    let stream = open_if_grouped(cx, key, group)?;
    let mut stream = stream.ok_or_else(|| StreamError::no_key_or_group(key, group))?;
    GroupConsumer { key, group, consumer }
        .serve(&mut stream, now_ms, |pass| claim.scan(pass, start, count, reply))
}

/// Reads the arguments of `XAUTOCLAIM`: its options, the id to start at, and the count.
fn parse_scan(args: &mut Args) -> Result<(Claim, StreamId, usize)> {
    let mut claim = Claim::parse_idle(args, "XAUTOCLAIM")?;
    let (start, mut count) = (ids::parse_start(args.bytes())?, DEFAULT_SCAN_COUNT);
    while !args.is_empty() {
        if args.flag("COUNT") {
            count = args.integer_or(StreamError::ClaimCount)?;
            if !(1..=SCAN_COUNT_MAX).contains(&count) {
                return Err(StreamError::ClaimCount.into());
            }
        } else if args.flag("JUSTID") {
            claim.replies_ids_only = true;
        } else {
            return Err(Error::Syntax);
        }
    }
    Ok((claim, start, count))
}
