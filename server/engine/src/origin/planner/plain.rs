//! The planner's fast path, for plain commands: those with one key, which neither wait nor change
//! their connection. All others are left to [`Planner::consider_fully`].

use rondo_config::settings::CrossShardKeys;
use rondo_model::command::Table;
use rondo_resp::{FastParser, RequestPrefix};

use super::Planner;
use crate::admission::{Admission, CallSource, Mask, Request};
use crate::origin::pending_round::ReplyRange;
use crate::prelude::*;
use crate::round::{Action, PlannedCall, Round, Step};

/// What all plain commands of a batch have in common.
#[derive(Clone, Copy)]
pub struct FastPath<'a> {
    mask: Mask,
    routing: Option<&'a Routing>,
    cross_shard_keys: Option<&'a CrossShardKeys>,
    shard_count: usize,
}

impl<'a> FastPath<'a> {
    #[inline]
    pub fn new(admission: &Admission<'a>, shard_count: usize) -> Self {
        let settings = admission.settings;
        FastPath {
            mask: admission.mask(CallSource::Direct),
            routing: settings.routing.as_deref(),
            cross_shard_keys: Some(&settings.cross_shard_keys).filter(|keys| !keys.is_empty()),
            shard_count,
        }
    }

    /// The shard of a plain command, if it is admitted and needs no other.
    #[inline(always)]
    pub fn shard_of(
        &self,
        admission: &Admission,
        command: &'static Command,
        arguments: Arguments,
    ) -> Option<usize> {
        let key = || command.first_key.and_then(|place| arguments.get(place));
        let shard = match self.routing {
            Some(routing) => routing.settled_shard(key()?, self.shard_count)?,
            None if self.shard_count == 1 => 0,
            None => shard_of(key()?, self.shard_count),
        };
        if let Some(keys) = self.cross_shard_keys
            && command.flags.contains(Flags::WRITE)
            && keys.contains(key()?)
        {
            return None;
        }
        if self.mask.leaves_to_user(command.flags) {
            admission.is_allowed(command, &arguments).then_some(shard)
        } else {
            is_admitted(admission, command, arguments).then_some(shard)
        }
    }
}

#[inline(never)]
fn is_admitted(admission: &Admission, command: &'static Command, arguments: Arguments) -> bool {
    let request = Request { is_settled: true, ..Request::new(command, arguments, command.flags) };
    admission.admit(CallSource::Direct, &request).is_ok()
}

/// The start of the next request and its command, if that is plain.
#[inline(always)]
fn plain_head<const HAS_LONG_NAME: bool>(
    parser: &FastParser,
    table: &Table,
) -> Option<(RequestPrefix, &'static Command)> {
    if HAS_LONG_NAME {
        let (head, name) = parser.long_head()?;
        Some((head, table.find(name).filter(|command| command.is_plain_with(head.argument_count))?))
    } else {
        let head = parser.head()?;
        Some((head, table.by_word(head.word).filter(|command| command.is_plain)?))
    }
}

impl Planner<'_> {
    /// Plans a run of small, whole requests in one tight loop, up to the bounds of the batch.
    #[inline(always)]
    pub fn plan_fast(&mut self, path: FastPath, input: &[u8], parser: &Parser, bytes_max: usize) {
        if FastParser::has_long_head(input) {
            self.plan_run::<true>(path, input, parser, bytes_max)
        } else {
            self.plan_run::<false>(path, input, parser, bytes_max)
        }
    }

    /// Names of nine bytes have a copy of the loop, so that the shorter ones pay nothing for them.
    #[inline(never)]
    fn plan_run<const HAS_LONG_NAMES: bool>(
        &mut self,
        path: FastPath,
        input: &[u8],
        parser: &Parser,
        bytes_max: usize,
    ) {
        let Round { requests, parts, shards, callers, .. } = &mut *self.round;
        let Some(mut fast_parser) = FastParser::new(parser, input, requests) else { return };
        let (admission, plan, batch) = (&self.admission, &mut *self.plan, &mut self.batch);
        let bulk_max_bytes = admission.settings.config.proto_max_bulk_len;
        let (table, caller) = (&self.server.commands, callers.len() as u32);
        let mut index_end =
            plan.command_count + (self.quota.commands_max - batch.command_count) as u32;
        let bytes_left = bytes_max - batch.consumed_bytes;

        let (mut index, mut last_command) = (plan.command_count, None);
        let (mut run_part, mut run_start) = (usize::MAX, index);
        while index < index_end
            && fast_parser.kept_bytes() < bytes_left
            && let Some((head, command)) = plain_head::<HAS_LONG_NAMES>(&fast_parser, table)
            && command.accepts(head.argument_count)
            && let Some((request, part)) =
                fast_parser.read(head, bulk_max_bytes, |arguments: Arguments| {
                    path.shard_of(admission, command, arguments)
                })
        {
            if part != run_part {
                if index > run_start {
                    plan.reply_ranges
                        .push(ReplyRange::Run { part: run_part as u32, len: index - run_start });
                }
                (run_part, run_start) = (part, index);
                shards.insert(part);
            }
            if command.may_read_collection() {
                self.quota.count_collection_read();
                index_end = index_end.saturating_sub(self.quota.collection_read_cost as u32);
            }
            let action = Action::Run(PlannedCall { command, request });
            parts[part].steps.push(Step { action, caller, index, piece: 1, in_transaction: false });
            (index, last_command) = (index + 1, Some(command));
        }
        batch.consumed_bytes += fast_parser.finish();

        let Some(last_command) = last_command else { return };
        plan.reply_ranges.push(ReplyRange::Run { part: run_part as u32, len: index - run_start });
        let count = (index - std::mem::replace(&mut plan.command_count, index)) as usize;
        plan.step_count += count;
        batch.command_count += count;
        batch.last_command = Some(last_command.id);
    }
}
