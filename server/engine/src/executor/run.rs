//! Runs the steps of a part: prefetches, calls handlers, and records what they did.

use rondo_shard::keys::{CallState, UnchargedReplies};

use super::pieces::string_piece;
use super::prefetcher::{KeySource, LoneStep, Prefetcher};
use super::redirect::GuardedCall;
use super::repeated::RepeatedCommand;
use super::{Context, CoreExecutor, Worker};
use crate::admission::CallSource;
use crate::prelude::*;
use crate::round::{Action, Guarded, Outcome, PlannedCall, Round, Step};

impl<'a> Context<'a> {
    /// Runs one part of a round on `shards`, and returns the cores that have new deliveries.
    pub(super) fn run_part(
        CoreExecutor { server, worker, poll_sockets }: CoreExecutor<'a>,
        &Published { number, time_us, round }: &Published<'a, Round>,
        part: usize,
        shards: &'a mut [&'a mut Shard],
        Outcome { replies, ends, effects, follow_up, elapsed_ns }: &'a mut Outcome,
    ) -> ShardSet {
        let Worker { core, rng, lua } = worker;
        let mut keys = Keys::new(server, rng, shards, effects, &round.callers[0], number, time_us);
        keys.is_out_of_memory = round.is_out_of_memory;
        let (core, is_outside_sequence) = (*core, round.is_outside_sequence);
        let mut cx =
            Context { keys, server, core, lua, poll_sockets, follow_up, is_outside_sequence };
        if !is_outside_sequence {
            cx.watch_growth();
        }
        *elapsed_ns = match &round.parts[part].steps[..] {
            // With many shards most parts are like this, so they get a copy without the loops.
            steps @ [step] if cx.shards.len() == 1 => {
                cx.run_steps(round, steps, Some(&mut LoneStep(round, step)), replies, ends)
            }
            steps => cx.run_prefetched(round, steps, replies, ends),
        };
        if cx.settings().prefixes.is_any_over_limit() && !is_outside_sequence {
            cx.keep_prefix_limits();
        }
        cx.finish_recording();
        if !is_outside_sequence {
            cx.compress_owed();
        }
        // The stand-in shard used during a busy script holds no data to count.
        if cx.config().memory.limit_bytes > 0 && !round.is_outside_sequence {
            cx.publish_memory();
        }
        cx.cores_to_wake
    }

    #[inline(never)]
    fn run_prefetched(
        &mut self,
        round: &'a Round,
        steps: &'a [Step],
        replies: &mut Output,
        ends: &mut Vec<Mark>,
    ) -> u64 {
        // Under a loan a key's shard is not known.
        let mut prefetcher = (self.shards.len() == 1).then(|| Prefetcher::new(round, steps));
        self.run_steps(round, steps, prefetcher.as_mut(), replies, ends)
    }

    /// Returns how long they took.
    #[inline(always)]
    fn run_steps(
        &mut self,
        round: &'a Round,
        steps: &'a [Step],
        mut source: Option<&mut impl KeySource<'a>>,
        replies: &mut Output,
        ends: &mut Vec<Mark>,
    ) -> u64 {
        let (mut timer, mut number) = (self.start_timer(), 0);
        let started_ns = timer.started_ns;
        let mut batch = UnchargedReplies::default();
        while let Some(step) = steps.get(number) {
            if let Some(source) = source.as_deref_mut() {
                if let Some(command) = self.repeated_command(step) {
                    let (first, steps) = (number, &steps[..steps.len().min(timer.end(number))]);
                    let repeated = RepeatedCommand { round, steps, first, source, replies, ends };
                    let is_large;
                    (number, is_large) = self.run_repeated(command, repeated);
                    self.stop_timer(&mut timer, round, &steps[..number], (replies, ends), is_large);
                    continue;
                }
                if string_piece(step).is_some() {
                    let (first, timed) = (number, &steps[..steps.len().min(timer.end(number))]);
                    let pieces =
                        RepeatedCommand { round, steps: timed, first, source, replies, ends };
                    number = self.answer_pieces(pieces, &mut batch);
                    if number > first {
                        let made = (&*replies, &ends[..]);
                        self.stop_timer_unless_shared(
                            &mut timer, round, steps, number, made, false,
                        );
                        continue;
                    }
                }
                self.hashed = source.advance(number, self.shards[0]);
            }
            let start_len = replies.len();
            let max_bytes = round.callers[step.caller as usize].reply_max_bytes;
            let start = Keys::begin_reply(replies, max_bytes);
            let hot_keys_started_ns = self.start_hot_keys();
            self.run_step(round, step, replies);
            if let Some(started_ns) = hot_keys_started_ns {
                self.count_hot_keys(round, step, started_ns, replies.len() - start_len);
            }
            let is_large = self.end_reply(replies, start);
            if !is_large {
                self.add_to_batch(&mut batch, replies, start);
            }
            ends.push(replies.mark());

            number += 1;
            if steps.get(number).is_none_or(|next| next.index != step.index) {
                self.serve_waiters();
            }
            let made = (&*replies, &ends[..]);
            self.stop_timer_unless_shared(&mut timer, round, steps, number, made, is_large);
        }
        timer.started_ns.saturating_sub(started_ns)
    }

    #[inline(always)]
    fn run_step(&mut self, round: &'a Round, step: &'a Step, replies: &mut Output) {
        let caller = &round.callers[step.caller as usize];
        (self.caller, self.db, self.is_nested) =
            (Cow::Borrowed(caller), caller.db, step.in_transaction);
        (self.position.index, self.position.piece) = (step.index, step.piece);
        let reply = &mut Reply::new(replies, caller.flags.protocol());
        match &step.action {
            _ if self.has_grown() && !self.pass_limit(round, step, reply) => {}
            Action::Run(call) => {
                if call.command.flags.contains(Flags::BLOCKING) && !step.in_transaction {
                    self.list_cross_shard_keys(call.command, round.request(call));
                }
                self.run_call(call.command, round.request(call), reply);
                self.block_if_requested(call.command, || round.request(call));
                self.offload_if_requested(round, call, reply);
            }
            Action::Piece { call, arguments, is_first } => {
                // The pieces of a command without keys all do the same, so only one counts.
                let counts = *is_first || call.command.first_key.is_some();
                let arguments = round.requests.slice(arguments.clone());
                self.gathering = round.gatherings.get(&call.request.start);
                self.invoke(call.command, || None, arguments, counts, reply);
                self.gathering = None;
                if *is_first {
                    self.stats().commands[call.command.id].calls += 1;
                    self.show(call.command, || round.request(call), true);
                }
            }
            Action::Exec { call, queued } => {
                self.run_exec(round, call, &round.queued[queued.clone()], reply)
            }
            Action::Guarded { call, queued, kind } => {
                self.run_guarded(round, (call, &round.queued[queued.clone()], *kind), reply)
            }
            Action::OpenExec { call, len } => {
                self.stats().commands[call.command.id].calls += 1;
                reply.array(*len);
                self.show_split_exec(round, call);
            }
            Action::Unwatch => self.unwatch_caller(),
            Action::Disconnect => self.forget_client(&caller.client),
            Action::Refuse(rejection) => self.refuse(rejection.command, &rejection.error, reply),
            Action::Task(job) => job.take().into_iter().for_each(|job| (job.0)(self)),
        }
    }

    #[cold]
    fn run_guarded(&mut self, round: &Round, guarded: GuardedCall, reply: &mut Reply) {
        let (call, queued, kind) = guarded;
        match kind {
            _ if !self.pass_guard(round, guarded, reply) => {}
            Guarded::Run => {
                self.run_call(call.command, round.request(call), reply);
                self.block_if_requested(call.command, || round.request(call));
                self.offload_if_requested(round, call, reply);
            }
            Guarded::Exec => self.run_exec(round, call, queued, reply),
            Guarded::Queueing => reply.status("QUEUED"),
        }
    }

    fn run_exec(
        &mut self,
        round: &Round,
        call: &PlannedCall,
        queued: &[PlannedCall],
        reply: &mut Reply,
    ) {
        self.run_transaction(round, queued, reply);
        self.stats().commands[call.command.id].calls += 1;
        self.show(call.command, || round.request(call), true);
    }

    fn run_transaction(&mut self, round: &Round, queued: &[PlannedCall], reply: &mut Reply) {
        let client = Arc::clone(self.client());
        if !self.unwatch(&client) {
            return reply.null_array();
        }
        reply.array(queued.len());
        self.is_nested = true;
        for call in queued {
            let request = round.request(call);
            match self.admit_now(CallSource::Exec, call.command, &request, call.command.flags) {
                Ok(_) => self.call(call.command, request, reply),
                Err(error) => self.refuse(Some(call.command), &error, reply),
            }
            if call.command.flags.contains(Flags::SESSION) {
                self.caller.to_mut().flags = client.flags();
            }
        }
    }

    /// Runs a whole request that is admitted, and whose shards are held. An error is its reply.
    #[inline]
    pub(crate) fn call(
        &mut self,
        command: &'static Command,
        request: Arguments,
        reply: &mut Reply,
    ) {
        let (started_ns, start_len) = (self.clock_ns(), reply.output().len());
        self.run_call(command, request.clone(), reply);
        self.time_call(command, request.clone(), started_ns);
        let reply_bytes = reply.output().len() - start_len;
        if self.config().large_replies.takes(reply_bytes) {
            self.log_nested_reply(command, request, reply_bytes);
        }
        if self.is_scripted {
            self.client().activity.commands.add(1);
        }
    }

    #[inline(always)]
    fn run_call(&mut self, command: &'static Command, request: Arguments, reply: &mut Reply) {
        let mut arguments = request.clone();
        arguments.split_front(command.depth);
        self.show(command, || request.clone(), false);
        self.invoke(command, || request.get(1), arguments, true, reply);
        self.stats().commands[command.id].calls += 1;
        self.show(command, || request, true);
    }

    /// Unless the handler gives its own effects, its changes are propagated as its arguments.
    /// Neither they nor its error are recorded unless the call `counts`.
    #[inline(always)]
    pub fn invoke<'r>(
        &mut self,
        command: &'static Command,
        subcommand: impl FnOnce() -> Option<&'r [u8]>,
        arguments: Arguments,
        counts: bool,
        reply: &mut Reply,
    ) {
        let tracks_reads =
            self.caller.flags.tracks_reads() && command.flags.contains(Flags::READONLY);
        let voids_leases = command.flags.contains(Flags::WRITE);
        let call = CallState { tracks_reads, voids_leases, ..CallState::default() };
        let outer = std::mem::replace(&mut self.call, call);
        let start = reply.output().mark();
        let handler = self.server.handlers[command.id].handler;
        if let Err(error) = handler.run(self, &mut Args::new(command, arguments.clone()), reply) {
            reply.output().truncate(start);
            if let Error::TooSlow = error {
                self.offload.is_requested = true;
            } else if counts {
                self.fail(command, &error.spelled(subcommand()), reply);
            }
        }
        if self.call.has_changed && !self.call.has_effects && counts {
            self.side_effect(|effect| effect.request(command, arguments));
        }
        self.call = outer;
    }

    #[cold]
    pub(super) fn fail(&mut self, command: &Command, error: &Error, reply: &mut Reply) {
        self.stats().commands[command.id].failed_calls += 1;
        self.acl_log(command, error);
        self.reply_error(error, reply);
    }

    /// Answers a request that is not run.
    #[cold]
    pub(crate) fn refuse(&mut self, command: Option<&Command>, error: &Error, reply: &mut Reply) {
        if let Some(command) = command {
            self.acl_log(command, error);
            let stats = &mut self.stats().commands[command.id];
            // Redis finds these errors only as the command runs, so they count as failed calls.
            use SessionError::{ExecAborted, NestedMulti, WatchInsideMulti, WithoutMulti};
            if matches!(
                error,
                Error::Session(ExecAborted | NestedMulti | WatchInsideMulti | WithoutMulti(_))
            ) {
                (stats.calls, stats.failed_calls) = (stats.calls + 1, stats.failed_calls + 1);
                let request = Requests::from_iter([command.name]);
                self.show(command, || request.all(), true);
            } else {
                stats.rejected_calls += 1;
            }
        }
        self.reply_error(error, reply);
    }

    fn reply_error(&mut self, error: &Error, reply: &mut Reply) {
        let text = error.to_string();
        self.stats().count_error(&text);
        reply.error(text);
    }
}
