//! Reading the configuration file and the command line, and `CONFIG REWRITE`.

mod rewrite;
mod source;

pub use source::{Cause, ConfigError, Files};
