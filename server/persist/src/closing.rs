//! Closing the append-only file while the server runs. The append thread does that, so that no core
//! waits for the disk.

use std::sync::Arc;

use rondo_engine::AllShards;
use rondo_engine::journal::{Commit, Sink};
use rondo_model::Targets;
use rondo_resp::Output;

use crate::Persistence;

/// Takes the file's place in the stream, and holds back the replies that wait for its last sync.
struct ClosingSink;

impl Sink for ClosingSink {
    fn append(&mut self, _: &mut Output) {}

    fn commit(&mut self, _: u64) -> Commit {
        Commit::Pending
    }
}

impl Persistence {
    /// Ends the file at this position.
    pub(crate) fn close_aof(&self, cx: &mut AllShards) {
        // No file is opened while one is being closed, so there is no second one to close.
        if std::mem::replace(&mut self.state().is_aof_closing, true) {
            return;
        }
        cx.change_settings(|settings| settings.effect_targets -= Targets::AOF);
        let aof = Arc::clone(&self.aof);
        cx.mark_stream(move |stream_targets| {
            stream_targets.aof.replace(Some(Box::new(ClosingSink)));
            aof.want_close();
        });
    }

    /// Waits for the disk, so no core may call it.
    pub(crate) fn finish_closing_aof(&self) {
        if let Err(error) = self.aof.close(self.server()) {
            log::warn!("The append-only file may lack its last writes: {error}");
        }
        self.in_sequence(|persistence, cx| {
            persistence.state().is_aof_closing = false;
            cx.mark_stream(|stream_targets| _ = stream_targets.aof.replace(None));
        });
    }
}
