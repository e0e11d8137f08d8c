//! Returns a core's freed memory to the system while there is a memory limit to keep.
//!
//! Any core may run a shard, so blocks are often freed by another thread than their page's owner.
//! mimalloc looks at those only when the owner next needs that size, which after a shift in value
//! sizes is never.

use std::time::{Duration, Instant};

use rondo_engine::Server;

use crate::allocator;

const TURNS_BETWEEN_LOOKS: u32 = 16;
const LEAST_REST: Duration = Duration::from_millis(20);
/// A pass visits every page, so a large heap gets fewer of them: a hundredth of the core's time.
const REST_PER_PASS: u32 = 100;

pub struct Reclaimer {
    turn_count: u32,
    next_pass: Instant,
}

impl Reclaimer {
    pub fn new() -> Self {
        Reclaimer { turn_count: 0, next_pass: Instant::now() }
    }

    #[inline]
    pub fn after_turn(&mut self, server: &Server) {
        self.turn_count = (self.turn_count + 1) % TURNS_BETWEEN_LOOKS;
        if self.turn_count == 0 && Instant::now() >= self.next_pass {
            let start = Instant::now();
            if server.config().memory.limit_bytes > 0 {
                allocator::collect();
            }
            self.next_pass = start + LEAST_REST.max(start.elapsed() * REST_PER_PASS);
        }
    }
}
