//! Notices a long turn of a core's loop, whatever has caused it: a command, background work, the
//! sockets, or the host taking the CPU away.

use rondo_shard::monitoring::Traffic;

use crate::Task;
use crate::origin::Origin;
use crate::prelude::*;

/// A turn this long is counted as a stall, whatever `latency-monitor-threshold` says.
const STALL_NS: u64 = 10_000_000;
/// epoll rounds a wait up to whole milliseconds.
const WAIT_SLACK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct TurnTimer {
    last_ended_ns: Option<u64>,
}

impl TurnTimer {
    /// The time since the last turn ended, less what the poll was allowed to `wait`. `busy` runs
    /// from the end of the poll to the end of this turn.
    #[inline]
    pub fn end_turn(&mut self, wait: Option<Duration>, busy: Range<u64>) -> u64 {
        let last_ended_ns = self.last_ended_ns.replace(busy.end).unwrap_or(busy.start);
        let poll = Duration::from_nanos(busy.start.saturating_sub(last_ended_ns));
        let overrun = match wait {
            Some(Duration::ZERO) => poll,
            Some(wait) => poll.saturating_sub(wait).saturating_sub(WAIT_SLACK),
            None => Duration::ZERO,
        };
        overrun.as_nanos() as u64 + busy.end.saturating_sub(busy.start)
    }
}

/// Counts a turn of `core` if it was a stall, and shows it to the latency monitor.
#[inline]
pub fn record_turn(turn_ns: u64, core: usize, traffic: &Traffic, origin: &mut Origin) {
    if turn_ns >= STALL_NS {
        traffic.stalls.add(1);
        traffic.stalled_us.add((turn_ns / 1000) as usize);
    }
    if (1..=turn_ns / 1_000_000).contains(&origin.settings.config.latency_monitor_threshold_ms) {
        let note = Task::new(ShardSet::of(core), move |cx| cx.note_latency("event-loop", turn_ns));
        origin.outbox.push(note);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_lasts_as_long_as_the_core_has_not_chosen_to_wait() {
        let (mut timer, mut now_ms) = (TurnTimer::default(), 1000);
        let mut turn_ms = |wait_ms: Option<u64>, poll_ms: u64, busy_ms: u64| {
            now_ms += poll_ms + busy_ms;
            let busy = (now_ms - busy_ms) * 1_000_000..now_ms * 1_000_000;
            timer.end_turn(wait_ms.map(Duration::from_millis), busy) / 1_000_000
        };
        assert_eq!(turn_ms(Some(0), 0, 2), 2);
        assert_eq!(turn_ms(None, 500, 3), 3);
        assert_eq!(turn_ms(Some(0), 40, 3), 43);
        assert_eq!(turn_ms(Some(100), 101, 3), 3);
        assert_eq!(turn_ms(Some(100), 151, 3), 53);
    }
}
