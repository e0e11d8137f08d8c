//! Charges each step's time and traffic to its keys, for `HOTKEYS`.

use smallvec::SmallVec;

use super::Context;
use crate::prelude::*;
use crate::round::{Action, Guarded, Round, Step};

impl Context<'_> {
    pub fn hotkeys_session(&self) -> Option<Arc<HotKeysSession>> {
        self.shards[0].hot_keys.as_ref().map(|hot_keys| Arc::clone(&hot_keys.session))
    }

    /// The time at which a step starts, if steps are being measured.
    #[inline]
    pub(super) fn start_hot_keys(&self) -> Option<u64> {
        let (hot_keys, platform) = (self.shards[0].hot_keys.as_ref()?, &*self.server.platform);
        hot_keys.session.is_active(self.now_ms, platform).then(|| platform.monotonic_ns())
    }

    /// A step's keys share its cost evenly. `len` is the size of its reply.
    #[cold]
    pub(super) fn count_hot_keys(&mut self, round: &Round, step: &Step, start_ns: u64, len: usize) {
        let elapsed_ns = self.server.platform.monotonic_ns() - start_ns;
        let (mut keys, mut bytes) = (SmallVec::<[&[u8]; 8]>::new(), len as u64);
        let calls = match &step.action {
            Action::Run(call) | Action::Guarded { call, kind: Guarded::Run, .. } => {
                std::slice::from_ref(call)
            }
            Action::Exec { queued, .. } | Action::Guarded { queued, kind: Guarded::Exec, .. } => {
                &round.queued[queued.clone()]
            }
            Action::Piece { arguments, .. } => {
                keys.extend(step.first_key(&round.requests));
                bytes += round.requests.slice(arguments.clone()).bulk_bytes() as u64;
                &[]
            }
            _ => return,
        };
        for call in calls {
            call.command.for_each_key(round.request(call), |key, _| keys.push(key));
            bytes += round.request(call).request_bytes() as u64;
        }
        let Some(hot_keys) = &mut self.keys.shards[0].hot_keys else { return };
        let slots = &hot_keys.session.slots;
        let is_selected =
            slots.is_empty() || keys.first().is_some_and(|key| slots.contains(&slot_of(key)));
        let is_sampled = is_selected && self.keys.rng.u32(..hot_keys.session.sample_ratio) == 0;
        for (top_keys, cost, is_on) in [
            (&mut hot_keys.time_ns, elapsed_ns, hot_keys.session.by_time),
            (&mut hot_keys.traffic_bytes, bytes, hot_keys.session.by_traffic),
        ] {
            top_keys.total += cost;
            top_keys.selected_total += if is_selected { cost } else { 0 };
            if is_on && is_sampled {
                keys.iter().for_each(|key| top_keys.add(key, cost / keys.len() as u64));
            }
        }
    }
}
