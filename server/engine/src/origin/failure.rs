//! Replaces the replies of writes that the append-only file could not take.

use rondo_resp::{Mark, Output, Protocol, Reply};

use crate::Flags;
use crate::error::PersistenceError;
use crate::round::{Action, Call, Guarded, Outcome, Round, Step};

/// Such a write has happened in memory, so its client must take its outcome as unknown.
#[cold]
pub fn fail_writes(round: &Round, part: usize, outcome: &mut Outcome, error: &PersistenceError) {
    let (mut replies, mut start) = (Output::default(), Mark::default());
    for (step, end) in round.parts[part].steps.iter().zip(&mut outcome.ends) {
        // A command that has blocked has no reply yet.
        if *end != start && may_write(round, step) {
            Reply::new(&mut replies, Protocol::Resp2).error(error.to_string());
        } else {
            replies.push_range(&outcome.replies, start, *end);
        }
        start = std::mem::replace(end, replies.mark());
    }
    outcome.replies = replies;
}

fn may_write(round: &Round, step: &Step) -> bool {
    let writes = |call: &Call| {
        let flags = call.command.flags;
        flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) && !flags.contains(Flags::PUBSUB)
    };
    match &step.action {
        Action::Guarded { kind: Guarded::Queueing, .. } => false,
        Action::Exec { queued, .. } | Action::Guarded { queued, kind: Guarded::Exec, .. } => {
            round.queued[queued.clone()].iter().any(writes)
        }
        _ => step.call().is_some_and(writes),
    }
}
