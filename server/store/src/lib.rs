//! The key table and the data types that it holds.

pub mod chunk_map;
pub mod geo;
pub mod hash;
pub mod hyperloglog;
pub mod list;
pub mod packed;
pub mod rope;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod value;
pub mod varint;

pub use chunk_map::ChunkMap;
pub use hash::Hash;
pub use list::List;
pub use packed::Packed;
pub use rope::Rope;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use value::{Garbage, Kind, Limits, Object, Typed, Value};
