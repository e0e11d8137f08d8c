//! The fast path for consecutive calls of one brief, plain command that nobody observes. It does
//! what `run` would for each call, but makes the checks that they have in common only once.

use rondo_model::Event;
use rondo_shard::eviction::KeyId;
use rondo_shard::keys::CHARGED_REPLY_BYTES;

use super::Context;
use super::prefetcher::KeySource;
use crate::prelude::*;
use crate::round::{Action, PlannedCall, Round, Step};

pub(super) const UNUSUAL_READERS: ClientFlags = ClientFlags::NO_TOUCH.union(ClientFlags::TRACKING);

/// The steps that may repeat a command, and where their replies go.
pub(super) struct RepeatedCommand<'s, 'a, S> {
    pub round: &'a Round,
    /// The part's steps, up to where the clock has to be read.
    pub steps: &'a [Step],
    pub first: usize,
    pub source: &'s mut S,
    pub replies: &'s mut Output,
    pub ends: &'s mut Vec<Mark>,
}

#[inline(always)]
fn lone_call(step: &Step) -> Option<&PlannedCall> {
    match &step.action {
        Action::Run(call) if !step.in_transaction => Some(call),
        _ => None,
    }
}

impl<'a> Context<'a> {
    /// The command of `step`, if the fast path may start there.
    #[inline(always)]
    pub(super) fn repeated_command(&self, step: &Step) -> Option<&'static Command> {
        let PlannedCall { command, request } = lone_call(step)?;
        let is_simple =
            command.is_plain_with(request.len()) && command.flags.contains(Flags::BRIEF);
        (is_simple && self.is_unobserved() && !self.has_grown()).then_some(*command)
    }

    /// Writes pass the gate here too, so subscribers matter only if they can hear of reads.
    #[inline(always)]
    pub(super) fn is_unobserved(&self) -> bool {
        let shows_misses = || self.config().notify_keyspace_events.contains(Event::MISS.class);
        self.subscriber_table().is_none_or(|table| table.monitors.is_empty() && !shows_misses())
            && self.shards[0].hot_keys.is_none()
    }

    /// Returns the number of the next step, and whether the last reply was large.
    #[inline(always)]
    pub(super) fn run_repeated<S: KeySource<'a>>(
        &mut self,
        command: &'static Command,
        repeated: RepeatedCommand<'_, 'a, S>,
    ) -> (usize, bool) {
        if command.is_get && S::IS_LONE {
            self.run_calls::<true, false>(command, repeated)
        } else if command.is_get {
            self.run_calls_apart::<true, false>(command, repeated)
        } else if command.is_lease_get() {
            self.run_calls_apart::<false, true>(command, repeated)
        } else {
            self.run_calls_apart::<false, false>(command, repeated)
        }
    }

    /// A function of its own leaves the loop all registers, which pays from the second call on.
    #[inline(never)]
    fn run_calls_apart<const IS_GET: bool, const IS_LEASE_GET: bool>(
        &mut self,
        command: &'static Command,
        repeated: RepeatedCommand<'_, 'a, impl KeySource<'a>>,
    ) -> (usize, bool) {
        self.run_calls::<IS_GET, IS_LEASE_GET>(command, repeated)
    }

    #[inline(always)]
    fn run_calls<const IS_GET: bool, const IS_LEASE_GET: bool>(
        &mut self,
        command: &'static Command,
        repeated: RepeatedCommand<'_, 'a, impl KeySource<'a>>,
    ) -> (usize, bool) {
        let RepeatedCommand { round, steps, first, source, replies, ends } = repeated;
        let (mut number, mut is_large, mut place) = (first, false, u32::MAX);
        let (mut protocol, mut touches, mut db) = (Protocol::Resp2, false, 0);
        self.is_nested = false;
        while !is_large
            && (IS_GET || !self.has_grown())
            && let Some(step) = steps.get(number)
            && let Some(call) = lone_call(step).filter(|call| std::ptr::eq(call.command, command))
            && (!IS_LEASE_GET || command.is_plain_with(call.request.len()))
        {
            if step.caller != place {
                let caller = &round.callers[step.caller as usize];
                (place, protocol, db) = (step.caller, caller.flags.protocol(), caller.db);
                touches = !caller.flags.intersects(UNUSUAL_READERS);
                self.caller = Cow::Borrowed(caller);
            }
            let hashed = source.advance(number, self.shards[0]);
            let reply = &mut Reply::new(replies, protocol);
            let is_answered = match hashed {
                Some(hashed) if IS_GET && touches => self.get(db, hashed, reply),
                Some(hashed) if IS_LEASE_GET && touches => {
                    self.answer_lease_hit(round.request(call), db, hashed, reply)
                }
                _ => false,
            };
            if !is_answered {
                (self.db, self.hashed) = (db, hashed);
                (self.position.index, self.position.piece) = (step.index, step.piece);
                is_large = self.run_repeated_call(round, call, reply);
                if !self.waiting.signalled.is_empty() {
                    self.serve_waiters();
                    place = u32::MAX;
                }
            }
            ends.push(replies.mark());
            number += 1;
        }
        self.stats().commands[command.id].calls += (number - first) as u64;
        (number, is_large)
    }

    /// Returns whether the reply was large.
    #[inline(always)]
    fn run_repeated_call(&mut self, round: &Round, call: &PlannedCall, reply: &mut Reply) -> bool {
        let start = Keys::begin_reply(reply.output(), self.caller.reply_max_bytes);
        let arguments = round.requests.slice(call.request.start + 1..call.request.end);
        self.invoke(call.command, || None, arguments, true, reply);
        self.block_if_requested(call.command, || round.request(call));
        let is_offloaded = self.offload.is_requested;
        self.offload_if_requested(round, call, reply);
        self.end_reply(reply.output(), start) || is_offloaded
    }

    /// Answers the commonest request of all without its handler, unless the key is due or holds
    /// anything but a short string. Returns whether it has.
    #[inline(always)]
    pub(super) fn get(&mut self, db: usize, hashed: (&[u8], KeyHash), reply: &mut Reply) -> bool {
        self.answer_string::<true>(db, hashed, reply)
    }

    /// Like [`Context::get`] for `LEASE.GET`, whose handler gets the misses and the bad lengths.
    #[inline(always)]
    fn answer_lease_hit(
        &mut self,
        request: Arguments,
        db: usize,
        hashed: (&[u8], KeyHash),
        reply: &mut Reply,
    ) -> bool {
        let start = reply.output().mark();
        reply.output().push(b"*2\r\n$3\r\nhit\r\n");
        let length_ms = request.get(2).and_then(parse_i64);
        let is_answered = length_ms.is_some_and(|length_ms| (1..i64::MAX / 2).contains(&length_ms))
            && self.answer_string::<false>(db, hashed, reply);
        if !is_answered {
            reply.output().truncate(start);
        }
        is_answered
    }

    #[inline(always)]
    fn answer_string<const ANSWERS_MISS: bool>(
        &mut self,
        db: usize,
        (key, hash): (&[u8], KeyHash),
        reply: &mut Reply,
    ) -> bool {
        let (shard, access_tracker, rng) =
            (&mut *self.keys.shards[0], &self.keys.access_tracker, &mut *self.keys.rng);
        let (clock_ms, shared, id) =
            (self.keys.expiry_clock_ms, self.keys.shared, KeyId::new(db, hash));
        let Some(mut found) = shard.databases[db].visit(hash, key) else {
            if ANSWERS_MISS {
                shard.count_read(key, false);
                shard.recorder.miss(shared, id);
                reply.null();
            }
            return ANSWERS_MISS;
        };
        let entry = found.entry();
        let Some(text) = entry.inline().filter(|text| text.len() < CHARGED_REPLY_BYTES) else {
            return false;
        };
        if entry.deadline_ms().is_some_and(|deadline_ms| deadline_ms < clock_ms) {
            return false;
        }
        reply.bulk(text);
        // A store is cheaper than a branch that nothing can predict.
        found.set_access(shard.recorder.hit(shared, access_tracker, id, entry, rng));
        shard.count_read(key, true);
        true
    }
}
