//! Redis's wire protocol: requests, replies and numbers as text.

#![forbid(unsafe_code)]

mod chunked;
mod fast_parser;
pub mod glob;
pub mod number;
mod output;
mod parser;
mod pool;
mod reply;
mod requests;
pub mod slot;
pub mod words;

pub use fast_parser::{FastParser, RequestPrefix, name_word};
pub use output::{Chunk, Drain, Mark, Output};
pub use parser::{Parser, ProtocolError, UnfinishedArgument, whole_requests_len};
pub use pool::OutputPool;
pub use reply::{Protocol, Reply};
pub use requests::{Arguments, Requests};
