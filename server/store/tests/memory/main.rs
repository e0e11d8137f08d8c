//! The store on its own allocator: what values take, and how pages are emptied.

#![allow(unsafe_code)]

mod pages;
mod sizes;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rondo_store::heap::{Allocator, Host};

#[global_allocator]
static ALLOCATOR: Allocator<Counting> = Allocator(Counting);

thread_local! {
    static PAGED_BYTES: Cell<isize> = const { Cell::new(0) };
    static FREED_BYTES: Cell<usize> = const { Cell::new(0) };
    static HOST_BYTES: Cell<isize> = const { Cell::new(0) };
}

/// What this thread has allocated in pages, less what it has freed there.
fn paged_bytes() -> isize {
    PAGED_BYTES.get()
}

/// The same, in pages or not.
fn allocated_bytes() -> isize {
    PAGED_BYTES.get() + HOST_BYTES.get()
}

/// All that this thread has ever freed in pages.
fn freed_bytes() -> usize {
    FREED_BYTES.get()
}

/// All threads share the pages, so the tests take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HOST_BYTES.set(HOST_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HOST_BYTES.set(HOST_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(block, layout) }
    }
}

impl Host for Counting {
    fn count_paged(&self, change_bytes: isize) {
        PAGED_BYTES.set(PAGED_BYTES.get() + change_bytes);
        FREED_BYTES.set(FREED_BYTES.get() + change_bytes.min(0).unsigned_abs());
    }
}
