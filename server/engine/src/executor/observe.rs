//! Times commands, and shows them to the slow log, the latency monitor and `MONITOR`.
//!
//! Reading the clock costs a tenth of a pipelined `GET`, so consecutive calls of one brief command
//! are timed together, and each counts with the mean. So are the pieces of a split command.

use rondo_model::command::Categories;
use rondo_resp::words::quoted;
use rondo_shard::monitoring::{LogKind, LoggedCall, SlotUsage, SlowCalls, redacted};

use super::Context;
use crate::prelude::*;
use crate::round::{Action, PlannedCall, Round, Step};

/// This many brief calls take some microseconds, unless one of them is slow by itself.
const TIMED_STEPS_MAX: usize = 64;
/// With a lower threshold for the slow log, every call is timed by itself.
const SHARED_TIMING_THRESHOLD_US: i64 = 1000;

/// The steps since the clock was last read.
pub(super) struct CommandTimer {
    first_step: usize,
    pub started_ns: u64,
    steps_max: usize,
}

impl CommandTimer {
    /// The step before which repeated calls that start at `number` must stop, for the clock to be
    /// read.
    #[inline]
    pub fn end(&self, number: usize) -> usize {
        (self.first_step + self.steps_max).max(number + 1)
    }

    /// Whether `next`, the step with this `number`, is timed together with `step`. Nothing is timed
    /// with a large reply before it, so that the slow log names the right call.
    #[inline]
    fn admits(&self, step: &Step, next: &Step, number: usize, is_large: bool) -> bool {
        let Some((call, next)) = step.call().zip(next.call()) else { return false };
        let has_room = !is_large && number - self.first_step < self.steps_max;
        std::ptr::eq(call.command, next.command)
            && (call.command.flags.contains(Flags::BRIEF) && has_room
                || call.request.start == next.request.start)
    }
}

