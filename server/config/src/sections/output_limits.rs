//! How much unsent output each class of client may have.

use crate::format::parse_memory;
use crate::prelude::*;

/// A client is dropped at the hard limit, or after staying at the soft limit for the given time.
/// Zero bytes means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, SmartDefault)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    #[default(OutputLimit { hard_bytes: 256 << 20, soft_bytes: 64 << 20, soft_seconds: 60 })]
    pub replica: OutputLimit,
    #[default(OutputLimit { hard_bytes: 32 << 20, soft_bytes: 8 << 20, soft_seconds: 60 })]
    pub pubsub: OutputLimit,
}

impl OutputLimits {
    /// The limit of a client's class. Replicas get none here: replication enforces theirs, since
    /// only it knows how much of the stream waits behind a snapshot.
    #[inline]
    pub fn of(&self, flags: ClientFlags) -> OutputLimit {
        if flags.contains(ClientFlags::REPLICA) {
            return OutputLimit::default();
        }
        let limit = if flags.contains(ClientFlags::SUBSCRIBED) { self.pubsub } else { self.normal };
        // As in Redis, small replies always pass, so that a tiny limit can still be set back.
        const LEAST_BYTES: usize = 16 * 1024;
        let raised = |bytes: usize| if bytes == 0 { 0 } else { bytes.max(LEAST_BYTES) };
        OutputLimit {
            hard_bytes: raised(limit.hard_bytes),
            soft_bytes: raised(limit.soft_bytes),
            ..limit
        }
    }
}

impl OutputLimit {
    fn parse(hard: &[u8], soft: &[u8], seconds: &[u8]) -> Option<Self> {
        Some(OutputLimit {
            hard_bytes: parse_memory(hard)?.try_into().ok()?,
            soft_bytes: parse_memory(soft)?.try_into().ok()?,
            soft_seconds: parse_i64(seconds)?.try_into().ok()?,
        })
    }
}

/// Groups of `class hard soft seconds`. A class that is not named keeps its limit.
pub struct ClassLimits;

impl Format<OutputLimits> for ClassLimits {
    const IS_LIST: bool = true;

    fn parse(&self, text: &[u8], setting: &mut OutputLimits) -> Result<(), ValueError> {
        let words: Vec<_> = list_words(text).collect();
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err(ValueError::OutputLimitCount);
        };
        let mut limits = *setting;
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => return Err(ValueError::OutputLimitClass),
            };
            *limit = OutputLimit::parse(hard, soft, seconds).ok_or(ValueError::OutputLimitValue)?;
        }
        *setting = limits;
        Ok(())
    }

    fn print(&self, setting: &OutputLimits) -> String {
        [("normal", setting.normal), ("slave", setting.replica), ("pubsub", setting.pubsub)]
            .map(|(class, limit)| {
                format!("{class} {} {} {}", limit.hard_bytes, limit.soft_bytes, limit.soft_seconds)
            })
            .join(" ")
    }
}
