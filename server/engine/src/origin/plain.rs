//! Plans a run of plain commands in one tight loop. It does what `plan` would, and leaves to that
//! whatever needs a closer look.

use rondo_resp::{Arguments, Parser, Skimmer};

use super::flight::Item;
use super::plan::Planner;
use crate::round::{Action, Call, Round, Step};
use crate::slot::shard_of;

impl Planner<'_> {
    /// The applicant is unrestricted. Stops once the share has reached one of the bounds.
    #[inline(never)]
    pub fn skim(&mut self, input: &[u8], parser: &Parser, commands_max: usize, bytes_max: usize) {
        let Round { requests, parts, shards, .. } = &mut *self.round;
        let Some(mut skimmer) = Skimmer::new(parser, input, requests) else { return };
        let (applicant, plan, share) = (&self.applicant, &mut *self.plan, &mut self.share);
        let (table, shard_count) = (&self.server.commands, self.shard_count);
        let routing = applicant.settings.routing.as_deref();
        let bulk_max_bytes = applicant.settings.config.proto_max_bulk_len;
        let (starved_flags, caller) = (applicant.starved_flags(), plan.shares.len() as u32);
        let index_end = plan.command_count + (commands_max - share.command_count) as u32;
        let bytes_left = bytes_max - share.consumed_bytes;

        let (mut index, mut last_command) = (plan.command_count, None);
        let (mut run_part, mut run_start) = (usize::MAX, index);
        while index < index_end
            && skimmer.kept_bytes() < bytes_left
            && let Some(head) = skimmer.head()
            && let Some(command) = table.by_word(head.word)
            && command.is_plain
            && command.accepts(head.argument_count)
            && !command.flags.intersects(starved_flags)
            && let Some((request, part)) =
                skimmer.read(head, bulk_max_bytes, |arguments: Arguments| {
                    let key = || command.first_key.and_then(|place| arguments.get(place));
                    let part = match routing {
                        Some(routing) => routing.settled_shard(key()?, shard_count)?,
                        None if shard_count == 1 => 0,
                        None => shard_of(key()?, shard_count),
                    };
                    applicant.is_allowed(command, &arguments).then_some(part)
                })
        {
            if part != run_part {
                if index > run_start {
                    plan.items.push(Item::Run { part: run_part as u32, len: index - run_start });
                }
                (run_part, run_start) = (part, index);
                shards.insert(part);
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
