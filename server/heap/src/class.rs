//! The pages of one block size.
//!
//! New blocks come from the fullest pages. So a walk that reallocates every block in a sparse page
//! leaves each page either full or empty, and needs no plan of which pages are to go.
//!
//! All shards and databases share these pages, because a partly filled page of every size on each
//! shard would outweigh a small limit.

#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::page::{Page, PageList, PageSize};
use super::pool;
use super::size::{CLASS_COUNT, FINE_MAX_BYTES, block_bytes};

/// Pages with room are listed by how many eighths of them are in use.
const GRADE_COUNT: usize = 8;

static CLASSES: [Mutex<Class>; CLASS_COUNT] = {
    let mut classes = [const { Mutex::new(Class::new(0, 8)) }; CLASS_COUNT];
    let (mut number, mut bytes) = (0, 0);
    while number < CLASS_COUNT {
        bytes = block_bytes(bytes + 1);
        classes[number] = Mutex::new(Class::new(number, bytes));
        number += 1;
    }
    classes
};
/// For each class, a page with fewer blocks in use than this is worth emptying.
static SPARSE_BELOW: [AtomicU16; CLASS_COUNT] = [const { AtomicU16::new(0) }; _];
static RECLAIMABLE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The memory that would be freed if the blocks of each size lay in as few pages as can be.
#[inline]
pub fn reclaimable_bytes() -> usize {
    RECLAIMABLE_BYTES.load(Relaxed)
}

/// The memory of all free blocks in pages that are in use. This takes every class's lock in turn.
pub fn slack_bytes() -> usize {
    (0..CLASS_COUNT).map(Class::lock).map(|class| class.free_count * class.block_bytes).sum()
}

/// Whether moving the block at `address` would help to empty a page.
#[inline(always)]
pub(super) fn is_in_sparse_page(address: usize) -> bool {
    Page::of(address).is_some_and(|page| {
        let sparse_below = SPARSE_BELOW[usize::from(page.class.load(Relaxed))].load(Relaxed);
        page.live_count.load(Relaxed) < sparse_below && !page.is_current.load(Relaxed)
    })
}

#[repr(align(64))]
pub(super) struct Class {
    number: usize,
    block_bytes: usize,
    page_size: PageSize,
    /// The blocks in a page.
    capacity: usize,
    /// Turns a count of blocks into a grade, in units of 2⁻¹⁶, without a division.
    grade_factor: usize,
    /// It has room. Full pages are in no list.
    current: Option<&'static Page>,
    graded: [PageList; GRADE_COUNT],
    page_count: usize,
    free_count: usize,
    /// How many whole pages `free_count` came to, when that was last published.
    reclaimable_count: usize,
}

impl Class {
    const fn new(number: usize, block_bytes: usize) -> Class {
        let fills_small = PageSize::Small.bytes().is_multiple_of(block_bytes);
        let is_small = block_bytes <= FINE_MAX_BYTES || fills_small;
        let page_size = if is_small { PageSize::Small } else { PageSize::Large };
        let capacity = page_size.bytes() / block_bytes;
        Class {
            number,
            block_bytes,
            page_size,
            capacity,
            grade_factor: (GRADE_COUNT << 16) / capacity,
            current: None,
            graded: [PageList::EMPTY; GRADE_COUNT],
            page_count: 0,
            free_count: 0,
            reclaimable_count: 0,
        }
    }

    fn lock(number: usize) -> MutexGuard<'static, Class> {
        CLASSES[number].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands `count` blocks to `take`, or fewer if the system has no more memory.
    pub fn allocate(number: usize, count: usize, take: impl FnMut(NonNull<u8>)) {
        let mut class = Class::lock(number);
        (0..count).map_while(|_| class.allocate_block()).for_each(take);
        class.publish();
    }

    /// # Safety
    /// Each block came from this class, and is not used again.
    pub unsafe fn free(number: usize, blocks: impl Iterator<Item = NonNull<u8>>) {
        let mut class = Class::lock(number);
        // SAFETY: the contract.
        blocks.for_each(|block| unsafe { class.free_block(block) });
        class.publish();
    }

