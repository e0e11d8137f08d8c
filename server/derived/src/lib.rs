//! The data types that have no storage of their own: bitmaps and HyperLogLogs are strings, and
//! geospatial indexes are sorted sets.

#![forbid(unsafe_code)]

pub mod bits;
pub mod geo;
pub mod hyperloglog;
