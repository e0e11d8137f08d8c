//! The pages that hold no block. They stay resident for a while, because memory that has gone back
//! to the system costs page faults when it is next used.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::page::{Page, PageList, PageSize};

/// With more than this lying idle in pages of one size, those of the other size grow at their cost.
const BORNE_IDLE_BYTES: usize = 1 << 20;

static POOLS: [Mutex<Pool>; 2] = [const { Mutex::new(Pool::EMPTY) }; 2];
static ACTIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static IDLE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Pool {
    /// Still resident.
    idle: PageList,
    idle_count: usize,
    /// The lowest `idle_count` since the last release, so nobody has needed that many pages.
    unused_count: usize,
    released: PageList,
    has_region: bool,
}

impl Pool {
    const EMPTY: Pool = Pool {
        idle: PageList::EMPTY,
        idle_count: 0,
        unused_count: 0,
        released: PageList::EMPTY,
        has_region: false,
    };

    fn lock(size: PageSize) -> MutexGuard<'static, Pool> {
        POOLS[usize::from(size == PageSize::Large)].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_idle(&mut self) -> Option<&'static Page> {
        let page = self.idle.pop()?;
        self.idle_count -= 1;
        self.unused_count = self.unused_count.min(self.idle_count);
        IDLE_BYTES.fetch_sub(page.extent_bytes.load(Relaxed) as usize, Relaxed);
        Some(page)
    }

    fn take_released(&mut self, size: PageSize) -> Option<&'static Page> {
        self.released.pop().or_else(|| {
            // Huge pages would swell a small server, and the unused ends of large pages.
            let is_huge = std::mem::replace(&mut self.has_region, true) && size == PageSize::Small;
            Page::map_region(size, is_huge)?.for_each(|page| self.released.push(page));
            self.released.pop()
        })
    }
}

/// The memory of the pages that hold blocks.
pub fn active_bytes() -> usize {
    ACTIVE_BYTES.load(Relaxed)
}

/// The memory of the empty pages that have yet to go back to the system.
#[inline]
pub fn idle_bytes() -> usize {
    IDLE_BYTES.load(Relaxed)
}

/// An empty page, of which the caller will use the first `extent_bytes`.
pub(super) fn take(size: PageSize, extent_bytes: usize) -> Option<&'static Page> {
    let idle = Pool::lock(size).take_idle();
    let page = idle.or_else(|| {
        let other = if size == PageSize::Small { PageSize::Large } else { PageSize::Small };
        if Pool::lock(other).idle_count * other.bytes() > BORNE_IDLE_BYTES {
            release(other, size.bytes().div_ceil(other.bytes()));
        }
        Pool::lock(size).take_released(size)
    })?;
    // SAFETY: it has just left the pool.
    unsafe { page.set_extent(extent_bytes) };
    ACTIVE_BYTES.fetch_add(extent_bytes, Relaxed);
    Some(page)
}

/// # Safety
/// `page` came from [`take`] for this size, holds no block, and is in no list.
pub(super) unsafe fn give_back(size: PageSize, page: &'static Page) {
    let extent_bytes = page.extent_bytes.load(Relaxed) as usize;
    ACTIVE_BYTES.fetch_sub(extent_bytes, Relaxed);
    IDLE_BYTES.fetch_add(extent_bytes, Relaxed);
    let mut pool = Pool::lock(size);
    pool.idle.push(page);
    pool.idle_count += 1;
}

/// Gives the system as many pages as have lain idle ever since the last call.
pub fn release_unused() {
    for size in [PageSize::Small, PageSize::Large] {
        let count = Pool::lock(size).unused_count;
        release(size, count);
        let mut pool = Pool::lock(size);
        pool.unused_count = pool.idle_count;
    }
}

/// Gives the system idle pages until `kept_bytes` are left, but few enough to be quick.
pub fn release_down_to(kept_bytes: usize) {
    const MOST_BYTES: usize = 1 << 20;
    for size in [PageSize::Small, PageSize::Large] {
        release(size, idle_bytes().saturating_sub(kept_bytes).min(MOST_BYTES) / size.bytes());
    }
}

/// Gives the system all idle pages.
pub fn release_all() {
    for size in [PageSize::Small, PageSize::Large] {
        let count = Pool::lock(size).idle_count;
        release(size, count);
    }
}

/// Holds no lock during a system call.
fn release(size: PageSize, count: usize) {
    for _ in 0..count {
        let Some(page) = Pool::lock(size).take_idle() else { return };
        // SAFETY: it has just left the pool.
        unsafe { page.set_extent(0) };
        Pool::lock(size).released.push(page);
    }
}
