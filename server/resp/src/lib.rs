//! Redis's wire protocol: requests, replies and numbers as text.

#![forbid(unsafe_code)]

pub mod number;
mod output;
mod reply;
pub mod words;

pub use output::{Chunk, Mark, Output};
pub use reply::{Protocol, Reply};
