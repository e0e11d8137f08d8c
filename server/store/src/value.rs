//! The values that a key can hold, and what all of them have in common.

use std::any::Any;

use crate::heap::{DataScope, Mover};
use crate::{Bloom, Hash, List, Rope, Set, SortedSet, Stream};

/// What every data type tells the table and the engine about itself.
///
/// A clone shares the chunks of a large value copy-on-write, so it costs at most the spine.
pub trait Object: Clone + Default + Send + Sync {
    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// Whether the key should go, because its last element has. Strings and streams never do.
    fn is_spent(&self) -> bool;

    /// The memory of the blocks that it holds, in constant time. What it shares with a clone counts
    /// in both.
    fn heap_bytes(&self) -> usize;

    /// Shows its blocks to `mover`, from `cursor` on, and returns where to go on unless it is done.
    /// The first cursor is 0. Any cursor is safe, so the value may change between two calls.
    fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64>;

    /// The cost of dropping this, in constant time: about one for each small allocation, and one
    /// more for each 4 KiB.
    fn drop_cost(&self) -> usize;

    /// The block that every command on a small value reads, for a prefetch.
    fn first_block(&self) -> &[u8] {
        &[]
    }

    /// The earliest deadline of an element, in Unix milliseconds.
    fn next_deadline_ms(&self) -> Option<u64> {
        None
    }
}

/// A type's place in [`Value`].
pub trait Typed: Object + crate::Length + Into<Value> {
    const KIND: Kind;

    fn of(value: &Value) -> Option<&Self>;

    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

macro_rules! values {
    ($($variant:ident($type:ty) = $name:literal,)*) => {
        /// Any value but a short string, which lies in its entry.
        pub enum Value {
            $($variant($type),)*
        }

        impl Clone for Value {
            fn clone(&self) -> Value {
                let _data = DataScope::enter();
                match self {
                    $(Value::$variant(object) => Value::$variant(object.clone()),)*
                }
            }
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($variant,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant,)*];

            /// The name that `TYPE` gives.
            pub fn name(self) -> &'static str {
                match self {
                    $(Kind::$variant => $name,)*
                }
            }
        }

        impl Value {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Value::$variant(_) => Kind::$variant,)*
                }
            }

            /// When a key with this value and this deadline is due.
            #[inline(always)]
            pub fn due_ms(&self, deadline_ms: Option<u64>) -> Option<u64> {
                match self.next_deadline_ms() {
                    Some(next_ms) => Some(next_ms.min(deadline_ms.unwrap_or(u64::MAX))),
                    None => deadline_ms,
                }
            }

            pub fn encoding(&self) -> &'static str {
                match self {
                    $(Value::$variant(object) => object.encoding(),)*
                }
            }

            pub fn is_spent(&self) -> bool {
                match self {
                    $(Value::$variant(object) => object.is_spent(),)*
                }
            }

            pub fn heap_bytes(&self) -> usize {
                match self {
                    $(Value::$variant(object) => object.heap_bytes(),)*
                }
            }

            pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
                match self {
                    $(Value::$variant(object) => object.compact(mover, cursor),)*
                }
            }

            #[inline]
            pub fn first_block(&self) -> &[u8] {
                match self {
                    $(Value::$variant(object) => object.first_block(),)*
                }
            }

            pub fn drop_cost(&self) -> usize {
                match self {
                    $(Value::$variant(object) => object.drop_cost(),)*
                }
            }

            pub fn next_deadline_ms(&self) -> Option<u64> {
                match self {
                    $(Value::$variant(object) => object.next_deadline_ms(),)*
                }
            }
        }

        $(
            impl From<$type> for Value {
                fn from(object: $type) -> Value {
                    Value::$variant(object)
                }
            }

            impl Typed for $type {
                const KIND: Kind = Kind::$variant;

                #[inline]
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$variant(object) = value { Some(object) } else { None }
                }

                #[inline]
                fn of_mut(value: &mut Value) -> Option<&mut Self> {
                    if let Value::$variant(object) = value { Some(object) } else { None }
                }
            }
        )*
    };
}

values! {
    String(Rope) = "string",
    List(List) = "list",
    Set(Set) = "set",
    Hash(Hash) = "hash",
    SortedSet(SortedSet) = "zset",
    Stream(Stream) = "stream",
    Bloom(Bloom) = "MBbloom--",
}

// A value lies inside its entry, so every byte here is paid once for each collection.
const _: () = assert!(size_of::<Value>() <= 24);

/// The sizes up to which collections stay packed, under the names of Redis's directives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    /// Elements in a node if positive; -1 to -5 mean 4 KiB to 64 KiB.
    pub list_max_listpack_size: i64,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_bytes: usize,
    pub stream_node_max_entries: usize,
    pub hll_sparse_max_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_bytes: 4096,
            stream_node_max_entries: 100,
            hll_sparse_max_bytes: 3000,
        }
    }
}

/// Pieces cut out of a value, handed to the caller so that it can choose where they are dropped.
#[derive(Default)]
#[must_use]
pub struct Garbage {
    pieces: Vec<Box<dyn Any + Send>>,
    drop_cost: usize,
}

impl Garbage {
    /// `drop_cost` is in the units of [`Object::drop_cost`].
    pub fn new(piece: impl Any + Send, drop_cost: usize) -> Self {
        Garbage { pieces: vec![Box::new(piece)], drop_cost }
    }

    pub fn add(&mut self, piece: impl Any + Send, drop_cost: usize) {
        self.pieces.push(Box::new(piece));
        self.drop_cost += drop_cost;
    }

    pub fn drop_cost(&self) -> usize {
        self.drop_cost
    }
}
