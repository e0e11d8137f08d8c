//! The format against the real servers, against bytes built by hand, and against damage.

mod damage;
mod encodings;
mod peers;
mod support;
