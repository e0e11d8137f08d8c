//! The errors of sorted sets.

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum SortedSetError {
    #[error("ERR XX and NX options at the same time are not compatible")]
    NewAndExisting,
    #[error("ERR GT, LT, and/or NX options at the same time are not compatible")]
    Comparisons,
    #[error("ERR INCR option supports a single increment-element pair")]
    SeveralIncrements,
    #[error("ERR resulting score is not a number (NaN)")]
    NotANumber,
    #[error("ERR min or max is not a float")]
    ScoreRange,
    #[error("ERR min or max not valid string range item")]
    MemberRange,
    #[error(
        "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
    )]
    LimitByRank,
    #[error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")]
    ScoresByMember,
    #[error("ERR at least 1 input key is needed for '{0}' command")]
    NoInputs(&'static str),
    #[error("ERR weight value is not a float")]
    Weight,
}
