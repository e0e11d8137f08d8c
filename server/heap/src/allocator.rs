//! The global allocator, which sends data to the pages and all else to a general allocator.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{self, NonNull};

use super::cache;
use super::page::is_paged;
use super::size::{BLOCK_MAX_BYTES, block_bytes};

/// The allocator for whatever is not data.
pub trait Host: GlobalAlloc {
    /// Hears of the blocks that come from pages, so that it can keep one total. It must neither
    /// allocate nor unwind.
    fn count_paged(&self, change_bytes: isize);
}

pub struct Allocator<H>(pub H);

impl<H: Host> Allocator<H> {
    #[inline(always)]
    fn allocate_paged(&self, layout: Layout) -> Option<*mut u8> {
        let bytes = block_bytes(layout.size());
        // A block lies at a multiple of its size from the start of its page.
        let fits = bytes <= BLOCK_MAX_BYTES && bytes & (layout.align() - 1) == 0;
        let block = fits.then(|| cache::allocate(bytes))??;
        self.0.count_paged(bytes as isize);
        Some(block.as_ptr())
    }

    #[inline(always)]
    fn allocate_data(&self, layout: Layout) -> Option<*mut u8> {
        cache::is_in_data_scope().then(|| self.allocate_paged(layout))?
    }
}

// SAFETY: a block comes from a page or from the host, with the layout's size and alignment, and
// its address tells which of them it goes back to. Nothing here allocates or unwinds.
unsafe impl<H: Host> GlobalAlloc for Allocator<H> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the host's.
        self.allocate_data(layout).unwrap_or_else(|| unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a new block has the layout's size, and the caller's contract is the host's.
        unsafe {
            let block = self.allocate_data(layout).inspect(|new| new.write_bytes(0, layout.size()));
            block.unwrap_or_else(|| self.0.alloc_zeroed(layout))
        }
    }

    /// Data stays data, whatever the scope.
    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: by the caller's contract the new layout is valid, and `block` is live with the
        // old one. The new block is another, and both have the bytes that are copied.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(new_size, layout.align());
            let new = if !is_paged(block.addr()) {
                match self.allocate_data(new_layout) {
                    Some(new) => new,
                    None => return self.0.realloc(block, layout, new_size),
                }
            } else if block_bytes(new_size) == block_bytes(layout.size()) {
                return block;
            } else {
                self.allocate_paged(new_layout).unwrap_or_else(|| self.0.alloc(new_layout))
            };
            if !new.is_null() {
                ptr::copy_nonoverlapping(block, new, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            new
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got `block` from this allocator with this layout, so it is not null.
        unsafe {
            if !is_paged(block.addr()) {
                return self.0.dealloc(block, layout);
            }
            let bytes = block_bytes(layout.size());
            self.0.count_paged(-(bytes as isize));
            cache::free(NonNull::new_unchecked(block), bytes);
        }
    }
}
