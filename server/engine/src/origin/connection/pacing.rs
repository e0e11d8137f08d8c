//! Sizes a connection's batches by the replies that it has had, while client buffers are bounded.
//!
//! A round cannot be stopped half-way, so all replies of a batch are held at once. The only way to
//! hold fewer is to plan fewer commands.

const BATCH_COMMANDS_MAX: usize = 256;
/// The replies that a batch aims at.
const BATCH_REPLY_BYTES: usize = 512 * 1024;
const PRESSED_BATCH_REPLY_BYTES: usize = 64 * 1024;
/// What a command is taken to answer on a connection that is new or has been idle.
const UNKNOWN_REPLY_BYTES: usize = 32 * 1024;
const IDLE_MS: u64 = 100;
/// A read that may return a whole collection counts as this many further commands.
const COLLECTION_READ_COST: usize = 7;

/// How many more commands a batch may take.
#[derive(Clone, Copy)]
pub struct Quota {
    pub commands_max: usize,
    pub collection_read_cost: usize,
}

impl Quota {
    pub const FULL: Quota = Quota { commands_max: BATCH_COMMANDS_MAX, collection_read_cost: 0 };

    #[inline]
    pub fn count_collection_read(&mut self) {
        self.commands_max = self.commands_max.saturating_sub(self.collection_read_cost);
    }
}

#[derive(Default)]
pub struct Pacing {
    /// The expected size of one reply. It rises at once and falls by steps.
    reply_bytes: usize,
    /// When that estimate becomes too old to trust.
    expires_ms: u64,
    outgrows_requests: bool,
}

impl Pacing {
    #[inline]
    pub fn quota(&mut self, now_ms: u64, is_pressed: bool) -> Quota {
        if now_ms >= self.expires_ms {
            self.reply_bytes = self.reply_bytes.max(UNKNOWN_REPLY_BYTES);
        }
        let aim_bytes = if is_pressed { PRESSED_BATCH_REPLY_BYTES } else { BATCH_REPLY_BYTES };
        Quota {
            commands_max: (aim_bytes / (self.reply_bytes + 1) + 1).min(BATCH_COMMANDS_MAX),
            collection_read_cost: COLLECTION_READ_COST,
        }
    }

    #[inline]
    pub fn expected_bytes(&self, command_count: usize) -> usize {
        self.reply_bytes * command_count
    }

    pub fn replies_outgrow_requests(&self) -> bool {
        self.outgrows_requests
    }

    #[inline]
    pub fn record(&mut self, now_ms: u64, count: usize, requests: usize, replies: usize) {
        self.reply_bytes = (replies / count).max(self.reply_bytes / 8);
        (self.expires_ms, self.outgrows_requests) = (now_ms + IDLE_MS, replies > requests);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_grow_while_replies_are_small_and_shrink_at_once() {
        let mut pacing = Pacing::default();
        let mut batch = |now_ms, reply_bytes: usize| {
            let count = pacing.quota(now_ms, false).commands_max;
            pacing.record(now_ms, count, count * 30, count * reply_bytes);
            count
        };
        assert_eq!([10, 10, 1 << 20, 1 << 20].map(|bytes| batch(0, bytes)), [16, 128, 256, 1]);
        assert_eq!([10; 5].map(|bytes| batch(0, bytes)), [1, 4, 32, 256, 256]);
        assert_eq!(batch(IDLE_MS, 10), 16);
    }
}
