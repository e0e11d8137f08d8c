//! A place in the one order of all that happens.

/// Positions compare field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub round: u64,
    /// The command's place in its round.
    pub index: u32,
    /// Numbers the pieces of a split command or a transaction from 1. The reply is piece 0.
    pub piece: u32,
    /// Orders the messages and effects of one piece.
    pub serial: u32,
}

impl Position {
    /// Set in the index of a command that runs in its round's tail, after all the others.
    pub const TAIL: u32 = 1 << 31;
    /// The piece in which blocked clients are served, after the command that woke them.
    pub const WAITERS: u32 = u32::MAX;
}
