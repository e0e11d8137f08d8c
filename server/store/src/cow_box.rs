//! The box of a large collection, which makes a clone of it take constant time.

use std::ops::{Deref, DerefMut};

use triomphe::Arc;

use crate::heap::{DataScope, Mover, block_bytes};

/// A box that clones share until one of them is changed. That one then copies the collection's
/// spine, and goes on sharing its chunks. The standard `Arc` would cost every change a locked
/// instruction, for the sake of weak references.
#[derive(Clone)]
pub struct CowBox<T>(Arc<T>);

impl<T: Clone> CowBox<T> {
    /// The memory of the box itself.
    pub fn block_bytes() -> usize {
        block_bytes(size_of::<(usize, T)>())
    }

    pub fn new(content: T) -> Self {
        let _data = DataScope::enter();
        CowBox(Arc::new(content))
    }

    /// Shows the box to `mover`, and gives access to the content unless that is shared.
    pub fn relocate(&mut self, mover: &mut Mover) -> Option<&mut T>
    where
        T: Default,
    {
        if mover.takes(self.0.heap_ptr().addr(), size_of::<T>()) {
            *self = CowBox::new(std::mem::take(Arc::get_mut(&mut self.0)?));
        }
        Arc::get_mut(&mut self.0)
    }

    #[cold]
    fn unshare(&mut self) {
        let _data = DataScope::enter();
        Arc::make_mut(&mut self.0);
    }
}

impl<T> Deref for CowBox<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for CowBox<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        if !self.0.is_unique() {
            self.unshare();
        }
        Arc::get_mut(&mut self.0).expect("the box is no longer shared")
    }
}
