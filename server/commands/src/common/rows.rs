//! What most rows of the command table are made of.

use crate::prelude::*;

// The usual ways in which a command uses a key. ACL checks them, and `COMMAND` shows them.
pub const READ: KeyFlags = KeyFlags::RO.union(KeyFlags::ACCESS);
pub const INSERT: KeyFlags = KeyFlags::RW.union(KeyFlags::INSERT);
pub const UPDATE: KeyFlags = KeyFlags::RW.union(KeyFlags::UPDATE);
pub const DELETE: KeyFlags = KeyFlags::RW.union(KeyFlags::DELETE);
pub const OVERWRITE: KeyFlags = KeyFlags::OW.union(KeyFlags::UPDATE);
pub const READ_AND_UPDATE: KeyFlags = UPDATE.union(KeyFlags::ACCESS);
pub const READ_AND_DELETE: KeyFlags = DELETE.union(KeyFlags::ACCESS);

/// The row of a command that returns data from the key in its first argument.
pub fn reader(name: &'static str, arity: i32, handler: Handler) -> Row {
    Row::new(name, arity, handler).flags(Flags::READONLY).keys(KeySpec::at(1, READ))
}

/// The row of a command that returns only a fact about the key in its first argument, such as a
/// length, and does so in constant time.
pub fn fact_reader(name: &'static str, arity: i32, handler: Handler) -> Row {
    Row::new(name, arity, handler)
        .flags(Flags::READONLY | Flags::FAST)
        .keys(KeySpec::at(1, KeyFlags::RO))
}

/// The row of a command that writes to the key in its first argument.
pub fn writer(name: &'static str, arity: i32, handler: Handler, key_use: KeyFlags) -> Row {
    Row::new(name, arity, handler).flags(Flags::WRITE).keys(KeySpec::at(1, key_use))
}
