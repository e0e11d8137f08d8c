//! What `list-max-listpack-size` allows in one node.

use super::node::{MAX_NODE_BYTES, Node};
use crate::Limits;

#[derive(Clone, Copy)]
pub struct Fill {
    max_len: usize,
    max_bytes: usize,
    is_by_count: bool,
}

impl Fill {
    #[inline]
    pub fn new(limits: &Limits) -> Self {
        match limits.list_max_listpack_size {
            count @ 0.. => {
                Fill { max_len: count.max(1) as usize, max_bytes: 8192, is_by_count: true }
            }
            level => Fill {
                max_len: usize::MAX,
                max_bytes: MAX_NODE_BYTES >> (5 + level.max(-5)),
                is_by_count: false,
            },
        }
    }

    #[inline]
    pub fn allows(self, len: usize, bytes: usize) -> bool {
        len <= self.max_len && bytes <= self.max_bytes
    }

    /// Whether a list that is down to `node` goes back to the small form. It waits for half the
    /// limit, so that a list at the limit does not convert with every command.
    #[inline]
    pub fn is_half_empty(self, node: &Node) -> bool {
        if self.is_by_count {
            node.len() <= self.max_len / 2 && node.listpack_bytes() <= self.max_bytes
        } else {
            node.listpack_bytes() <= self.max_bytes / 2
        }
    }
}
