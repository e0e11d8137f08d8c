//! The protocol's periods, which `SENTINEL DEBUG` shows and sets.

#[derive(Clone, Copy)]
pub enum Period {
    Info,
    Ping,
    Ask,
    Publish,
    DefaultDownAfter,
    DefaultFailoverTimeout,
    TiltTrigger,
    Tilt,
    Reconfiguration,
    LinkAge,
    Election,
    ScriptRun,
    ScriptRetry,
}

/// Names and milliseconds, in the order of [`Period`].
pub type Timing = [(&'static str, u64); 13];

pub const DEFAULT_TIMING: Timing = [
    ("INFO-PERIOD", 10_000),
    ("PING-PERIOD", 1000),
    ("ASK-PERIOD", 1000),
    ("PUBLISH-PERIOD", 2000),
    ("DEFAULT-DOWN-AFTER", 30_000),
    ("DEFAULT-FAILOVER-TIMEOUT", 180_000),
    ("TILT-TRIGGER", 2000),
    ("TILT-PERIOD", 30_000),
    ("SLAVE-RECONF-TIMEOUT", 10_000),
    ("MIN-LINK-RECONNECT-PERIOD", 15_000),
    ("ELECTION-TIMEOUT", 10_000),
    ("SCRIPT-MAX-RUNTIME", 60_000),
    ("SCRIPT-RETRY-DELAY", 30_000),
];
