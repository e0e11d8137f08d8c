//! Runs the slices of a command's walk as tasks, one after another, while its caller waits.
//!
//! Each slice is admitted as the command would be at that position. So a pause holds the walk, and
//! a change of role or of the user's rules ends it with the error that the command would get.

use rondo_shard::keys::CallState;
use rondo_shard::state::Walking;

use super::Context;
use crate::Task;
use crate::admission::{Admission, CallSource, NotAdmitted, Request};
use crate::prelude::*;

/// A walk that has to wait asks again after this long.
const RETRY_MS: u64 = 5;

impl Context<'_> {
    /// Goes on with a walk that is new or was postponed, if the waiter has one.
    pub(crate) fn resume_walk(&self, waiter: &Arc<Waiter>) {
        if let Some(walking) = waiter.walking.as_ref().and_then(|slot| slot.take()) {
            self.submit_step(Arc::clone(waiter), walking);
        }
    }

    fn submit_step(&self, waiter: Arc<Waiter>, walking: Box<Walking>) {
        self.server.submit(match walking.walker.next_shard() {
            Some(shard) => Task::new(ShardSet::of(shard), move |cx| cx.run_slice(waiter, walking)),
            None => Task::new(waiter.shards, move |cx| cx.end_walk(&waiter, *walking)),
        });
    }

    fn run_slice(&mut self, waiter: Arc<Waiter>, mut walking: Box<Walking>) {
        (self.caller, self.db) = (Cow::Owned(waiter.caller.clone()), waiter.caller.db);
        if !walking.walker.outlives_caller() {
            if self.client().flags().contains(ClientFlags::CLOSING) {
                return;
            }
            match self.admit_slice(&waiter) {
                Ok(()) => {}
                Err(NotAdmitted::Postponed) => {
                    waiter.walking.as_ref().inspect(|slot| slot.put(walking));
                    return self.set_alarm(Some(self.now_ms + RETRY_MS));
                }
                Err(NotAdmitted::Refused(error)) => {
                    let task = Task::new(waiter.shards, move |cx| cx.cancel(&waiter, Some(error)));
                    return self.server.submit(task);
                }
            }
        }
        let voids_leases = waiter.command.flags.contains(Flags::WRITE);
        let call = CallState { voids_leases, ..CallState::default() };
        let (outer, started_ns) = (std::mem::replace(&mut self.call, call), self.clock_ns());
        walking.walker.advance(self);
        walking.elapsed_ns += self.clock_ns().saturating_sub(started_ns);
        self.call = outer;
        self.submit_step(waiter, walking);
    }

    fn admit_slice(&self, Waiter { command, request, .. }: &Waiter) -> Result<(), NotAdmitted> {
        let admission = Admission { is_backed_up: self.server.holds_writes(), ..self.admission() };
        let request = Request::new(command, request.all(), command.flags);
        admission.admit(CallSource::Waiter, &request).map(drop)
    }

    fn end_walk(&mut self, waiter: &Arc<Waiter>, Walking { walker, elapsed_ns }: Walking) {
        if self.still_waits(waiter) {
            let (mut answer, started_ns) = (Output::default(), self.clock_ns());
            walker.reply(&mut Reply::new(&mut answer, waiter.caller.flags.protocol()));
            self.count_answer(waiter, started_ns.saturating_sub(elapsed_ns), answer.len());
            self.answer(waiter, answer);
        }
    }
}
