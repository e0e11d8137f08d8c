//! Reading the configuration file and the command line, and `CONFIG REWRITE`.

mod rewrite;
mod source;

pub(crate) use source::without_byte_order_mark;
pub use source::{Cause, ConfigError, Files};
