//! The key table and the data types that it holds.

pub mod bits;
pub mod bloom;
pub mod chunk_map;
mod content;
mod entry;
pub mod geo;
mod groups;
pub mod hash;
pub mod hyperloglog;
mod keyspace;
pub mod list;
mod murmur;
pub mod packed;
pub mod rope;
pub mod set;
mod slab;
pub mod sorted_set;
pub mod stream;
mod table;
mod value;
pub mod varint;

pub use bloom::Bloom;
pub use chunk_map::ChunkMap;
pub use content::{Content, Contents, INLINE_MAX};
pub use entry::{ACCESS_BITS, EntryRef, Visit};
pub use groups::Grouping;
pub use hash::Hash;
pub use keyspace::{Keyspace, Sweep};
pub use list::List;
pub use packed::Packed;
pub use rope::{Rope, Text};
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use table::{CURSOR_BITS, KeyHash, Lines, Slot};
pub use value::{Garbage, Kind, Limits, Object, Typed, Value};
