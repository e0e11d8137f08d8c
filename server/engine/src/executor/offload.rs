//! Sends a command off its shard, when its handler has found it too slow to run there.

use rondo_model::command::Cost;
use rondo_resp::Chunk;

use super::Context;
use crate::offload::{DetachedCall, Offload, Work};
use crate::prelude::*;
use crate::round::{PlannedCall, Round};

impl Context<'_> {
    #[inline(always)]
    pub(super) fn offload_if_requested(
        &mut self,
        round: &Round,
        call: &PlannedCall,
        reply: &mut Reply,
    ) {
        if self.offload.is_requested {
            self.send_off(round, call, reply);
        }
    }

    /// A read or a pop takes effect here, and leaves a placeholder for its reply. A write leaves no trace
    /// but the watches on its sources.
    #[cold]
    fn send_off(&mut self, round: &Round, call: &PlannedCall, reply: &mut Reply) {
        let (command, request) = (call.command, round.request(call));
        debug_assert!(
            matches!(
                command.cost,
                Some(Cost::LargeRead | Cost::LargeWrite | Cost::LargePop | Cost::Listing)
            ),
            "the row of {} does not say that it may leave its shard",
            command.name
        );
        let is_write = std::mem::take(&mut self.offload.is_write);
        self.offload.is_requested = false;
        self.stats().commands[command.id].calls -= u64::from(is_write);
        let entry = self.log_entry(&self.caller, command, request.clone());
        let slot = self.counted_slot(command, request.clone());
        let offload = Arc::new(Offload::new(self, command, entry, slot, is_write));
        let work = if command.cost == Some(Cost::Listing) {
            self.begin_listing(offload.id, request.get(1).unwrap_or_default());
            Work::Listing(write_placeholder(reply))
        } else {
            let watcher = is_write.then(|| offload.watcher());
            let handles = self.take_handles(command, request.clone(), watcher);
            if command.cost == Some(Cost::LargePop) {
                let (mut arguments, mut unsent) = (request, Output::default());
                arguments.split_front(command.depth);
                self.leave_reply_to(Some(&handles));
                let unsent = &mut Reply::new(&mut unsent, reply.protocol());
                self.invoke(command, || None, arguments, true, unsent);
                self.leave_reply_to(None);
            }
            let request = round.requests.excerpt(call.request.clone());
            let call = DetachedCall { server: self.server.to_arc(), request, handles };
            if is_write { Work::Write(call) } else { Work::Read(write_placeholder(reply), call) }
        };
        self.follow_up.offloads.push((offload, work));
    }

    /// The command at `index`, if it was the last to run and has left its shard.
    #[inline]
    pub(super) fn offload_at(&self, index: u32) -> Option<&Offload> {
        let (offload, _) = self.follow_up.offloads.last()?;
        (offload.position.index == index).then_some(&**offload)
    }
}

/// The origin knows the chunk by its address. So a placeholder keeps its place among replies and
/// pushes, wherever they are copied, and the output of other commands needs no case for it.
fn write_placeholder(reply: &mut Reply) -> Chunk {
    let placeholder = Arc::new(vec![0]);
    reply.output().push_chunk(&placeholder);
    placeholder
}
