//! What each thread keeps to itself: whether it is allocating data, and a few free blocks, which
//! spare it the lock of their class.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::iter;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::class::Class;
use super::size::{CLASS_COUNT, class_of};

/// Larger blocks take longer to fill than a lock does.
const CACHED_MAX_BYTES: usize = 16 * 1024;
/// The most that a thread keeps. Each block counts as [`BLOCK_WEIGHT`] bytes more than it has,
/// which also bounds the time that a flush takes.
const WEIGHT_MAX: usize = 256 * 1024;
const BLOCK_WEIGHT: usize = 128;
const REFILL_WEIGHT: usize = 4096;

type Link = Option<NonNull<u8>>;

struct Local {
    is_data: Cell<bool>,
    /// The largest block that it keeps, or zero.
    cached_max_bytes: Cell<usize>,
    weight: Cell<usize>,
    /// For each class, a free block that holds the address of the next.
    blocks: [Cell<Link>; CLASS_COUNT],
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            is_data: Cell::new(false),
            cached_max_bytes: Cell::new(0),
            weight: Cell::new(0),
            blocks: [const { Cell::new(None) }; _],
        }
    };
}

impl Local {
    #[inline(always)]
    fn pop(&self, class: usize) -> Link {
        let block = self.blocks[class].get()?;
        // SAFETY: a cached block holds the address of the next.
        self.blocks[class].set(unsafe { block.cast().read() });
        Some(block)
    }

    /// # Safety
    /// `block` is a free block of `class`, with this size.
    #[inline(always)]
    unsafe fn push(&self, class: usize, block: NonNull<u8>, block_bytes: usize) {
        // SAFETY: the block is free, and is large and aligned enough for an address.
        unsafe { block.cast().write(self.blocks[class].replace(Some(block))) };
        self.weight.set(self.weight.get() + block_bytes + BLOCK_WEIGHT);
    }

    #[inline(never)]
    fn refill(&self, class: usize, block_bytes: usize) -> Link {
        let is_cached = block_bytes <= self.cached_max_bytes.get();
        let spare_count = if is_cached { REFILL_WEIGHT / (block_bytes + BLOCK_WEIGHT) } else { 0 };
        let mut last = None;
        Class::allocate(class, 1 + spare_count, |block| {
            if let Some(spare) = last.replace(block) {
                // SAFETY: the class has just handed it out.
                unsafe { self.push(class, spare, block_bytes) };
            }
        });
        last
    }

    #[cold]
    fn flush(&self) {
        /// Other threads wait for the lock no longer than this many blocks take.
        const BATCH_LEN: usize = 64;
        if self.weight.replace(0) == 0 {
            return;
        }
        for class in 0..CLASS_COUNT {
            while self.blocks[class].get().is_some() {
                // SAFETY: the cached blocks are free, and of their list's class.
                unsafe { Class::free(class, iter::from_fn(|| self.pop(class)).take(BATCH_LEN)) };
            }
        }
    }
}

#[inline(always)]
pub(super) fn is_in_data_scope() -> bool {
    LOCAL.with(|local| local.is_data.get())
}

/// `block_bytes` is the size of a class.
#[inline(always)]
pub(super) fn allocate(block_bytes: usize) -> Link {
    let class = class_of(block_bytes);
    LOCAL.with(|local| match local.pop(class) {
        Some(block) => {
            local.weight.set(local.weight.get() - block_bytes - BLOCK_WEIGHT);
            Some(block)
        }
        None => local.refill(class, block_bytes),
    })
}

/// # Safety
/// `block` came from [`allocate`] with this size, on any thread, and is not used again.
#[inline(always)]
pub(super) unsafe fn free(block: NonNull<u8>, block_bytes: usize) {
    let class = class_of(block_bytes);
    // SAFETY: the contract.
    LOCAL.with(|local| unsafe {
        if block_bytes > local.cached_max_bytes.get() {
            return Class::free(class, iter::once(block));
        }
        local.push(class, block, block_bytes);
        if local.weight.get() > WEIGHT_MAX {
            local.flush();
        }
    })
}

/// Says whether this thread is to keep free blocks, and returns whether it did. A kept block holds
/// its page in memory, so such a thread calls [`flush_thread_cache`] when pages are to be freed.
pub fn use_thread_cache(is_used: bool) -> bool {
    flush_thread_cache();
    let max_bytes = if is_used { CACHED_MAX_BYTES } else { 0 };
    LOCAL.with(|local| local.cached_max_bytes.replace(max_bytes) > 0)
}

pub fn flush_thread_cache() {
    LOCAL.with(Local::flush);
}

/// While this lives, what its thread allocates is data. Nothing else should be allocated
/// meanwhile, since no [`super::Mover`] would reach it.
pub struct DataScope {
    was_data: bool,
    thread_bound: PhantomData<*const ()>,
}

impl DataScope {
    #[inline(always)]
    pub fn enter() -> DataScope {
        let was_data = LOCAL.with(|local| local.is_data.replace(true));
        DataScope { was_data, thread_bound: PhantomData }
    }
}

impl Drop for DataScope {
    #[inline(always)]
    fn drop(&mut self) {
        LOCAL.with(|local| local.is_data.set(self.was_data));
    }
}
