//! The sizes that blocks come in.

/// Larger allocations are left to the general allocator.
pub(super) const BLOCK_MAX_BYTES: usize = 256 * 1024;
/// Up to here sizes step by 8 bytes or by at most 3%. Above, they step by 3% to 6%, because each
/// size in use has a page that is partly empty, and those pages are larger.
pub(super) const FINE_MAX_BYTES: usize = 2048;
pub(super) const CLASS_COUNT: usize = class_of(BLOCK_MAX_BYTES) + 1;

const FINE_CLASS_COUNT: usize = 128;
const SYSTEM_PAGE_BYTES: usize = 4096;
/// The two reference counts in front of whatever an `Arc` holds.
const ARC_HEADER_BYTES: usize = 2 * size_of::<usize>();

/// The logarithm of the step between sizes, around `last + 1` bytes.
#[inline(always)]
const fn step_bits(last: usize) -> u32 {
    if last < FINE_MAX_BYTES { (last | 256).ilog2() - 5 } else { last.ilog2() - 4 }
}

/// The number of the smallest size that holds `bytes`, which is not zero.
#[inline(always)]
pub(super) const fn class_of(bytes: usize) -> usize {
    let last = bytes - 1;
    if last < 512 {
        return last / 8;
    }
    let step_bits = step_bits(last) as usize;
    let first = if last < FINE_MAX_BYTES {
        (step_bits - 3) * 32
    } else {
        FINE_CLASS_COUNT + step_bits * 16 - 8 * 16
    };
    first + (last >> step_bits)
}

/// The memory that an allocation of `bytes` takes.
#[inline(always)]
pub const fn block_bytes(bytes: usize) -> usize {
    if bytes <= 512 {
        (bytes + 7) & !7
    } else if bytes <= BLOCK_MAX_BYTES {
        ((bytes - 1) | ((1 << step_bits(bytes - 1)) - 1)) + 1
    } else {
        bytes.next_multiple_of(SYSTEM_PAGE_BYTES)
    }
}

/// The size of a block for `bytes` that are likely to grow, with up to an eighth to spare.
#[inline]
pub fn roomy_bytes(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(8))
}

#[inline]
pub fn vec_bytes<T>(vec: &Vec<T>) -> usize {
    block_bytes(vec.capacity() * size_of::<T>())
}

/// The memory that an `Arc<T>` takes, without what the `T` holds.
#[inline]
pub const fn arc_bytes<T>() -> usize {
    shared_bytes(size_of::<T>())
}

/// The memory that an `Arc<[u8]>` of this length takes.
#[inline]
pub const fn shared_bytes(len: usize) -> usize {
    block_bytes(ARC_HEADER_BYTES + len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_consecutive_and_close_together() {
        for bytes in 1..BLOCK_MAX_BYTES {
            let is_last_of_class = block_bytes(bytes) == bytes;
            assert_eq!(class_of(bytes + 1), class_of(bytes) + usize::from(is_last_of_class));
            assert!(block_bytes(bytes) - bytes < (bytes / 16 + 1).max(8), "{bytes}");
            assert_eq!(block_bytes(roomy_bytes(bytes)), roomy_bytes(bytes));
        }
    }
}
