//! The Lua 5.1 sandbox that runs scripts and functions.
