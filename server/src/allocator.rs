//! The store's pages for data and mimalloc for all else, with a count of the bytes in use.
//!
//! Each thread counts in a cache line of its own, with plain loads and stores, and a reader adds
//! the lines up. A thread that frees what another allocated goes below zero; the sum is right.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use crossbeam::utils::CachePadded;
use libmimalloc_sys as mi;
use rondo_config::MAX_SHARDS;
use rondo_store::heap::{Allocator, Host};

const OWNED_COUNTERS: usize = MAX_SHARDS + 64;
const UNCLAIMED: usize = usize::MAX;
/// Up to here mimalloc's size classes step by 16 bytes, and need no call to be known.
const EVEN_CLASS_BYTES: usize = 128;

static COUNTERS: [CachePadded<AtomicIsize>; OWNED_COUNTERS] =
    [const { CachePadded::new(AtomicIsize::new(0)) }; OWNED_COUNTERS];
/// For the threads that come after all others are claimed.
static SHARED_COUNTER: AtomicIsize = AtomicIsize::new(0);
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static COUNTER_INDEX: Cell<usize> = const { Cell::new(UNCLAIMED) };
}

pub fn allocated_bytes() -> usize {
    let owned = COUNTERS.iter().take(THREAD_COUNT.load(Relaxed));
    let sum: isize = owned.map(|counter| counter.load(Relaxed)).sum();
    (sum + SHARED_COUNTER.load(Relaxed)).max(0) as usize
}

/// Gives the memory that this thread has freed back to the system.
pub fn collect() {
    // SAFETY: it has no preconditions.
    unsafe { mi::mi_collect(true) }
}

/// As `INFO` shows it.
pub fn name() -> String {
    // SAFETY: it has no preconditions.
    let version = unsafe { mi::mi_version() };
    format!("mimalloc-{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

#[inline]
fn count(change_bytes: isize) {
    match COUNTERS.get(COUNTER_INDEX.get()) {
        Some(counter) => counter.store(counter.load(Relaxed) + change_bytes, Relaxed),
        None => count_shared(change_bytes),
    }
}

#[cold]
fn count_shared(change_bytes: isize) {
    if COUNTER_INDEX.get() == UNCLAIMED {
        COUNTER_INDEX.set(THREAD_COUNT.fetch_add(1, Relaxed));
    }
    SHARED_COUNTER.fetch_add(change_bytes, Relaxed);
}

#[inline]
fn block_bytes(size: usize) -> isize {
    if size <= EVEN_CLASS_BYTES {
        size.next_multiple_of(16) as isize
    } else {
        // SAFETY: it has no preconditions.
        unsafe { mi::mi_good_size(size) as isize }
    }
}

#[inline]
fn counted(block: *mut std::ffi::c_void, change_bytes: isize) -> *mut u8 {
    if !block.is_null() {
        count(change_bytes);
    }
    block.cast()
}

pub type Global = Allocator<Counting>;
pub const GLOBAL: Global = Allocator(Counting);

pub struct Counting;

impl Host for Counting {
    #[inline]
    fn count_paged(&self, change_bytes: isize) {
        count(change_bytes);
    }
}

// SAFETY: every block comes from mimalloc with the layout's size and alignment, and goes back to
// it. Counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: every block is aligned to a word, and a layout's alignment is a power of two.
        let block = unsafe {
            if layout.align() <= size_of::<usize>() {
                mi::mi_malloc(layout.size())
            } else {
                mi::mi_malloc_aligned(layout.size(), layout.align())
            }
        };
        counted(block, block_bytes(layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        let block = unsafe { mi::mi_zalloc_aligned(layout.size(), layout.align()) };
        counted(block, block_bytes(layout.size()))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller got `block` from this allocator.
        let block = unsafe { mi::mi_realloc_aligned(block.cast(), new_size, layout.align()) };
        counted(block, block_bytes(new_size) - block_bytes(layout.size()))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-block_bytes(layout.size()));
        // SAFETY: the caller got `block` from this allocator.
        unsafe { mi::mi_free(block.cast()) }
    }
}
