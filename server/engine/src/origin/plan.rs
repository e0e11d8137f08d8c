//! Reads one connection's requests into its share of a round.

use std::ops::Range;

use rondo_sequence::ShardSet;

use super::connection::Connection;
use super::flight::{Fate, Item, Plan, Share};
use super::transaction::Transaction;
use crate::admission::{Applicant, is_http};
use crate::client::ClientFlags;
use crate::command::Control;
use crate::error::SessionError;
use crate::position::Position;
use crate::round::{Action, Call, Refusal, Round, Step};
use crate::slot::shard_of;
use crate::{Command, Error, Flags, Result, Server};

const SHARE_COMMANDS_MAX: usize = 256;
const SHARE_BYTES_MAX: usize = 256 * 1024;

/// Why a share ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// There is no further whole request.
    Starved,
    /// The rest has to wait for this share's outcome.
    Share,
    /// As `Share`, and nothing else may join the round.
    Round,
    /// The next command waits for a pause to end.
    Paused,
}

enum Verdict {
    Taken(Option<Stop>),
    Left(Stop),
}

pub struct Planner<'a> {
    pub server: &'a Server,
    pub applicant: Applicant<'a>,
    pub round: &'a mut Round,
    pub plan: &'a mut Plan,
    pub transaction: &'a Transaction,
    pub share: Share,
    /// What keys are dealt over: one, outside the sequence.
    pub shard_count: usize,
    /// The shard that runs commands without keys.
    pub home: usize,
    /// After a loan, all of the share's commands go in the tail, which keeps their order.
    pub in_tail: bool,
    /// The command at hand is for a slot on the move.
    pub is_guarded: bool,
    pub index: u32,
    pub piece: u32,
    /// Items before this one may not grow.
    pub sealed_items: usize,
}

impl<'a> Planner<'a> {
    /// Adds a share for `connection` to the plan, which may hold no command.
    #[inline]
    pub fn plan(
        server: &'a Server,
        applicant: Applicant<'a>,
        (round, plan): (&'a mut Round, &'a mut Plan),
        connection: &'a Connection,
        parser: &mut rondo_resp::Parser,
    ) -> (Share, Stop) {
        let flags = applicant.flags;
        let mute_or_listening = ClientFlags::REPLY_OFF | ClientFlags::SKIP | ClientFlags::LISTENING;
        let share = Share {
            socket: connection.client.address.socket,
            flags,
            items: plan.items.len()..0,
            has_fates: flags.intersects(mute_or_listening),
            phase: connection.transaction.phase,
            queued: plan.queued.len()..0,
            ..Share::default()
        };
        let (shard_count, home) =
            if applicant.is_busy { (1, 0) } else { (server.shard_count(), round.origin) };
        let mut planner = Planner {
            server,
            applicant,
            sealed_items: plan.items.len(),
            index: 0,
            round,
            plan,
            transaction: &connection.transaction,
            share,
            shard_count,
            home,
            in_tail: false,
            is_guarded: false,
            piece: 0,
        };
        let stop = planner.read_requests(connection.input.unread(), parser);
        let Planner { mut share, plan, .. } = planner;
        (share.items.end, share.queued.end) = (plan.items.len(), plan.queued.len());
        (share, stop)
    }

    #[inline]
    fn read_requests(&mut self, input: &[u8], parser: &mut rondo_resp::Parser) -> Stop {
        let bulk_max_bytes = self.applicant.settings.config.proto_max_bulk_len;
        let is_unrestricted = self.applicant.is_unrestricted() && !self.share.has_fates;
        let must_log_in = self.applicant.must_log_in();
        let is_one_shot = self
            .share
            .flags
            .intersects(ClientFlags::SKIP | ClientFlags::CACHING | ClientFlags::ASKING);
        let commands_max = if is_one_shot { 1 } else { SHARE_COMMANDS_MAX };
        let bytes_max = SHARE_BYTES_MAX.min(self.applicant.room.round_bytes);
        let mut may_skim = is_unrestricted;
        loop {
            let rest = &input[self.share.consumed_bytes..];
            if rest.is_empty() {
                return Stop::Starved;
            }
            if self.share.command_count >= commands_max || self.share.consumed_bytes >= bytes_max {
                return Stop::Share;
            }
            if std::mem::take(&mut may_skim) && !self.in_tail && !self.share.phase.is_open {
                self.skim(rest, parser, commands_max, bytes_max);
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
                Ok(None) => return Stop::Starved,
                Err(error) => {
                    self.push_refusal(None, Error::Protocol(error));
                    self.end_command(None);
                    self.share.closes = true;
                    return Stop::Share;
                }
            };
            match self.consider(start..self.round.requests.len(), is_unrestricted) {
                Verdict::Taken(stop) => {
                    self.share.consumed_bytes += byte_count;
                    may_skim = is_unrestricted;
                    if let Some(stop) = stop {
                        return stop;
                    }
                }
                Verdict::Left(stop) => {
                    self.round.requests.truncate(start);
                    return stop;
                }
            }
        }
    }