    #[inline]
    fn allocate_block(&mut self) -> Option<NonNull<u8>> {
        let page = self.current.or_else(|| self.choose_page())?;
        let block = match NonNull::new(page.freed.load(Relaxed)) {
            Some(block) => {
                // SAFETY: a freed block holds the address of the next.
                page.freed.store(unsafe { block.cast().read() }, Relaxed);
                block
            }
            None => {
                let offset = page.untouched.load(Relaxed);
                page.untouched.store(offset + self.block_bytes as u32, Relaxed);
                NonNull::new(ptr::with_exposed_provenance_mut(page.start() + offset as usize))?
            }
        };
        let live_count = page.live_count.load(Relaxed) + 1;
        page.live_count.store(live_count, Relaxed);
        self.free_count -= 1;
        if usize::from(live_count) == self.capacity {
            page.is_current.store(false, Relaxed);
            self.current = None;
        }
        Some(block)
    }

    fn choose_page(&mut self) -> Option<&'static Page> {
        let fullest = self.graded.iter_mut().rev().find_map(PageList::pop);
        self.current = fullest.or_else(|| self.open_page());
        self.current.inspect(|page| page.is_current.store(true, Relaxed))
    }

    fn open_page(&mut self) -> Option<&'static Page> {
        let page = pool::take(self.page_size, self.extent_bytes())?;
        page.freed.store(ptr::null_mut(), Relaxed);
        page.untouched.store(0, Relaxed);
        page.class.store(self.number as u8, Relaxed);
        self.page_count += 1;
        self.free_count += self.capacity;
        Some(page)
    }

    /// # Safety
    /// `block` came from this class, and is not used again.
    #[inline]
    unsafe fn free_block(&mut self, block: NonNull<u8>) {
        let Some(page) = Page::of(block.addr().get()) else { return };
        // SAFETY: the block is ours again, and is large and aligned enough for an address.
        unsafe { block.cast().write(page.freed.load(Relaxed)) };
        page.freed.store(block.as_ptr(), Relaxed);
        let old_count = usize::from(page.live_count.load(Relaxed));
        let live_count = old_count - 1;
        page.live_count.store(live_count as u16, Relaxed);
        self.free_count += 1;

        if !page.is_current.load(Relaxed) {
            let (old, new) = (self.grade(old_count), self.grade(live_count));
            if old != new {
                old.inspect(|&grade| self.graded[grade].remove(page));
                new.inspect(|&grade| self.graded[grade].push(page));
            }
        } else if live_count == 0 {
            page.is_current.store(false, Relaxed);
            self.current = None;
        }
        if live_count == 0 {
            self.page_count -= 1;
            self.free_count -= self.capacity;
            // SAFETY: the page is empty, and has left its list or the place of the current one.
            unsafe { pool::give_back(self.page_size, page) };
        }
    }

    /// The list for a page that is neither full nor empty.
    #[inline]
    fn grade(&self, live_count: usize) -> Option<usize> {
        (1..self.capacity).contains(&live_count).then_some((live_count * self.grade_factor) >> 16)
    }

    /// The end of a large page, where no block fits, is kept out of memory.
    fn extent_bytes(&self) -> usize {
        match self.page_size {
            PageSize::Small => PageSize::Small.bytes(),
            PageSize::Large => self.capacity * self.block_bytes,
        }
    }

    #[inline]
    fn publish(&mut self) {
        let least = self.reclaimable_count * self.capacity;
        if (least..least + self.capacity).contains(&self.free_count) {
            return;
        }
        let count = self.free_count / self.capacity;
        let change = count.wrapping_sub(std::mem::replace(&mut self.reclaimable_count, count));
        RECLAIMABLE_BYTES.fetch_add(change.wrapping_mul(self.extent_bytes()), Relaxed);
        // Nearly full pages are left alone, unless the average page is nearly full too.
        let sparse_below = match count {
            0 => 0,
            _ => {
                let least_free = (self.free_count / self.page_count).min(self.capacity / 8);
                self.capacity + 1 - least_free.max(1)
            }
        };
        SPARSE_BELOW[self.number].store(sparse_below as u16, Relaxed);
    }
}
