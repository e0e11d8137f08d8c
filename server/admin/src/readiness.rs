//! Whether clients should be sent to this server.

use rondo_engine::Context;

/// Why the server cannot serve the right data now, if it cannot. A master with too few replicas is
/// ready, or they might never reach it.
pub fn obstacle(cx: &Context) -> Option<&'static str> {
    let settings = cx.settings();
    let has_stopped = cx.server.replication().is_ok_and(|it| it.progress().has_stopped);
    let reasons = [
        (settings.replication_state.is_shutting_down || cx.server.is_stopping(), "shutting down"),
        (settings.is_loading, "loading"),
        (has_stopped, "replication has stopped"),
        (settings.is_replica() && !settings.replication_state.is_link_up, "no link to the master"),
        (cx.slot_map().is_some_and(|map| !map.is_up), "the cluster is down"),
        (settings.write_fault.is_some(), "the disk fails"),
        (settings.pause.holds_reads(cx.now_ms()), "paused"),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}
