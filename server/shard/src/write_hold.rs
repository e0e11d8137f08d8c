//! Makes new writes wait at their origins, for a buffer that is full or a replica that is slow.

use std::sync::Arc;

use crate::Shared;

/// Writes go on when the last of these is dropped.
pub struct WriteHold(Arc<Shared>);

impl WriteHold {
    pub fn new(shared: &Arc<Shared>) -> WriteHold {
        shared.hold_writes(true);
        WriteHold(Arc::clone(shared))
    }
}

impl Drop for WriteHold {
    fn drop(&mut self) {
        self.0.hold_writes(false);
    }
}