    #[inline]
    fn consider(&mut self, request: Range<usize>, is_unrestricted: bool) -> Verdict {
        if request.is_empty() {
            return Verdict::Taken(None);
        }
        let arguments = self.round.requests.slice(request.clone());
        let command = match self.server.commands.resolve(&arguments) {
            Ok(command) if command.accepts(arguments.len()) => command,
            Ok(command) => return self.refuse(Some(command), Error::WrongArity(command.name)),
            Err(_) if is_http(&arguments) => return self.hang_up(),
            Err(error) => return self.refuse(None, error),
        };
        if is_unrestricted
            && command.is_plain
            && self.applicant.settings.routing.is_none()
            && !self.share.phase.is_open
            && self.applicant.is_allowed(command, &arguments)
            && !command.flags.intersects(self.applicant.starved_flags())
        {
            let key = command.first_key.and_then(|index| arguments.get(index));
            let shard = shard_of(key.unwrap_or_default(), self.shard_count);
            self.push_to(shard, Action::Run(Call { command, request }));
            self.end_command(Some(command));
            return Verdict::Taken(None);
        }
        self.consider_closely(command, request.start, request.end)
    }

    /// The arguments are scalars so that the common path above keeps them in registers.
    #[inline(never)]
    fn consider_closely(&mut self, command: &'static Command, start: usize, end: usize) -> Verdict {
        let (call, phase) = (Call { command, request: start..end }, self.share.phase);
        let mut flags = command.inspect(self.applicant.settings, self.round.request(&call)).flags;
        if command.control == Some(Control::Exec) {
            flags |= phase.flags - Flags::BLOCKING - Flags::NO_MULTI;
        }
        let moving_slot = match self.admit(&call, flags) {
            Ok(moving_slot) => moving_slot,
            Err(error) => return self.refuse(Some(command), error),
        };
        if self.applicant.must_wait(flags) {
            return Verdict::Left(Stop::Paused);
        }
        if phase.is_open && command.control.is_none() {
            match moving_slot {
                Some(slot) => self.enqueue_guarded(call, flags, slot),
                None => self.enqueue(call, flags),
            }
            self.end_command(Some(command));
            return Verdict::Taken(moving_slot.map(|_| Stop::Share));
        }
        if self.awaits_transit(&call) {
            return Verdict::Left(Stop::Paused);
        }
        self.is_guarded = moving_slot.is_some();
        if flags.contains(Flags::ALONE) && self.plan.step_count > 0 {
            return Verdict::Left(Stop::Round);
        }
        match command.control {
            Some(control) => self.control(control, call),
            None => _ = self.route(call),
        }
        self.end_command(Some(command));
        Verdict::Taken(if flags.contains(Flags::ALONE) {
            Some(Stop::Round)
        } else {
            flags.intersects(Flags::SESSION | Flags::BLOCKING).then_some(Stop::Share)
        })
    }

    /// The checks follow Redis's order. Returns the call's slot, if that is on the move.
    #[inline]
    fn admit(&self, call: &Call, flags: Flags) -> Result<Option<usize>> {
        let request = self.round.request(call);
        self.applicant.check_access(call.command, &request, flags, self.share.phase.is_open)?;
        let moving_slot = self.check_slot(call, flags)?;
        self.applicant.check_state(call.command, flags).map(|()| moving_slot)
    }

    /// Ends the connection without a reply, and before the rest of its input is read.
    #[cold]
    fn hang_up(&mut self) -> Verdict {
        self.server.audit.warn_of_http(self.applicant.client, self.applicant.now_ms);
        self.end_command(None);
        self.share.closes = true;
        Verdict::Taken(Some(Stop::Share))
    }

    /// A refusal spoils an open transaction, and that of `EXEC` ends it.
    #[cold]
    fn refuse(&mut self, command: Option<&'static Command>, mut error: Error) -> Verdict {
        if command.is_some_and(|command| command.control == Some(Control::Exec)) {
            // A client has to see a redirection as it is.
            if !matches!(error, Error::Cluster(_)) {
                error = SessionError::ExecRefused(Box::new(error)).into();
            }
            self.end_transaction();
        }
        self.share.phase.is_spoiled = self.share.phase.is_open;
        self.push_refusal(command, error);
        self.end_command(command);
        Verdict::Taken(None)
    }

    pub fn push_refusal(&mut self, command: Option<&'static Command>, error: Error) {
        self.push(ShardSet::default(), Action::Refuse(Box::new(Refusal { command, error })));
    }

    #[inline]
    fn end_command(&mut self, command: Option<&'static Command>) {
        self.share.command_count += 1;
        self.plan.command_count += 1;
        self.share.last_command = command.map(|command| command.id);
        if self.share.has_fates {
            let flags = self.share.flags;
            let always_replies =
                command.is_some_and(|command| command.flags.contains(Flags::ALWAYS_REPLIES));
            let fate = if flags.intersects(ClientFlags::REPLY_OFF | ClientFlags::SKIP)
                && !always_replies
            {
                Fate::Drop
            } else if flags.intersects(ClientFlags::LISTENING) && !self.applicant.is_busy {
                Fate::Post
            } else {
                Fate::Send
            };
            self.plan.items.push(Item::End { index: self.position_index(), fate });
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
            caller: self.plan.shares.len() as u32,
            index: self.position_index(),
            piece: self.piece,
            in_transaction: self.share.phase.is_open,
        };
        self.round.parts[part].steps.push(step);
        match self.plan.items[self.sealed_items..].last_mut() {
            Some(Item::Run { part: last, len }) if *last as usize == part => *len += 1,
            _ => self.plan.items.push(Item::Run { part: part as u32, len: 1 }),
        }
    }

    #[inline]
    fn position_index(&self) -> u32 {
        if self.in_tail { Position::TAIL | self.index } else { self.index }
    }
}
