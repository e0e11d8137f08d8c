//! Charges each step's time and traffic to its keys, for `HOTKEYS`.

use std::sync::Arc;

use rondo_resp::Arguments;
use rondo_resp::slot::slot_of;
use rondo_shard::monitoring::hotkeys::Session;
use smallvec::SmallVec;

use super::Context;
use crate::round::{Action, Guarded, Round, Step};

impl Context<'_> {
    pub fn hotkeys_session(&self) -> Option<Arc<Session>> {
        self.shards[0].heat.as_ref().map(|heat| Arc::clone(&heat.session))
    }

    /// The time at which a step starts, if steps are being measured.
    #[inline]
    pub(super) fn start_heat(&self) -> Option<u64> {
        let (heat, platform) = (self.shards[0].heat.as_ref()?, &*self.server.platform);
        heat.session.is_active(self.now_ms, platform).then(|| platform.monotonic_ns())
    }

    /// A step's keys share its cost evenly.
    #[cold]
    pub(super) fn add_heat(
        &mut self,
        round: &Round,
        step: &Step,
        started_ns: u64,
        reply_bytes: usize,
    ) {
        let elapsed_ns = self.server.platform.monotonic_ns() - started_ns;
        let (mut keys, mut bytes) = (SmallVec::<[&[u8]; 8]>::new(), reply_bytes as u64);
        let calls = match &step.action {
            Action::Run(call) | Action::Guarded { call, kind: Guarded::Run, .. } => {
                std::slice::from_ref(call)
            }
            Action::Exec { queued, .. } | Action::Guarded { queued, kind: Guarded::Exec, .. } => {
                &round.queued[queued.clone()]
            }
            Action::Piece { arguments, .. } => {
                keys.extend(step.first_key(&round.requests.all()));
                bytes += wire_bytes(round.requests.slice(arguments.clone()));
                &[]
            }
            _ => return,
        };
        for call in calls {
            call.command.for_each_key(round.request(call), |key, _| keys.push(key));
            bytes += header_bytes(call.request.len()) + wire_bytes(round.request(call));
        }
        let Some(heat) = &mut self.keys.shards[0].heat else { return };
        let slots = &heat.session.slots;
        let is_selected =
            slots.is_empty() || keys.first().is_some_and(|key| slots.contains(&slot_of(key)));
        let is_sampled = is_selected && self.keys.rng.u32(..heat.session.sample_ratio) == 0;
        for (tally, cost, is_on) in [
            (&mut heat.time_ns, elapsed_ns, heat.session.by_time),
            (&mut heat.traffic_bytes, bytes, heat.session.by_traffic),
        ] {
            tally.total += cost;
            tally.selected_total += if is_selected { cost } else { 0 };
            if is_on && is_sampled {
                keys.iter().for_each(|key| tally.add(key, cost / keys.len() as u64));
            }
        }
    }
}

/// A type's letter, a number and a line end.
fn header_bytes(number: usize) -> u64 {
    4 + u64::from(number.max(1).ilog10())
}

fn wire_bytes(arguments: Arguments) -> u64 {
    arguments.map(|argument| header_bytes(argument.len()) + argument.len() as u64 + 2).sum()
}
