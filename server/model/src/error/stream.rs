//! The errors of streams and their consumer groups.

use super::Quoted;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StreamError {
    #[error("ERR Invalid stream ID specified as stream command argument")]
    InvalidId,
    #[error("ERR invalid {0} ID for the interval")]
    IntervalEnd(&'static str),
    #[error("ERR The ID specified in XADD must be greater than 0-0")]
    ZeroId,
    #[error("ERR The ID specified in XADD is equal or smaller than the target stream top item")]
    IdTooSmall,
    #[error("ERR The stream has exhausted the last possible ID, unable to add more items")]
    IdsExhausted,
    #[error("ERR Elements are too large to be stored")]
    EntryTooLarge,
    #[error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")]
    IdempotenceTwice,
    #[error("ERR syntax error, {option} requires a non-empty {what} ID")]
    EmptyInOption { option: &'static str, what: &'static str },
    #[error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")]
    IdempotenceWithId,
    #[error("ERR {0} ID must be non-empty")]
    EmptyName(&'static str),
    #[error("ERR No such message in stream")]
    NoSuchEntry,
    #[error("ERR IID already exists for this producer with a different stream ID")]
    IidTaken,
    #[error("ERR At least one parameter must be specified")]
    NoSetting,
    #[error("ERR {0} specified multiple times")]
    SettingTwice(&'static str),
    #[error("ERR {name} must be between {least} and {most} {unit}")]
    SettingRange { name: &'static str, least: usize, most: usize, unit: &'static str },

    #[error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")]
    TwoThresholds,
    #[error("ERR The {0} argument must be >= 0.")]
    Negative(&'static str),
    #[error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")]
    LimitWithoutThreshold,
    #[error("ERR syntax error, LIMIT cannot be used without the special ~ option")]
    LimitWithExactTrim,
    #[error("ERR syntax error, XTRIM must be called with a trimming strategy")]
    NoThreshold,
    #[error("ERR Number of IDs must be a positive integer")]
    IdCount,
    #[error("ERR The `numids` parameter must match the number of arguments")]
    TooFewIds,

    #[error("ERR entries_added must be positive")]
    AddedCountNegative,
    #[error("ERR The entries_added specified in XSETID is smaller than the target stream length")]
    AddedCountTooSmall,
    #[error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")]
    BelowGivenDeletedId,
    #[error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")]
    BelowDeletedId,
    #[error("ERR The ID specified in XSETID is smaller than the target stream top item")]
    BelowLastEntry,

    #[error(
        "ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be \
         specified."
    )]
    UnbalancedRead,
    #[error(
        "ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be \
         specified."
    )]
    UnbalancedGroupRead,
    #[error("ERR The {0} option is only supported by XREADGROUP. You called XREAD instead.")]
    OptionNeedsGroup(&'static str),
    #[error(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
         <consumer> option."
    )]
    IdNeedsGroup,
    #[error(
        "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history \
         of this consumer by specifying a proper ID, or use the > ID to get new messages. The {0} \
         ID would just return an empty result set."
    )]
    IdMeaninglessInGroup(char),
    #[error("ERR Missing GROUP option for XREADGROUP")]
    GroupOptionMissing,
    #[error("ERR min-idle-time is not an integer or out of range")]
    IdleNotInteger,
    #[error("ERR min-idle-time must be a positive integer")]
    IdleNegative,

    #[error("NOGROUP No such key '{key}' or consumer group '{group}'")]
    NoKeyOrGroup { key: Quoted, group: Quoted },
    #[error(
        "NOGROUP No such key '{key}' or consumer group '{group}' in XREADGROUP with GROUP option"
    )]
    NoGroupToRead { key: Quoted, group: Quoted },
    #[error("NOGROUP No such consumer group '{group}' for key name '{key}'")]
    NoGroup { key: Quoted, group: Quoted },
    #[error("BUSYGROUP Consumer Group name already exists")]
    GroupExists,
    #[error(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want \
         to use the MKSTREAM option to create an empty stream automatically."
    )]
    GroupNeedsKey,
    #[error("ERR value for ENTRIESREAD must be positive or -1")]
    ReadCountNegative,

    #[error("ERR Invalid min-idle-time argument for {0}")]
    ClaimIdle(&'static str),
    #[error("ERR Invalid {0} option argument for XCLAIM")]
    ClaimOptionValue(&'static str),
    #[error("ERR Unrecognized XCLAIM option '{0}'")]
    ClaimOption(Quoted),
    #[error("ERR COUNT must be > 0")]
    ClaimCount,
    #[error("ERR mode must be SILENT, FAIL, or FATAL")]
    ReleaseMode,
    #[error("ERR numids must be a positive integer")]
    ReleaseIdCount,
    #[error("ERR number of IDs doesn't match numids")]
    ReleaseTooFewIds,
    #[error("ERR Invalid RETRYCOUNT value, must be >= 0")]
    RetryCount,
    #[error("ERR Unrecognized XNACK option '{0}'")]
    ReleaseOption(Quoted),
    #[error("ERR syntax error, expected IDS keyword")]
    ReleaseWithoutIds,
}

impl StreamError {
    pub fn no_key_or_group(key: &[u8], group: &[u8]) -> Self {
        StreamError::NoKeyOrGroup { key: Quoted::whole(key), group: Quoted::whole(group) }
    }

    pub fn no_group_to_read(key: &[u8], group: &[u8]) -> Self {
        StreamError::NoGroupToRead { key: Quoted::whole(key), group: Quoted::whole(group) }
    }

    pub fn no_group(key: &[u8], group: &[u8]) -> Self {
        StreamError::NoGroup { key: Quoted::whole(key), group: Quoted::whole(group) }
    }
}
