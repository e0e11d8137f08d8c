//! Reading the configuration file and the command line, and `CONFIG REWRITE`.

mod rewrite;
mod source;

pub(crate) use source::BYTE_ORDER_MARK;
pub use source::{Cause, ConfigError, Files};
