//! Places on Earth, kept in a sorted set with their geohashes as scores.
//!
//! Scores travel between servers and distances are compared with radii, so the floating-point
//! operations here keep the order that gives Redis's results to the last bit.

mod cell;
mod point;
mod search;

pub use point::Point;
pub use search::{Area, Found, Shape};
