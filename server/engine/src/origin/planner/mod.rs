//! Reads one connection's requests into its batch of a round.

mod plain;
mod route;
mod select;
mod transaction;

use plain::FastPath;
use rondo_model::command::Cost;
pub use select::database_to_select;

use super::connection::{Connection, InputPool, LongStrings, Quota, Transaction};
use super::pending_round::{ClientBatch, Plan, ReplyMode, ReplyRange};
use crate::Server;
use crate::admission::{Admission, CallSource, NotAdmitted, Request, Slot, is_http};
use crate::prelude::*;
use crate::round::{Action, PlannedCall, Rejection, Round, Step};

const BATCH_BYTES_MAX: usize = 256 * 1024;

/// Why a batch ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchEnd {
    /// There is no further whole request.
    Starved,
    /// The rest has to wait for this batch's outcome.
    Batch,
    /// Like `Batch`, and no other connection may join the round.
    Round,
    /// The next command waits for a pause to end.
    Paused,
}

enum PlanOutcome {
    Taken(Option<BatchEnd>),
    Left(BatchEnd),
}

pub struct Planner<'a> {
    pub server: &'a Server,
    pub admission: Admission<'a>,
    /// The connection as it is before the batch.
    pub caller: &'a Caller,
    pub round: &'a mut Round,
    pub plan: &'a mut Plan,
    pub transaction: &'a Transaction,
    pub batch: ClientBatch,
    pub quota: Quota,
    /// The number of shards that keys are spread over, which is 1 outside the sequence.
    pub shard_count: usize,
    /// The shard that runs commands without keys.
    pub home: usize,
    /// After a loan, all of the batch's commands go in the tail, which keeps their order.
    pub in_tail: bool,
    /// The current command is for a migrating slot.
    pub is_guarded: bool,
    pub index: u32,
    pub piece: u32,
    /// The reply ranges before this index may not grow.
    pub sealed_ranges: usize,
}

