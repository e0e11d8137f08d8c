//! The key table and the data types that it holds.

pub mod bloom;
pub mod chunk_map;
mod content;
mod databases;
mod entry;
mod groups;
pub mod hash;
mod keyspace;
pub mod list;
pub mod murmur;
pub mod packed;
pub mod rope;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod table;
mod value;
pub mod varint;

pub use bloom::Bloom;
pub use chunk_map::ChunkMap;
pub use content::{Content, Contents, INLINE_MAX};
pub use databases::{Databases, DatabasesCursor, Totals};
pub use entry::{ACCESS_BITS, EntryRef, Visit};
pub use groups::Grouping;
pub use hash::Hash;
pub use keyspace::{Keyspace, Opened};
pub use list::List;
pub use packed::Packed;
pub use rondo_heap as heap;
pub use rope::{Rope, Text};
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use table::{CURSOR_BITS, CompactionCursor, KeyHash, Lines, Slot};
pub use value::{Garbage, Kind, Limits, Object, Typed, Value};
