//! Memory for entries. Small blocks are cut from pages in steps of 8 bytes, where a general
//! allocator steps by 16 or more; large blocks come from the global allocator.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// The largest block that lies in a page.
pub const SMALL_MAX: usize = 256;
const STEP: usize = 8;
/// Large blocks are rounded too, so that a value of nearly the same size fits in place.
const LARGE_STEP: usize = 64;
const PAGE_BYTES: usize = 16 * 1024;
const CLASS_COUNT: usize = SMALL_MAX / STEP;
const FIRST_OFFSET: usize = size_of::<Page>().next_multiple_of(STEP);
/// With more free bytes than this, some size has enough of them to spare a page.
pub const COMPACTABLE_BYTES: usize = CLASS_COUNT * 2 * PAGE_BYTES;
/// The bits that an offset in a page has, once divided by the step of 8.
pub const OFFSET_BITS: u32 = (PAGE_BYTES / STEP).ilog2();

/// The size of the block that holds `bytes`.
#[inline]
pub fn block_bytes(bytes: usize) -> usize {
    bytes.next_multiple_of(if bytes <= SMALL_MAX { STEP } else { LARGE_STEP })
}

/// The bytes of all blocks of one size that a page holds.
fn room_bytes(block_bytes: usize) -> usize {
    (PAGE_BYTES - FIRST_OFFSET) / block_bytes * block_bytes
}

/// Memory aligned to 8 bytes. Its owner remembers where it lies in its page, so pages need no
/// alignment of their own.
pub struct Block {
    pub start: NonNull<u8>,
    pub page_offset: u16,
}

/// The head of a page, whose blocks all have one size.
struct Page {
    previous: Option<NonNull<Page>>,
    next: Option<NonNull<Page>>,
    /// The offset of a freed block, which holds that of the next; 0 ends the list.
    freed: u16,
    /// The offset of the first block that was never used.
    untouched: u16,
    live_count: u16,
}

impl Page {
    #[inline]
    fn is_full(&self, block_bytes: usize) -> bool {
        self.freed == 0 && usize::from(self.untouched) + block_bytes > PAGE_BYTES
    }
}

/// Blocks that are not freed before the slab is dropped are leaked.
#[derive(Default)]
pub struct Slab {
    /// For each size, a list of the pages that have room.
    open: [Option<NonNull<Page>>; CLASS_COUNT],
    /// For each size, the room in those pages.
    free_bytes: [usize; CLASS_COUNT],
    /// One empty page, kept so that a count that hovers at a page's boundary allocates nothing.
    spare: Option<NonNull<Page>>,
    heap_bytes: usize,
}

// SAFETY: the slab alone reaches its page heads, and only through `&mut self`.
unsafe impl Send for Slab {}
// SAFETY: as above.
unsafe impl Sync for Slab {}

impl Slab {
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// The bytes of the free blocks in its pages.
    #[inline]
    pub fn slack_bytes(&self) -> usize {
        if self.heap_bytes == 0 { 0 } else { self.free_bytes.iter().sum() }
    }

    /// Closes a sparse page whose blocks fit into the other pages, and lists those that are in use.
    /// The caller moves them all, which frees the page.
    pub fn close_sparse_page(&mut self) -> Option<Vec<NonNull<u8>>> {
        const COMPARED_PAGES: usize = 8;
        let classes = (0..CLASS_COUNT).filter(|&class| self.free_bytes[class] >= 2 * PAGE_BYTES);
        let class = classes.max_by_key(|&class| self.free_bytes[class])?;
        // SAFETY: the pages in a list are live, and each freed block holds the next link. A page
        // that is its own neighbour is unlinked without touching any list.
        unsafe {
            let pages = std::iter::successors(self.open[class], |page| page.as_ref().next);
            let mut page =
                pages.take(COMPARED_PAGES).min_by_key(|page| page.as_ref().live_count)?;
            self.unlink(class, page);
            (page.as_mut().previous, page.as_mut().next) = (Some(page), Some(page));

            let Page { mut freed, untouched, .. } = *page.as_ptr();
            let mut is_free = [false; PAGE_BYTES / STEP];
            while freed != 0 {
                is_free[usize::from(freed) / STEP] = true;
                freed = page.cast::<u8>().add(freed.into()).cast::<u16>().read();
            }
            let offsets = (FIRST_OFFSET..untouched.into()).step_by((class + 1) * STEP);
            let used = offsets.filter(|offset| !is_free[offset / STEP]);
            Some(used.map(|offset| page.cast::<u8>().add(offset)).collect())
        }
    }

