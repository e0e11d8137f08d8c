//! Commands that wait for no key, but for tasks that work out their reply.

use super::Context;
use crate::prelude::*;

/// The right to answer a command later.
#[derive(Clone)]
pub struct Deferral {
    client: Arc<Client>,
    /// Tells this wait from the client's later ones.
    round: u64,
    shard: usize,
}

impl Deferral {
    /// What a task needs for [`Context::resume`].
    pub fn shards(&self) -> ShardSet {
        ShardSet::of(self.shard)
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn id(&self) -> (u64, ClientId) {
        (self.round, self.client.id())
    }

    /// Whether the client still waits. If it does not, the work can stop.
    pub fn is_awaited(&self) -> bool {
        self.client.flags() & (ClientFlags::BLOCKED | ClientFlags::CLOSING) == ClientFlags::BLOCKED
    }
}

impl Context<'_> {
    /// Makes the caller wait, in place of a reply. The command is `BLOCKING` or `ALONE`, and not
    /// nested.
    pub fn defer(&mut self) -> Deferral {
        self.wait_for_no_key();
        let client = Arc::clone(self.client());
        Deferral { client, round: self.position.round, shard: self.shards[0].index }
    }

    /// At the deadline the command's timeout handler answers, and gets `arguments`.
    pub(crate) fn defer_until(
        &mut self,
        deadline_ms: Option<u64>,
        arguments: Requests,
    ) -> Deferral {
        let deferral = self.defer();
        if let Some(wait) = &mut self.waiting.wait_request {
            (wait.deadline_ms, wait.arguments) = (deadline_ms, Some(arguments));
        }
        deferral
    }

    /// Gives the reply, unless the wait has ended otherwise.
    pub fn resume(&mut self, deferral: &Deferral, write: impl FnOnce(&mut Reply)) {
        if let Some(waiter) = self.deferred_waiter(deferral) {
            let mut answer = Output::default();
            write(&mut Reply::new(&mut answer, waiter.caller.flags.protocol()));
            self.count_answer(&waiter, self.clock_ns(), answer.len());
            self.answer(&waiter, answer);
        }
    }

    pub fn resume_with_error(&mut self, deferral: &Deferral, error: Error) {
        if let Some(waiter) = self.deferred_waiter(deferral) {
            self.cancel(&waiter, Some(error));
        }
    }

    pub(crate) fn deferred_waiter(&self, deferral: &Deferral) -> Option<Arc<Waiter>> {
        self.waiter(deferral.client.id()).filter(|waiter| waiter.ticket.round == deferral.round)
    }
}
