//! Reading: from bytes to values, in two stages that can run on different threads.

mod batch;
mod bloom;
mod decoder;
mod encoding;
mod input;
mod layout;
mod legacy;
mod splitter;
mod stream;

pub use batch::{Batch, MetadataRecord, Record};
pub use decoder::Decoder;
pub(crate) use encoding::Encoding;
pub(crate) use input::Input;
pub use splitter::Splitter;
pub(crate) use stream::apply_supplement;
