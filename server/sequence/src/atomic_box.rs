//! A cell that passes a box from one thread to another.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use crate::atomic::{AtomicPtr, Ordering};

/// Holds at most one box, which any thread may take.
pub struct AtomicBox<T> {
    pointer: AtomicPtr<T>,
    owns: PhantomData<Box<T>>,
}

// SAFETY: the content is only ever moved in or out whole, never shared.
unsafe impl<T: Send> Sync for AtomicBox<T> {}

impl<T> Default for AtomicBox<T> {
    fn default() -> Self {
        AtomicBox { pointer: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }
}

impl<T> From<Box<T>> for AtomicBox<T> {
    fn from(content: Box<T>) -> Self {
        AtomicBox { pointer: AtomicPtr::new(Box::into_raw(content)), owns: PhantomData }
    }
}

impl<T> AtomicBox<T> {
    /// Fills the cell, which only the thread that has the box may do. Anything still in it leaks,
    /// since finding it would take a locked instruction.
    #[inline]
    pub fn put(&self, content: Box<T>) {
        self.pointer.store(Box::into_raw(content), Ordering::Release);
    }

    /// Finding the cell empty writes nothing, and so leaves its line with the holder.
    #[inline]
    pub fn take(&self) -> Option<Box<T>> {
        let empty = |old: *mut T| (!old.is_null()).then(ptr::null_mut);
        let old = self.pointer.fetch_update(Ordering::AcqRel, Ordering::Acquire, empty).ok()?;
        // SAFETY: a pointer that is not null came from `Box::into_raw`, and the exchange gave it to
        // this thread alone.
        Some(unsafe { Box::from_raw(old) })
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.pointer.load(Ordering::Acquire).is_null()
    }
}

impl<T> Drop for AtomicBox<T> {
    fn drop(&mut self) {
        self.take();
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn each_box_is_taken_or_dropped_exactly_once() {
        let content = Arc::new(());
        let boxed = || Box::new(Arc::clone(&content));
        let cell = AtomicBox::from(boxed());

        let taken = std::thread::scope(|scope| {
            let other = scope.spawn(|| cell.take());
            [cell.take(), other.join().unwrap()].into_iter().flatten().count()
        });
        assert_eq!((taken, cell.is_full()), (1, false));

        cell.put(boxed());
        drop(cell);
        assert_eq!(Arc::strong_count(&content), 1);
    }
}