impl<'a> Planner<'a> {
    /// Adds a batch for `connection` to the plan, which may hold no command.
    #[inline]
    pub fn plan(
        server: &'a Server,
        (admission, caller): (Admission<'a>, &'a Caller),
        (round, plan): (&'a mut Round, &'a mut Plan),
        (connection, pool): (&'a mut Connection, &mut InputPool),
        parser: &mut Parser,
        (quota, bytes_max): (Quota, usize),
    ) -> (ClientBatch, BatchEnd) {
        let flags = admission.client_flags;
        let mute_or_listening = ClientFlags::REPLY_OFF | ClientFlags::SKIP | ClientFlags::LISTENING;
        let batch = ClientBatch {
            socket: connection.client.address.socket,
            flags,
            reply_ranges: plan.reply_ranges.len()..0,
            has_reply_modes: flags.intersects(mute_or_listening),
            phase: connection.transaction.phase,
            queued: plan.queued.len()..0,
            ..ClientBatch::default()
        };
        let (shard_count, home) =
            if round.is_outside_sequence { (1, 0) } else { (server.shard_count(), round.home) };
        let shared = connection.input.share(&mut round.requests);
        let mut planner = Planner {
            server,
            admission,
            caller,
            sealed_ranges: plan.reply_ranges.len(),
            index: 0,
            round,
            plan,
            transaction: &connection.transaction,
            batch,
            quota,
            shard_count,
            home,
            in_tail: false,
            is_guarded: false,
            piece: 0,
        };
        let input = shared.as_ref().map_or(connection.input.unread(), |shared| shared.bytes());
        let stop = planner.read_requests(
            input,
            connection.input.long_strings.as_deref(),
            parser,
            bytes_max,
        );
        let Planner { mut batch, round, plan, .. } = planner;
        if let Some(shared) = shared {
            let read_bytes = if batch.command_count > 0 { batch.consumed_bytes } else { 0 };
            connection.input.settle(shared, read_bytes, &mut round.requests, pool);
        }
        (batch.reply_ranges.end, batch.queued.end) = (plan.reply_ranges.len(), plan.queued.len());
        (batch, stop)
    }

    #[inline]
    fn read_requests(
        &mut self,
        input: &[u8],
        long_strings: Option<&LongStrings>,
        parser: &mut Parser,
        bytes_max: usize,
    ) -> BatchEnd {
        let bulk_max_bytes = self.admission.settings.config.proto_max_bulk_len;
        let fast_path = FastPath::new(&self.admission, self.shard_count);
        let must_log_in = self.admission.must_log_in();
        let one_shot = ClientFlags::SKIP | ClientFlags::CACHING | ClientFlags::ASKING;
        if self.batch.flags.intersects(one_shot) {
            self.quota.commands_max = 1;
        }
        let bytes_max = BATCH_BYTES_MAX.min(bytes_max);
        let uses_fast_parser =
            !(must_log_in || self.batch.has_reply_modes) && long_strings.is_none();
        let (mut may_use_fast_parser, mut long_bytes) = (uses_fast_parser, 0);
        loop {
            let offset = self.batch.consumed_bytes - long_bytes;
            let rest = &input[offset..];
            if rest.is_empty() {
                return BatchEnd::Starved;
            }
            if self.batch.command_count >= self.quota.commands_max
                || self.batch.consumed_bytes >= bytes_max
            {
                return BatchEnd::Batch;
            }
            if std::mem::take(&mut may_use_fast_parser)
                && !self.in_tail
                && !self.batch.phase.is_open
            {
                self.plan_fast(fast_path, rest, parser, bytes_max);
                continue;
            }
            let start = self.round.requests.len();
            (self.index, self.piece) = (self.plan.command_count, 0);
            let parsed = if must_log_in {
                parser.parse_unauthenticated(rest, &mut self.round.requests)
            } else {
                parser.parse(rest, bulk_max_bytes, &mut self.round.requests)
            };
            let byte_count = match parsed {
                Ok(Some(byte_count)) => byte_count,
                Ok(None) => return BatchEnd::Starved,
                Err(error) => {
                    self.push_refusal(None, Error::Protocol(error));
                    self.disconnect();
                    return BatchEnd::Batch;
                }
            };
            let attached_bytes = long_strings
                .map_or(0, |strings| strings.attach(offset, &mut self.round.requests, start));
            match self.consider(start..self.round.requests.len(), fast_path) {
                PlanOutcome::Taken(stop) => {
                    self.batch.consumed_bytes += byte_count + attached_bytes;
                    long_bytes += attached_bytes;
                    may_use_fast_parser = uses_fast_parser;
                    if let Some(stop) = stop {
                        return stop;
                    }
                }
                PlanOutcome::Left(stop) => {
                    self.round.requests.truncate(start);
                    return stop;
                }
            }
        }
    }

    #[inline]
    fn consider(&mut self, request: Range<usize>, fast_path: FastPath) -> PlanOutcome {
        if request.is_empty() {
            return PlanOutcome::Taken(None);
        }
        let arguments = self.round.requests.slice(request.clone());
        let command = match self.server.commands.resolve(&arguments) {
            Ok(command) if command.accepts(arguments.len()) => command,
            Ok(command) => return self.refuse(Some(command), Error::WrongArity(command.name)),
            Err(_) if is_http(&arguments) => return self.hang_up(),
            Err(error) => return self.refuse(None, error),
        };
        if command.may_read_collection() && !self.batch.phase.is_open {
            self.quota.count_collection_read();
        }
        if command.cost == Some(Cost::LargeWrite) && self.may_be_put_off(command, &arguments) {
            if self.batch.command_count > 0 {
                return PlanOutcome::Left(BatchEnd::Batch);
            }
            self.quota.commands_max = 1;
        }
        if command.is_plain_with(arguments.len())
            && !self.batch.phase.is_open
            && let Some(shard) = fast_path.shard_of(&self.admission, command, arguments)
        {
            self.push_to(shard, Action::Run(PlannedCall { command, request }));
            self.end_command(Some(command));
            return PlanOutcome::Taken(None);
        }
        self.consider_fully(command, request.start, request.end)
    }

    /// The arguments are scalars so that the common path above keeps them in registers.
    #[inline(never)]
    fn consider_fully(
        &mut self,
        command: &'static Command,
        start: usize,
        end: usize,
    ) -> PlanOutcome {
        let (call, phase) = (PlannedCall { command, request: start..end }, self.batch.phase);
        let mut flags = self.admission.settings.inspect(command, self.round.request(&call)).flags;
        if command.control == Some(Control::Exec) {
            flags = phase.flags_of_exec(flags);
        }
        let moving_slot = match self.admit(&call, flags) {
            Ok(slot) => slot.filter(|slot| slot.is_moving).map(|slot| slot.number),
            Err(NotAdmitted::Refused(error)) => return self.refuse(Some(command), error),
            Err(NotAdmitted::Postponed) => return PlanOutcome::Left(BatchEnd::Paused),
        };
        if phase.is_open && command.control.is_none() {
            match moving_slot {
                Some(slot) => self.enqueue_guarded(call, flags, slot),
                None => self.enqueue(call, flags),
            }
            self.end_command(Some(command));
            return PlanOutcome::Taken(moving_slot.map(|_| BatchEnd::Batch));
        }
        self.is_guarded = moving_slot.is_some();
        if flags.contains(Flags::SESSION) {
            if self.plan_select(&call) {
                self.end_command(Some(command));
                return PlanOutcome::Taken(None);
            }
            // On another shard, an `EXEC` with a `SELECT` in it could overtake this batch's.
            if self.batch.selected_db.is_some() {
                return PlanOutcome::Left(BatchEnd::Batch);
            }
        }
        if flags.contains(Flags::ALONE) && self.plan.step_count > 0 {
            return PlanOutcome::Left(BatchEnd::Round);
        }
        self.round.may_publish |= flags.contains(Flags::PUBLISHES);
        match command.control {
            Some(control) => self.control(control, call),
            None => _ = self.route(call),
        }
        self.end_command(Some(command));
        PlanOutcome::Taken(if flags.contains(Flags::ALONE) {
            Some(BatchEnd::Round)
        } else {
            flags.intersects(Flags::SESSION | Flags::BLOCKING).then_some(BatchEnd::Batch)
        })
    }

    #[inline]
    fn admit(&self, call: &PlannedCall, flags: Flags) -> Result<Option<Slot>, NotAdmitted> {
        let settings = self.admission.settings;
        let lists_queue = call.command.control == Some(Control::Exec)
            && (settings.routing.is_some()
                || settings.migrating_keys.is_some()
                || settings.may_have_full_prefix());
        let queue = lists_queue.then(|| Vec::from_iter(self.queue()));
        let request = Request::new(call.command, self.round.request(call), flags);
        let source =
            if self.batch.phase.is_open { CallSource::Queueing } else { CallSource::Direct };
        self.admission.admit(source, &Request { queue: queue.as_deref(), ..request })
    }

    /// Ends the connection without a reply, and before the rest of its input is read.
    #[cold]
    fn hang_up(&mut self) -> PlanOutcome {
        self.server.acl_log.warn_of_http(self.admission.client, self.admission.now_ms);
        self.disconnect();
        PlanOutcome::Taken(Some(BatchEnd::Batch))
    }

    /// Ends the batch with the connection.
    #[cold]
    fn disconnect(&mut self) {
        self.push(self.shards_to_leave(), Action::Disconnect);
        self.end_command(None);
        self.batch.closes = true;
    }

    /// The shards that closing the connection needs. Every shard lists the listeners. The flags are
    /// current, since a command that changes them ends its batch.
    pub fn shards_to_leave(&self) -> ShardSet {
        let listens = self.batch.flags.intersects(ClientFlags::LISTENING);
        if listens { (0..self.shard_count).collect() } else { ShardSet::default() }
    }

    /// A refused command makes an open transaction fail, and a refused `EXEC` discards it.
    #[cold]
    fn refuse(&mut self, command: Option<&'static Command>, mut error: Error) -> PlanOutcome {
        if command.is_some_and(|command| command.control == Some(Control::Exec)) {
            // A client has to see a redirection as it is.
            if !matches!(
                error,
                Error::Cluster(_) | Error::Replication(ReplicationError::Redirect(_))
            ) {
                error = SessionError::ExecRefused(Box::new(error)).into();
            }
            self.end_transaction();
        }
        self.batch.phase.is_spoiled = self.batch.phase.is_open;
        self.push_refusal(command, error);
        self.end_command(command);
        PlanOutcome::Taken(None)
    }

    pub fn push_refusal(&mut self, command: Option<&'static Command>, error: Error) {
        self.push(ShardSet::default(), Action::Refuse(Box::new(Rejection { command, error })));
    }

    #[inline]
    fn end_command(&mut self, command: Option<&'static Command>) {
        self.batch.command_count += 1;
        self.plan.command_count += 1;
        self.batch.last_command = command.map(|command| command.id);
        if self.batch.has_reply_modes {
            let flags = self.batch.flags;
            let always_replies =
                command.is_some_and(|command| command.flags.contains(Flags::ALWAYS_REPLIES));
            let reply_mode = if flags.intersects(ClientFlags::REPLY_OFF | ClientFlags::SKIP)
                && !always_replies
            {
                ReplyMode::Drop
            } else if flags.intersects(ClientFlags::LISTENING) && !self.round.is_outside_sequence {
                ReplyMode::Post
            } else {
                ReplyMode::Send
            };
            let index = self.position_index();
            self.plan.reply_ranges.push(ReplyRange::End { index, reply_mode });
        }
    }

    /// Adds a step that needs `shards` together. If that is none, any will do.
    pub fn push(&mut self, shards: ShardSet, action: Action) {
        let mut members = shards.iter();
        match (members.next(), members.next()) {
            (None, _) if !self.in_tail => self.push_to(self.home, action),
            (Some(shard), None) => self.push_to(shard, action),
            _ => {
                self.in_tail = true;
                self.round.lenders = self.round.lenders.union(shards);
                self.round.shards = self.round.shards.union(shards);
                self.push_step(self.round.tail(), action);
            }
        }
    }

    #[inline(always)]
    pub fn push_to(&mut self, shard: usize, action: Action) {
        self.round.shards.insert(shard);
        if self.in_tail {
            self.round.lenders.insert(shard);
        }
        self.push_step(if self.in_tail { self.round.tail() } else { shard }, action);
    }

    #[inline(always)]
    fn push_step(&mut self, part: usize, action: Action) {
        self.piece += 1;
        self.plan.step_count += 1;
        let step = Step {
            action,
            caller: self.round.callers.len() as u32,
            index: self.position_index(),
            piece: self.piece,
            in_transaction: self.batch.phase.is_open,
        };
        self.round.parts[part].steps.push(step);
        match self.plan.reply_ranges[self.sealed_ranges..].last_mut() {
            Some(ReplyRange::Run { part: last, len }) if *last as usize == part => *len += 1,
            _ => self.plan.reply_ranges.push(ReplyRange::Run { part: part as u32, len: 1 }),
        }
    }

    #[inline]
    fn position_index(&self) -> u32 {
        if self.in_tail { Position::TAIL | self.index } else { self.index }
    }
}
