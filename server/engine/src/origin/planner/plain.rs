//! The planner's fast lane, for plain commands: those with one key, which neither wait nor change
//! their connection. It leaves to `plan` whatever needs a closer look.

use rondo_config::settings::{CrossShardKeys, Routing};
use rondo_model::slot::shard_of;
use rondo_model::{Command, Flags};
use rondo_resp::{Arguments, Parser, Skimmer};

use super::Planner;
use crate::admission::{Admission, Entry, Mask, Request};
use crate::origin::flight::Item;
use crate::round::{Action, Call, Round, Step};

/// What all plain commands of a share have in common.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    mask: Mask,
    routing: Option<&'a Routing>,
    cross_shard_keys: Option<&'a CrossShardKeys>,
    shard_count: usize,
}

impl<'a> Lane<'a> {
    #[inline]
    pub fn new(admission: &Admission<'a>, shard_count: usize) -> Self {
        let settings = admission.settings;
        Lane {
            mask: admission.mask(Entry::Direct),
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
        (!self.mask.catches(command.flags) || is_admitted(admission, command, arguments))
            .then_some(shard)
    }
}

#[inline(never)]
fn is_admitted(admission: &Admission, command: &'static Command, arguments: Arguments) -> bool {
    let request = Request { is_settled: true, ..Request::new(command, arguments, command.flags) };
    admission.admit(Entry::Direct, &request).is_ok()
}

impl Planner<'_> {
    /// Plans a run of small, whole requests in one tight loop, up to the bounds of the share.
    #[inline(never)]
    pub fn skim(&mut self, lane: Lane, input: &[u8], parser: &Parser, bytes_max: usize) {
        let Round { requests, parts, shards, .. } = &mut *self.round;
        let Some(mut skimmer) = Skimmer::new(parser, input, requests) else { return };
        let (admission, plan, share) = (&self.admission, &mut *self.plan, &mut self.share);
        let bulk_max_bytes = admission.settings.config.proto_max_bulk_len;
        let (table, caller) = (&self.server.commands, plan.shares.len() as u32);
        let mut index_end =
            plan.command_count + (self.quota.commands_max - share.command_count) as u32;
        let bytes_left = bytes_max - share.consumed_bytes;

        let (mut index, mut last_command) = (plan.command_count, None);
        let (mut run_part, mut run_start) = (usize::MAX, index);
        while index < index_end
            && skimmer.kept_bytes() < bytes_left
            && let Some(head) = skimmer.head()
            && let Some(command) = table.by_word(head.word)
            && command.is_plain
            && command.accepts(head.argument_count)
            && let Some((request, part)) =
                skimmer.read(head, bulk_max_bytes, |arguments: Arguments| {
                    lane.shard_of(admission, command, arguments)
                })
        {
            if part != run_part {
                if index > run_start {
                    plan.items.push(Item::Run { part: run_part as u32, len: index - run_start });
                }
                (run_part, run_start) = (part, index);
                shards.insert(part);
            }
            if command.may_read_collection() {
                self.quota.count_collection_read();
                index_end = index_end.saturating_sub(self.quota.collection_read_cost as u32);
            }
            let action = Action::Run(Call { command, request });
            parts[part].steps.push(Step { action, caller, index, piece: 1, in_transaction: false });
            (index, last_command) = (index + 1, Some(command));
        }
        share.consumed_bytes += skimmer.finish();

        let Some(last_command) = last_command else { return };
        plan.items.push(Item::Run { part: run_part as u32, len: index - run_start });
        let count = (index - std::mem::replace(&mut plan.command_count, index)) as usize;
        plan.step_count += count;
        share.command_count += count;
        share.last_command = Some(last_command.id);
    }
}
