//! Estimates of a handler's work in nanoseconds, to spend its budget on. They need only be right to
//! within a small factor.

use rondo_store::Object;

/// What it takes to do something with one element, apart from its bytes.
pub const COMPARE_NS: usize = 10;
pub const REPLY_NS: usize = 25;
pub const LOOKUP_NS: usize = 60;
pub const BUILD_NS: usize = 200;

/// Copying or searching some bytes.
#[inline]
pub fn of_bytes(byte_count: usize) -> usize {
    byte_count / 4
}

/// Going through `count` elements of a collection that has `len`.
#[inline]
pub fn of_elements(collection: &impl Object, len: usize, count: usize, each_ns: usize) -> usize {
    count.saturating_mul(each_ns + of_bytes(collection.heap_bytes()) / len.max(1))
}

/// Going through all `len` elements of a collection.
#[inline]
pub fn of_whole(collection: &impl Object, len: usize, each_ns: usize) -> usize {
    len * each_ns + of_bytes(collection.heap_bytes())
}
