//! Redis's wire protocol: requests, replies and numbers as text.

#![forbid(unsafe_code)]

pub mod glob;
pub mod number;
mod output;
mod parser;
mod pool;
mod reply;
mod requests;
mod skimmer;
pub mod slot;
pub mod words;

pub use output::{Chunk, Mark, Output};
pub use parser::{Parser, ProtocolError};
pub use pool::OutputPool;
pub use reply::{Protocol, Reply};
pub use requests::{Arguments, Requests};
pub use skimmer::{Head, Skimmer, name_word};
