//! A Redis-compatible server, thread-per-core on io_uring.

fn main() {}
