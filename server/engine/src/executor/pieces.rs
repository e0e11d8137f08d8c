//! The fast path for consecutive pieces of `MGET`s that nobody observes.

use rondo_shard::keys::UnchargedReplies;

use super::Context;
use super::prefetcher::KeySource;
use super::repeated::{RepeatedCommand, UNUSUAL_READERS};
use crate::prelude::*;
use crate::round::{Action, Step};

/// The command of a piece that asks for one string, and whether it is the first of its call.
#[inline(always)]
pub(super) fn string_piece(step: &Step) -> Option<(&'static Command, bool)> {
    let Action::Piece { call, is_first, .. } = &step.action else { return None };
    let is_string = matches!(call.command.route, Route::Split { merge: Merge::Strings, .. });
    (is_string && !step.in_transaction).then_some((call.command, *is_first))
}

impl<'a> Context<'a> {
    /// Answers pieces without their handler for as long as it can. Returns the number of the first
    /// step that it has left.
    #[inline(never)]
    pub(super) fn answer_pieces(
        &mut self,
        pieces: RepeatedCommand<'_, 'a, impl KeySource<'a>>,
        batch: &mut UnchargedReplies,
    ) -> usize {
        let RepeatedCommand { round, steps, first, source, replies, ends } = pieces;
        let (place, mut number) = (steps[first].caller, first);
        let caller = &round.callers[place as usize];
        if !self.is_unobserved() || caller.flags.intersects(UNUSUAL_READERS) {
            return first;
        }
        self.caller = Cow::Borrowed(caller);
        while let Some(step) = steps.get(number).filter(|step| step.caller == place)
            && let Some((command, is_first)) = string_piece(step)
            && let Some(hashed) = source.advance(number, self.shards[0])
        {
            let (mark, start) =
                (replies.mark(), Keys::begin_reply(replies, caller.reply_max_bytes));
            replies.push(b"*1\r\n");
            if !self.get(caller.db, hashed, &mut Reply::new(replies, caller.flags.protocol())) {
                replies.lift_limit();
                replies.truncate(mark);
                break;
            }
            if !self.end_reply(replies, start) {
                self.add_to_batch(batch, replies, start);
            }
            self.stats().commands[command.id].calls += u64::from(is_first);
            ends.push(replies.mark());
            number += 1;
        }
        number
    }
}
