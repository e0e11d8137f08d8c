//! Wrappers that show each access to the observer, and then make it.

use std::sync::OnceLock;
use std::sync::atomic::{self, Ordering};

use crossbeam::queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

static OBSERVER: OnceLock<fn(usize, Access)> = OnceLock::new();

/// Has `observer` called with the address of every access, on the thread that makes it. Only the
/// first call counts.
pub fn observe(observer: fn(usize, Access)) {
    OBSERVER.get_or_init(|| observer);
}

fn show<T>(place: &T, access: Access) -> &T {
    if let Some(observer) = OBSERVER.get() {
        observer(std::ptr::from_ref(place).addr(), access);
    }
    place
}

macro_rules! observed_atomic {
    ($name:ident $(<$target:ident>)?, $value:ty: $($write:ident)*) => {
        #[derive(Debug, Default)]
        pub struct $name $(<$target>)? (atomic::$name $(<$target>)?);

        impl $(<$target>)? $name $(<$target>)? {
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            pub fn get_mut(&mut self) -> &mut $value {
                show(&self.0, Access::Write);
                self.0.get_mut()
            }

            pub fn load(&self, order: Ordering) -> $value {
                show(&self.0, Access::Read).load(order)
            }

            pub fn store(&self, value: $value, order: Ordering) {
                show(&self.0, Access::Write).store(value, order);
            }

            /// It takes the cache line even if it fails, so it always counts as a write.
            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                show(&self.0, Access::Write).compare_exchange(old, new, success, failure)
            }

            pub fn fetch_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let old = self.0.fetch_update(set_order, fetch_order, update);
                show(&self.0, if old.is_ok() { Access::Write } else { Access::Read });
                old
            }

            $(pub fn $write(&self, value: $value, order: Ordering) -> $value {
                show(&self.0, Access::Write).$write(value, order)
            })*
        }
    };
    ($($name:ident, $value:ty);*) => {$(
        observed_atomic!(
            $name, $value: swap fetch_add fetch_sub fetch_and fetch_or fetch_min fetch_max
        );
    )*};
}

observed_atomic!(AtomicU8, u8; AtomicU32, u32; AtomicU64, u64; AtomicUsize, usize);
observed_atomic!(AtomicBool, bool: swap fetch_and fetch_or);
observed_atomic!(AtomicPtr<T>, *mut T: swap);

/// A queue counts as one cache line, which each push and each successful pop writes.
macro_rules! observed_queue {
    ($name:ident($($capacity:ident)?) -> $pushed:ty) => {
        pub struct $name<T>(queue::$name<T>);

        impl<T> $name<T> {
            pub fn new($($capacity: usize)?) -> Self {
                Self(queue::$name::new($($capacity)?))
            }

            pub fn push(&self, value: T) -> $pushed {
                show(&self.0, Access::Write).push(value)
            }

            pub fn pop(&self) -> Option<T> {
                let value = self.0.pop();
                show(&self.0, if value.is_some() { Access::Write } else { Access::Read });
                value
            }

            pub fn len(&self) -> usize {
                show(&self.0, Access::Read).len()
            }

            pub fn is_empty(&self) -> bool {
                show(&self.0, Access::Read).is_empty()
            }
        }
    };
}

observed_queue!(ArrayQueue(capacity) -> Result<(), T>);
observed_queue!(SegQueue() -> ());

impl<T> Default for SegQueue<T> {
    fn default() -> Self {
        Self::new()
    }
}
