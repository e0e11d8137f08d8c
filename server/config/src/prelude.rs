//! The names that most files of this crate use.

pub use rondo_model::client::{Client, ClientFlags};
pub use rondo_model::command::KeyFlags;
pub use rondo_model::error::RuleError;
pub use rondo_model::{Command, Flags};
pub use rondo_resp::Arguments;
pub use rondo_resp::number::parse_i64;
pub use smart_default::SmartDefault;

pub use crate::Config;
pub use crate::format::{Choice, FilePath, Format, Integer, Memory, ValueError, list_words};
