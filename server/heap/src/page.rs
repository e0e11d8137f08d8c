//! Pages, and the regions of address space that they are cut from.
//!
//! A region is aligned to its size and never unmapped. Its first page holds the records of all its
//! pages, so an address leads to its page's record by arithmetic.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32};

const REGION_BITS: u32 = 26;
const REGION_BYTES: usize = 1 << REGION_BITS;
const ADDRESS_BITS: u32 = 48;

/// For each place where a region could lie, the [`PageSize`] of the one there, or zero.
static REGIONS: [AtomicU8; 1 << (ADDRESS_BITS - REGION_BITS)] = [const { AtomicU8::new(0) }; _];

/// The logarithm of a page's bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageSize {
    Small = 16,
    Large = 18,
}

impl PageSize {
    pub const fn bytes(self) -> usize {
        1 << self as u32
    }
}

/// A page's record. It is changed only under the lock of the class or the pool that has the page,
/// and its fields are atomic so that anyone may ask how full the page is.
#[derive(Default)]
pub struct Page {
    previous: AtomicPtr<Page>,
    next: AtomicPtr<Page>,
    /// The freed blocks, each of which holds the address of the next.
    pub freed: AtomicPtr<u8>,
    /// The offset of the first block that has not been handed out since the page was opened.
    pub untouched: AtomicU32,
    /// Only this much of the page can be resident.
    pub extent_bytes: AtomicU32,
    pub live_count: AtomicU16,
    pub class: AtomicU8,
    /// New blocks come from this page.
    pub is_current: AtomicBool,
    /// Only in a region's first record: the system may back the region with huge pages.
    is_huge: AtomicBool,
}

const _: () =
    assert!(REGION_BYTES / PageSize::Small.bytes() * size_of::<Page>() <= PageSize::Small.bytes());

#[inline(always)]
fn page_bits(address: usize) -> u8 {
    REGIONS.get(address >> REGION_BITS).map_or(0, |bits| bits.load(Relaxed))
}

#[inline(always)]
pub fn is_paged(address: usize) -> bool {
    page_bits(address) != 0
}

impl Page {
    /// The page that `address` lies in, if it is one of ours.
    #[inline(always)]
    pub fn of(address: usize) -> Option<&'static Page> {
        let bits @ 1.. = page_bits(address) else { return None };
        let records = ptr::with_exposed_provenance::<Page>(address & !(REGION_BYTES - 1));
        // SAFETY: the region stays mapped, and starts with a record for each of its pages. They
        // are valid from the start, since zeros are a valid record.
        Some(unsafe { &*records.add((address % REGION_BYTES) >> bits) })
    }

    /// Maps a region and returns its pages, last first.
    pub fn map_region(
        size: PageSize,
        is_huge: bool,
    ) -> Option<impl Iterator<Item = &'static Page>> {
        let start = map_aligned()?;
        REGIONS.get(start >> REGION_BITS)?.store(size as u8, Relaxed);
        advise_huge(start, is_huge);
        Page::of(start)?.is_huge.store(is_huge, Relaxed);
        let numbers = (1..REGION_BYTES / size.bytes()).rev();
        Some(numbers.filter_map(move |number| Page::of(start + number * size.bytes())))
    }

    #[inline]
    pub fn start(&'static self) -> usize {
        let record = ptr::from_ref(self).addr();
        let number = record % REGION_BYTES / size_of::<Page>();
        (record & !(REGION_BYTES - 1)) + (number << page_bits(record))
    }

    /// Makes `bytes` the page's extent, and gives whatever lies beyond that back to the system.
    ///
    /// # Safety
    /// The page holds no block, and is the caller's alone.
    pub unsafe fn set_extent(&'static self, bytes: usize) {
        let old_bytes = self.extent_bytes.swap(bytes as u32, Relaxed) as usize;
        if old_bytes <= bytes {
            return;
        }
        // SAFETY: it has no preconditions.
        let unit = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (kept, end) = (bytes.next_multiple_of(unit), old_bytes.next_multiple_of(unit));
        // The system would soon fill the hole again, to have a huge page there.
        let region = self.start() & !(REGION_BYTES - 1);
        if Page::of(region).is_some_and(|first| first.is_huge.swap(false, Relaxed)) {
            advise_huge(region, false);
        }
        let unused = ptr::with_exposed_provenance_mut(self.start() + kept);
        // SAFETY: the range lies within the page, whose content nobody needs by the contract.
        unsafe { libc::madvise(unused, end - kept, libc::MADV_DONTNEED) };
    }
}

fn map_aligned() -> Option<usize> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping overlaps nothing, and only its own two ends are unmapped.
    unsafe {
        let mapped = libc::mmap(ptr::null_mut(), 2 * REGION_BYTES, access, flags, -1, 0);
        if mapped == libc::MAP_FAILED {
            return None;
        }
        let lead_bytes = mapped.addr().next_multiple_of(REGION_BYTES) - mapped.addr();
        if lead_bytes > 0 {
            libc::munmap(mapped, lead_bytes);
        }
        libc::munmap(mapped.byte_add(lead_bytes + REGION_BYTES), REGION_BYTES - lead_bytes);
        Some(mapped.expose_provenance() + lead_bytes)
    }
}

fn advise_huge(region: usize, is_huge: bool) {
    let advice = if is_huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes no content. A kernel without huge pages refuses it, harmlessly.
    unsafe { libc::madvise(ptr::with_exposed_provenance_mut(region), REGION_BYTES, advice) };
}

/// Pages, linked through their records. A page is in one list at most.
#[derive(Clone, Copy)]
pub struct PageList(Option<&'static Page>);

#[inline]
fn follow(link: &AtomicPtr<Page>) -> Option<&'static Page> {
    // SAFETY: a link is null or was set by `point` from a record, and records last for ever.
    unsafe { link.load(Relaxed).as_ref() }
}

#[inline]
fn point(link: &AtomicPtr<Page>, page: Option<&'static Page>) {
    link.store(page.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
}

impl PageList {
    pub const EMPTY: PageList = PageList(None);

    #[inline]
    pub fn push(&mut self, page: &'static Page) {
        point(&page.previous, None);
        point(&page.next, self.0);
        if let Some(next) = self.0.replace(page) {
            point(&next.previous, Some(page));
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<&'static Page> {
        self.0.inspect(|page| self.remove(page))
    }

    /// `page` is in this list.
    #[inline]
    pub fn remove(&mut self, page: &'static Page) {
        let (previous, next) = (follow(&page.previous), follow(&page.next));
        match previous {
            Some(previous) => point(&previous.next, next),
            None => self.0 = next,
        }
        if let Some(next) = next {
            point(&next.previous, previous);
        }
    }
}
