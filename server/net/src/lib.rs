//! The socket driver of a core.
