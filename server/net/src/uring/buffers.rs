//! The provided buffer ring: memory that the kernel picks from when bytes arrive, so that an idle
//! connection needs no receive buffer of its own.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;

pub const GROUP: u16 = 0;
const COUNT: usize = 256;
const BUFFER_BYTES: usize = 16 << 10;
/// Most requests fill only a buffer's first cache line. One line of padding keeps those lines from
/// all falling into the same cache set.
const STRIDE_BYTES: usize = BUFFER_BYTES + 64;
/// The kernel takes buffers in order. Once it has taken this many it starts from the first again,
/// which is still in the cache, and the last are touched only by a poll that brings that much.
const RECYCLED_COUNT: usize = 16;

#[repr(C, align(4096))]
struct RingMemory {
    entries: [BufRingEntry; COUNT],
    buffers: [[u8; STRIDE_BYTES]; COUNT],
}

static RING_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What the process has given to the kernel to receive into.
pub fn receive_buffer_bytes() -> usize {
    RING_COUNT.load(Ordering::Relaxed) * size_of::<RingMemory>()
}

pub struct BufferRing {
    /// Shared with the kernel, so no reference to the whole is ever made.
    memory: NonNull<RingMemory>,
    /// Every buffer is in the ring between polls, so this is also where the kernel takes the next.
    tail: u16,
    /// The buffer in that place. Those that follow it have the next numbers.
    next_id: usize,
}

impl BufferRing {
    /// # Safety
    /// `ring` must defer its work to this thread's calls, and not be entered once this is dropped.
    pub unsafe fn register(ring: &IoUring) -> io::Result<BufferRing> {
        // SAFETY: the layout is not empty. Only the entries are zeroed, so that the pages of a
        // buffer stay untouched until they are needed.
        let memory = unsafe {
            let memory =
                NonNull::new(alloc::alloc(Layout::new::<RingMemory>()).cast::<RingMemory>());
            let memory = memory.ok_or(io::ErrorKind::OutOfMemory)?;
            (&raw mut (*memory.as_ptr()).entries).write_bytes(0, 1);
            memory
        };
        RING_COUNT.fetch_add(1, Ordering::Relaxed);
        let mut buffers = BufferRing { memory, tail: 0, next_id: 0 };
        let entries = memory.as_ptr() as u64;
        // SAFETY: the entries are page-aligned, and by this function's contract the kernel uses
        // them only while they live.
        unsafe { ring.submitter().register_buf_ring_with_flags(entries, COUNT as u16, GROUP, 0)? };
        // SAFETY: no request has been made.
        unsafe { buffers.give_back(COUNT) };
        Ok(buffers)
    }

    /// # Safety
    /// A completion must have said that buffer `id` holds `len` bytes, since it was last given back.
    pub unsafe fn filled(&self, id: u16, len: usize) -> &[u8] {
        // SAFETY: the kernel wrote these bytes, and leaves them alone until `give_back`, which
        // ends this borrow.
        unsafe { std::slice::from_raw_parts(self.start_of(id), len) }
    }

    /// # Safety
    /// The kernel has taken `count` buffers since the last call, and all of them have been read.
    pub unsafe fn give_back(&mut self, count: usize) {
        self.tail = self.tail.wrapping_add(count as u16);
        self.next_id += count;
        if self.next_id >= RECYCLED_COUNT {
            self.next_id = 0;
            for id in 0..COUNT as u16 {
                let (start, place) = (self.start_of(id), usize::from(self.tail.wrapping_add(id)));
                // SAFETY: the entries are initialised, and the kernel reads them only during this
                // thread's calls. The setters leave the tail, which overlays the first, alone.
                let entry = unsafe { &mut (*self.memory.as_ptr()).entries[place % COUNT] };
                entry.set_addr(start as u64);
                entry.set_len(BUFFER_BYTES as u32);
                entry.set_bid(id);
            }
        }
        // SAFETY: the memory starts with the first entry, which holds the aligned tail.
        let tail = unsafe {
            AtomicU16::from_ptr(BufRingEntry::tail(self.memory.as_ptr().cast()).cast_mut())
        };
        tail.store(self.tail, Ordering::Release);
    }

    /// Gives the buffers' pages back to the system, until bytes arrive in them again.
    ///
    /// # Safety
    /// No buffer may hold bytes that are yet to be read.
    pub unsafe fn shed(&mut self) {
        // SAFETY: the range lies within the buffers, which the kernel fills only during this
        // thread's calls. With pages above 4 KiB it may fail, which is harmless.
        unsafe {
            libc::madvise(self.start_of(0).cast(), COUNT * BUFFER_BYTES, libc::MADV_DONTNEED)
        };
    }

    fn start_of(&self, id: u16) -> *mut u8 {
        // SAFETY: the memory is live, the index is checked, and nothing is read.
        unsafe { (&raw mut (*self.memory.as_ptr()).buffers[usize::from(id)]).cast() }
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        RING_COUNT.fetch_sub(1, Ordering::Relaxed);
        // SAFETY: allocated with this layout, and the ring is not entered again.
        unsafe { alloc::dealloc(self.memory.as_ptr().cast(), Layout::new::<RingMemory>()) }
    }
}
