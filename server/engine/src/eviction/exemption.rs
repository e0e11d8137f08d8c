//! Memory that the limit leaves out, because evicting keys would only make more of it.

use std::sync::Arc;

use super::Budget;
use crate::client::Gauge;

/// One owner's share of [`Budget::exempt_bytes`], which ends when this is dropped.
#[derive(Default)]
pub struct Exemption {
    total: Option<Arc<Gauge>>,
    held_bytes: usize,
}

impl Exemption {
    #[inline]
    pub fn set(&mut self, budget: &Budget, held_bytes: usize) {
        if held_bytes != self.held_bytes {
            let total = self.total.get_or_insert_with(|| Arc::clone(&budget.exempt_bytes));
            total.add(held_bytes);
            total.subtract(std::mem::replace(&mut self.held_bytes, held_bytes));
        }
    }
}

impl Drop for Exemption {
    fn drop(&mut self) {
        self.total.iter().for_each(|total| total.subtract(self.held_bytes));
    }
}
