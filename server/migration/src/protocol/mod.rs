//! The exchange between a source and a target, as state machines with no I/O and no clock.
//!
//! | From | `CLUSTER SYNCSLOTS …` | Means |
//! |---|---|---|
//! | source | `ESTABLISH` | Names the migration and its slots. Only this gets a reply |
//! | source | | The keys and the writes to them, as plain commands |
//! | source | `SNAPSHOT-EOF` | All keys are sent |
//! | target | `REQUEST-PAUSE` | It has them, and so have its file and its replicas |
//! | source | `PAUSED` | The last write is sent |
//! | target | `REQUEST-FAILOVER` | It has that too |
//! | source | `FAILOVER-GRANTED` | The target may claim the slots, for [`GRANT_MS`] |
//!
//! The source hears of the claim on the bus. Until it grants, either side ends the migration by
//! closing the link. Afterwards the source takes no write until it knows who has the slots, and the
//! target none until its claim has been heard.

mod export;
mod import;
mod message;

pub use export::{Export, ExportAction, ExportEvent, ExportRules, Ownership};
pub use import::{Import, ImportAction, ImportEvent};
pub use message::Message;

/// A target takes the slots only this soon after it has asked for them. A source that restarts
/// forgets its grant, but takes no write for this long.
pub const GRANT_MS: u64 = 2000;
const ACK_PERIOD_MS: u64 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Cancelled,
    Failed(Failure),
}

/// Why a migration has failed, in Valkey's words where it has some.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("Unable to connect to the other node: {0}")]
    Unreachable(String),
    #[error("Failed to AUTH to the other node: {0}")]
    Login(String),
    #[error("Received error during handshake to target: {0}")]
    Refused(String),
    #[error(
        "The other node does not speak Valkey 9's atomic slot migration, so move the slots key by key. It said: {0}"
    )]
    Unsupported(String),
    #[error("The source refused: {0}")]
    SourceRefused(String),
    #[error("The source did not connect. Check CLUSTER GETSLOTMIGRATIONS on the source node")]
    SourceAbsent,
    #[error(
        "Connection lost to target. Check CLUSTER GETSLOTMIGRATIONS on the target node for more information."
    )]
    TargetLost,
    #[error(
        "Connection lost to source. Check CLUSTER GETSLOTMIGRATIONS on the source node for more information."
    )]
    SourceLost,
    #[error("The target gave up: {0}")]
    Aborted(String),
    #[error("Timed out after too long with no interaction")]
    Silence,
    #[error("Timed out during slot failover")]
    PauseTimeout,
    #[error("The target did not take the slots that it was granted")]
    NotTaken,
    #[error("Unexpected state machine transition")]
    OutOfTurn,
    #[error("Unknown SYNCSLOTS subcommand used")]
    UnknownMessage,
    #[error("Slots are no longer owned by myself")]
    NoLongerMine,
    #[error("Slots are no longer owned by source node")]
    NoLongerSources,
    #[error("A failover occurred during slot migration")]
    Failover,
    #[error("Data was flushed")]
    Flushed,
    #[error("Ran out of memory (OOM) during slot import")]
    OutOfMemory,
    #[error("Writes were paused on the target")]
    WritesPaused,
    #[error("The target's replicas or its append-only file did not catch up")]
    NotDurable,
    #[error("The old keys of the slots are still being deleted")]
    StaleKeys,
    #[error("The unsent writes passed the replica class of client-output-buffer-limit")]
    Overflow,
    #[error("Failed to process command during slot migration: {0}")]
    Command(String),
    #[error("The server is stopping")]
    Stopping,
    #[error("No thread could be started: {0}")]
    NoThread(String),
}

/// Tells when the other side is due a sign of life, and when it has given none for too long.
#[derive(Debug)]
struct Heartbeat {
    sent_ms: u64,
    heard_ms: u64,
}

impl Heartbeat {
    fn new(now_ms: u64) -> Heartbeat {
        Heartbeat { sent_ms: now_ms, heard_ms: now_ms }
    }

    fn take_due_ack(&mut self, now_ms: u64) -> Option<Message> {
        (now_ms >= self.sent_ms + ACK_PERIOD_MS).then(|| {
            self.sent_ms = now_ms;
            Message::Ack
        })
    }

    fn is_silent(&self, now_ms: u64, timeout_ms: u64) -> bool {
        now_ms - self.heard_ms > timeout_ms.max(2 * ACK_PERIOD_MS)
    }
}
