//! Reallocates the blocks that lie in sparse pages.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::class::{is_in_sparse_page, reclaimable_bytes};
use super::{DataScope, use_thread_cache};

/// The effort of moving a small block, where looking at one takes one.
const MOVE_EFFORT: usize = 6;
const BYTES_PER_EFFORT: usize = 128;

/// What compaction has looked at. A key is moved if any of its blocks is.
#[derive(Clone, Copy, Debug, Default)]
pub struct MoveCounts {
    pub moved_blocks: usize,
    pub kept_blocks: usize,
    pub moved_keys: usize,
    pub kept_keys: usize,
}

/// One slice of compaction. Whoever owns blocks shows them to it, until it is spent.
///
/// A move changes no content and no capacity. What is shared with a snapshot, a reply or another
/// key stays where it is, since the other holder would keep the old block alive.
pub struct Mover {
    /// A unit takes roughly 20 ns.
    effort: usize,
    moves_everything: bool,
    counts: MoveCounts,
    first_reclaimable_bytes: usize,
    used_thread_cache: bool,
}

impl Mover {
    pub fn new(effort: usize) -> Mover {
        Mover {
            effort,
            moves_everything: false,
            counts: MoveCounts::default(),
            first_reclaimable_bytes: reclaimable_bytes(),
            // A cache would hand out the very blocks that were just vacated.
            used_thread_cache: use_thread_cache(false),
        }
    }

    /// One that takes every page for sparse, so that tests reach every move.
    pub fn of_everything(effort: usize) -> Mover {
        let mut mover = Mover::new(effort);
        mover.moves_everything = true;
        mover
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.effort == 0
    }

    pub fn moved_count(&self) -> usize {
        self.counts.moved_blocks
    }

    pub fn counts(&self) -> MoveCounts {
        self.counts
    }

    #[inline]
    pub fn count_key(&mut self, is_moved: bool) {
        self.counts.moved_keys += usize::from(is_moved);
        self.counts.kept_keys += usize::from(!is_moved);
    }

    /// Counts a key of one block that was not shown to [`Mover::takes`], since it has to stay.
    #[inline]
    pub fn pass_key(&mut self) {
        self.counts.kept_blocks += 1;
        self.count_key(false);
    }

    /// The pages that it has emptied, give or take what other threads have done meanwhile.
    pub fn freed_bytes(&self) -> usize {
        self.first_reclaimable_bytes.saturating_sub(reclaimable_bytes())
    }

    #[inline]
    pub fn spend(&mut self, effort: usize) {
        self.effort = self.effort.saturating_sub(effort);
    }

    #[inline(always)]
    pub fn is_sparse(&self, address: usize) -> bool {
        is_in_sparse_page(address) || self.moves_everything
    }

    /// Whether the caller is to move the block that has `bytes` at `address`.
    #[inline]
    pub fn takes(&mut self, address: usize, bytes: usize) -> bool {
        let is_taken = bytes > 0 && self.is_sparse(address);
        self.counts.moved_blocks += usize::from(is_taken);
        self.counts.kept_blocks += usize::from(bytes > 0 && !is_taken);
        self.spend(if is_taken { MOVE_EFFORT + bytes / BYTES_PER_EFFORT } else { 1 });
        is_taken
    }

    /// Has `compact` deal with the parts from `first` up to `count`, and with at least one. Returns
    /// the part to go on with, unless it has reached the end.
    #[inline]
    pub fn each(
        &mut self,
        first: u64,
        count: usize,
        mut compact: impl FnMut(&mut Mover, usize),
    ) -> Option<u64> {
        for index in first as usize..count {
            compact(self, index);
            if self.is_spent() && index + 1 < count {
                return Some(index as u64 + 1);
            }
        }
        None
    }

    /// Compacts two structures in turn, under one cursor. Their own cursors leave its top bit free.
    pub fn both(
        &mut self,
        cursor: u64,
        first: impl FnOnce(&mut Mover, u64) -> Option<u64>,
        second: impl FnOnce(&mut Mover, u64) -> Option<u64>,
    ) -> Option<u64> {
        const SECOND: u64 = 1 << 63;
        let paused = if cursor < SECOND { first(self, cursor) } else { None };
        paused.or_else(|| Some(second(self, cursor.saturating_sub(SECOND))? | SECOND))
    }

    #[inline]
    pub fn vec<T>(&mut self, vec: &mut Vec<T>) {
        if self.takes(vec.as_ptr().addr(), vec.capacity() * size_of::<T>()) {
            let _data = DataScope::enter();
            let mut moved = Vec::with_capacity(vec.capacity());
            moved.append(vec);
            *vec = moved;
        }
    }

    pub fn deque<T>(&mut self, deque: &mut VecDeque<T>) {
        let address = deque.as_slices().0.as_ptr().addr();
        if self.takes(address, deque.capacity() * size_of::<T>()) {
            let _data = DataScope::enter();
            let mut moved = VecDeque::with_capacity(deque.capacity());
            moved.append(deque);
            *deque = moved;
        }
    }

    #[inline]
    pub fn slice<T: Copy>(&mut self, slice: &mut Box<[T]>) {
        if self.takes(slice.as_ptr().addr(), size_of_val(&**slice)) {
            let _data = DataScope::enter();
            *slice = Box::from(&**slice);
        }
    }

    #[inline]
    #[expect(clippy::replace_box, reason = "the new allocation is the purpose")]
    pub fn boxed<'a, T: Default>(&mut self, boxed: &'a mut Box<T>) -> &'a mut T {
        if self.takes((&raw const **boxed).addr(), size_of::<T>()) {
            let _data = DataScope::enter();
            *boxed = Box::new(mem::take(boxed));
        }
        boxed
    }

    /// Gives access to the content, unless that is shared.
    #[inline]
    pub fn arc<'a, T: Default>(&mut self, arc: &'a mut Arc<T>) -> Option<&'a mut T> {
        if self.takes(Arc::as_ptr(arc).addr(), size_of::<T>()) {
            let _data = DataScope::enter();
            *arc = Arc::new(mem::take(Arc::get_mut(arc)?));
        }
        Arc::get_mut(arc)
    }

    #[inline]
    pub fn shared_bytes(&mut self, bytes: &mut Arc<[u8]>) {
        if self.takes(bytes.as_ptr().addr(), bytes.len()) && Arc::strong_count(bytes) == 1 {
            let _data = DataScope::enter();
            *bytes = Arc::from(&**bytes);
        }
    }
}

impl Drop for Mover {
    fn drop(&mut self) {
        use_thread_cache(self.used_thread_cache);
    }
}
