//! Popping from the first of several keys that has something, for lists and sorted sets.

use rondo_model::error::CollectionError;
use rondo_resp::Arguments;
use rondo_shard::keys::{Edit, Wait};
use rondo_store::Typed;

use super::above_zero;
use crate::prelude::*;

/// The arguments of a pop from several keys. `E` tells which end to pop from.
pub struct MultiPop<'a, E> {
    keys: Arguments<'a>,
    pub end: E,
    pub count: usize,
    is_blocking: bool,
    deadline_ms: Option<u64>,
}

impl<'a, E: Copy> MultiPop<'a, E> {
    /// Reads `numkeys key... end [COUNT count]`, as for `LMPOP`.
    pub fn parse(args: &mut Args<'a>, ends: &[(&str, E)]) -> Result<Self> {
        let key_count = above_zero(args, CollectionError::NoKeys)?;
        let keys = args.split(key_count);
        let end = args.choice(ends).ok_or(Error::Syntax)?;
        let has_count = args.flag("COUNT");
        let count = if has_count { above_zero(args, CollectionError::NoCount)? } else { 1 };
        args.finish()?;
        Ok(MultiPop { keys, end, count, is_blocking: false, deadline_ms: None })
    }

    /// Reads `timeout numkeys key... end [COUNT count]`, as for `BLMPOP`.
    pub fn parse_blocking(args: &mut Args<'a>, ends: &[(&str, E)], now_ms: u64) -> Result<Self> {
        // Redis reports a bad timeout only after all other mistakes, so this error is kept for
        // later.
        let deadline_ms = args.timeout_seconds(now_ms);
        let pop = MultiPop::parse(args, ends)?;
        Ok(MultiPop { is_blocking: true, deadline_ms: deadline_ms?, ..pop })
    }

    /// Reads `key... timeout`, as for `BLPOP`.
    pub fn parse_single(args: &mut Args<'a>, end: E, now_ms: u64) -> Result<Self> {
        let keys = args.split(args.len() - 1);
        let deadline_ms = args.timeout_seconds(now_ms)?;
        Ok(MultiPop { keys, end, count: 1, is_blocking: true, deadline_ms })
    }

    /// Calls `pop` on the first key that exists. If there is none, waits or replies with a null.
    pub fn run<T: Typed>(
        &self,
        cx: &mut Keys,
        reply: &mut Reply,
        pop: impl FnOnce(&[u8], &mut Edit<T>, &mut Reply) -> Result<()>,
    ) -> Result<()> {
        for key in self.keys.clone() {
            if cx.may_take(key)
                && let Some(mut collection) = cx.write::<T>(key)?
            {
                return pop(key, &mut collection, reply);
            }
        }
        if self.is_blocking {
            cx.block(Wait::new(self.keys.clone(), T::KIND, self.deadline_ms), reply);
        } else {
            reply.null_array();
        }
        Ok(())
    }
}