impl Context<'_> {
    #[inline(always)]
    pub(super) fn start_timer(&self) -> CommandTimer {
        let is_exact =
            (0..SHARED_TIMING_THRESHOLD_US).contains(&self.config().slowlog.threshold_us);
        let steps_max = if is_exact { 1 } else { TIMED_STEPS_MAX };
        CommandTimer { first_step: 0, started_ns: self.clock_ns(), steps_max }
    }

    /// Stops the timer before the step with this `number`, unless that is timed with the last.
    #[inline(always)]
    pub(super) fn stop_timer_unless_shared(
        &mut self,
        timer: &mut CommandTimer,
        round: &Round,
        steps: &[Step],
        number: usize,
        replies: (&Output, &[Mark]),
        is_large: bool,
    ) {
        let admits = |next| timer.admits(&steps[number - 1], next, number, is_large);
        if !steps.get(number).is_some_and(admits) {
            self.stop_timer(timer, round, &steps[..number], replies, is_large);
        }
    }

    /// Accounts for the time up to the last of `steps`, and restarts the timer. `is_large` says
    /// whether the last reply was large.
    #[inline(always)]
    pub(super) fn stop_timer(
        &mut self,
        timer: &mut CommandTimer,
        round: &Round,
        steps: &[Step],
        replies: (&Output, &[Mark]),
        is_large: bool,
    ) {
        let now_ns = self.clock_ns();
        let elapsed_ns = now_ns.saturating_sub(std::mem::replace(&mut timer.started_ns, now_ns));
        let elapsed_ns = elapsed_ns.saturating_sub(std::mem::take(&mut self.waiting.served_ns));
        let first = std::mem::replace(&mut timer.first_step, steps.len());
        let Some(PlannedCall { command, .. }) = steps[first].call() else { return };
        let elapsed_ns = elapsed_ns + std::mem::take(&mut self.offload.elapsed_ns);
        if round.is_measured || is_large && self.config().large_replies.takes(replies.0.len()) {
            self.measure_steps(round, (steps, first), replies, elapsed_ns);
            timer.started_ns = self.clock_ns();
        }
        let steps = &steps[first..];
        // An offloaded call is accounted for when its work is done.
        if let Some(offload) = self.offload_at(steps[0].index) {
            return offload.elapsed_ns.set(elapsed_ns);
        }
        // A call that waits is accounted for when it is answered.
        if self.follow_up.blocked.last().is_some_and(|waiter| waiter.ticket.index == steps[0].index)
        {
            return;
        }
        let is_later_piece =
            |step: &&Step| matches!(step.action, Action::Piece { is_first: false, .. });
        let call_count = match command.route {
            Route::Split { .. } | Route::EachShard(_) | Route::Gathered | Route::Cursor(..) => {
                steps.len() - steps.iter().filter(is_later_piece).count()
            }
            _ => steps.len(),
        };
        if self.count_time(command, elapsed_ns, call_count as u64) {
            let suspects = if is_large { &steps[steps.len() - 1..] } else { steps };
            self.log_slowest(round, suspects, elapsed_ns);
            timer.started_ns = self.clock_ns();
        }
    }

    /// Accounts for all the work on an offloaded read.
    pub(crate) fn count_offloaded(
        &mut self,
        command: &Command,
        (entry, slot): (LoggedCall, Option<usize>),
        usage: SlotUsage,
        failure: Option<Error>,
    ) {
        if let Some(slot) = slot {
            self.count_for_slot(slot, usage);
        }
        if self.config().large_replies.takes(usage.bytes_out) {
            self.log_call(LogKind::LargeReply, entry.clone(), usage.bytes_out as u64);
        }
        if let Some(error) = failure {
            self.stats().commands[command.id].failed_calls += 1;
            self.stats().count_error(&error.to_string());
        }
        if self.count_time(command, usage.cpu_ns, 1) {
            self.note_slow(command, entry, usage.cpu_ns);
        }
    }

    /// Returns whether that was slow enough for the slow log.
    #[inline(always)]
    fn count_time(&mut self, command: &Command, elapsed_ns: u64, call_count: u64) -> bool {
        self.stats().commands[command.id].elapsed_ns += elapsed_ns;
        if self.config().latency_tracking && call_count > 0 {
            self.stats().latencies.record(command.id, elapsed_ns / call_count, call_count);
        }
        let event = if command.flags.contains(Flags::FAST) { "fast-command" } else { "command" };
        self.note_latency(event, elapsed_ns);
        self.is_slow(command, elapsed_ns)
    }

    #[inline]
    fn is_slow(&self, command: &Command, elapsed_ns: u64) -> bool {
        // A negative threshold turns the log off, and here becomes one that nothing reaches.
        elapsed_ns / 1000 >= self.config().slowlog.threshold_us as u64
            && !command.flags.contains(Flags::SKIP_SLOWLOG)
    }

    /// Adds to the slow log the longest request among steps that were slow together.
    #[cold]
    fn log_slowest(&mut self, round: &Round, steps: &[Step], elapsed_ns: u64) {
        let mut calls: Vec<_> =
            steps.iter().filter_map(|step| Some((step, step.call()?))).collect();
        calls.dedup_by_key(|(_, call)| call.request.start);
        let byte_len = |call| round.request(call).bulk_bytes();
        let Some((step, call)) = calls.into_iter().max_by_key(|(_, call)| byte_len(call)) else {
            return;
        };
        let caller = &round.callers[step.caller as usize];
        let mut slow = self.log_entry(caller, call.command, round.request(call));
        (slow.position.index, slow.position.piece) = (step.index, step.piece);
        slow.piece_of = matches!(step.action, Action::Piece { .. }).then_some(call.request.start);
        let earlier_ns = slow.piece_of.and_then(|start| round.add_slow_piece(start, elapsed_ns));
        self.note_slow_piece(call.command, slow, elapsed_ns, earlier_ns);
    }

    /// Accounts for a call within a transaction or a script.
    #[inline]
    pub(super) fn time_call(&mut self, command: &Command, request: Arguments, started_ns: u64) {
        let elapsed_ns = self.clock_ns().saturating_sub(started_ns);
        if self.count_time(command, elapsed_ns, 1) {
            self.note_slow(command, self.log_entry(&self.caller, command, request), elapsed_ns);
        }
    }

    /// Accounts for the run that ends a wait, and returns its time. Waiting does not count.
    pub(crate) fn count_answer(
        &mut self,
        waiter: &Waiter,
        started_ns: u64,
        reply_bytes: usize,
    ) -> u64 {
        let Waiter { caller, command, request, .. } = waiter;
        let elapsed_ns = self.clock_ns().saturating_sub(started_ns);
        self.stats().commands[command.id].calls += 1;
        self.measure_answer(waiter, elapsed_ns, reply_bytes);
        if self.count_time(command, elapsed_ns, 1) {
            self.note_slow(command, self.log_entry(caller, command, request.all()), elapsed_ns);
        }
        elapsed_ns
    }

    #[cold]
    pub(super) fn log_entry(
        &self,
        caller: &Caller,
        command: &Command,
        request: Arguments,
    ) -> LoggedCall {
        LoggedCall::new(
            &caller.client,
            (command, request),
            self.config(),
            self.position,
            self.now_ms,
        )
    }

    #[cold]
    fn note_slow(&mut self, command: &Command, entry: LoggedCall, elapsed_ns: u64) {
        self.note_slow_piece(command, entry, elapsed_ns, None);
    }

    /// `earlier_ns` is the time of the call's slow pieces that have already counted it.
    fn note_slow_piece(
        &mut self,
        command: &Command,
        entry: LoggedCall,
        elapsed_ns: u64,
        earlier_ns: Option<u64>,
    ) {
        let (elapsed_us, max_us) =
            (elapsed_ns / 1000, (elapsed_ns + earlier_ns.unwrap_or(0)) / 1000);
        let call = SlowCalls { count: earlier_ns.is_none().into(), sum_us: elapsed_us, max_us };
        self.stats().slow_calls.entry(command.id).or_default().add(call);
        self.log_call(LogKind::Slow, entry, elapsed_us);
    }

    /// Shows a call to the monitors, if there are any. As in Redis, a script is shown before it
    /// runs, so that it comes ahead of its own calls, and anything else after.
    #[inline]
    pub(super) fn show<'r>(
        &mut self,
        command: &Command,
        request: impl FnOnce() -> Arguments<'r>,
        has_run: bool,
    ) {
        if self.subscriber_table().is_some_and(|table| !table.monitors.is_empty()) {
            let is_shown = if command.flags.contains(Flags::SKIP_MONITOR) {
                !has_run && command.categories.contains(Categories::SCRIPTING)
            } else {
                has_run && !command.flags.contains(Flags::ADMIN)
            };
            if is_shown && !self.offload.is_write {
                self.tell_monitors(command, request());
            }
        }
    }

    /// The commands of a split transaction follow its first step, and are shown ahead of `EXEC`.
    pub(super) fn show_split_exec(&mut self, round: &Round, call: &PlannedCall) {
        self.position.piece = Position::WAITERS - 1;
        self.show(call.command, || round.request(call), true);
    }

    #[cold]
    fn tell_monitors(&mut self, command: &Command, request: Arguments) {
        let endpoints = &self.client().endpoints;
        let source = match endpoints.transport {
            _ if self.is_scripted => "lua".to_owned(),
            Transport::Unix => format!("unix:{}", self.config().unixsocket.display()),
            Transport::Tcp | Transport::Tls => endpoints.peer.clone(),
        };
        let (seconds, micros) = (self.time_us / 1_000_000, self.time_us % 1_000_000);
        let words = Vec::from_iter(redacted(command, request).map(quoted)).join(" ");
        let line = format!("{seconds}.{micros:06} [{} {source}] {words}", self.db);
        let monitors = self.subscriber_table().map(|table| table.monitors.clone());
        for monitor in monitors.unwrap_or_default() {
            let mut frame = Output::default();
            Reply::new(&mut frame, Protocol::Resp2).status(&line);
            self.post(monitor.core, Delivery::Push(monitor, frame));
        }
    }
}
