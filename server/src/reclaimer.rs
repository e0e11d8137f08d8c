//! Returns a core's freed memory to the system while the core is busy.
//!
//! Blocks are often freed by another thread than their page's owner. mimalloc looks at those only
//! when the owner next needs that size, which after a shift in the traffic is never.

use std::time::{Duration, Instant};

use rondo_engine::Server;
use rondo_store::heap;

use crate::allocator;

const TURNS_BETWEEN_LOOKS: u32 = 2;
/// Memory that was returned costs page faults when it is next used, so frequent passes pay only
/// under a memory limit.
const LIMITED_REST: Duration = Duration::from_millis(10);
const UNLIMITED_REST: Duration = Duration::from_secs(1);
/// A pass visits every page, so a large heap gets fewer of them: a twentieth of the core's time.
const REST_PER_PASS: u32 = 20;
/// At the limit, empty pages of data wait to be used again only up to this part of it.
const IDLE_DIVISOR: usize = 128;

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
            allocator::collect();
            let limit_bytes = server.config().memory.limit_bytes;
            if limit_bytes > 0 {
                let room_bytes = limit_bytes.saturating_sub(heap::active_bytes());
                heap::release_down_to(room_bytes + limit_bytes / IDLE_DIVISOR);
            }
            let least_rest = if limit_bytes > 0 { LIMITED_REST } else { UNLIMITED_REST };
            self.next_pass = start + least_rest.max(start.elapsed() * REST_PER_PASS);
        }
    }
}
