//! A cell that passes a box from one thread to another.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use crate::atomic::{AtomicPtr, Ordering};

/// Holds at most one box, which any thread may take.
pub struct Parcel<T> {
    pointer: AtomicPtr<T>,
    owns: PhantomData<Box<T>>,
}

// SAFETY: the content is only ever moved in or out whole, never shared.
unsafe impl<T: Send> Sync for Parcel<T> {}

impl<T> Default for Parcel<T> {
    fn default() -> Self {
        Parcel { pointer: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }
}

impl<T> Parcel<T> {
    /// Fills the cell. Anything still in it is dropped.
    #[inline]
    pub fn put(&self, content: Box<T>) {
        self.swap(Box::into_raw(content));
    }

    #[inline]
    pub fn take(&self) -> Option<Box<T>> {
        self.swap(ptr::null_mut())
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.pointer.load(Ordering::Acquire).is_null()
    }

    #[inline]
    fn swap(&self, new: *mut T) -> Option<Box<T>> {
        let old = self.pointer.swap(new, Ordering::AcqRel);
        // SAFETY: a pointer that is not null came from `Box::into_raw`, and the swap gave it to
        // this thread alone.
        (!old.is_null()).then(|| unsafe { Box::from_raw(old) })
    }
}

impl<T> Drop for Parcel<T> {
    fn drop(&mut self) {
        self.take();
    }
}