    /// A block of [`block_bytes`] for `bytes`, which is not zero.
    #[inline]
    pub fn allocate(&mut self, bytes: usize) -> Block {
        let bytes = block_bytes(bytes);
        if bytes > SMALL_MAX {
            return Block { start: self.allocate_global(bytes), page_offset: 0 };
        }
        let class = bytes / STEP - 1;
        let page = self.open[class].unwrap_or_else(|| self.open_page(class));
        self.free_bytes[class] -= bytes;
        // SAFETY: an open page is live and has room, either a freed block that holds the next
        // link or untouched space, and nothing else refers to its head.
        unsafe {
            let head = &mut *page.as_ptr();
            let page_offset = if head.freed != 0 { head.freed } else { head.untouched };
            let start = page.cast::<u8>().add(page_offset.into());
            if head.freed != 0 {
                head.freed = start.cast::<u16>().read();
            } else {
                head.untouched += bytes as u16;
            }
            head.live_count += 1;
            if head.is_full(bytes) {
                self.unlink(class, page);
            }
            Block { start, page_offset }
        }
    }

    /// # Safety
    /// `block` came from this slab for a size with the same [`block_bytes`], and is not used again.
    #[inline]
    pub unsafe fn free(&mut self, block: Block, bytes: usize) {
        let bytes = block_bytes(bytes);
        // SAFETY: by the contract, a large block is a global allocation of this size, and a small
        // one lies `page_offset` into a live page, which is in its list unless it is full or
        // closed.
        unsafe {
            if bytes > SMALL_MAX {
                return self.free_global(block.start, bytes);
            }
            let class = bytes / STEP - 1;
            let page = block.start.sub(block.page_offset.into()).cast::<Page>();
            if page.as_ref().is_full(bytes) {
                self.link(class, page);
            }
            let head = &mut *page.as_ptr();
            block.start.cast::<u16>().write(head.freed);
            head.freed = block.page_offset;
            head.live_count -= 1;
            self.free_bytes[class] += bytes;
            if head.live_count == 0 {
                self.free_bytes[class] -= room_bytes(bytes);
                self.unlink(class, page);
                if let Some(surplus) = self.spare.replace(page) {
                    self.free_global(surplus.cast(), PAGE_BYTES);
                }
            }
        }
    }

    #[cold]
    fn open_page(&mut self, class: usize) -> NonNull<Page> {
        let page = self.spare.take().unwrap_or_else(|| self.allocate_global(PAGE_BYTES).cast());
        let untouched = FIRST_OFFSET as u16;
        self.free_bytes[class] += room_bytes((class + 1) * STEP);
        // SAFETY: the page is ours, holds no block and is in no list.
        unsafe {
            page.write(Page { previous: None, next: None, freed: 0, untouched, live_count: 0 });
            self.link(class, page);
        }
        page
    }

    /// # Safety
    /// `page` is a live page of this slab, and in no list.
    unsafe fn link(&mut self, class: usize, mut page: NonNull<Page>) {
        let next = self.open[class].replace(page);
        // SAFETY: `page` and the pages in a list are live.
        unsafe {
            (page.as_mut().previous, page.as_mut().next) = (None, next);
            if let Some(mut next) = next {
                next.as_mut().previous = Some(page);
            }
        }
    }

    /// # Safety
    /// `page` is in the list of `class`, or closed.
    unsafe fn unlink(&mut self, class: usize, page: NonNull<Page>) {
        // SAFETY: the pages in a list are live.
        unsafe {
            let Page { previous, next, .. } = *page.as_ptr();
            match previous {
                Some(mut previous) => previous.as_mut().next = next,
                None => self.open[class] = next,
            }
            if let Some(mut next) = next {
                next.as_mut().previous = previous;
            }
        }
    }

    fn allocate_global(&mut self, bytes: usize) -> NonNull<u8> {
        self.heap_bytes += bytes;
        // SAFETY: the size is that of a page or a large block, so not zero.
        let start = unsafe { alloc::alloc(layout(bytes)) };
        NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(layout(bytes)))
    }

    /// # Safety
    /// `start` came from `allocate_global(bytes)`, and is not used again.
    unsafe fn free_global(&mut self, start: NonNull<u8>, bytes: usize) {
        self.heap_bytes -= bytes;
        // SAFETY: the contract.
        unsafe { alloc::dealloc(start.as_ptr(), layout(bytes)) }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.take() {
            // SAFETY: the spare page holds no block.
            unsafe { self.free_global(spare.cast(), PAGE_BYTES) }
        }
    }
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, STEP).expect("a block is far smaller than the address space")
}
